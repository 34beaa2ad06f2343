//! The kinds that are just a hash of field to count: Java's `RedissonLock`,
//! `RedissonNonReentrantLock` and `RedissonSpinLock`.

use std::sync::Arc;

use super::{Acquire, Kind, Primitive, names};
use crate::transport::{Request, script};

pub(crate) static REENTRANT: Kind = Kind::EXCLUSIVE;
pub(crate) static NON_REENTRANT: Kind = Kind {
    label: "non_reentrant_mutex",
    reentrant: false,
    ..Kind::EXCLUSIVE
};
/// Its waiters poll. Unlike Java's, its release still publishes, for other kinds of waiter.
pub(crate) static SPIN: Kind = Kind {
    label: "spin_mutex",
    ..Kind::EXCLUSIVE
};

pub(crate) struct Mutex {
    pub(crate) name: Arc<str>,
    pub(crate) kind: &'static Kind,
}

impl Primitive for Mutex {
    fn kind(&self) -> &'static Kind {
        self.kind
    }

    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn channel(&self, _field: &str) -> Option<String> {
        (!std::ptr::eq(self.kind, &SPIN)).then(|| names::lock_channel(&self.name))
    }

    fn acquire(&self, acquire: Acquire<'_>) -> Request {
        Request::new(script!("mutex/acquire.lua"), &self.name)
            .arg(acquire.field)
            .number(acquire.lease.as_millis())
    }

    fn hand_over(&self, predecessor: &str, successor: Acquire<'_>) -> Option<Request> {
        let request = Request::new(script!("mutex/hand_over.lua"), &self.name);
        Some(
            request
                .arg(predecessor)
                .arg(successor.field)
                .number(successor.lease.as_millis()),
        )
    }
}
