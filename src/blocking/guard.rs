use std::time::Duration;

use tokio::time::timeout;

use super::driver::block_on;
use super::held::Held;
use crate::{CancellationToken, Result};

/// Proof that a lock is held, until [`check`](Self::check) says otherwise: the blocking
/// [`crate::Guard`].
///
/// Dropping it releases the lock, and waits for that for as long as [`unlock`](Self::unlock) would.
///
/// ```no_run
/// # use std::time::Duration;
/// # fn lead() {}
/// # fn example(lock: redisson_locks::blocking::Lock) -> redisson_locks::Result<()> {
/// let guard = lock.lock()?;
/// while !guard.lost_within(Duration::from_secs(1)) {
///     lead(); // once a second, for as long as the lock is held
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct Guard(Held<crate::Guard>);

impl Guard {
    pub(super) fn new(guard: crate::Guard) -> Self {
        Self(Held::new(guard))
    }

    /// Releases the lock, or one count of it, and says whether it was held to the end.
    ///
    /// # Errors
    ///
    /// As for [`crate::Guard::unlock`].
    pub fn unlock(self) -> Result<()> {
        self.0.release()
    }

    /// Enters the same hold once more. The lock is released with its last guard.
    ///
    /// # Errors
    ///
    /// As for [`crate::Guard::reenter`].
    pub fn reenter(&self) -> Result<Self> {
        block_on(self.0.read(crate::Guard::reenter)).map(Self::new)
    }

    /// Succeeds while the hold can be relied on. It does no I/O, so call it before every step that
    /// needs the lock.
    ///
    /// # Errors
    ///
    /// As for [`crate::Guard::check`].
    pub fn check(&self) -> Result<()> {
        self.0.read(crate::Guard::check)
    }

    /// Blocks until the hold is lost. [`check`](Self::check) then gives the cause.
    pub fn lost(&self) {
        sleep_until_cancelled(self.cancellation_token(), Duration::MAX);
    }

    /// Blocks until the hold is lost, but for `wait` at most, and says whether it is.
    #[must_use = "it also returns while the lock is still held"]
    pub fn lost_within(&self, wait: Duration) -> bool {
        sleep_until_cancelled(self.cancellation_token(), wait);
        self.check().is_err()
    }

    /// A token that is cancelled when the hold is lost or released, for threads that do not have the
    /// guard. Cancelling it does not affect the lock.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.0.read(crate::Guard::cancellation_token)
    }

    /// Makes the hold last at least `lease` from now.
    ///
    /// # Errors
    ///
    /// As for [`crate::Guard::extend`].
    pub fn extend(&self, lease: Duration) -> Result<()> {
        let guard = self.0.lend();
        block_on(async move { guard.extend(lease).await })
    }

    /// Gives up the guard without a release, so that the lock stays taken until its lease ends.
    pub fn leave_to_expire(self) {
        self.0.give_up(crate::Guard::leave_to_expire);
    }

    /// For a fenced lock, a number that is larger than any earlier holder's. See
    /// [`crate::Guard::fencing_token`].
    pub fn fencing_token(&self) -> Option<u64> {
        self.0.read(crate::Guard::fencing_token)
    }
}

pub(super) fn sleep_until_cancelled(token: CancellationToken, limit: Duration) {
    let _ = block_on(async move { Ok(timeout(limit, token.cancelled()).await) });
}
