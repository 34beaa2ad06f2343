//! The wait loop: attempt, subscribe, attempt again, then sleep until there is a reason to retry.
//!
//! Here and down to the socket, large steps that most acquires skip are boxed. A future is as large as
//! its largest step, and every acquire copies it and every waiter keeps it.

mod deadline;
mod lookout;
mod queue;
mod turns;

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

pub(crate) use self::deadline::WaitDeadline;
pub(super) use self::deadline::when;
pub(super) use self::lookout::Post;
pub(super) use self::queue::{HandOver, LockKey, QueueRef, Queues, WaitQueue};
use self::queue::{Place, WaitState};
pub(super) use self::turns::Release;
use super::lifecycle::{Ledger, Limits};
use crate::Result;
use crate::transport::{Backoff, Failure, Listener, Reception};

/// A message can be lost, so even a subscribed waiter looks this often.
const FALLBACK_POLL: Duration = Duration::from_secs(5);
/// The pace while a subscription is being made.
const UNSUBSCRIBED_POLL: Duration = Duration::from_secs(1);
/// The pace where no message will ever come.
const SPIN: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(128));

/// Someone who wants what Redis may refuse.
pub(super) trait Contender: Send {
    type Prize: Send;

    fn channel(&self) -> Option<String>;

    /// Hears how it is subscribed, each time that it is refused.
    fn listens_with(&mut self, _listener: &Listener) {}

    /// An error ends the wait.
    fn attempt(
        &mut self,
        limits: Limits,
    ) -> impl Future<Output = Result<Attempt<Self::Prize>>> + Send;

    fn sharing(&self) -> Sharing {
        Sharing::Unlimited
    }

    fn permits_wanted(&self) -> Option<u64> {
        None
    }

    /// How many permits its grant has left free.
    fn permits_left(&self) -> u64 {
        0
    }

    /// Takes a lock that was handed over in `queue`. Gives it if that needs no request.
    fn take_over(&mut self, _handed: HandOver, _queue: &QueueRef) -> Option<Self::Prize> {
        None
    }

    /// Returns once this contender need not wait its turn, because its owner has the lock.
    fn invited(&self) -> impl Future<Output = ()> + Send {
        pending()
    }

    /// Returns when it is time for the attempt that is planned `at` this time.
    fn due(&self, at: Instant) -> impl Future<Output = ()> + Send {
        sleep_until(at)
    }

    /// When a prize that was just won will be free again, if no message says so.
    fn lease(&self) -> Option<Duration> {
        None
    }
}

/// How many of a queue's waiters can have what they want at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    /// One. What refuses it refuses everyone, as does its own grant.
    Exclusive,
    /// Some. Nobody passes a waiter that has been refused.
    Limited,
    /// All, if any can.
    Unlimited,
}

pub(super) enum Attempt<P> {
    Won(P),
    /// With the time after which to retry even without a message.
    Refused(Option<Duration>),
    Failed(Failure),
}

/// Waits in `place` if there is one, and on its own otherwise.
pub(super) async fn wait<C: Contender>(
    ledger: &Ledger,
    name: &str,
    place: Option<Place>,
    contender: &mut C,
    deadline: &WaitDeadline,
) -> Result<C::Prize> {
    let mut waiter = Waiter {
        ledger,
        name,
        contender,
        deadline,
        was_handed_over: false,
    };
    let prize = pin!(waiter.wait(place));
    tokio::select! {
        biased;
        prize = prize => prize,
        () = ledger.closed.cancelled() => Err(ledger.about(name).closed()),
    }
}

struct Waiter<'a, C> {
    ledger: &'a Ledger,
    name: &'a str,
    contender: &'a mut C,
    deadline: &'a WaitDeadline,
    was_handed_over: bool,
}

