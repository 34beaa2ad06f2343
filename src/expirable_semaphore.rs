use std::fmt;
use std::panic::Location;
use std::time::Duration;

use crate::engine::meter::measured;
use crate::engine::{CounterTarget, Engine, WaitDeadline};
use crate::protocol::counter::{Counter, MAX_PERMITS};
use crate::protocol::expirable;
use crate::{ExpirablePermit, Result, Semaphore};

/// A semaphore whose permits are held under a lease, so that they come back if their holder dies.
/// It has none until they are set or added.
///
/// By default the watchdog renews a permit for as long as it lives.
///
/// ```no_run
/// # async fn export() {}
/// # async fn example(client: redisson_locks::Client) -> redisson_locks::Result<()> {
/// let exports = client.expirable_semaphore("exports");
/// exports.try_set_permits(4).await?;
/// let permit = exports.acquire(1).await?;
/// permit.run_until_lost(export()).await?;
/// permit.release().await?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// An acquire fails like [`Lock::try_lock_for`](crate::Lock::try_lock_for), and takes 1 to 1,000
/// permits. The other methods fail like those of a [`Semaphore`].
///
/// # Cancel safety
///
/// As for a [`Semaphore`].
#[derive(Clone)]
#[must_use = "a handle does nothing until it is asked to"]
pub struct ExpirableSemaphore {
    engine: Engine,
    target: CounterTarget,
    lease: Option<Duration>,
}

impl ExpirableSemaphore {
    pub(crate) fn new(engine: &Engine, counter: Counter) -> Self {
        Self {
            engine: engine.clone(),
            target: engine.counter(counter),
            lease: None,
        }
    }

    /// Gives each acquire a fixed lease, which the watchdog does not renew, like
    /// [`Lock::with_lease`](crate::Lock::with_lease).
    pub fn with_lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// The semaphore's key in Redis: its name, after any [name mapper](crate::ClientBuilder::name_mapper).
    pub fn key(&self) -> &str {
        self.target.name()
    }

    /// Waits for `permits` permits for as long as it takes. This client's waiters go in turn.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the queue, and releases permits that were on their way.
    #[track_caller]
    pub fn acquire(
        &self,
        permits: u32,
    ) -> impl Future<Output = Result<ExpirablePermit>> + Send + 'static + use<> {
        self.try_acquire_for(permits, Duration::MAX)
    }

    /// Makes one attempt, ahead of this client's waiters. Too few give [`Busy`](crate::Error::Busy).
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the queue, and releases permits that were on their way.
    #[track_caller]
    pub fn try_acquire(
        &self,
        permits: u32,
    ) -> impl Future<Output = Result<ExpirablePermit>> + Send + 'static + use<> {
        self.try_acquire_for(permits, Duration::ZERO)
    }

    /// Waits for `permits` permits for `wait`, and then gives [`Busy`](crate::Error::Busy).
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the queue, and releases permits that were on their way.
    #[track_caller]
    pub fn try_acquire_for(
        &self,
        permits: u32,
        wait: Duration,
    ) -> impl Future<Output = Result<ExpirablePermit>> + Send + 'static + use<> {
        let mut spec = self.engine.lock(expirable::LeasedPermits {
            counter: Counter::clone(&self.target.counter),
            count: permits,
        });
        spec.lease = self.lease;
        let (kind, caller) = (spec.target.kind().label, Location::caller());
        let acquire = move || async move { spec.acquire(&WaitDeadline::of(wait), caller).await };
        measured(kind, acquire, move |entry, meter| {
            ExpirablePermit::new(entry, meter, permits)
        })
    }

    /// Gives the semaphore its permits unless it exists, and says whether it did.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    pub async fn try_set_permits(&self, permits: u32) -> Result<bool> {
        self.free_permits().try_set_permits(permits).await
    }

    /// Sets the number of permits, free and held together.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    pub async fn set_permits(&self, permits: u32) -> Result<()> {
        self.target
            .check_count("the number of permits", permits, MAX_PERMITS)?;
        self.target
            .change(expirable::set_total(&self.target.counter, permits))
            .await
            .map(drop)
    }

    /// Adds free permits, and wakes waiters.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    pub async fn add_permits(&self, permits: u32) -> Result<()> {
        self.free_permits().add_permits(permits).await
    }

    /// Removes permits without waiting for them. If too few are free, later releases pay the debt.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    pub async fn remove_permits(&self, permits: u32) -> Result<()> {
        self.free_permits().remove_permits(permits).await
    }

    /// The free permits, those that have expired included. It is below zero while there is a debt.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    pub async fn available_permits(&self) -> Result<i64> {
        self.target
            .read(expirable::count_free(&self.target.counter))
            .await
    }

    /// The permits that are held.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    pub async fn acquired_permits(&self) -> Result<u64> {
        self.target
            .read(expirable::count_held(&self.target.counter))
            .await
            .map(i64::unsigned_abs)
    }

    /// Releases the permit with this [id](ExpirablePermit::ids), whoever holds it, and says whether
    /// it was held. A holder in Rust finds it lost at its next renewal.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors). An id that is not 32 hex digits is
    /// [`InvalidInput`](crate::Error::InvalidInput).
    pub async fn force_release(&self, id: &str) -> Result<bool> {
        let is_hex = id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = u128::from_str_radix(id, 16).ok().filter(|_| is_hex);
        let id = id.ok_or_else(|| {
            self.target
                .about()
                .invalid("a permit id is 32 hexadecimal digits")
        })?;
        Ok(self
            .target
            .change(expirable::release(
                &self.target.counter,
                [id.to_be_bytes()].into_iter(),
            ))
            .await?
            .applied)
    }

    /// Deletes the semaphore with its held permits, and says whether it existed.
    ///
    /// # Errors
    ///
    /// See [`ExpirableSemaphore`](Self#errors).
    pub async fn delete(&self) -> Result<bool> {
        Ok(self
            .target
            .change(expirable::delete(&self.target.counter))
            .await?
            .applied)
    }

    /// The main key by itself has the format of a plain semaphore.
    fn free_permits(&self) -> Semaphore {
        Semaphore::new(self.target.clone())
    }
}

impl fmt::Debug for ExpirableSemaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExpirableSemaphore")
            .field("key", &self.key())
            .field("lease", &self.lease)
            .finish_non_exhaustive()
    }
}
