//! Where a MultiLock's waiter waits, and how long it keeps a partial set. These choices decide who
//! wins and how soon, and never whether a grant is safe.
//!
//! A long wait is spent at a *gate*, holding nothing: one member, or for a majority each that it lacks.
//! Whoever passes a gate keeps a partial set only for a short, random *window*, so nobody deadlocks.
//! Rivals that wait at the same gate never split the members, so the loser of a split moves to a member
//! that the winner had; that is how it finds the member at which Java begins.

use std::time::Duration;

use super::Rule;
use super::fan_out::GRACE;
use crate::transport::Backoff;

/// The members of which a waiter must win one before it tries the rest. At first there are none.
#[derive(Default)]
pub(in crate::engine) struct Gates(pub(super) Vec<usize>);

impl Gates {
    /// For the client's next waiter, which must wait for this grant to end.
    pub(super) fn move_after_grant(&mut self, rule: Rule, members: usize) {
        match rule {
            Rule::All if self.0.is_empty() => self.0.push(0),
            Rule::All => {}
            Rule::Majority => self.0 = (0..members).collect(),
        }
    }

    pub(super) fn move_after_refusal(&mut self, rule: Rule, missing: Vec<usize>, stayed: bool) {
        self.0 = match (rule, missing.first()) {
            (Rule::Majority, _) | (_, None) => missing,
            // The rival did not yield to this waiter's priority, so it begins at some other member.
            (Rule::All, Some(1..)) if stayed => Vec::from_iter(fastrand::choice(missing)),
            (Rule::All, Some(first)) => vec![*first],
        };
    }
}

/// The windows of one acquire. They grow, for members that are hot.
pub(super) struct Windows {
    rule: Rule,
    lengths: Backoff,
}

impl Windows {
    pub(super) fn new(rule: Rule) -> Self {
        let lengths = Backoff::new(Duration::from_millis(8), Duration::from_millis(256));
        Self { rule, lengths }
    }

    /// How long to wait for the rest, if at all. Of rivals that have split the members, the one with
    /// the first has priority. A majority's gates are many, so passing one means nothing.
    pub(super) fn next(
        &mut self,
        has_priority: bool,
        is_gated: bool,
        round_trip: Duration,
    ) -> Option<Duration> {
        let weight = match self.rule {
            _ if has_priority => 2,
            Rule::All if is_gated => 1,
            _ => return None,
        };
        Some((self.lengths.next_delay() + round_trip.min(GRACE) * 3) * weight)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Every gate at which the loser of a split may wait next.
    fn gates_after(rule: Rule, missing: &[usize], stayed: bool) -> Vec<Vec<usize>> {
        fastrand::seed(3);
        let tries = (0..50).map(|_| {
            let mut gates = Gates::default();
            gates.move_after_refusal(rule, missing.into(), stayed);
            gates.0
        });
        Vec::from_iter(BTreeSet::from_iter(tries))
    }

    #[test]
    fn a_loser_waits_at_the_winners_first_member_unless_the_winner_would_not_yield() {
        assert_eq!(gates_after(Rule::All, &[0, 2], true), [[0]]);
        assert_eq!(gates_after(Rule::All, &[1, 2], false), [[1]]);
        assert_eq!(gates_after(Rule::All, &[1, 2], true), [[1], [2]]);
        assert_eq!(gates_after(Rule::Majority, &[1, 2], true), [[1, 2]]);
    }

    #[test]
    fn a_winner_leaves_its_gate_to_the_next_waiter() {
        for (rule, passed, left) in [
            (Rule::All, vec![], vec![0]),
            (Rule::All, vec![2], vec![2]),
            (Rule::Majority, vec![2], vec![0, 1, 2]),
        ] {
            let mut gates = Gates(passed);
            gates.move_after_grant(rule, 3);
            assert_eq!(gates.0, left);
        }
    }

    #[test]
    fn a_rival_with_priority_outstays_one_that_only_passed_its_gate() {
        let window =
            |rule, has_priority, is_gated| Windows::new(rule).next(has_priority, is_gated, GRACE);
        let of_the_gated = window(Rule::All, false, true).unwrap();
        assert!(of_the_gated > GRACE * 3);
        for rule in [Rule::All, Rule::Majority] {
            assert!(window(rule, true, false).unwrap() > of_the_gated + GRACE);
            assert_eq!(window(rule, false, false), None);
        }
        assert_eq!(window(Rule::Majority, false, true), None);
    }
}
