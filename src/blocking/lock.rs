use std::time::Duration;

use super::Guard;
use super::driver::block_on;
use crate::{LockStatus, Owner, Result};

/// The ways to take a `Lock` or a `MultiLock`.
macro_rules! acquires {
    ($type:ident) => {
        /// Waits for the lock for as long as it takes, also while Redis cannot be reached.
        ///
        /// # Errors
        ///
        /// As for [`try_lock_for`](Self::try_lock_for), but never [`Busy`](crate::Error::Busy).
        #[track_caller]
        pub fn lock(&self) -> Result<Guard> {
            self.try_lock_for(Duration::MAX)
        }

        /// Makes one attempt.
        ///
        /// # Errors
        ///
        /// As for [`try_lock_for`](Self::try_lock_for).
        #[track_caller]
        pub fn try_lock(&self) -> Result<Guard> {
            self.try_lock_for(Duration::ZERO)
        }

        /// Waits for the lock for `wait`, and then gives [`Busy`](crate::Error::Busy).
        ///
        /// # Errors
        ///
        #[doc = concat!("As for [`crate::", stringify!($type), "::try_lock_for`].")]
        #[track_caller]
        pub fn try_lock_for(&self, wait: Duration) -> Result<Guard> {
            block_on(self.0.try_lock_for(wait)).map(Guard::new)
        }

        /// Like [`try_run_for`](Self::try_run_for), but waits for as long as it takes.
        ///
        /// # Errors
        ///
        /// As for [`try_run_for`](Self::try_run_for), but never [`Busy`](crate::Error::Busy).
        #[track_caller]
        pub fn run<T>(&self, work: impl FnOnce(&Guard) -> T) -> Result<T> {
            self.try_run_for(Duration::MAX, work)
        }

        /// Waits for the lock for `wait`, calls `work` on this thread, and releases the lock, after a
        /// panic too.
        ///
        /// **Nothing stops `work` if the lock is lost**, so it must call [`Guard::check`] before each
        /// step that needs the lock. A release that fails is logged and retried, and is no error.
        ///
        /// # Errors
        ///
        /// As for [`try_lock_for`](Self::try_lock_for), in which case `work` was not called.
        ///
        /// [`Lost`](crate::Error::Lost) if `check` fails once `work` has returned. **The work may then
        /// have been done**, beside another holder's, so do not simply repeat it. Its output is dropped:
        /// to keep that, use [`lock`](Self::lock) and [`Guard::unlock`].
        #[track_caller]
        pub fn try_run_for<T>(&self, wait: Duration, work: impl FnOnce(&Guard) -> T) -> Result<T> {
            let guard = self.try_lock_for(wait)?;
            guard.check()?;
            let output = work(&guard);
            guard.check().map(|()| output)
        }
    };
}

/// A handle to one lock in Redis, of any kind: the blocking [`crate::Lock`].
///
/// ```no_run
/// # use std::time::Duration;
/// # fn send_report() {}
/// # fn example(client: redisson_locks::blocking::Client) -> redisson_locks::Result<()> {
/// client.mutex("report").try_run_for(Duration::from_secs(5), |_| send_report())?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a handle locks nothing until it is asked to"]
pub struct Lock(pub(super) crate::Lock);

impl Lock {
    /// Acquires on behalf of `owner`, which re-enters the lock if it already holds it.
    pub fn owned_by(self, owner: &Owner) -> Self {
        Self(self.0.owned_by(owner))
    }

    /// Gives each acquire a fixed lease. See [`crate::Lock::with_lease`].
    pub fn with_lease(self, lease: Duration) -> Self {
        Self(self.0.with_lease(lease))
    }

    /// Keeps the lock taken for at least `minimum` after its grant. See
    /// [`crate::Lock::with_minimum_hold`].
    pub fn with_minimum_hold(self, minimum: Duration) -> Self {
        Self(self.0.with_minimum_hold(minimum))
    }

    /// The lock's key in Redis.
    pub fn key(&self) -> &str {
        self.0.key()
    }

    acquires!(Lock);

    awaiting! { Lock:
        /// Waits until nobody holds the lock, and does not take it.
        fn wait_until_free() -> ();
        /// Waits for `wait`, and gives [`Busy`](crate::Error::Busy) if the lock is still held.
        fn try_wait_until_free_for(wait: Duration) -> ();
        /// Reads the holders, the time left and the waiters from the master.
        fn inspect() -> LockStatus;
        /// Frees the lock whoever holds it, which breaks exclusion, and says whether it was held.
        fn force_unlock() -> bool;
    }
}

/// A lock for any number of readers or for one writer: the blocking [`crate::RwLock`].
///
/// ```no_run
/// # fn example(client: redisson_locks::blocking::Client) -> redisson_locks::Result<()> {
/// let reading = client.rw_lock("prices").reader().lock()?;
/// reading.unlock()?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a handle locks nothing until it is asked to"]
pub struct RwLock(pub(super) crate::RwLock);

impl RwLock {
    /// The side that is shared with other readers.
    pub fn reader(&self) -> Lock {
        Lock(self.0.reader())
    }

    /// The side that excludes everyone else.
    pub fn writer(&self) -> Lock {
        Lock(self.0.writer())
    }
}

/// Several locks that are taken as one: the blocking [`crate::MultiLock`].
///
/// ```no_run
/// # use redisson_locks::blocking::{Client, MultiLock};
/// # fn example(masters: Vec<Client>) -> redisson_locks::Result<()> {
/// let stock = MultiLock::all(masters.iter().map(|client| client.mutex("stock:42")))?;
/// stock.lock()?.unlock()?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a handle locks nothing until it is asked to"]
pub struct MultiLock(crate::MultiLock);

impl MultiLock {
    /// A lock that needs every member.
    ///
    /// # Errors
    ///
    /// As for [`crate::MultiLock::all`].
    pub fn all(members: impl IntoIterator<Item = Lock>) -> Result<Self> {
        crate::MultiLock::all(members.into_iter().map(|lock| lock.0)).map(Self)
    }

    /// A lock that needs more than half of the members.
    ///
    /// # Errors
    ///
    /// As for [`crate::MultiLock::majority`].
    pub fn majority(members: impl IntoIterator<Item = Lock>) -> Result<Self> {
        crate::MultiLock::majority(members.into_iter().map(|lock| lock.0)).map(Self)
    }

    acquires!(MultiLock);
}
