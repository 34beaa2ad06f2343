use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::protocol::{Holders, Kind, Primitive};
use crate::{Holder, LockStatus, Result};

/// One lock on one client.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) engine: Arc<Engine>,
    pub(crate) primitive: Arc<dyn Primitive>,
}

/// Tells one lock from another within a client.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct LockKey {
    pub(super) name: Arc<str>,
    pub(super) kind: &'static str,
    pub(super) part: Option<Arc<str>>,
}

impl Target {
    pub(crate) fn name(&self) -> &Arc<str> {
        self.primitive.name()
    }

    pub(crate) fn kind(&self) -> &'static Kind {
        self.primitive.kind()
    }

    pub(super) fn key(&self) -> LockKey {
        LockKey {
            name: self.name().clone(),
            kind: self.kind().label,
            part: self.primitive.part().cloned(),
        }
    }

    pub(super) fn field(&self, number: u64) -> String {
        // `format!` would grow the string twice.
        let mut field = String::with_capacity(64);
        let _ = write!(
            field,
            "{}:{number}{}",
            self.engine.id,
            self.kind().field_suffix
        );
        field
    }

    /// How much of a lease others cannot cut short.
    pub(super) fn reliable_part(&self, lease: Duration) -> Duration {
        if self.kind().shares_ttl {
            lease.min(self.engine.settings.watchdog_timeout)
        } else {
            lease
        }
    }

    pub(super) fn admit(&self) -> Result<()> {
        self.primitive
            .check()
            .map_err(|cause| self.engine.invalid(self.name(), cause))?;
        self.engine
            .admit(self.name(), || self.primitive.channel(""))
    }

    pub(crate) async fn inspect(&self) -> Result<LockStatus> {
        self.admit()?;
        let Holders { ttl, counts } = self
            .engine
            .query(self.name(), self.primitive.inspect(), Holders::read)
            .await?;
        let holders = counts.into_iter().map(|(owner, count)| {
            Some(Holder {
                owner,
                count: count?,
                access: self.kind().access,
            })
        });
        match holders.collect() {
            Some(holders) => Ok(LockStatus::new(self.name(), ttl, holders)),
            None => Err(self
                .engine
                .invalid(self.name(), "the key holds data that is not a lock's")),
        }
    }

    pub(crate) async fn force_unlock(&self) -> Result<bool> {
        self.admit()?;
        self.engine
            .force(self.name(), self.primitive.force_unlock())
            .await
    }
}
