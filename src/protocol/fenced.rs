//! The reentrant lock with a counter of its holders, Java's `RedissonFencedLock`.

use std::sync::Arc;

use super::{Acquire, Kind, Primitive, names};
use crate::transport::{Request, Script, script};

static FENCED: Kind = Kind {
    label: "fenced_mutex",
    fenced: true,
    ..Kind::EXCLUSIVE
};

pub(crate) struct FencedMutex(pub(crate) Arc<str>);

impl FencedMutex {
    fn request(&self, script: &'static Script) -> Request {
        Request::new(script, &self.0).key(names::prefixed("redisson_lock_token", &self.0))
    }
}

impl Primitive for FencedMutex {
    fn kind(&self) -> &'static Kind {
        &FENCED
    }

    fn name(&self) -> &Arc<str> {
        &self.0
    }

    fn acquire(&self, acquire: Acquire<'_>) -> Request {
        self.request(script!("fenced/acquire.lua", "fenced/helpers.lua"))
            .arg(acquire.field)
            .number(acquire.lease.as_millis())
    }

    fn hand_over(&self, predecessor: &str, successor: Acquire<'_>) -> Option<Request> {
        let request = self.request(script!("fenced/hand_over.lua", "fenced/helpers.lua"));
        Some(
            request
                .arg(predecessor)
                .arg(successor.field)
                .number(successor.lease.as_millis()),
        )
    }

    fn raise_token(&self, field: &str, token: u64) -> Option<Request> {
        Some(
            self.request(script!("fenced/raise_token.lua"))
                .arg(field)
                .number(token),
        )
    }
}
