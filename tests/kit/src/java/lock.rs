//! Redisson's locks.

use super::object::typed_handle;
use super::{Argument, Call, JavaClient, JavaObject};
use crate::eventually;
use std::time::Duration;

typed_handle! {
    /// An `RLock` of any kind. The calling Java thread is the owner.
    JavaLock
}

impl JavaLock {
    /// Blocks until the lock is held, under the watchdog.
    pub fn lock(&self) -> Call<()> {
        self.call("lock", &[])
    }

    /// Starts [`lock`](Self::lock), and returns the call once its thread has been refused and sleeps.
    ///
    /// A Java writer's release wakes only the threads that sleep by then. One that is still on its way
    /// there waits out the writer's lease.
    pub async fn lock_until_parked(&self) -> Call<()> {
        let thread = Argument::object(&JavaObject {
            handle: self.call_peer("callingThread", &[]).await,
            ..self.0.clone()
        });
        let (call, observer) = (self.lock(), self.on_thread("observer"));
        eventually("Java's thread parks", async || {
            let arguments = std::slice::from_ref(&thread);
            observer.call_peer::<bool>("isParked", arguments).await
        })
        .await;
        call
    }

    /// Blocks until the lock is held, with a fixed lease.
    pub fn lock_with_lease(&self, lease: Duration) -> Call<()> {
        self.call("lock", &[Argument::millis(lease), Argument::unit()])
    }

    /// Makes one attempt.
    pub fn try_lock(&self) -> Call<bool> {
        self.call("tryLock", &[])
    }

    /// Waits at most `wait`, and holds under the watchdog.
    pub fn try_lock_for(&self, wait: Duration) -> Call<bool> {
        self.call("tryLock", &[Argument::millis(wait), Argument::unit()])
    }

    /// Waits at most `wait`, and holds with a fixed lease.
    pub fn try_lock_with_lease(&self, wait: Duration, lease: Duration) -> Call<bool> {
        self.call(
            "tryLock",
            &[
                Argument::millis(wait),
                Argument::millis(lease),
                Argument::unit(),
            ],
        )
    }

    /// Releases one hold. Throws `IllegalMonitorStateException` if the thread has none.
    pub fn unlock(&self) -> Call<()> {
        self.call("unlock", &[])
    }

    /// Deletes the lock whoever holds it, and tells whether anyone did.
    pub fn force_unlock(&self) -> Call<bool> {
        self.call("forceUnlock", &[])
    }

    /// Whether anyone holds it.
    pub fn is_locked(&self) -> Call<bool> {
        self.call("isLocked", &[])
    }

    /// Whether the calling thread holds it.
    pub fn is_held(&self) -> Call<bool> {
        self.call("isHeldByCurrentThread", &[])
    }

    /// The calling thread's count.
    pub fn hold_count(&self) -> Call<i64> {
        self.call("getHoldCount", &[])
    }

    /// The milliseconds left, or -2 if it is free.
    pub fn remaining_ttl(&self) -> Call<i64> {
        self.call("remainTimeToLive", &[])
    }

    /// Blocks until a fenced lock is held, and returns the token.
    pub fn lock_and_get_token(&self) -> Call<i64> {
        self.call("lockAndGetToken", &[])
    }

    /// Waits at most `wait` for a fenced lock. Without a lease, the watchdog renews it.
    pub fn try_lock_and_get_token(
        &self,
        wait: Duration,
        lease: Option<Duration>,
    ) -> Call<Option<i64>> {
        self.call(
            "tryLockAndGetToken",
            &[
                Argument::millis(wait),
                Argument::millis(lease),
                Argument::unit(),
            ],
        )
    }

    /// A fenced lock's latest token.
    pub fn token(&self) -> Call<i64> {
        self.call("getToken", &[])
    }

    /// Locks and unlocks in a tight loop, adding `mark` to the text at `key` under each hold, until that
    /// text ends in a full stop. Returns the number of marks added; overlapping holds lose some.
    pub fn take_turns(&self, store: &JavaClient, key: &str, mark: &str) -> Call<i64> {
        let (lock, store) = (Argument::object(self), Argument::object(store));
        self.call_peer(
            "takeTurns",
            &[lock, store, Argument::text(key), Argument::text(mark)],
        )
    }
}
