//! Permits without a lease. Nothing in Redis says whose they are, so a request whose outcome is
//! unknown can be neither resent nor undone.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::CounterTarget;
use crate::Result;
use crate::engine::lifecycle::{Limits, Purpose, SeenThrough};
use crate::engine::wait::{Attempt, Contender, LockKey, Sharing, WaitDeadline, wait};
use crate::protocol::{Effect, semaphore};

/// How long a release that cannot be sent is kept. No lease would make up for it.
const RELEASE_LIFE: Duration = Duration::from_secs(600);

/// Permits that were taken. Dropping them releases them in the background.
pub(crate) struct Permits {
    pub(crate) target: CounterTarget,
    pub(crate) count: u32,
}

pub(super) async fn acquire(
    target: &CounterTarget,
    count: u32,
    deadline: &WaitDeadline,
) -> Result<Permits> {
    let (name, kind) = (target.name(), semaphore::LABEL);
    let key = || LockKey {
        name: name.clone(),
        kind,
        part: None,
    };
    let place = (!deadline.has_ended()).then(|| target.queues.join(key(), None));
    let span = tracing::debug_span!("acquire", lock = ?name, kind);
    let mut attempt = PermitAttempt {
        target,
        count,
        left: 0,
    };
    let granted = wait(&target.ledger, name, place, &mut attempt, deadline);
    granted.instrument(span).await
}

struct PermitAttempt<'a> {
    target: &'a CounterTarget,
    count: u32,
    left: u64,
}

impl Contender for PermitAttempt<'_> {
    type Prize = Permits;

    fn sharing(&self) -> Sharing {
        Sharing::Limited
    }

    fn permits_wanted(&self) -> Option<u64> {
        Some(self.count.into())
    }

    fn permits_left(&self) -> u64 {
        self.left
    }

    fn channel(&self) -> Option<String> {
        Some(self.target.counter.channel.clone())
    }

    async fn attempt(&mut self, limits: Limits) -> Result<Attempt<Permits>> {
        let (ledger, target, count) = (&self.target.ledger, self.target.clone(), self.count);
        let admitted = ledger
            .transport
            .admit_acquire(target.name(), limits.admission);
        let request = match admitted.await {
            Ok(pass) => semaphore::acquire(&target.counter, count).admitted_by(pass),
            Err(failure) => return Ok(Attempt::Failed(failure)),
        };
        let sent = ledger.send(request, Purpose::Write(limits.answer), Effect::read);
        let attempt = async move {
            let answer = sent.await.map(|answer| answer.value);
            let left = answer
                .as_ref()
                .map_or(0, |effect| effect.number.unsigned_abs());
            let attempt = match answer {
                Ok(Effect { applied: true, .. }) => Ok(Attempt::Won(Permits { target, count })),
                Ok(_) => Ok(Attempt::Refused(None)),
                Err(failure) if failure.may_have_run() => {
                    tracing::warn!(lock = ?target.name(), count, %failure, "permits may have been taken, and lost");
                    Err(target.about().failed_for_good(&failure))
                }
                Err(failure) => Ok(Attempt::Failed(failure)),
            };
            (attempt, left)
        };
        let (attempt, left) = ledger.see_through(ledger.duties.enter(), attempt).await;
        self.left = left;
        attempt
    }
}

impl Permits {
    pub(crate) fn release(mut self) -> SeenThrough<Result<()>> {
        self.begin_release()
    }

    pub(crate) fn forget(mut self) {
        self.count = 0;
    }

    fn begin_release(&mut self) -> SeenThrough<Result<()>> {
        let (target, count) = (self.target.clone(), std::mem::take(&mut self.count));
        let span = tracing::debug_span!("release", lock = ?target.name(), count);
        let release = async move {
            let request = semaphore::add(&target.counter, count.into());
            let expiry = Instant::now() + RELEASE_LIFE;
            match target.ledger.release(target.name(), request, expiry).await {
                Ok(released) => target.within_limit(released.value),
                Err(failure) => Err(target.about().failed_for_good(&failure)),
            }
        };
        let ledger = &self.target.ledger;
        let duty = ledger.duties.enter_release(self.target.name());
        ledger.see_through(duty, release.instrument(span))
    }
}

impl Drop for Permits {
    fn drop(&mut self) {
        if self.count > 0 {
            drop(self.begin_release());
        }
    }
}
