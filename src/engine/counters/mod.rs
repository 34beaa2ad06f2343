//! Semaphores and the latch: numbers in Redis that have no owner and no lease.

mod latch;
mod permits;

use std::sync::Arc;

pub(crate) use self::permits::Permits;
use super::lifecycle::{About, Ledger};
use super::wait::{Queues, WaitDeadline, wait};
use crate::Result;
use crate::protocol::counter::{Counter, MAX_PERMITS, check_count};
use crate::protocol::{Effect, semaphore};
use crate::transport::Request;

/// One semaphore or latch on one client.
#[derive(Clone)]
pub(crate) struct CounterTarget {
    pub(super) ledger: Arc<Ledger>,
    pub(super) queues: Queues,
    pub(crate) counter: Arc<Counter>,
}

impl CounterTarget {
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.counter.name
    }

    pub(crate) fn about(&self) -> About<'_> {
        self.ledger.about(self.name())
    }

    pub(crate) fn check_count(&self, what: &str, count: u32, limit: u32) -> Result<()> {
        check_count(what, count, limit).map_err(|cause| self.about().invalid(cause))
    }

    /// Sends a request that is safe to repeat, and gives its number. Permits that this client has
    /// dropped are back by then.
    pub(crate) async fn read(&self, request: Request) -> Result<i64> {
        self.prepare().await?;
        let effect = self.ledger.query(request, Effect::read).await;
        effect
            .map(|effect| effect.number)
            .map_err(|failure| self.about().failed(&failure))
    }

    /// Sends a request once.
    pub(crate) async fn change(&self, request: Request) -> Result<Effect> {
        self.prepare().await?;
        self.ledger.change(self.name(), request).await
    }

    pub(crate) async fn acquire_permits(
        &self,
        count: u32,
        deadline: &WaitDeadline,
    ) -> Result<Permits> {
        self.check_count("the number of permits", count, MAX_PERMITS)?;
        self.admit()?;
        permits::acquire(self, count, deadline).await
    }

    /// Adds free permits, or with a negative `count` removes them.
    pub(crate) async fn add_permits(&self, count: i64) -> Result<()> {
        let size = count.unsigned_abs().try_into().unwrap_or(u32::MAX);
        self.check_count("the number of permits", size, MAX_PERMITS)?;
        self.within_limit(self.change(semaphore::add(&self.counter, count)).await?)
    }

    pub(crate) async fn wait_for_zero(&self, deadline: &WaitDeadline) -> Result<()> {
        self.admit()?;
        // The waiters form no queue: all must see the zero before the latch is set again.
        let mut waiter = latch::LatchWaiter(self);
        wait(&self.ledger, self.name(), None, &mut waiter, deadline).await
    }

    fn within_limit(&self, Effect { applied, number }: Effect) -> Result<()> {
        if applied {
            return Ok(());
        }
        Err(self.about().invalid(format!(
            "{number} permits are free, and the change would pass the limit of {MAX_PERMITS}"
        )))
    }

    fn admit(&self) -> Result<()> {
        self.ledger
            .admit(self.name(), || Some(self.counter.channel.clone()))
    }

    async fn prepare(&self) -> Result<()> {
        self.admit()?;
        let deadline = self.ledger.transport.deadline();
        let finished = self.ledger.releases_finished(self.name(), deadline).await;
        finished.map_err(|failure| self.about().failed(&failure))
    }
}
