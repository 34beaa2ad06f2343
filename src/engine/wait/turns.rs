//! How clients take turns at a hot lock, with no queue in Redis. It decides who wins and how soon, and
//! never whether a grant is safe.
//!
//! The client that has just released is the nearest to the lock, and Rust wakes sooner than Java. So it
//! lets one release go by for each rival. Clients that all do so form a ring, in which one attempts at
//! each release. If nobody takes the lock, the silence ends the wait, soonest for the next in the ring.

use std::time::Duration;

use tokio::time::Instant;

/// How long a client may keep a lock to itself before others get their chance.
pub(super) const MAX_RUN: Duration = Duration::from_millis(10);
/// The time that a remote waiter needs to wake up, on top of the network's.
const WAKE_UP: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(50);
/// Those further back in the ring than this all wait out the same silence.
const MAX_PLACES: u64 = 3;

/// A release that was not a hand-over.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::engine) struct Release {
    /// The other clients that heard it.
    pub(in crate::engine) rivals: u64,
    /// How many wake-ups the lock's channel had had before, if this client listens.
    pub(in crate::engine) wake_ups: Option<u64>,
    pub(in crate::engine) round_trip: Duration,
    pub(in crate::engine) held_for: Duration,
}

#[derive(Default)]
pub(super) struct Turns {
    /// The start of a run of hand-overs, and how many it has had.
    run: Option<(Instant, u64)>,
    debt: Option<Box<Debt>>,
    /// Until when nothing is owed, because the last turn that was offered was not taken.
    unchallenged_until: Option<Instant>,
}

struct Debt {
    release: Release,
    since: Instant,
    /// The releases that a rival which does not hand over needs, to get as many grants.
    quick_turns: u64,
}

impl Turns {
    /// Counts a hand-over, unless the run is over.
    pub(super) fn may_hand_over(&mut self, now: Instant) -> bool {
        let (since, count) = self.run.get_or_insert((now, 0));
        *count += 1;
        now < *since + MAX_RUN
    }

    pub(super) fn note_release(&mut self, release: Release, now: Instant) {
        let quick_turns = self.run.take().map_or(0, |(_, count)| count);
        let is_owed = release.rivals > 0 && self.unchallenged_until <= Some(now);
        self.debt = is_owed.then(|| {
            Box::new(Debt {
                release,
                since: now,
                quick_turns,
            })
        });
    }

    /// Until when the next attempt is put off, unless a message comes. `heard` is the count and the
    /// time of the channel's wake-ups.
    pub(super) fn pause_until(&self, heard: Option<(u64, Instant)>) -> Option<Instant> {
        let Debt {
            release,
            since,
            quick_turns,
        } = self.debt.as_deref()?;
        let gone_by = self.gone_by(heard);
        let places = release.rivals.saturating_sub(gone_by);
        let pause = (WAKE_UP + release.round_trip * 2).min(MAX_PAUSE);
        // Others probably hold it for about as long.
        let step = (release.held_for * 3 / 4).clamp(pause, MAX_PAUSE);
        let silence = pause + step * places.saturating_sub(1).min(MAX_PLACES) as u32;
        let last_heard = heard.map_or(*since, |(_, last)| last.max(*since));
        (places > 0 || gone_by < *quick_turns).then_some(last_heard + silence)
    }

    pub(super) fn note_attempt(
        &mut self,
        has_won: bool,
        heard: Option<(u64, Instant)>,
        now: Instant,
    ) {
        if has_won && self.debt.is_some() && self.gone_by(heard) == 0 {
            self.unchallenged_until = Some(now + MAX_RUN);
        }
        // A rival that holds it in silence is having a whole run.
        self.debt
            .take_if(|debt| has_won || debt.release.wake_ups.is_none());
        self.debt.iter_mut().for_each(|debt| debt.quick_turns = 0);
    }

    /// How many releases have followed this client's own.
    fn gone_by(&self, heard: Option<(u64, Instant)>) -> u64 {
        let before = self.debt.as_ref().and_then(|debt| debt.release.wake_ups);
        heard
            .zip(before)
            .map_or(0, |((count, _), before)| count.saturating_sub(before + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_release(rivals: u64, hand_overs: u64, now: Instant) -> Turns {
        let mut turns = Turns::default();
        assert!((0..hand_overs).all(|_| turns.may_hand_over(now)));
        turns.note_release(
            Release {
                rivals,
                wake_ups: Some(0),
                ..Release::default()
            },
            now,
        );
        turns
    }

    #[test]
    fn one_release_goes_by_for_each_rival_and_the_next_in_the_ring_waits_least() {
        let now = Instant::now();
        let turns = after_release(3, 0, now);
        let pauses = [1, 2, 3, 4].map(|count| turns.pause_until(Some((count, now))));
        let expected = [Some(WAKE_UP * 3), Some(WAKE_UP * 2), Some(WAKE_UP), None];
        assert_eq!(pauses.map(|until| Some(until? - now)), expected);
        assert_eq!(after_release(0, 0, now).pause_until(None), None);
    }

    #[test]
    fn a_run_is_paid_back_unless_the_rival_has_a_run_of_its_own() {
        let now = Instant::now();
        let mut turns = after_release(1, 20, now);
        assert!(turns.pause_until(Some((20, now))).is_some());
        assert_eq!(turns.pause_until(Some((21, now))), None);
        turns.note_attempt(false, Some((1, now)), now);
        assert_eq!(turns.pause_until(Some((2, now))), None);
    }

    #[test]
    fn a_turn_that_nobody_takes_is_not_offered_again_for_one_run() {
        let now = Instant::now();
        let mut turns = after_release(1, 0, now);
        turns.note_attempt(true, Some((1, now)), now);
        let release = Release {
            rivals: 1,
            ..Release::default()
        };
        turns.note_release(release, now + MAX_RUN / 2);
        assert_eq!(turns.pause_until(None), None);
        turns.note_release(release, now + MAX_RUN);
        assert!(turns.pause_until(None).is_some());
    }
}
