//! The two sides of Java's `RedissonReadWriteLock`.

use std::sync::Arc;
use std::time::Duration;

use super::{Acquire, Kind, Primitive, Queueing, names};
use crate::Access;
use crate::transport::{Request, script};

static WRITE: Kind = Kind {
    label: "writer",
    access: Access::Write,
    field_suffix: ":write",
    records_waiters: true,
    lingers: false,
    ..Kind::EXCLUSIVE
};
static READ: Kind = Kind {
    label: "reader",
    access: Access::Read,
    queueing: Queueing::Shared,
    shares_ttl: true,
    admitted_under: Some(&WRITE),
    lingers: false,
    ..Kind::EXCLUSIVE
};

pub(crate) struct Reader(pub(crate) Arc<str>);
pub(crate) struct Writer(pub(crate) Arc<str>);

pub(super) fn channel(name: &str) -> String {
    names::prefixed("redisson_rwlock", name)
}

/// The one key that Redisson does not have.
fn writer_notice(name: &str) -> String {
    names::suffixed(name, "rwlock_writer_waiting")
}

fn force_unlock(name: &str, side: &str) -> Request {
    let script = script!(
        "rw/force_unlock.lua",
        "mutex/helpers.lua",
        "write/helpers.lua"
    );
    Request::new(script, name).arg(side).arg(channel(name))
}

fn inspect(name: &str, side: &str) -> Request {
    Request::new(script!("rw/inspect.lua", "mutex/helpers.lua"), name).arg(side)
}

impl Reader {
    fn hold_key_prefix(&self) -> String {
        names::suffixed(&self.0, "")
    }

    fn hold_key(&self, field: &str, entry: u32) -> String {
        format!("{}{field}:rwlock_timeout:{entry}", self.hold_key_prefix())
    }
}

impl Primitive for Reader {
    fn kind(&self) -> &'static Kind {
        &READ
    }

    fn name(&self) -> &Arc<str> {
        &self.0
    }

    fn channel(&self, _field: &str) -> Option<String> {
        Some(channel(&self.0))
    }

    fn acquire(
        &self,
        Acquire {
            field,
            lease,
            under,
            ..
        }: Acquire<'_>,
    ) -> Request {
        Request::new(script!("read/acquire.lua", "read/helpers.lua"), &self.0)
            .key(self.hold_key(field, 1))
            .key(writer_notice(&self.0))
            .arg(field)
            .number(lease.as_millis())
            .arg(under.unwrap_or_default())
    }

    fn reenter(&self, field: &str, count: u32, lease: Duration) -> Request {
        let script = script!(
            first_line = "read/undeclared_keys.lua",
            "read/reenter.lua",
            "read/helpers.lua"
        );
        Request::new(script, &self.0)
            .key(self.hold_key(field, 1))
            .key(self.hold_key(field, count))
            .arg(field)
            .number(count)
            .number(lease.as_millis())
            .arg(self.hold_key_prefix())
    }

    fn renew(&self, field: &str, lease: Duration) -> Request {
        let request = Request::new(script!("read/renew.lua", "read/helpers.lua"), &self.0);
        request
            .key(self.hold_key(field, 1))
            .arg(field)
            .number(lease.as_millis())
    }

    fn leave(&self, field: &str, count: u32) -> Request {
        let script = script!(
            first_line = "read/undeclared_keys.lua",
            "read/leave.lua",
            "read/helpers.lua"
        );
        Request::new(script, &self.0)
            .arg(field)
            .number(count)
            .arg(self.hold_key_prefix())
    }

    fn release(&self, field: &str) -> Request {
        let script = script!(
            first_line = "read/undeclared_keys.lua",
            "read/release.lua",
            "read/helpers.lua"
        );
        Request::new(script, &self.0)
            .key(self.hold_key_prefix())
            .arg(field)
            .arg(channel(&self.0))
    }

    fn force_unlock(&self) -> Request {
        force_unlock(&self.0, "read")
    }

    fn inspect(&self) -> Request {
        inspect(&self.0, "read")
    }
}

impl Primitive for Writer {
    fn kind(&self) -> &'static Kind {
        &WRITE
    }

    fn name(&self) -> &Arc<str> {
        &self.0
    }

    fn channel(&self, _field: &str) -> Option<String> {
        Some(channel(&self.0))
    }

    fn acquire(
        &self,
        Acquire {
            field, lease, wait, ..
        }: Acquire<'_>,
    ) -> Request {
        let request =
            Request::new(script!("write/acquire.lua"), &self.0).key(writer_notice(&self.0));
        request
            .arg(field)
            .number(lease.as_millis())
            .number(!wait.is_zero())
    }

    fn withdraw(&self, acquire: Acquire<'_>) -> Request {
        self.release(acquire.field).key(writer_notice(&self.0))
    }

    fn release(&self, field: &str) -> Request {
        Request::new(script!("write/release.lua", "write/helpers.lua"), &self.0)
            .arg(field)
            .arg(channel(&self.0))
    }

    fn force_unlock(&self) -> Request {
        force_unlock(&self.0, "write")
    }

    fn inspect(&self) -> Request {
        inspect(&self.0, "write")
    }
}
