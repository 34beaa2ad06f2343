//! Values locked within one hash: Java's `RedissonFasterMultiLock` under `StringCodec`.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::digest::digest;
use super::{Acquire, Kind, MAX_ITEMS, Primitive, names};
use crate::transport::{Request, Script, script};

static GROUP: Kind = Kind {
    label: "group_mutex",
    lingers: false,
    ..Kind::EXCLUSIVE
};

pub(crate) struct Group {
    name: Arc<str>,
    /// The values' digests, sorted and joined by spaces.
    digests: Arc<str>,
    given: usize,
    has_other_codec: bool,
}

impl Group {
    pub(crate) fn new(
        name: Arc<str>,
        values: impl Iterator<Item = impl AsRef<str>>,
        has_other_codec: bool,
    ) -> Self {
        let digests = values
            .take(MAX_ITEMS + 1)
            .map(|value| STANDARD_NO_PAD.encode(digest(value.as_ref())));
        let mut digests: Vec<_> = digests.collect();
        let given = digests.len();
        digests.sort();
        digests.dedup();
        Self {
            name,
            digests: digests.join(" ").into(),
            given,
            has_other_codec,
        }
    }

    fn request(
        &self,
        script: &'static Script,
        leading_args: impl FnOnce(Request) -> Request,
    ) -> Request {
        self.digests
            .split(' ')
            .fold(leading_args(Request::new(script, &self.name)), Request::arg)
    }

    fn update(&self, field: &str, count: u32, lease: Duration) -> Request {
        self.request(
            script!("group/update.lua", "group/helpers.lua"),
            |request| request.arg(field).number(count).number(lease.as_millis()),
        )
    }
}

impl Primitive for Group {
    fn kind(&self) -> &'static Kind {
        &GROUP
    }

    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn part(&self) -> Option<&Arc<str>> {
        Some(&self.digests)
    }

    fn check(&self) -> Result<(), String> {
        match self.given {
            _ if self.has_other_codec => Err(
                "a group lock excludes Java's only if the Redisson config's `codec` is StringCodec"
                    .into(),
            ),
            1..=MAX_ITEMS => Ok(()),
            _ => Err(format!("a group lock needs 1 to {MAX_ITEMS} values")),
        }
    }

    fn acquire(&self, Acquire { field, lease, .. }: Acquire<'_>) -> Request {
        self.request(
            script!("group/acquire.lua", "group/helpers.lua"),
            |request| request.arg(field).number(lease.as_millis()),
        )
    }

    fn reenter(&self, field: &str, count: u32, lease: Duration) -> Request {
        self.update(field, count, lease)
    }

    fn renew(&self, field: &str, lease: Duration) -> Request {
        self.update(field, 0, lease)
    }

    fn leave(&self, field: &str, count: u32) -> Request {
        self.update(field, count, Duration::ZERO)
    }

    fn release(&self, field: &str) -> Request {
        self.request(
            script!("group/release.lua", "group/helpers.lua"),
            |request| request.arg(field).arg(names::lock_channel(&self.name)),
        )
    }

    fn force_unlock(&self) -> Request {
        self.request(
            script!("group/force_unlock.lua", "group/helpers.lua"),
            |request| request.arg(names::lock_channel(&self.name)),
        )
    }

    fn inspect(&self) -> Request {
        self.request(
            script!(
                "group/inspect.lua",
                "mutex/helpers.lua",
                "group/helpers.lua"
            ),
            |request| request,
        )
    }
}
