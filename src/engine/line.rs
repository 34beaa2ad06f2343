//! The waiters of one client for one lock. Only the head of the line talks to Redis.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Engine;
use super::claim::Claim;
use super::hold::Grant;
use super::registry::Registered;
use super::target::LockKey;
use super::wait::Vigil;

/// How long a lock may go from one local waiter to the next before other clients get their chance.
const MAX_RUN: Duration = Duration::from_millis(10);
/// The time that a remote waiter needs to wake up, on top of the network's.
const WAKE_UP: Duration = Duration::from_millis(2);
const MAX_TURNS: u64 = 8;
const MAX_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Line {
    /// Whoever has this is the head. tokio grants it first come, first served.
    pub(super) head: tokio::sync::Mutex<Vigil>,
    state: Mutex<State>,
    news: Notify,
}

#[derive(Default)]
struct State {
    waiters: usize,
    /// The lease that all the waiters want, if they agree on one.
    common_lease: Option<Duration>,
    /// Whether the last word from Redis was that the lock is held.
    is_held: bool,
    /// Whether a local holder has released since the head's last attempt.
    released: bool,
    gift: Option<Gift>,
    run_started: Option<Instant>,
    turns_to_give: u64,
    pause: Duration,
}

/// The other clients that heard a release.
pub(super) struct Rivals {
    pub(super) count: u64,
    /// How far away they may be.
    pub(super) round_trip: Duration,
}

/// A lock that was handed over to whoever is the head. If nobody takes it, its claim releases it.
pub(super) struct Gift {
    pub(super) claim: Claim,
    /// `None` if the head must have Redis confirm it.
    pub(super) grant: Option<Grant>,
}

/// One waiter's membership of a line.
pub(super) struct Place(pub(super) Arc<Registered<LockKey, Line>>);

impl Engine {
    /// `lease` is what a hand-over to this waiter must grant.
    pub(super) fn join_line(&self, key: LockKey, lease: Option<Duration>) -> Place {
        let line = self.lines.get_or_create(key);
        let mut state = line.state.lock();
        state.common_lease = lease.filter(|_| state.waiters == 0 || state.common_lease == lease);
        state.waiters += 1;
        drop(state);
        Place(line)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.state.lock().waiters -= 1;
        self.0.drop_unwanted_gift();
    }
}

impl Line {
    /// The lease to hand over with, if someone waits and the run of hand-overs may go on.
    pub(super) fn lease_for_hand_over(&self) -> Option<Duration> {
        let mut state = self.state.lock();
        let run = state.run_started.get_or_insert_with(Instant::now).elapsed();
        state
            .common_lease
            .filter(|_| state.waiters > 0 && run < MAX_RUN)
    }

    pub(super) fn give(&self, gift: Gift) {
        let _unclaimed = self.state.lock().gift.replace(gift);
        self.drop_unwanted_gift();
        self.news.notify_waiters();
    }

    /// A line can outlive its last waiter, and the lock must not stay with it.
    fn drop_unwanted_gift(&self) {
        let mut state = self.state.lock();
        let unwanted = if state.waiters == 0 {
            state.gift.take()
        } else {
            None
        };
        drop(state);
        drop(unwanted);
    }

    pub(super) fn take_gift(&self) -> Option<Gift> {
        self.state.lock().gift.take()
    }

    /// Wakes the head after a real release. It is nearer than the `rivals`, and Rust wakes sooner
    /// than Java, so after a run it lets one release go by for each of them. They take turns.
    pub(super) fn note_release(&self, rivals: Option<Rivals>) {
        let mut state = self.state.lock();
        let has_had_its_run = state
            .run_started
            .take_if(|started| started.elapsed() >= MAX_RUN)
            .is_some();
        if let Some(rivals) = rivals.filter(|_| has_had_its_run) {
            state.turns_to_give = rivals.count.min(MAX_TURNS);
            state.pause = (WAKE_UP + rivals.round_trip * 2).min(MAX_PAUSE);
        }
        (state.released, state.is_held) = (true, false);
        drop(state);
        self.news.notify_waiters();
    }

    /// Called before an attempt, which answers the last release. Gives the time to pause first.
    pub(super) fn begin_attempt(&self) -> Option<Duration> {
        let mut state = self.state.lock();
        state.released = false;
        state.turns_to_give = state.turns_to_give.checked_sub(1)?;
        Some(state.pause)
    }

    pub(super) fn note_attempt(&self, is_held: bool, won: bool) {
        let mut state = self.state.lock();
        state.is_held = is_held;
        if won {
            state.run_started.get_or_insert_with(Instant::now);
            state.turns_to_give = 0;
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.state.lock().is_held
    }

    /// Returns once there is a gift or a release for the head to act on.
    pub(super) async fn news(&self) {
        loop {
            let news = self.news.notified();
            if self.has_news() {
                return;
            }
            news.await;
        }
    }

    fn has_news(&self) -> bool {
        let state = self.state.lock();
        state.released || state.gift.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::super::registry::Registry;
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_whole_run_ends_in_a_pause_for_each_rival() {
        let (line, round_trip) = (Line::default(), Duration::from_millis(4));
        let release = || {
            line.note_release(Some(Rivals {
                count: 2,
                round_trip,
            }))
        };
        line.note_attempt(true, true);
        assert!(line.is_held());
        release();
        assert!(line.has_news() && !line.is_held());
        assert_eq!(line.begin_attempt(), None);

        tokio::time::advance(MAX_RUN).await;
        release();
        let pauses: Vec<_> = std::iter::from_fn(|| line.begin_attempt())
            .take(3)
            .collect();
        assert_eq!(pauses, [WAKE_UP + round_trip * 2; 2]);
        assert!(!line.has_news());
    }

    #[tokio::test(start_paused = true)]
    async fn a_line_that_has_outlived_its_waiters_takes_no_hand_over() {
        let key = LockKey {
            name: "order".into(),
            kind: "mutex",
            part: None,
        };
        let line = Registry::<LockKey, Line>::default().get_or_create(key);
        let mut state = line.state.lock();
        (state.waiters, state.common_lease) = (1, Some(MAX_RUN));
        drop(state);
        let place = Place(line.clone());
        assert_eq!(line.lease_for_hand_over(), Some(MAX_RUN));
        drop(place);
        assert_eq!(line.lease_for_hand_over(), None);
    }

    #[tokio::test]
    async fn a_line_that_has_outlived_its_waiters_keeps_no_gift() {
        // Nothing here connects.
        let client = crate::Client::builder("redis://127.0.0.1:1")
            .connect_lazily()
            .unwrap();
        let target = client.mutex("order").spec.target;
        let gift = || Gift {
            claim: Claim::new(&target, MAX_RUN, Duration::ZERO),
            grant: None,
        };
        let place = client.engine.join_line(target.key(), None);
        let line = place.0.clone();
        line.give(gift());
        assert!(line.has_news());
        drop(place);
        assert!(!line.has_news());
        line.give(gift());
        assert!(!line.has_news());
    }
}
