//! The common recipe outside Redisson: a string set by SET NX, and deleted only by its owner. It has
//! no channel, and no place for a count, which stays in the client.

use std::sync::Arc;
use std::time::Duration;

use super::{Acquire, Kind, Primitive};
use crate::transport::{Request, script};

static SET_NX: Kind = Kind {
    label: "set_nx_mutex",
    ..Kind::EXCLUSIVE
};

pub(crate) struct SetNxMutex(pub(crate) Arc<str>);

impl Primitive for SetNxMutex {
    fn kind(&self) -> &'static Kind {
        &SET_NX
    }

    fn name(&self) -> &Arc<str> {
        &self.0
    }

    fn channel(&self, _field: &str) -> Option<String> {
        None
    }

    fn acquire(&self, acquire: Acquire<'_>) -> Request {
        Request::new(script!("set_nx/acquire.lua"), &self.0)
            .arg(acquire.field)
            .number(acquire.lease.as_millis())
    }

    fn reenter(&self, field: &str, _count: u32, lease: Duration) -> Request {
        self.renew(field, lease)
    }

    fn renew(&self, field: &str, lease: Duration) -> Request {
        Request::new(script!("set_nx/renew.lua"), &self.0)
            .arg(field)
            .number(lease.as_millis())
    }

    fn leave(&self, field: &str, _count: u32) -> Request {
        self.renew(field, Duration::ZERO)
    }

    fn release(&self, field: &str) -> Request {
        Request::new(script!("set_nx/release.lua"), &self.0).arg(field)
    }

    fn linger(&self, field: &str, stand_in: &str, time_left_ms: u128) -> Request {
        Request::new(script!("set_nx/linger.lua"), &self.0)
            .arg(field)
            .arg(stand_in)
            .number(time_left_ms)
    }

    fn force_unlock(&self) -> Request {
        Request::new(script!("set_nx/force_unlock.lua"), &self.0)
    }

    fn inspect(&self) -> Request {
        Request::new(script!("set_nx/inspect.lua"), &self.0)
    }
}
