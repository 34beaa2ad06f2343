//! Taking one lock: by re-entry, by a hand-over, or by asking Redis.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::{Entry, OwnerSlotRef, OwnerSlots};
use crate::engine::hold::{Claim, Grant, Hold, Origin, Target, lease};
use crate::engine::lifecycle::Limits;
use crate::engine::wait::{
    self, Attempt, Contender, HandOver, LockKey, Post, QueueRef, Queues, Sharing, WaitDeadline,
    when,
};
use crate::protocol::{Admission, Queueing};
use crate::transport::FailureKind;
use crate::{Access, LossCause, Result};

/// A lock, and the terms on which it is to be taken.
#[derive(Clone)]
pub(crate) struct LockSpec {
    pub(crate) target: Target,
    pub(in crate::engine) queues: Queues,
    /// Without one, the watchdog renews the hold.
    pub(crate) lease: Option<Duration>,
    pub(crate) minimum_hold: Option<Duration>,
    pub(crate) owner: Option<Arc<OwnerSlots>>,
}

/// What to do if the owner has a hold that was lost, and a guard of it that is still alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum AfterLoss {
    /// Code that re-enters relies on what the outer scope did, and a new hold would hide the gap.
    Fail,
    /// A MultiLock knows from its other members that there was no gap.
    StartAnew,
}

impl LockSpec {
    pub(crate) async fn acquire(
        &self,
        deadline: &WaitDeadline,
        caller: &'static Location<'static>,
    ) -> Result<Entry> {
        let mut entry = self.acquire_member(AfterLoss::Fail, deadline).await?;
        entry.hold.note_origin(Origin::of(caller));
        entry.hand_out(self.minimum_hold.map(|minimum| Instant::now() + minimum));
        Ok(entry)
    }

    /// Does not hand the entry out: a part of a MultiLock that is given up must have no minimum hold.
    pub(in crate::engine) async fn acquire_member(
        &self,
        after_loss: AfterLoss,
        deadline: &WaitDeadline,
    ) -> Result<Entry> {
        let target = &self.target;
        let fixed_lease = self.admit()?;
        // With the minimum in its first TTL, a hold outlives even a process that crashes at once.
        let lease = fixed_lease.unwrap_or(target.watchdog_timeout());
        let lease = lease.max(self.minimum_hold.unwrap_or_default());
        let (slot, slot_above) = self
            .owner
            .as_ref()
            .map(|owner| owner.at_and_above(target))
            .unzip();
        let wait = deadline.remaining();
        let queues_here = target.kind().queueing != Queueing::InRedis && !wait.is_zero();
        let place = queues_here.then(|| self.queues.join(LockKey::of(target), Some(lease)));
        let mut attempt = LockAttempt {
            spec: self,
            fixed_lease,
            slot,
            slot_above: slot_above.flatten(),
            after_loss,
            claim: Claim::new(target, lease, wait),
            run: None,
            refused_since: None,
            post: None,
        };
        let span =
            tracing::debug_span!("acquire", lock = ?target.name(), kind = target.kind().label);
        wait::wait(
            target.ledger(),
            target.name(),
            place,
            &mut attempt,
            deadline,
        )
        .instrument(span)
        .await
        .map_err(|error| target.name_own_holder(error))
    }

    /// Checks the input, and gives the fixed lease as Redis will get it.
    pub(in crate::engine) fn admit(&self) -> Result<Option<Duration>> {
        super::survey::admit(&self.target)?;
        let (kind, invalid) = (self.target.kind(), |cause| {
            self.target.about().invalid(cause)
        });
        if let Some(minimum) = self.minimum_hold {
            if !kind.lingers {
                return Err(invalid(format!(
                    "a {} cannot have a minimum hold",
                    kind.label
                )));
            }
            lease::checked("a minimum hold", minimum.max(lease::MIN_LEASE)).map_err(invalid)?;
        }
        let checked = self.lease.map(|lease| lease::checked("a lease", lease));
        checked.transpose().map_err(invalid)
    }
}

struct LockAttempt<'a> {
    spec: &'a LockSpec,
    fixed_lease: Option<Duration>,
    slot: Option<OwnerSlotRef>,
    /// Where the same owner may have the hold under which this one is granted at once.
    slot_above: Option<OwnerSlotRef>,
    after_loss: AfterLoss,
    claim: Claim,
    /// The queue, once the lock has been handed over in it.
    run: Option<QueueRef>,
    refused_since: Option<Instant>,
    /// Its part in the client's watch, once it has a place in a queue in Redis.
    post: Option<Post>,
}

