//! Reports through the `metrics` crate, or without that feature does nothing. Lock names are never
//! labels: there is no bound on how many there are.

use futures_util::future::BoxFuture;

#[cfg(not(feature = "metrics"))]
pub(crate) use self::disabled::*;
#[cfg(feature = "metrics")]
pub(crate) use self::enabled::*;
use crate::Result;

/// The kind under which a MultiLock is counted. Its members' acquires are not counted again.
pub(crate) const MULTI_LOCK: &str = "multi_lock";

/// An acquire as a caller gets it. The box keeps the engine's futures, which are large and deep,
/// from being compiled again in the caller's crate.
pub(crate) fn measured<T, U, F: Future<Output = Result<T>> + Send>(
    kind: &'static str,
    acquire: impl FnOnce() -> F + Send + 'static,
    present: impl FnOnce(T, HoldMeter) -> U + Send + 'static,
) -> BoxFuture<'static, Result<U>> {
    // `acquire` is a closure, because a future that is passed in would take up its size twice in the box.
    Box::pin(async move {
        let meter = AcquireMeter::start(kind);
        let (prize, meter) = meter.finish(acquire().await)?;
        Ok(present(prize, meter))
    })
}

impl HoldMeter {
    /// Ends the measurement before the release's round trip.
    pub(crate) fn stop(self) {}
}

#[cfg(feature = "metrics")]
mod enabled {
    use metrics::{Gauge, counter, gauge, histogram};
    use tokio::time::Instant;

    use crate::{Error, Result};

    /// One more on a gauge, for as long as it lives.
    struct Presence {
        kind: &'static str,
        gauge: Gauge,
        since: Instant,
    }

    impl Presence {
        fn new(gauge: &'static str, kind: &'static str) -> Self {
            let gauge = gauge!(gauge, "kind" => kind);
            gauge.increment(1);
            Self {
                kind,
                gauge,
                since: Instant::now(),
            }
        }
    }

    impl Drop for Presence {
        fn drop(&mut self) {
            self.gauge.decrement(1);
        }
    }

    /// Measures one acquire, which counts as cancelled unless it is finished.
    pub(crate) struct AcquireMeter {
        waiter: Presence,
        outcome: &'static str,
    }

    /// Measures the life of one guard or permit.
    pub(crate) struct HoldMeter(Presence);

    impl AcquireMeter {
        pub(crate) fn start(kind: &'static str) -> Self {
            Self {
                waiter: Presence::new("redisson_locks_waiters", kind),
                outcome: "cancelled",
            }
        }

        pub(crate) fn finish<T>(mut self, result: Result<T>) -> Result<(T, HoldMeter)> {
            self.outcome = match &result {
                Ok(_) => "granted",
                Err(Error::Busy { .. }) => "busy",
                Err(Error::Lost { .. }) => "lost",
                Err(Error::Closed { .. }) => "closed",
                Err(Error::InvalidInput { .. }) => "invalid_input",
                Err(Error::Redis { .. }) => "redis_error",
                Err(Error::OutcomeUnknown { .. }) => "unknown",
            };
            Ok((
                result?,
                HoldMeter(Presence::new("redisson_locks_holds", self.waiter.kind)),
            ))
        }
    }

    impl Drop for AcquireMeter {
        fn drop(&mut self) {
            let labels = [("kind", self.waiter.kind), ("outcome", self.outcome)];
            counter!("redisson_locks_acquires_total", &labels).increment(1);
            histogram!("redisson_locks_wait_seconds", &labels).record(self.waiter.since.elapsed());
        }
    }

    impl Drop for HoldMeter {
        fn drop(&mut self) {
            histogram!("redisson_locks_hold_seconds", "kind" => self.0.kind)
                .record(self.0.since.elapsed());
        }
    }

    pub(crate) fn count_renewal(kind: &'static str, outcome: &'static str) {
        counter!("redisson_locks_renewals_total", "kind" => kind, "outcome" => outcome)
            .increment(1);
    }

    pub(crate) fn count_loss(kind: &'static str, cause: &'static str) {
        counter!("redisson_locks_losses_total", "kind" => kind, "cause" => cause).increment(1);
    }
}

#[cfg(not(feature = "metrics"))]
mod disabled {
    use crate::Result;

    pub(crate) struct AcquireMeter;
    pub(crate) struct HoldMeter;

    impl AcquireMeter {
        pub(crate) fn start(_kind: &'static str) -> Self {
            Self
        }

        pub(crate) fn finish<T>(self, result: Result<T>) -> Result<(T, HoldMeter)> {
            Ok((result?, HoldMeter))
        }
    }

    pub(crate) fn count_renewal(_kind: &'static str, _outcome: &'static str) {}

    pub(crate) fn count_loss(_kind: &'static str, _cause: &'static str) {}
}
