use std::time::Duration;

use super::driver::block_on;
use super::guard::sleep_until_cancelled;
use super::held::Held;
use crate::{CancellationToken, Result};

/// The permits of one acquire from a [`Semaphore`](super::Semaphore): the blocking [`crate::Permit`].
///
/// Dropping it releases them, and waits for that for as long as [`release`](Self::release) would.
#[derive(Debug)]
#[must_use = "the permits are released as soon as this is dropped"]
pub struct Permit(pub(super) Held<crate::Permit>);

impl Permit {
    /// How many permits this is.
    pub fn num_permits(&self) -> u32 {
        self.0.read(crate::Permit::num_permits)
    }

    /// Gives the permits back, and wakes waiters.
    ///
    /// # Errors
    ///
    /// As for [`crate::Permit::release`].
    pub fn release(self) -> Result<()> {
        self.0.release()
    }

    /// Keeps the permits out of the semaphore, for someone else to add back.
    pub fn forget(self) {
        self.0.give_up(crate::Permit::forget);
    }
}

/// The permits of one acquire from an [`ExpirableSemaphore`](super::ExpirableSemaphore): the blocking
/// [`crate::ExpirablePermit`]. They are renewed, lost and released as a [`Guard`](super::Guard)'s lock is.
#[derive(Debug)]
#[must_use = "the permits are released as soon as this is dropped"]
pub struct ExpirablePermit(pub(super) Held<crate::ExpirablePermit>);

impl ExpirablePermit {
    /// How many permits this is.
    pub fn num_permits(&self) -> u32 {
        self.0.read(crate::ExpirablePermit::num_permits)
    }

    /// The id of each permit, as Java's `release(permitId)` takes it.
    pub fn ids(&self) -> Vec<String> {
        self.0.read(crate::ExpirablePermit::ids)
    }

    /// Gives the permits back, and says whether they were held to the end.
    ///
    /// # Errors
    ///
    /// As for [`crate::Guard::unlock`].
    pub fn release(self) -> Result<()> {
        self.0.release()
    }

    /// Succeeds while the permits can be relied on.
    ///
    /// # Errors
    ///
    /// As for [`crate::Guard::check`].
    pub fn check(&self) -> Result<()> {
        self.0.read(crate::ExpirablePermit::check)
    }

    /// Blocks until the permits are lost.
    pub fn lost(&self) {
        sleep_until_cancelled(self.cancellation_token(), Duration::MAX);
    }

    /// Blocks until the permits are lost, but for `wait` at most, and says whether they are.
    #[must_use = "it also returns while the permits are still held"]
    pub fn lost_within(&self, wait: Duration) -> bool {
        sleep_until_cancelled(self.cancellation_token(), wait);
        self.check().is_err()
    }

    /// A token that is cancelled when the permits are lost or released.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.0.read(crate::ExpirablePermit::cancellation_token)
    }

    /// Makes the permits last at least `lease` from now.
    ///
    /// # Errors
    ///
    /// As for [`crate::Guard::extend`].
    pub fn extend(&self, lease: Duration) -> Result<()> {
        let permit = self.0.lend();
        block_on(async move { permit.extend(lease).await })
    }

    /// Keeps the permits taken until their lease ends, with no renewal.
    pub fn leave_to_expire(self) {
        self.0.give_up(crate::ExpirablePermit::leave_to_expire);
    }
}
