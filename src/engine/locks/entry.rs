use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{OwnerSlotRef, release};
use crate::engine::hold::{Hold, Target, lease};
use crate::engine::lifecycle::{Duty, Purpose, SeenThrough};
use crate::engine::wait::{QueueRef, Queues};
use crate::protocol::{Effect, wrote};
use crate::transport::Request;
use crate::{LossCause, Result};

/// One count of a hold: what a guard owns. Dropping it releases that count in the background.
pub(crate) struct Entry {
    pub(in crate::engine) hold: Arc<Hold>,
    queues: Queues,
    /// Keeps the record of a run of hand-overs, although nobody may be waiting at the moment.
    pub(super) run: Option<QueueRef>,
    /// Keeps the hold where its owner finds it.
    slot: Option<OwnerSlotRef>,
    /// The fixed lease that it was taken with, if any.
    lease: Option<Duration>,
    is_watched: bool,
    has_exited: bool,
    /// Until a guard has the entry, only the engine can release it.
    duty: Option<Box<Duty>>,
}

impl Entry {
    /// For a hold that already counts this entry.
    pub(super) fn first(
        hold: Arc<Hold>,
        queues: Queues,
        slot: Option<OwnerSlotRef>,
        lease: Option<Duration>,
    ) -> Self {
        let duty = Some(hold.target.ledger().duties.enter().into());
        let (is_watched, has_exited) = (lease.is_none(), false);
        Self {
            hold,
            queues,
            run: None,
            slot,
            lease,
            is_watched,
            has_exited,
            duty,
        }
    }

    /// Adds an entry to `hold`, unless that has ended.
    pub(super) async fn another(
        hold: Arc<Hold>,
        queues: Queues,
        slot: Option<OwnerSlotRef>,
        lease: Option<Duration>,
    ) -> Result<Option<Self>> {
        let ledger = hold.target.ledger().clone();
        if !hold.target.kind().reentrant && hold.has_guards() {
            hold.check()?;
            let cause = "the owner already holds it, and this kind is not reentrant";
            return Err(hold.target.about().invalid(cause));
        }
        if !hold.enter()? {
            return Ok(None);
        }
        // If the request fails, dropping the entry writes the old count back.
        let mut entry = Self::first(hold.clone(), queues, slot, lease);
        entry.is_watched = false;
        let reentry = async move {
            let _turn = hold.turn().await;
            let primitive = &hold.target.primitive;
            let request = primitive.reenter(&hold.field(), hold.count(), entry.ttl());
            confirm(&hold, request.acknowledged_if(wrote), entry.ttl()).await?;
            entry.set_watched(lease.is_none());
            tracing::debug!(lock = ?hold.target.name(), count = hold.count(), "re-entered");
            Ok(Some(entry))
        };
        ledger.see_through(ledger.duties.enter(), reentry).await
    }

    pub(crate) fn reenter(&self) -> impl Future<Output = Result<Self>> + Send + use<> {
        let reentry = self.reenter_with(self.lease);
        async {
            let mut entry = reentry.await?;
            entry.hand_out(None);
            Ok(entry)
        }
    }

    pub(in crate::engine) fn reenter_with(
        &self,
        lease: Option<Duration>,
    ) -> impl Future<Output = Result<Self>> + Send + use<> {
        let hold = self.hold.clone();
        let reentry = Self::another(hold.clone(), self.queues.clone(), self.slot.clone(), lease);
        async move {
            let (entry, cause) = (reentry.await?, "it was released before the re-entry");
            entry.ok_or_else(|| hold.target.about().lost(LossCause::Released, cause))
        }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.hold.target
    }

    pub(crate) fn field(&self) -> String {
        self.hold.field()
    }

    /// Notes that a guard has the entry. The lock now stays taken until the end of any minimum hold.
    pub(in crate::engine) fn hand_out(&mut self, taken_until: Option<Instant>) {
        self.duty = None;
        taken_until.inspect(|end| self.hold.stay_taken_until(*end));
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.hold.check()
    }

    pub(crate) fn looks_held(&self) -> bool {
        self.hold.looks_held()
    }

    pub(crate) fn ended(&self) -> CancellationToken {
        self.hold.ended()
    }

    pub(crate) fn token(&self) -> Option<u64> {
        self.hold.token()
    }

    pub(crate) fn extend(
        &self,
        lease: Duration,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let hold = self.hold.clone();
        async move {
            let lease = lease::checked("an extension", lease);
            let lease = lease.map_err(|cause| hold.target.about().invalid(cause))?;
            hold.check()?;
            confirm(&hold, hold.renewal(lease), lease).await
        }
    }

    /// Has Redis confirm the hold again, with a whole lease from now.
    pub(in crate::engine) fn refresh(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.extend(self.ttl())
    }

    /// Makes `token` the least that the lock's counter can hold.
    pub(in crate::engine) async fn raise_token(&self, token: u64) -> Result<()> {
        let request = self.target().primitive.raise_token(&self.field(), token);
        if let Some(request) = request.filter(|_| self.token() < Some(token)) {
            confirm(&self.hold, request.acknowledged_if(wrote), Duration::ZERO).await?;
            self.hold.raise_token(token);
        }
        Ok(())
    }

    pub(in crate::engine) fn set_watched(&mut self, is_watched: bool) {
        if std::mem::replace(&mut self.is_watched, is_watched) != is_watched {
            self.hold.watch(is_watched);
        }
    }

    /// The entry has ended by the time this returns. The future only reports how Redis took it.
    pub(crate) fn release(mut self) -> SeenThrough<Result<()>> {
        self.begin_release()
    }

    pub(crate) fn leave_to_expire(mut self) {
        self.has_exited = true;
        self.hold.exit(self.is_watched, true);
        tracing::debug!(lock = ?self.target().name(), "left to expire");
    }

    fn begin_release(&mut self) -> SeenThrough<Result<()>> {
        self.has_exited = true;
        let (queues, run) = (self.queues.clone(), self.run.take());
        release::begin(&self.hold, queues, run, self.is_watched)
    }

    pub(super) fn ttl(&self) -> Duration {
        self.lease.unwrap_or(self.target().watchdog_timeout())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if !self.has_exited {
            drop(self.begin_release());
        }
    }
}

/// Sends a request that needs the hold's field and raises its TTL to `lease`.
async fn confirm(hold: &Arc<Hold>, request: Request, lease: Duration) -> Result<()> {
    let (ledger, about) = (hold.target.ledger(), hold.target.about());
    let answered = ledger.send(request, Purpose::Confirm, Effect::read).await;
    let is_applied = hold.confirm(answered, lease);
    hold.check()?;
    match is_applied {
        Ok(true) => Ok(()),
        Ok(false) => Err(about.lost(LossCause::Released, LossCause::Released)),
        Err(failure) => Err(about.failed(&failure)),
    }
}
