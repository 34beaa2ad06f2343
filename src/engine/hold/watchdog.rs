//! One task on each client's own thread, which renews leases and ends the holds whose deadline has passed. It
//! never waits for Redis, so a deadline passes on time whatever the network does.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Hold;
use super::schedule::Schedule;
use crate::engine::meter;
use crate::protocol::Effect;
use crate::transport::Request;

/// Below this, a timeout would only break connections that work.
const MIN_RENEWAL_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(250);

/// Closes the client when its task ends, also by a panic or with its runtime. Nobody would be told of
/// a loss after that, so every hold is lost then.
#[derive(Clone)]
pub(super) struct CloseOnDrop {
    pub(super) schedule: Arc<Schedule>,
    pub(super) closed: CancellationToken,
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.closed.cancel();
        self.schedule.close();
    }
}

pub(super) async fn run(client: CloseOnDrop, doubts: Arc<Notify>) {
    loop {
        let holds = tokio::select! {
            biased;
            () = client.closed.cancelled() => return,
            // Any hold may be subject to it.
            () = doubts.notified() => client.schedule.all(),
            due = client.schedule.due() => due,
        };
        let now = Instant::now();
        let due = holds.into_iter().filter_map(|hold| {
            let lease = hold.visit(now)?;
            Some((hold.renewal(lease).for_renewal(), (hold, lease)))
        });
        let (requests, holds): (Vec<_>, Vec<_>) = due.unzip();
        if !holds.is_empty() {
            let span = tracing::debug_span!("renew", holds = holds.len());
            let renewals = renew(holds, requests).instrument(span);
            tokio::spawn(client.closed.clone().run_until_cancelled_owned(renewals));
        }
    }
}

/// For the caller's runtime: on a busy machine, it may get its turn while the watchdog's thread does not.
pub(super) async fn mind_deadline(hold: Weak<Hold>) {
    let deadline = |hold: Arc<Hold>| hold.loss().is_none().then(|| hold.deadline_and_expiry().0);
    while let Some(deadline) = hold.upgrade().and_then(deadline) {
        sleep_until(deadline).await;
    }
}

async fn renew(holds: Vec<(Arc<Hold>, Duration)>, requests: Vec<Request>) {
    let Some(target) = holds.first().map(|(hold, _)| hold.target.clone()) else {
        return;
    };
    let (ledger, watchdog_timeout) = (target.ledger(), target.watchdog_timeout());
    let sent = Instant::now();
    // A renewal that is swallowed must leave time for another.
    let timeout = (watchdog_timeout / 3).max(MIN_RENEWAL_TIMEOUT);
    let deadline = sent + timeout.min(ledger.transport.response_timeout());

    let outcomes = ledger.transport.call_all(requests, deadline);
    let renewals = holds
        .into_iter()
        .zip(outcomes)
        .map(|(hold, outcome)| async { (outcome.await, hold) });
    let mut renewals: FuturesUnordered<_> = renewals.collect();
    // The same for all, so that those which fail together are retried together.
    let retry_at = sent + (watchdog_timeout / 20).min(MAX_RETRY_DELAY);
    while let Some((outcome, (hold, lease))) = renewals.next().await {
        let answered = ledger.read(outcome, sent, Effect::read);
        // Before the hold hears of it, so that whoever is told of a loss finds it counted.
        let label = match &answered {
            Ok(answer) if answer.value.applied => "renewed",
            Ok(_) => "gone",
            Err(_) => "failed",
        };
        meter::count_renewal(hold.target.kind().label, label);
        match hold.confirm(answered, lease) {
            Ok(held) => tracing::debug!(lock = ?hold.target.name(), held, "renewed"),
            Err(failure) => hold.retry_renewal(failure, retry_at),
        }
    }
}
