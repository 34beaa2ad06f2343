use std::sync::Arc;

use super::Engine;
use crate::Result;
use crate::protocol::{Effect, Holders, Kind, Primitive};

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
        }
    }

    pub(super) fn admit(&self) -> Result<()> {
        self.engine
            .admit(self.name(), || self.primitive.related_names())
    }

    pub(crate) async fn inspect(&self) -> Result<Holders> {
        self.admit()?;
        self.engine
            .query(self.name(), self.primitive.inspect(), Holders::read)
            .await
    }

    pub(crate) async fn force_unlock(&self) -> Result<bool> {
        self.admit()?;
        let freed = self
            .engine
            .ask_once(self.name(), self.primitive.force_unlock(), Effect::read)
            .await?
            .applied;
        tracing::info!(lock = ?self.name(), freed, "forced an unlock");
        Ok(freed)
    }
}
