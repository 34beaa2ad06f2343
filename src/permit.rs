use std::fmt;

use crate::Result;
use crate::engine::Permits;
use crate::engine::meter::HoldMeter;

/// The permits of one acquire from a [`Semaphore`](crate::Semaphore). They have no lease, so there is
/// nothing to renew and no loss to be told of.
///
/// Dropping it releases them in the background, which needs a running runtime. Before a process
/// exits, call [`release`](Self::release), or drop it and then call
/// [`Client::close`](crate::Client::close).
///
/// ```no_run
/// # async fn example(exports: redisson_locks::Semaphore) -> redisson_locks::Result<()> {
/// let permit = exports.acquire(2).await?;
/// assert_eq!(permit.num_permits(), 2);
/// permit.release().await?;
/// # Ok(()) }
/// ```
#[must_use = "the permits are released as soon as this is dropped"]
pub struct Permit {
    pub(crate) permits: Permits,
    pub(crate) meter: HoldMeter,
}

impl Permit {
    /// How many permits this is.
    pub fn num_permits(&self) -> u32 {
        self.permits.count
    }

    /// Gives the permits back, and wakes waiters.
    ///
    /// # Errors
    ///
    /// [`Redis`](crate::Error::Redis) if the release could not be sent: it is then retried in the
    /// background for ten minutes, or once more if the client is closed.
    /// [`OutcomeUnknown`](crate::Error::OutcomeUnknown) if its reply was lost: it is not resent, since
    /// that could create permits. [`InvalidInput`](crate::Error::InvalidInput) if the key holds other
    /// data or the count would pass [`i32::MAX`]: the permits are then not returned.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the release goes on in the background.
    pub async fn release(self) -> Result<()> {
        self.meter.stop();
        self.permits.release().await
    }

    /// Keeps the permits out of the semaphore, for someone else to add back.
    pub fn forget(self) {
        self.permits.forget();
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("semaphore", self.permits.target.name())
            .field("permits", &self.permits.count)
            .finish()
    }
}
