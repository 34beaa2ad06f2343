//! The reentrant lock, Java's `RedissonLock`.

use std::sync::Arc;

use super::{Acquire, Kind, Primitive, Queueing};
use crate::transport::{Request, script};

pub(crate) static REENTRANT: Kind = Kind {
    label: "mutex",
    queueing: Queueing::Exclusive,
    reentrant: true,
    fenced: false,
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
