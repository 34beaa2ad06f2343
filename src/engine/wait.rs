//! The wait loop: attempt, subscribe, attempt again, then sleep until there is a reason to retry.
//!
//! Here and down to the socket, steps that an uncontended acquire skips are boxed. A future is as
//! large as its largest step, and copying it was the largest single cost of a cycle.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::Instrument;

use super::Engine;
use super::line::{Line, Place};
use super::patience::{Patience, when};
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

    /// Whether what refuses this contender refuses everyone in its line, as does its own grant.
    fn is_exclusive(&self) -> bool;

    fn channel(&self) -> Option<String>;

    /// Takes a lock that was handed over, if that needs no request.
    fn take_gift(&mut self, _line: &Line) -> Option<Self::Prize> {
        None
    }

    /// An error ends the wait.
    fn attempt(
        &mut self,
        deadline: Instant,
    ) -> impl Future<Output = Result<Attempt<Self::Prize>>> + Send;

    /// Returns once this contender need not wait its turn, because its owner has the lock.
    fn invited(&self) -> impl Future<Output = ()> + Send {
        pending()
    }

    /// When a prize that was just won will be free again, if no message says so.
    fn lease(&self) -> Option<Duration> {
        None
    }
}

pub(super) enum Attempt<P> {
    Won(P),
    /// With the time after which to retry even without a message.
    Refused(Option<Duration>),
    Failed(Failure),
}

/// What a waiter knows between attempts. Each head of a line leaves it to the next.
#[derive(Default)]
pub(super) struct Vigil {
    listener: Option<Listener>,
    /// When to attempt if nothing happens. `None` is at once.
    next_attempt: Option<Instant>,
}

impl Engine {
    /// Waits in `place` if there is one, and on its own otherwise.
    pub(super) async fn wait<C: Contender>(
        &self,
        name: &str,
        place: Option<Place>,
        mut contender: C,
        patience: &Patience,
    ) -> Result<C::Prize> {
        let line = place.as_ref().map(|place| place.0.clone());
        let mut head = None;
        if let Some(line) = &line {
            head = match line.head.try_lock() {
                Ok(vigil) => Some(vigil),
                Err(_) => Box::pin(self.queue(name, line, contender.invited(), patience)).await?,
            };
        }
        // Whoever goes on alone gives up its place, or it would be handed a lock that it never takes.
        let place = place.filter(|_| head.is_some());
        let mut own_vigil = Vigil::default();
        let vigil = head.as_deref_mut().unwrap_or(&mut own_vigil);
        let line = place.as_ref().map(|place| &**place.0);
        let prize = pin!(self.contend(name, line, vigil, &mut contender, patience));
        tokio::select! {
            biased;
            prize = prize => prize,
            () = self.closed.cancelled() => Err(self.closed(name)),
        }
    }

    /// Waits to be the head of `line`. Gives `None` for going on without it.
    async fn queue<'a>(
        &self,
        name: &str,
        line: &'a Line,
        invited: impl Future<Output = ()>,
        patience: &Patience,
    ) -> Result<Option<MutexGuard<'a, Vigil>>> {
        tokio::select! {
            biased;
            () = invited => Ok(None),
            vigil = line.head.lock() => Ok(Some(vigil)),
            // If Redis has not said that the lock is held, one attempt finds the real cause.
            () = patience.ended() => if line.is_held() { Err(self.busy(name)) } else { Ok(None) },
            () = self.closed.cancelled() => Err(self.closed(name)),
        }
    }

    async fn contend<C: Contender>(
        &self,
        name: &str,
        line: Option<&Line>,
        vigil: &mut Vigil,
        contender: &mut C,
        patience: &Patience,
    ) -> Result<C::Prize> {
        let (mut spin, mut retry) = (SPIN, Backoff::after_failure());
        let mut has_warned = false;
        if !contender.is_exclusive() {
            vigil.next_attempt = None;
        }
        loop {
            if let Some(next_attempt) = vigil.next_attempt {
                let invited = contender.invited();
                let asleep = async {
                    tokio::select! {
                        biased;
                        () = when(line.map(Line::news)) => true,
                        () = invited => true,
                        () = when(vigil.listener.as_mut().map(Listener::woken)) => true,
                        () = sleep_until(next_attempt) => true,
                        () = patience.ended() => false,
                    }
                };
                if !Box::pin(asleep.instrument(tracing::debug_span!("wait"))).await {
                    return Err(self.busy(name));
                }
            }
            // Should this waiter be cancelled now, the next head must not sleep on what it has heard.
            vigil.next_attempt = None;

            let attempt = self.attempt(name, line, vigil, contender).await?;
            let is_held = matches!(attempt, Attempt::Refused(_))
                || matches!(attempt, Attempt::Won(_)) && contender.is_exclusive();
            line.inspect(|line| line.note_attempt(is_held, matches!(attempt, Attempt::Won(_))));
            match attempt {
                Attempt::Won(prize) => {
                    if is_held && vigil.reception() == Reception::Live {
                        vigil.plan(contender.lease(), FALLBACK_POLL);
                    }
                    return Ok(prize);
                }
                Attempt::Refused(_) if patience.has_ended() => return Err(self.busy(name)),
                Attempt::Refused(hint) => {
                    tracing::debug!(?hint, "waiting");
                    if vigil.listener.is_none() {
                        vigil.listener = contender
                            .channel()
                            .map(|channel| self.transport.listen(channel));
                    }
                    let poll = match vigil.reception() {
                        Reception::Live => FALLBACK_POLL,
                        Reception::Pending => UNSUBSCRIBED_POLL,
                        Reception::Denied => spin.next_delay(),
                    };
                    vigil.plan(hint, poll);
                }
                Attempt::Failed(failure) => {
                    if failure.is_transient() && !patience.has_ended() {
                        if !std::mem::replace(&mut has_warned, true) {
                            tracing::warn!(lock = ?name, %failure, "an acquire failed, and will be retried while the caller waits");
                        }
                        if Box::pin(timeout(retry.next_delay(), patience.ended()))
                            .await
                            .is_err()
                        {
                            continue;
                        }
                    }
                    return Err(self.failed(name, &failure));
                }
            }
        }
    }

    async fn attempt<C: Contender>(
        &self,
        name: &str,
        line: Option<&Line>,
        vigil: &mut Vigil,
        contender: &mut C,
    ) -> Result<Attempt<C::Prize>> {
        let deadline = self.transport.deadline();
        if let Err(failure) = self.releases_finished(name, deadline).await {
            return Ok(Attempt::Failed(failure));
        }
        let _unfinished = self.begin_request(name)?;
        if let Some(line) = line {
            if let Some(pause) = line.begin_attempt() {
                sleep(pause).await;
            }
            if let Some(prize) = contender.take_gift(line) {
                return Ok(Attempt::Won(prize));
            }
        }
        // This attempt sees whatever has been announced so far.
        vigil
            .listener
            .iter_mut()
            .for_each(Listener::forget_wake_ups);
        contender.attempt(deadline).await
    }
}

impl Vigil {
    fn reception(&self) -> Reception {
        self.listener
            .as_ref()
            .map_or(Reception::Denied, Listener::reception)
    }

    fn plan(&mut self, hint: Option<Duration>, poll: Duration) {
        // A key with 0 ms left is still there.
        let delay = hint.map_or(poll, |hint| {
            poll.min(hint.saturating_add(Duration::from_millis(1)))
        });
        self.next_attempt = Some(Instant::now() + delay);
    }
}