impl<C: Contender> Waiter<'_, C> {
    async fn wait(&mut self, mut place: Option<Place>) -> Result<C::Prize> {
        let queue = place.as_ref().map(|place| place.0.clone());
        let (sharing, mut own_state) = (self.contender.sharing(), WaitState::default());
        let (mut head, mut made, mut wanted) = (None, None, self.contender.permits_wanted());
        let mut is_open = queue
            .as_ref()
            .is_some_and(|queue| sharing != Sharing::Exclusive && queue.head.try_lock().is_ok());
        while let Some(queue) = &queue {
            // What can be granted together is asked for together, and queues only once it is refused.
            if std::mem::take(&mut is_open) {
                match Box::pin(self.attempt(None, &mut own_state)).await? {
                    Attempt::Won(prize) => return Ok(prize),
                    attempt => made = Some(Box::new(attempt)),
                }
            }
            head = queue.head.clone().try_lock_owned().ok();
            if head.is_some() {
                break;
            }
            made = None;
            let (invited, deadline) = (self.contender.invited(), self.deadline);
            let about = self.ledger.about(self.name);
            let turn = async {
                tokio::select! {
                    biased;
                    () = invited => {}
                    () = queue.shared_win(), if sharing == Sharing::Unlimited => is_open = true,
                    state = queue.head.clone().lock_owned() => head = Some(state),
                    // If Redis has not said that the lock is held, one attempt finds the real cause.
                    () = deadline.ended() => if queue.is_held() { return Err(about.busy()) },
                }
                Ok(())
            };
            turn.await?;
            // Whoever is likely to get its permits does not hold up the next. It trusts in that only
            // once, since it goes to the back if it is refused.
            if let Some(state) = &mut head
                && let Some(left) = wanted.take().and_then(|own| state.spare.checked_sub(own))
            {
                state.spare = left;
                (head, is_open) = (None, true);
            }
            if !is_open {
                break;
            }
        }
        // Whoever goes on alone gives up its place, or it would be handed a lock that it never takes.
        place.take_if(|_| head.is_none());
        let state = head.as_deref_mut().unwrap_or(&mut own_state);
        let queue = place.as_ref().map(|place| &place.0);
        let prize = self.contend(queue, state, made).await;
        if let (Some(place), Some(head), true) = (&place, head, self.was_handed_over) {
            place.leave_head_vacant(head, self.ledger);
        }
        prize
    }

    /// `made` is an attempt that has just been made.
    async fn contend(
        &mut self,
        queue: Option<&QueueRef>,
        state: &mut WaitState,
        mut made: Option<Box<Attempt<C::Prize>>>,
    ) -> Result<C::Prize> {
        let (deadline, about) = (self.deadline, self.ledger.about(self.name));
        let (mut spin, mut retry, mut has_warned) = (SPIN, Backoff::after_failure(), false);
        let is_exclusive = self.contender.sharing() == Sharing::Exclusive;
        state.next_attempt.take_if(|_| !is_exclusive);
        // An earlier head may have used up a wake-up that came after the attempt.
        made.take_if(|_| state.listener.is_some());
        loop {
            if let Some(next_attempt) = state.next_attempt {
                let (invited, due) = (self.contender.invited(), self.contender.due(next_attempt));
                let asleep = async {
                    tokio::select! {
                        biased;
                        () = when(queue.map(|queue| queue.news())) => true,
                        () = invited => true,
                        () = when(state.listener.as_mut().map(Listener::woken)) => true,
                        () = due => true,
                        () = deadline.ended() => false,
                    }
                };
                let is_woken = asleep.instrument(tracing::debug_span!("wait")).await;
                // The holder may be this client's own, which has let go.
                if !is_woken && self.ledger.duties.releases_finished(self.name).is_none() {
                    return Err(about.busy());
                }
            }
            // Should this waiter be cancelled now, the next head must not sleep on what it has heard.
            state.next_attempt = None;

            let attempt = match made.take() {
                Some(attempt) => *attempt,
                None => self.attempt(queue, state).await?,
            };
            let has_won = matches!(attempt, Attempt::Won(_));
            let is_held = matches!(attempt, Attempt::Refused(_)) || has_won && is_exclusive;
            queue.inspect(|queue| queue.note_attempt(is_held, has_won, state.listener.as_ref()));
            state.spare = self.contender.permits_left() * u64::from(has_won);
            let reception = |state: &WaitState| state.listener.as_ref().map(Listener::reception);
            match attempt {
                Attempt::Won(prize) => {
                    if is_held && reception(state) == Some(Reception::Live) {
                        state.next_attempt = Some(after(self.contender.lease(), FALLBACK_POLL));
                    }
                    return Ok(prize);
                }
                Attempt::Refused(_) if deadline.has_ended() => return Err(about.busy()),
                Attempt::Refused(hint) => {
                    tracing::debug!(?hint, "waiting");
                    self.listen(state);
                    if let Some(listener) = &state.listener {
                        self.contender.listens_with(listener);
                    }
                    let poll = match reception(state) {
                        Some(Reception::Live) => FALLBACK_POLL,
                        Some(Reception::Pending) => UNSUBSCRIBED_POLL,
                        Some(Reception::Denied) | None => spin.next_delay(),
                    };
                    state.next_attempt = Some(after(hint, poll));
                }
                Attempt::Failed(failure) => {
                    let is_retried = failure.is_transient() && !deadline.has_ended();
                    if is_retried && !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(lock = ?self.name, %failure, "an acquire failed, and will be retried while the caller waits");
                    }
                    if !is_retried
                        || Box::pin(timeout(retry.next_delay(), deadline.ended()))
                            .await
                            .is_ok()
                    {
                        return Err(about.failed(&failure));
                    }
                    // The next attempt may be for another field, which may have a channel of its own.
                    state.listener.take_if(|_| queue.is_none());
                }
            }
        }
    }

    async fn attempt(
        &mut self,
        queue: Option<&QueueRef>,
        state: &mut WaitState,
    ) -> Result<Attempt<C::Prize>> {
        let (ledger, deadline) = (self.ledger, self.deadline);
        let mut answer = ledger.transport.deadline();
        if let Err(failure) = ledger.releases_finished(self.name, answer).await {
            return Ok(Attempt::Failed(failure));
        }
        if let Some(queue) = queue {
            while let Some(until) = queue
                .begin_attempt(state.listener.as_ref())
                .filter(|_| !deadline.has_ended())
            {
                // The releases that go by are counted on a subscription that is there already.
                if ledger
                    .transport
                    .wake_ups(|| self.contender.channel())
                    .is_some()
                {
                    self.listen(state);
                }
                let woken = when(state.listener.as_mut().map(Listener::woken));
                let _ = Box::pin(timeout(
                    deadline.remaining().min(until - Instant::now()),
                    woken,
                ))
                .await;
                answer = ledger.transport.deadline();
            }
            if let Some(prize) = queue
                .take_hand_over()
                .and_then(|handed| self.contender.take_over(handed, queue))
            {
                self.was_handed_over = true;
                return Ok(Attempt::Won(prize));
            }
        }
        // This attempt sees whatever has been announced so far.
        state
            .listener
            .iter_mut()
            .for_each(Listener::forget_wake_ups);
        // Half of the time is kept for the answer, or an overloaded server would seem to be dead.
        let admission = deadline.for_admission(answer - ledger.transport.response_timeout() / 2);
        self.contender.attempt(Limits { admission, answer }).await
    }

    fn listen(&self, state: &mut WaitState) {
        if state.listener.is_none() {
            state.listener = self
                .contender
                .channel()
                .map(|channel| self.ledger.transport.listen(channel));
        }
    }
}

/// When to attempt again. A key with 0 ms left is still there.
fn after(hint: Option<Duration>, poll: Duration) -> Instant {
    Instant::now()
        + hint.map_or(poll, |hint| {
            poll.min(hint.saturating_add(Duration::from_millis(1)))
        })
}
