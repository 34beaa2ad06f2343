//! Redisson's keys and channels, and each primitive as typed calls of its scripts. Nothing here
//! sends, waits or keeps state.

pub(crate) mod any;
pub(crate) mod counter;
mod digest;
pub(crate) mod expirable;
pub(crate) mod fair;
pub(crate) mod fenced;
pub(crate) mod group;
pub(crate) mod latch;
pub(crate) mod mutex;
mod names;
pub(crate) mod probe;
mod replies;
pub(crate) mod rw;
pub(crate) mod semaphore;
pub(crate) mod set_nx;
pub(crate) mod waiters;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::names::observers_channel;
pub(crate) use self::replies::{Admission, Effect, Holders, wrote};
use crate::Access;
use crate::transport::{Request, script};

/// The most values in a group lock, and permits in an acquire. Each is an argument of a script.
const MAX_ITEMS: usize = 1000;

/// What the engine must know about a kind of lock.
#[derive(Debug)]
pub(crate) struct Kind {
    /// Its constructor's name, for spans, metrics and errors.
    pub(crate) label: &'static str,
    pub(crate) access: Access,
    pub(crate) queueing: Queueing,
    pub(crate) reentrant: bool,
    pub(crate) fenced: bool,
    pub(crate) field_suffix: &'static str,
    /// Whether a refused waiter leaves something in Redis, which it must withdraw.
    pub(crate) records_waiters: bool,
    /// Whether other holders may cut the TTL back to one watchdog timeout.
    pub(crate) shares_ttl: bool,
    /// Whether [`Primitive::linger`] works.
    pub(crate) lingers: bool,
    /// The kind whose holder is let in at once, as a writer may read.
    pub(crate) admitted_under: Option<&'static Kind>,
}

impl Kind {
    /// What most kinds are like.
    const EXCLUSIVE: Self = Self {
        label: "mutex",
        access: Access::Exclusive,
        queueing: Queueing::Exclusive,
        reentrant: true,
        fenced: false,
        field_suffix: "",
        records_waiters: false,
        shares_ttl: false,
        lingers: true,
        admitted_under: None,
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queueing {
    /// Waiters queue in their client, and what refuses one refuses all.
    Exclusive,
    /// Waiters queue in their client, and each may fare differently.
    Shared,
    /// Each waiter has its own place in a queue in Redis.
    InRedis,
}

/// The first acquire of a hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Acquire<'a> {
    pub(crate) field: &'a str,
    pub(crate) lease: Duration,
    /// How long the caller is prepared to wait in all.
    pub(crate) wait: Duration,
    /// The field of the same owner's hold of [`Kind::admitted_under`].
    pub(crate) under: Option<&'a str>,
}

/// A lock that is held under a lease. Every request but `force_unlock` is safe to resend.
///
/// The provided methods serve the usual layout, a hash of field to count.
pub(crate) trait Primitive: Send + Sync {
    fn kind(&self) -> &'static Kind;

    /// The main key.
    fn name(&self) -> &Arc<str>;

    /// Tells apart locks of one kind that share a main key.
    fn part(&self) -> Option<&Arc<str>> {
        None
    }

    /// Says what is wrong with the constructor's arguments, other than the name.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Where the waiter for `field` hears of releases, if anywhere.
    fn channel(&self, _field: &str) -> Option<String> {
        Some(names::lock_channel(self.name()))
    }

    /// Answered by an [`Admission`].
    fn acquire(&self, acquire: Acquire<'_>) -> Request;

    /// Answered, like those below, by an [`Effect`].
    fn reenter(&self, field: &str, count: u32, lease: Duration) -> Request {
        Request::new(script!("mutex/reenter.lua"), self.name())
            .arg(field)
            .number(count)
            .number(lease.as_millis())
    }

    fn renew(&self, field: &str, lease: Duration) -> Request {
        Request::new(script!("mutex/renew.lua"), self.name())
            .arg(field)
            .number(lease.as_millis())
    }

    /// A release that leaves `count` entries in the hold.
    fn leave(&self, field: &str, count: u32) -> Request {
        Request::new(script!("mutex/leave.lua"), self.name())
            .arg(field)
            .number(count)
    }

    /// Takes back whatever an acquire may have left, be it a grant or a place in a queue.
    fn withdraw(&self, acquire: Acquire<'_>) -> Request {
        self.release(acquire.field)
    }

    /// A last release that leaves the lock with `stand_in` for the rest of a minimum hold.
    fn linger(&self, field: &str, stand_in: &str, time_left_ms: u128) -> Request {
        Request::new(
            script!("mutex/linger.lua", "mutex/helpers.lua"),
            self.name(),
        )
        .arg(field)
        .arg(stand_in)
        .number(time_left_ms)
        .arg(names::lock_channel(self.name()))
    }

    /// The last release. It may report the channel's subscribers.
    fn release(&self, field: &str) -> Request {
        Request::new(script!("mutex/release.lua"), self.name())
            .arg(field)
            .arg(names::lock_channel(self.name()))
    }

    /// A last release and the next hold's acquire in one, answered by an [`Admission`].
    fn hand_over(&self, _predecessor: &str, _successor: Acquire<'_>) -> Option<Request> {
        None
    }

    /// Raises the fencing counter to `token`.
    fn raise_token(&self, _field: &str, _token: u64) -> Option<Request> {
        None
    }

    fn force_unlock(&self) -> Request {
        Request::new(
            script!("mutex/force_unlock.lua", "mutex/helpers.lua"),
            self.name(),
        )
        .arg(names::lock_channel(self.name()))
    }

    /// Answered by [`Holders`].
    fn inspect(&self) -> Request {
        Request::new(
            script!("mutex/inspect.lua", "mutex/helpers.lua"),
            self.name(),
        )
    }
}
