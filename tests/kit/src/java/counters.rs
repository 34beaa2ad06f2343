//! Redisson's semaphores and its latch.

use super::object::typed_handle;
use super::{Argument, Call};
use std::time::Duration;

typed_handle! {
    /// An `RSemaphore`.
    JavaSemaphore
}

impl JavaSemaphore {
    /// Blocks until it has `permits`.
    pub fn acquire(&self, permits: i32) -> Call<()> {
        self.call("acquire", &[Argument::int(permits)])
    }

    /// Waits at most `wait` for `permits`.
    pub fn try_acquire(&self, permits: i32, wait: Duration) -> Call<bool> {
        self.call(
            "tryAcquire",
            &[
                Argument::int(permits),
                Argument::millis(wait),
                Argument::unit(),
            ],
        )
    }

    /// Returns permits.
    pub fn release(&self, permits: i32) -> Call<()> {
        self.call("release", &[Argument::int(permits)])
    }

    /// Takes every free permit, and tells how many.
    pub fn drain_permits(&self) -> Call<i64> {
        self.call("drainPermits", &[])
    }

    /// Sets the number of permits, unless the semaphore exists.
    pub fn try_set_permits(&self, permits: i32) -> Call<bool> {
        self.call("trySetPermits", &[Argument::int(permits)])
    }

    /// Adds permits, or removes them if negative.
    pub fn add_permits(&self, permits: i32) -> Call<()> {
        self.call("addPermits", &[Argument::int(permits)])
    }

    /// The free permits.
    pub fn available_permits(&self) -> Call<i64> {
        self.call("availablePermits", &[])
    }
}

typed_handle! {
    /// An `RPermitExpirableSemaphore`.
    JavaExpirableSemaphore
}

impl JavaExpirableSemaphore {
    /// Blocks until it has a permit, and returns its id. Without a lease it never expires.
    pub fn acquire(&self, lease: Option<Duration>) -> Call<String> {
        self.call("acquire", &[Argument::millis(lease), Argument::unit()])
    }

    /// Waits at most `wait` for a permit.
    pub fn try_acquire(&self, wait: Duration, lease: Option<Duration>) -> Call<Option<String>> {
        self.call(
            "tryAcquire",
            &[
                Argument::millis(wait),
                Argument::millis(lease),
                Argument::unit(),
            ],
        )
    }

    /// Waits at most `wait` for several permits, and returns all of their ids or none.
    pub fn try_acquire_many(
        &self,
        permits: i32,
        wait: Duration,
        lease: Option<Duration>,
    ) -> Call<Vec<String>> {
        self.call(
            "tryAcquire",
            &[
                Argument::int(permits),
                Argument::millis(wait),
                Argument::millis(lease),
                Argument::unit(),
            ],
        )
    }

    /// Returns a permit, and tells whether it was still held.
    pub fn try_release(&self, id: &str) -> Call<bool> {
        self.call("tryRelease", &[Argument::text(id)])
    }

    /// Returns several permits, and tells how many.
    pub fn try_release_many(&self, ids: &[String]) -> Call<i64> {
        self.call("tryRelease", &[Argument::texts(ids)])
    }

    /// Gives a held permit a new lease.
    pub fn update_lease(&self, id: &str, lease: Option<Duration>) -> Call<bool> {
        self.call(
            "updateLeaseTime",
            &[
                Argument::text(id),
                Argument::millis(lease),
                Argument::unit(),
            ],
        )
    }

    /// The milliseconds that a permit has left, or -1 if it never expires.
    pub fn lease_left(&self, id: &str) -> Call<i64> {
        self.call("getLeaseTime", &[Argument::text(id)])
    }

    /// Sets the total of free and held permits.
    pub fn set_permits(&self, permits: i32) -> Call<()> {
        self.call("setPermits", &[Argument::int(permits)])
    }

    /// The total of free and held permits.
    pub fn permits(&self) -> Call<i64> {
        self.call("getPermits", &[])
    }

    /// The held permits.
    pub fn acquired_permits(&self) -> Call<i64> {
        self.call("acquiredPermits", &[])
    }

    /// Sets the number of permits, unless the semaphore exists.
    pub fn try_set_permits(&self, permits: i32) -> Call<bool> {
        self.call("trySetPermits", &[Argument::int(permits)])
    }

    /// Adds permits, or removes them if negative.
    pub fn add_permits(&self, permits: i32) -> Call<()> {
        self.call("addPermits", &[Argument::int(permits)])
    }

    /// The free permits.
    pub fn available_permits(&self) -> Call<i64> {
        self.call("availablePermits", &[])
    }
}

typed_handle! {
    /// An `RCountDownLatch`.
    JavaLatch
}

impl JavaLatch {
    /// Sets the count, unless the latch exists.
    pub fn try_set_count(&self, count: i64) -> Call<bool> {
        self.call("trySetCount", &[Argument::long(count)])
    }

    /// Lowers the count by one.
    pub fn count_down(&self) -> Call<()> {
        self.call("countDown", &[])
    }

    /// The count.
    pub fn count(&self) -> Call<i64> {
        self.call("getCount", &[])
    }

    /// Blocks until the count is zero.
    pub fn wait(&self) -> Call<()> {
        self.call("await", &[])
    }

    /// Waits at most `wait` for the count to be zero.
    pub fn wait_for(&self, wait: Duration) -> Call<bool> {
        self.call("await", &[Argument::millis(wait), Argument::unit()])
    }

    /// Deletes the latch, and tells whether it existed.
    pub fn delete(&self) -> Call<bool> {
        self.call("delete", &[])
    }
}
