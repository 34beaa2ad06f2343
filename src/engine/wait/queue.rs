//! The waiters of one client for one lock. Only the head of the queue talks to Redis.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

use super::lookout::{Post, Watch};
use super::turns::{MAX_RUN, Release, Turns};
use crate::engine::hold::{Claim, Grant, Target};
use crate::engine::lifecycle::Ledger;
use crate::engine::registry::{Registered, Registry};
use crate::engine::signal::until;
use crate::transport::Listener;

/// How long the record of a contested lock outlasts a release, so that the client remembers its turn.
const MEMORY: Duration = Duration::from_millis(250);

pub(in crate::engine) type QueueRef = Arc<Registered<LockKey, WaitQueue>>;

/// Tells one lock from another within a client.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::engine) struct LockKey {
    pub(in crate::engine) name: Arc<str>,
    pub(in crate::engine) kind: &'static str,
    pub(in crate::engine) part: Option<Arc<str>>,
}

#[derive(Clone, Default)]
pub(in crate::engine) struct Queues(Registry<LockKey, WaitQueue>);

/// All that a client knows of one lock for which it waits.
#[derive(Default)]
pub(in crate::engine) struct WaitQueue {
    /// Whoever has this is the head. tokio grants it first come, first served.
    pub(in crate::engine) head: Arc<tokio::sync::Mutex<WaitState>>,
    state: Mutex<State>,
    news: Notify,
    /// The waiters, if the lock's queue is in Redis.
    pub(super) watch: Mutex<Watch>,
}

/// What a waiter knows between attempts. Each head of a queue leaves it to the next.
#[derive(Default)]
pub(in crate::engine) struct WaitState {
    pub(in crate::engine) listener: Option<Listener>,
    /// When to attempt if nothing happens. `None` is at once.
    pub(in crate::engine) next_attempt: Option<Instant>,
    /// The permits that the last grant left free, less those that others have gone for since.
    pub(super) spare: u64,
    /// The members at which a MultiLock's waiter waits.
    pub(in crate::engine) gates: Vec<usize>,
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
    handed: Option<Box<HandOver>>,
    /// The head's position, while it is [left vacant](Place::leave_head_vacant).
    vacancy: Option<OwnedMutexGuard<WaitState>>,
    has_vacancy_timer: bool,
    /// How many attempts have won.
    wins: u64,
    turns: Turns,
    remembered_until: Option<Instant>,
}

/// A lock that was handed over to whoever is the head. If nobody takes it, its claim releases it.
pub(in crate::engine) struct HandOver {
    pub(in crate::engine) claim: Claim,
    pub(in crate::engine) grant: Grant,
}

/// One waiter's membership of a queue.
pub(in crate::engine) struct Place(pub(super) QueueRef);

impl LockKey {
    pub(in crate::engine) fn of(target: &Target) -> Self {
        Self {
            name: target.name().clone(),
            kind: target.kind().label,
            part: target.primitive.part().cloned(),
        }
    }
}

impl Queues {
    pub(in crate::engine) fn get(&self, key: &LockKey) -> Option<QueueRef> {
        self.0.get(key)
    }

    /// The record of a lock, which is kept for a while although nobody waits.
    pub(in crate::engine) fn remember(&self, ledger: &Ledger, key: LockKey) -> QueueRef {
        let queue = self.0.get_or_create(key);
        if queue
            .state
            .lock()
            .remembered_until
            .replace(Instant::now() + MEMORY)
            .is_none()
        {
            let (queue, closed) = (queue.clone(), ledger.closed.clone());
            ledger
                .runtime
                .spawn(closed.run_until_cancelled_owned(async move {
                    let is_kept = |until: &Instant| Instant::now() < *until;
                    let next = || {
                        let until = &mut queue.state.lock().remembered_until;
                        *until = until.filter(is_kept);
                        *until
                    };
                    while let Some(until) = next() {
                        sleep_until(until).await;
                    }
                }));
        }
        queue
    }

    /// For a waiter that has a place in a queue in Redis, under this `number`.
    pub(in crate::engine) fn post(&self, key: LockKey, number: u64) -> Post {
        Post::new(self.0.get_or_create(key), number)
    }

    /// `lease` is what a hand-over to this waiter must grant.
    pub(in crate::engine) fn join(&self, key: LockKey, lease: Option<Duration>) -> Place {
        let queue = self.0.get_or_create(key);
        let mut state = queue.state.lock();
        state.common_lease = lease.filter(|_| state.waiters == 0 || state.common_lease == lease);
        state.waiters += 1;
        drop(state);
        Place(queue)
    }
}

impl Place {
    /// For a head that was handed the lock, and will probably hand it on in a moment. The next waiter
    /// is then woken once, with the lock, and not first to become the head. To wake it now, beside the
    /// task that sends the hand-over, would rouse another thread. It sleeps for one run at most.
    pub(super) fn leave_head_vacant(&self, head: OwnedMutexGuard<WaitState>, ledger: &Ledger) {
        let mut state = self.state.lock();
        if state.waiters == 1 {
            return;
        }
        state.vacancy = Some(head);
        if !std::mem::replace(&mut state.has_vacancy_timer, true) {
            drop(state);
            let queue = Arc::downgrade(&self.0);
            ledger.runtime.spawn(async move {
                sleep(MAX_RUN).await;
                if let Some(queue) = queue.upgrade() {
                    let mut state = queue.state.lock();
                    (state.vacancy, state.has_vacancy_timer) = (None, false);
                }
            });
        }
    }
}

