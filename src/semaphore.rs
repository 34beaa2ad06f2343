use std::fmt;
use std::time::Duration;

use crate::engine::meter::measured;
use crate::engine::{CounterTarget, WaitDeadline};
use crate::protocol::counter::MAX_PERMITS;
use crate::protocol::semaphore;
use crate::{Permit, Result};

/// A count of free permits in Redis. It has none until they are set or added.
///
/// Permits have no owner and no lease, so those of a holder that crashes are lost for good. Prefer
/// [`ExpirableSemaphore`](crate::ExpirableSemaphore) unless Java already uses this kind.
///
/// ```no_run
/// # async fn example(client: redisson_locks::Client) -> redisson_locks::Result<()> {
/// let exports = client.semaphore("exports");
/// exports.try_set_permits(4).await?;
/// let permit = exports.acquire(1).await?;
/// permit.release().await?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Every method can fail with [`Redis`](crate::Error::Redis), with [`Closed`](crate::Error::Closed),
/// and with [`InvalidInput`](crate::Error::InvalidInput) for a bad name, a key with other data, or
/// a count that is zero or passes [`i32::MAX`]. A change is never resent, so one whose reply is lost
/// gives [`OutcomeUnknown`](crate::Error::OutcomeUnknown).
///
/// # Cancel safety
///
/// A dropped acquire leaves the queue, and releases permits that were on their way. Any other change
/// that is dropped may or may not take effect.
#[derive(Clone)]
#[must_use = "a handle does nothing until it is asked to"]
pub struct Semaphore {
    target: CounterTarget,
}

impl Semaphore {
    pub(crate) fn new(target: CounterTarget) -> Self {
        Self { target }
    }

    /// The semaphore's key in Redis: its name, after any [name mapper](crate::ClientBuilder::name_mapper).
    pub fn key(&self) -> &str {
        self.target.name()
    }

    /// Waits for `permits` permits for as long as it takes. This client's waiters go in turn.
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors). After [`OutcomeUnknown`](crate::Error::OutcomeUnknown), which ends
    /// the wait, the permits may be gone for good.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the queue, and releases permits that were on their way.
    pub fn acquire(
        &self,
        permits: u32,
    ) -> impl Future<Output = Result<Permit>> + Send + 'static + use<> {
        self.try_acquire_for(permits, Duration::MAX)
    }

    /// Makes one attempt, ahead of this client's waiters. Too few give [`Busy`](crate::Error::Busy).
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors). After [`OutcomeUnknown`](crate::Error::OutcomeUnknown), which ends
    /// the wait, the permits may be gone for good.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the queue, and releases permits that were on their way.
    pub fn try_acquire(
        &self,
        permits: u32,
    ) -> impl Future<Output = Result<Permit>> + Send + 'static + use<> {
        self.try_acquire_for(permits, Duration::ZERO)
    }

    /// Waits for `permits` permits for `wait`, and then gives [`Busy`](crate::Error::Busy).
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors). After [`OutcomeUnknown`](crate::Error::OutcomeUnknown), which ends
    /// the wait, the permits may be gone for good.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the queue, and releases permits that were on their way.
    pub fn try_acquire_for(
        &self,
        permits: u32,
        wait: Duration,
    ) -> impl Future<Output = Result<Permit>> + Send + 'static + use<> {
        let target = self.target.clone();
        let acquire = move || async move {
            target
                .acquire_permits(permits, &WaitDeadline::of(wait))
                .await
        };
        measured(semaphore::LABEL, acquire, |permits, meter| Permit {
            permits,
            meter,
        })
    }

    /// Gives the semaphore its permits unless it exists, and says whether it did.
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors).
    pub async fn try_set_permits(&self, permits: u32) -> Result<bool> {
        self.target
            .check_count("the number of permits", permits, MAX_PERMITS)?;
        Ok(self
            .target
            .change(semaphore::try_set(&self.target.counter, permits))
            .await?
            .applied)
    }

    /// Adds free permits, and wakes waiters. This also releases permits that were taken elsewhere.
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors).
    pub async fn add_permits(&self, permits: u32) -> Result<()> {
        self.target.add_permits(permits.into()).await
    }

    /// Removes permits without waiting for them. If too few are free, later releases pay the debt.
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors).
    pub async fn remove_permits(&self, permits: u32) -> Result<()> {
        self.target.add_permits(-i64::from(permits)).await
    }

    /// Removes all the free permits, and says how many there were.
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors).
    pub async fn drain_permits(&self) -> Result<u64> {
        Ok(self
            .target
            .change(semaphore::drain(&self.target.counter))
            .await?
            .number
            .unsigned_abs())
    }

    /// The free permits. It is below zero while there is a debt.
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors).
    pub async fn available_permits(&self) -> Result<i64> {
        self.target.read(self.target.counter.read()).await
    }

    /// Deletes the key, and says whether it existed. A permit that is released later creates it anew.
    ///
    /// # Errors
    ///
    /// See [`Semaphore`](Self#errors).
    pub async fn delete(&self) -> Result<bool> {
        Ok(self
            .target
            .change(semaphore::delete(&self.target.counter))
            .await?
            .applied)
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore")
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}
