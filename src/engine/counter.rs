use std::sync::Arc;

use super::Engine;
use crate::Result;
use crate::protocol::Effect;
use crate::protocol::counter::{Counter, check_count};
use crate::transport::Request;

/// One semaphore or latch on one client.
#[derive(Clone)]
pub(crate) struct CounterTarget {
    pub(crate) engine: Arc<Engine>,
    pub(crate) counter: Arc<Counter>,
}

impl CounterTarget {
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.counter.name
    }

    pub(super) fn admit(&self) -> Result<()> {
        self.engine
            .admit(self.name(), || Some(self.counter.channel.clone()))
    }

    pub(crate) fn check_count(&self, what: &str, count: u32, limit: u32) -> Result<()> {
        check_count(what, count, limit).map_err(|cause| self.engine.invalid(self.name(), cause))
    }

    /// Sends a request that is safe to repeat, and gives its number. Permits that this client has
    /// dropped are back by then.
    pub(crate) async fn read(&self, request: Request) -> Result<i64> {
        self.prepare().await?;
        Ok(self
            .engine
            .query(self.name(), request, Effect::read)
            .await?
            .number)
    }

    /// Sends a request once.
    pub(crate) async fn change(&self, request: Request) -> Result<Effect> {
        self.prepare().await?;
        self.engine
            .ask_once(self.name(), request, Effect::read)
            .await
    }

    async fn prepare(&self) -> Result<()> {
        self.admit()?;
        let finished = self
            .engine
            .releases_finished(self.name(), self.engine.transport.deadline())
            .await;
        finished.map_err(|failure| self.engine.failed(self.name(), &failure))
    }
}
