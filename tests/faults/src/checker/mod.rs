//! Reads a history for holds that overlap, updates that were lost and tokens that did not rise.

mod excuses;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use self::excuses::{Excuse, Judge};
use crate::history::{Hold, Incident};
use crate::workload::{Kind, LEASE, Subject};

#[derive(Debug, Default)]
pub struct Verdict {
    /// By language.
    pub tallies: [Tally; 2],
    pub breaches: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub grants: usize,
    /// The holds that worked on, untold, beside a rival. Each counts once, however many rivals it had.
    pub displaced: BTreeMap<Excuse, usize>,
    /// The holds that replaced a value of the counter that a rival had replaced already.
    pub lost_updates: usize,
}

pub fn check(subjects: &[Subject], holds: &[Hold], incidents: &[Incident]) -> Verdict {
    let mut verdict = Verdict::default();
    for hold in holds
        .iter()
        .filter(|hold| subjects[hold.subject].kind != Kind::Latch)
    {
        verdict.tallies[hold.language as usize].grants += 1;
    }
    for (index, subject) in subjects.iter().enumerate() {
        let worked = |hold: &&Hold| hold.subject == index && hold.ended >= hold.granted;
        let mut holds: Vec<_> = holds.iter().filter(worked).collect();
        holds.sort_by_key(|hold| hold.granted);
        let mut review = Review {
            subject: *subject,
            judge: Judge {
                kind: subject.kind,
                incidents,
            },
            verdict: &mut verdict,
        };
        review.overlaps(&holds);
        review.updates(&holds);
        review.tokens(&holds);
    }
    verdict
}

/// Of one subject's holds, in the order of their grants.
struct Review<'a> {
    subject: Subject,
    judge: Judge<'a>,
    verdict: &'a mut Verdict,
}

impl Review<'_> {
    fn overlaps(&mut self, holds: &[&Hold]) {
        let capacity = self.subject.kind.capacity();
        let mut displaced = HashMap::new();
        let mut working: Vec<&Hold> = Vec::new();
        for &hold in holds {
            working.retain(|earlier| earlier.ended > hold.granted);
            let rivals = working
                .iter()
                .filter(|earlier| earlier.conflicts_with(hold));
            if rivals.clone().count() >= capacity {
                let mut unexcused = Vec::new();
                for &rival in rivals {
                    match self.judge.overlap(rival, hold) {
                        Some((victim, excuse)) => {
                            let key = (victim.worker, victim.granted);
                            displaced.entry(key).or_insert((victim.language, excuse));
                        }
                        None => unexcused.push(rival),
                    }
                }
                if unexcused.len() >= capacity {
                    self.breach("valid holds overlap", unexcused[0], hold);
                }
            }
            working.push(hold);
        }
        for (language, excuse) in displaced.into_values() {
            let tally = &mut self.verdict.tallies[language as usize];
            *tally.displaced.entry(excuse).or_default() += 1;
        }
    }

    /// No value of a counter is written twice, so two holds that replace the same one lose an update.
    fn updates(&mut self, holds: &[&Hold]) {
        let mut replacers = HashMap::new();
        for &hold in holds {
            let Some(earlier) = hold
                .replaced
                .and_then(|value| replacers.insert((hold.instance, value), hold))
            else {
                continue;
            };
            let overlap = self.judge.overlap(earlier, hold);
            match overlap.filter(|_| earlier.ended > hold.granted) {
                Some((victim, _)) => {
                    self.verdict.tallies[victim.language as usize].lost_updates += 1
                }
                None => self.breach("an update was lost", earlier, hold),
            }
        }
    }

    fn tokens(&mut self, holds: &[&Hold]) {
        let is_fenced = |hold: &&&Hold| hold.token.is_some() && hold.valid_until >= hold.granted;
        let fenced: Vec<_> = holds.iter().filter(is_fenced).collect();
        for pair in fenced.windows(2) {
            let (earlier, later) = (pair[0], pair[1]);
            if later.token <= earlier.token && !self.judge.excuses_token(earlier, later) {
                self.breach("a fencing token did not rise", earlier, later);
            }
        }
    }

    fn breach(&mut self, what: &str, earlier: &Hold, later: &Hold) {
        let mut text = format!(
            "{}: {what}\n  {earlier:?}\n  {later:?}",
            self.subject.name()
        );
        let is_near = |incident: &&Incident| {
            incident.during.start < later.ended && earlier.asked < incident.during.end + LEASE
        };
        for incident in self.judge.incidents.iter().filter(is_near) {
            let _ = write!(text, "\n  {incident:?}");
        }
        self.verdict.breaches.push(text);
    }
}