impl LockAttempt<'_> {
    /// Turns the claim into a hold. A grant that was confirmed too late to rely on is undone.
    fn accept(&mut self, grant: Grant) -> Option<Entry> {
        let LockSpec { target, queues, .. } = self.spec;
        let is_in_time = Instant::now()
            < grant
                .backing
                .limit(lease::deadline(grant.sent, grant.lease));
        let entry = is_in_time.then(|| {
            let hold = Hold::new(
                target.clone(),
                self.claim.settle(),
                grant,
                self.fixed_lease.is_none(),
            );
            Entry::first(hold, queues.clone(), self.slot.clone(), self.fixed_lease)
        });
        let Some(mut entry) = entry.filter(|entry| entry.hold.loss().is_none()) else {
            self.claim.start_anew();
            return None;
        };
        entry.run = self.run.take();
        self.slot.iter().for_each(|slot| slot.fill(&entry.hold));
        tracing::debug!(field = entry.hold.field(), lease = ?self.claim.lease, "acquired");
        Some(entry)
    }

    /// Notes a refusal by a lock whose queue is in Redis.
    fn stand_by(&mut self, turn_of: Option<u64>) {
        let (LockSpec { target, queues, .. }, number) = (self.spec, self.claim.number);
        self.post.take_if(|post| post.number != number);
        let join = || queues.post(LockKey::of(target), number);
        let post = self.post.get_or_insert_with(join);
        turn_of.inspect(|number| post.call(*number));
    }

    async fn reenter(&mut self, slot: &OwnerSlotRef) -> Result<Option<Entry>> {
        let hold = slot
            .hold()
            .filter(|hold| self.after_loss == AfterLoss::Fail || hold.loss().is_none());
        let Some(hold) = hold else { return Ok(None) };
        let entry = Entry::another(
            hold,
            self.spec.queues.clone(),
            Some(slot.clone()),
            self.fixed_lease,
        )
        .await?;
        // A minimum hold has raised the lease.
        if let Some(entry) = entry
            .as_ref()
            .filter(|entry| self.claim.lease > entry.ttl())
        {
            entry.extend(self.claim.lease).await?;
        }
        Ok(entry)
    }
}

impl Contender for LockAttempt<'_> {
    type Prize = Entry;

    fn sharing(&self) -> Sharing {
        let kind = self.spec.target.kind();
        match (kind.queueing, kind.access) {
            (Queueing::Exclusive, _) => Sharing::Exclusive,
            (_, Access::Read) => Sharing::Unlimited,
            _ => Sharing::Limited,
        }
    }

    fn channel(&self) -> Option<String> {
        self.spec.target.primitive.channel(&self.claim.field)
    }

    fn take_over(
        &mut self,
        HandOver { claim, grant }: HandOver,
        queue: &QueueRef,
    ) -> Option<Entry> {
        // Whoever joined after the hand-over was sent may want another lease.
        if claim.lease != self.claim.lease {
            return None;
        }
        (self.claim, self.run) = (claim, Some(queue.clone()));
        // An attempt of the same owner that is in flight would be refused by this grant.
        let slot = self.slot.clone();
        let _turn = slot
            .as_ref()
            .map(|slot| slot.turn.try_lock())
            .transpose()
            .ok()?;
        // An owner that still has a guard of a lost hold must hear of that, from the attempt.
        if slot.as_ref().is_some_and(|slot| slot.hold().is_some()) {
            return None;
        }
        self.accept(grant)
    }

    async fn attempt(&mut self, mut limits: Limits) -> Result<Attempt<Entry>> {
        let (target, slot) = (&self.spec.target, self.slot.clone());
        let ledger = target.ledger();
        let mut _turn = None;
        if let Some(slot) = &slot {
            _turn = Some(slot.turn.lock().await);
            if let Some(entry) = Box::pin(self.reenter(slot)).await? {
                return Ok(Attempt::Won(entry));
            }
            // The hold that could not be re-entered, or another attempt's turn, has used up time.
            limits.answer = ledger.transport.deadline();
            if let Err(failure) = ledger.releases_finished(target.name(), limits.answer).await {
                return Ok(Attempt::Failed(failure));
            }
        }

        let above = self.slot_above.as_ref().and_then(|slot| slot.hold());
        let above =
            above.filter(|hold| self.after_loss == AfterLoss::Fail || hold.loss().is_none());
        let under = above
            .as_ref()
            .map(|hold| hold.check().map(|()| hold.field()))
            .transpose()?;
        let answer = match self.claim.attempt(under.as_deref(), limits).await {
            Ok(answer) => answer,
            Err(failure) => {
                // Resent, the field would stay, and block everybody for as long as the caller waits.
                if failure.kind == FailureKind::Unacknowledged {
                    self.claim.start_anew();
                }
                return Ok(Attempt::Failed(failure));
            }
        };
        let (sent, lease, backing) = (answer.sent, self.claim.lease, answer.backing);
        Ok(match (answer.value, above) {
            (Admission::Granted { token }, _) => match self.accept(Grant {
                sent,
                lease,
                backing,
                token,
            }) {
                Some(entry) => Attempt::Won(entry),
                None if ledger.closed.is_cancelled() => return Err(target.about().closed()),
                None => {
                    let cause = "the lease ended before the grant was confirmed";
                    Attempt::Failed(ledger.failure(FailureKind::Interrupted, cause))
                }
            },
            (Admission::Refused { hint, turn_of }, None) => {
                target.warn_of_own_holder(*self.refused_since.get_or_insert(sent));
                if target.kind().queueing == Queueing::InRedis {
                    self.stand_by(turn_of);
                }
                Attempt::Refused(hint)
            }
            // Only a hold that is gone would not have let this one in.
            (Admission::Refused { .. }, Some(above)) => {
                above.lose(LossCause::Gone);
                above.check()?;
                Attempt::Refused(Some(Duration::ZERO))
            }
        })
    }

    fn invited(&self) -> impl Future<Output = ()> + Send {
        let [own, above] = [&self.slot, &self.slot_above].map(|slot| {
            let slot = slot.as_ref().filter(|_| self.after_loss == AfterLoss::Fail);
            when(slot.map(|slot| Box::pin(slot.filled())))
        });
        select(own, above).map(drop)
    }

    fn due(&self, at: Instant) -> impl Future<Output = ()> + Send {
        let allowance = self.spec.target.holds.settings.fair_wait_timeout;
        match &self.post {
            // Only a waiter's own attempt keeps its place, and that for an allowance.
            Some(post) => Either::Left(Box::pin(post.due(at, at + allowance / 3))),
            None => Either::Right(sleep_until(at)),
        }
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.claim.lease)
    }
}