impl Deref for Place {
    type Target = WaitQueue;

    fn deref(&self) -> &WaitQueue {
        &self.0
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.state.lock().waiters -= 1;
        self.0.drop_unwanted_hand_over();
    }
}

impl WaitQueue {
    /// The lease to hand over with, if someone waits and the run of hand-overs may go on.
    pub(in crate::engine) fn lease_for_hand_over(&self) -> Option<Duration> {
        let mut state = self.state.lock();
        let lease = state.common_lease.filter(|_| state.waiters > 0)?;
        state.turns.may_hand_over(Instant::now()).then_some(lease)
    }

    pub(in crate::engine) fn hand_over(&self, handed: HandOver) {
        let _unclaimed = self.state.lock().handed.replace(handed.into());
        self.drop_unwanted_hand_over();
        self.wake_head();
    }

    fn wake_head(&self) {
        let _vacancy = self.state.lock().vacancy.take();
        self.news.notify_waiters();
    }

    /// A queue can outlive its last waiter, and the lock must not stay with it.
    fn drop_unwanted_hand_over(&self) {
        let mut state = self.state.lock();
        let unwanted = if state.waiters == 0 {
            state.handed.take()
        } else {
            None
        };
        drop(state);
        drop(unwanted);
    }

    pub(in crate::engine) fn take_hand_over(&self) -> Option<HandOver> {
        self.state.lock().handed.take().map(|handed| *handed)
    }

    /// Wakes the head after a real release.
    pub(in crate::engine) fn note_release(&self, release: Release) {
        let mut state = self.state.lock();
        state.turns.note_release(release, Instant::now());
        (state.released, state.is_held) = (true, false);
        drop(state);
        self.wake_head();
    }

    /// Called before an attempt, which answers the last release. Gives the end of a pause to make first.
    pub(super) fn begin_attempt(&self, listener: Option<&Listener>) -> Option<Instant> {
        let mut state = self.state.lock();
        state.released = false;
        let until = state
            .turns
            .pause_until(listener.and_then(Listener::wake_ups));
        until.filter(|until| Instant::now() < *until)
    }

    pub(super) fn note_attempt(&self, is_held: bool, has_won: bool, listener: Option<&Listener>) {
        let mut state = self.state.lock();
        (state.is_held, state.wins) = (is_held, state.wins + u64::from(has_won));
        state.turns.note_attempt(
            has_won,
            listener.and_then(Listener::wake_ups),
            Instant::now(),
        );
        drop(state);
        if has_won && !is_held {
            self.news.notify_waiters();
        }
    }

    /// Returns once the head has won something that others may share.
    pub(super) async fn shared_win(&self) {
        let before = self.state.lock().wins;
        until(&self.news, || self.state.lock().wins > before).await;
    }

    pub(in crate::engine) fn has_waiters(&self) -> bool {
        self.state.lock().waiters > 0
    }

    pub(in crate::engine) fn is_held(&self) -> bool {
        self.state.lock().is_held
    }

    /// Returns once there is a hand-over or a release for the head to act on.
    pub(in crate::engine) async fn news(&self) {
        until(&self.news, || self.has_news()).await;
    }

    fn has_news(&self) -> bool {
        let state = self.state.lock();
        state.released || state.handed.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_queue_that_has_outlived_its_waiters_takes_no_hand_over() {
        let key = LockKey {
            name: "order".into(),
            kind: "mutex",
            part: None,
        };
        let queue = Registry::<LockKey, WaitQueue>::default().get_or_create(key);
        let mut state = queue.state.lock();
        (state.waiters, state.common_lease) = (1, Some(LEASE));
        drop(state);
        let place = Place(queue.clone());
        assert_eq!(queue.lease_for_hand_over(), Some(LEASE));
        drop(place);
        assert_eq!(queue.lease_for_hand_over(), None);
    }

    #[tokio::test]
    async fn a_queue_that_has_outlived_its_waiters_keeps_no_hand_over() {
        // Nothing here connects.
        let client = crate::Client::builder("redis://127.0.0.1:1")
            .connect_lazily()
            .unwrap();
        let target = client.mutex("order").spec.target;
        let handed = || HandOver {
            claim: Claim::new(&target, LEASE, Duration::ZERO),
            grant: Grant {
                sent: Instant::now(),
                lease: LEASE,
                backing: crate::transport::Backing::default(),
                token: None,
            },
        };
        let place = Queues::default().join(LockKey::of(&target), None);
        let queue = place.0.clone();
        queue.hand_over(handed());
        assert!(queue.has_news());
        drop(place);
        assert!(!queue.has_news());
        queue.hand_over(handed());
        assert!(!queue.has_news());
    }
}
