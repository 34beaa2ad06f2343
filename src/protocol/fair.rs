//! The lock whose waiters queue in Redis: Java's `RedissonFairLock`, and its non-reentrant twin.

use std::sync::Arc;
use std::time::Duration;

use super::{Acquire, Kind, Primitive, Queueing, names};
use crate::transport::{Request, Script, script};

pub(crate) static REENTRANT: Kind = Kind {
    label: "fair_mutex",
    queueing: Queueing::InRedis,
    records_waiters: true,
    ..Kind::EXCLUSIVE
};
pub(crate) static NON_REENTRANT: Kind = Kind {
    label: "non_reentrant_fair_mutex",
    reentrant: false,
    ..REENTRANT
};

pub(crate) struct FairMutex {
    pub(crate) name: Arc<str>,
    pub(crate) kind: &'static Kind,
    /// The longest that a waiter which has died may keep its place once its turn has come.
    pub(crate) max_allowance: Duration,
}

/// A request whose keys are the lock, its queue and its waiters' deadlines.
pub(super) fn with_queue(script: &'static Script, name: &str) -> Request {
    Request::new(script, name)
        .key(names::prefixed("redisson_lock_queue", name))
        .key(names::prefixed("redisson_lock_timeout", name))
}

impl FairMutex {
    fn request(&self, script: &'static Script) -> Request {
        with_queue(script, &self.name)
    }

    fn allowance_ms(&self, wait: Duration) -> u128 {
        wait.min(self.max_allowance).as_micros().div_ceil(1000)
    }

    fn release_or_leave_queue(&self, field: &str, wait: Duration) -> Request {
        let request = self.request(script!("fair/release.lua", "fair/helpers.lua"));
        request
            .arg(field)
            .number(self.allowance_ms(wait))
            .arg(names::lock_channel(&self.name))
    }
}

impl Primitive for FairMutex {
    fn kind(&self) -> &'static Kind {
        self.kind
    }

    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn channel(&self, field: &str) -> Option<String> {
        Some(format!("{}:{field}", names::lock_channel(&self.name)))
    }

    fn acquire(
        &self,
        Acquire {
            field, lease, wait, ..
        }: Acquire<'_>,
    ) -> Request {
        let request = self.request(script!("fair/acquire.lua", "fair/helpers.lua"));
        request
            .arg(field)
            .number(lease.as_millis())
            .number(self.allowance_ms(wait))
            .arg(names::lock_channel(&self.name))
    }

    fn withdraw(&self, acquire: Acquire<'_>) -> Request {
        self.release_or_leave_queue(acquire.field, acquire.wait)
    }

    fn release(&self, field: &str) -> Request {
        self.release_or_leave_queue(field, Duration::ZERO)
    }

    fn linger(&self, field: &str, stand_in: &str, time_left_ms: u128) -> Request {
        self.request(script!(
            "fair/linger.lua",
            "mutex/helpers.lua",
            "fair/helpers.lua"
        ))
        .arg(field)
        .arg(stand_in)
        .number(time_left_ms)
        .arg(names::lock_channel(&self.name))
    }

    fn force_unlock(&self) -> Request {
        self.request(script!(
            "fair/force_unlock.lua",
            "mutex/helpers.lua",
            "fair/helpers.lua"
        ))
        .arg(names::lock_channel(&self.name))
    }
}
