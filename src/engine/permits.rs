//! Permits without a lease. Nothing in Redis says whose they are, so a request whose outcome is
//! unknown can be neither resent nor undone.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::detached::Detached;
use super::target::LockKey;
use super::wait::{Attempt, Contender};
use super::{CounterTarget, Patience};
use crate::Result;
use crate::protocol::counter::MAX_PERMITS;
use crate::protocol::{Admission, Effect, semaphore};

/// How long a release that cannot be sent is kept. No lease would make up for it.
const RELEASE_PATIENCE: Duration = Duration::from_secs(600);

/// Permits that were taken. Dropping them releases them in the background.
pub(crate) struct Permits {
    pub(crate) target: CounterTarget,
    pub(crate) count: u32,
}

impl CounterTarget {
    pub(crate) async fn acquire_permits(&self, count: u32, patience: &Patience) -> Result<Permits> {
        self.check_count("the number of permits", count, MAX_PERMITS)?;
        self.admit()?;
        let key = LockKey {
            name: self.name().clone(),
            kind: semaphore::LABEL,
            part: None,
        };
        let place = (!patience.has_ended()).then(|| self.engine.join_line(key, None));
        let span = tracing::debug_span!("acquire", lock = ?self.name(), kind = semaphore::LABEL);
        self.engine
            .wait(
                self.name(),
                place,
                Taker {
                    target: self,
                    count,
                },
                patience,
            )
            .instrument(span)
            .await
    }

    /// Adds free permits, or with a negative `count` removes them.
    pub(crate) async fn add_permits(&self, count: i64) -> Result<()> {
        self.check_count(
            "the number of permits",
            count.unsigned_abs().try_into().unwrap_or(u32::MAX),
            MAX_PERMITS,
        )?;
        self.within_limit(self.change(semaphore::add(&self.counter, count)).await?)
    }

    fn within_limit(&self, added: Effect) -> Result<()> {
        let cause = || {
            format!(
                "{} permits are free, and the change would pass the limit of {MAX_PERMITS}",
                added.number
            )
        };
        if added.applied {
            Ok(())
        } else {
            Err(self.engine.invalid(self.name(), cause()))
        }
    }
}

struct Taker<'a> {
    target: &'a CounterTarget,
    count: u32,
}

impl Contender for Taker<'_> {
    type Prize = Permits;

    fn is_exclusive(&self) -> bool {
        false
    }

    fn channel(&self) -> Option<String> {
        Some(self.target.counter.channel.clone())
    }

    async fn attempt(&mut self, deadline: Instant) -> Result<Attempt<Permits>> {
        let (target, count) = (self.target.clone(), self.count);
        // If the caller goes, the permits that this still wins are dropped, and so released.
        let attempt = self.target.engine.detached(async move {
            let request = Arc::new(semaphore::acquire(&target.counter, count));
            match target.engine.ask(request, deadline, Admission::read).await {
                Ok(Admission::Granted { .. }) => Ok(Attempt::Won(Permits { target, count })),
                Ok(Admission::Refused { hint }) => Ok(Attempt::Refused(hint)),
                Err(failure) if failure.may_have_run() => {
                    tracing::warn!(lock = ?target.name(), count, %failure, "permits may have been taken, and lost");
                    Err(target.engine.failed_for_good(target.name(), &failure))
                }
                Err(failure) => Ok(Attempt::Failed(failure)),
            }
        });
        attempt.await
    }
}

impl Permits {
    pub(crate) fn release(mut self) -> Detached<Result<()>> {
        self.begin_release()
    }

    pub(crate) fn forget(mut self) {
        self.count = 0;
    }

    fn begin_release(&mut self) -> Detached<Result<()>> {
        let (target, count) = (self.target.clone(), std::mem::take(&mut self.count));
        let pending = target.engine.begin_release(target.name());
        let span = tracing::debug_span!("release", lock = ?target.name(), count);
        let release = async move {
            let _pending = pending;
            let request = semaphore::add(&target.counter, count.into());
            match target
                .engine
                .deliver(target.name(), request, Instant::now() + RELEASE_PATIENCE)
                .await
            {
                Ok(released) => target.within_limit(released.answer),
                Err(failure) => Err(target.engine.failed_for_good(target.name(), &failure)),
            }
        };
        self.target.engine.detached(release.instrument(span))
    }
}

impl Drop for Permits {
    fn drop(&mut self) {
        if self.count > 0 {
            drop(self.begin_release());
        }
    }
}
