//! Redisson's keys and channels, and each primitive as typed calls of its scripts. Nothing here
//! sends, waits or keeps state.

pub(crate) mod mutex;
mod names;
mod replies;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::replies::{Admission, Effect, Holders, wrote};
use crate::transport::{Request, script};

/// What the engine must know about a kind of lock.
#[derive(Debug)]
pub(crate) struct Kind {
    pub(crate) label: &'static str,
    pub(crate) queueing: Queueing,
    pub(crate) reentrant: bool,
    pub(crate) fenced: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queueing {
    /// Waiters queue in their client, and what refuses one refuses all.
    Exclusive,
}

/// The first acquire of a hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Acquire<'a> {
    pub(crate) field: &'a str,
    pub(crate) lease: Duration,
}

/// A lock that is held under a lease. Every request but `force_unlock` is safe to resend.
///
/// The provided methods serve the usual layout, a hash of field to count.
pub(crate) trait Primitive: Send + Sync {
    fn kind(&self) -> &'static Kind;

    /// The main key.
    fn name(&self) -> &Arc<str>;

    /// Where the waiter for `field` hears of releases, if anywhere.
    fn channel(&self, _field: &str) -> Option<String> {
        Some(names::lock_channel(self.name()))
    }

    /// The other keys and channels, which a cluster must have in the main key's slot.
    fn related_names(&self) -> Vec<String> {
        self.channel("").into_iter().collect()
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

    /// The last release, which also undoes an acquire. It reports the channel's subscribers.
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
        Request::new(script!("mutex/force_unlock.lua"), self.name())
            .arg(names::lock_channel(self.name()))
    }

    /// Answered by [`Holders`].
    fn inspect(&self) -> Request {
        Request::new(script!("mutex/inspect.lua"), self.name())
    }
}
