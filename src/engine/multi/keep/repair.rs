//! The task that accompanies a MultiLock's guard. It signals the loss, and takes back members that
//! have come back empty, so that the margin is there again for the next failover.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

use super::MultiHold;
use crate::Result;
use crate::engine::locks::{AfterLoss, Entry, LockSpec};
use crate::engine::multi::quorum::Standing;
use crate::engine::wait::WaitDeadline;
use crate::transport::{Backoff, keeper};

/// Most holds end sooner, and are spared the cost of listening to each member.
const UNSUPERVISED: Duration = Duration::from_millis(10);

pub(super) fn supervise(hold: &Arc<MultiHold>) {
    // If this task dies with its runtime, nobody would be told of a loss.
    let (runtime, ended) = (
        &hold.members.first().target.ledger().runtime,
        hold.ended.clone(),
    );
    let (hold, ended, granted) = (hold.clone(), ended.drop_guard(), Instant::now());
    keeper::spawn_logging_here(runtime, async move {
        let _ended = ended;
        if timeout(UNSUPERVISED, hold.ended.cancelled()).await.is_ok() {
            return;
        }
        tokio::select! {
            biased;
            () = hold.ended.cancelled() => {}
            _ = notice_losses(&hold) => {}
            _ = repair(&hold, granted), if hold.members.first().lease.is_none() => {}
        }
    });
}

/// Has the client's own thread notice a loss too, since the caller's runtime may get no turn.
pub(super) fn signal_loss(hold: &Arc<MultiHold>) {
    let keeper = hold.members.first().target.ledger().transport.keeper();
    let (hold, ended) = (hold.clone(), hold.ended.clone());
    keeper.spawn(ended.run_until_cancelled_owned(async move { notice_losses(&hold).await }));
}

/// Returns when the MultiLock is lost.
async fn notice_losses(hold: &MultiHold) -> Result<()> {
    loop {
        let changed = hold.changed.notified();
        let lost = |entry: &Entry| entry.ended().cancelled_owned();
        let mut losses =
            FuturesUnordered::from_iter(hold.assess()?.entries.iter().flatten().map(lost));
        tokio::select! {
            biased;
            _ = losses.next() => {}
            () = changed => {}
        }
    }
}

async fn repair(hold: &MultiHold, granted: Instant) -> Result<()> {
    let (mut period, mut cap) = (Duration::MAX, Duration::MAX);
    for spec in &hold.members.specs {
        let settings = spec.target.holds.settings;
        period = period.min(settings.watchdog_timeout / 3);
        cap = cap.min(settings.renewal_cap.unwrap_or(cap));
    }
    let renew_until = granted.checked_add(cap);
    // Starting slowly spares a short hold the cost of a member that it was granted without.
    let first_pace = Backoff::new(period / 16, period);
    let mut pace = first_pace.clone();
    let is_counted = |standing: &Standing| *standing == Standing::Counted;
    loop {
        let changed = hold.changed.notified();
        if hold.assess()?.standings.iter().all(is_counted) {
            changed.await;
            pace = first_pace.clone();
            continue;
        }
        sleep(pace.next_delay()).await;
        if renew_until.is_some_and(|cap| Instant::now() > cap) {
            return pending().await;
        }
        let retake = |member| retake(hold, member, period, renew_until);
        let mut retakes = FuturesUnordered::from_iter(confirm(hold).await?.into_iter().map(retake));
        while let Some(is_retaken) = retakes.next().await {
            if is_retaken {
                pace = first_pace.clone();
            }
        }
    }
}

/// One round of confirmations. Gives the members that may now be taken again.
async fn confirm(hold: &MultiHold) -> Result<Vec<usize>> {
    let before = hold.assess()?.standings.clone();
    let answers = hold.ask_counted(Entry::refresh).await;
    let confirmed = |member| answers.iter().any(|answers| answers.succeeded(member));
    let quorum = &hold.members.quorum;
    Ok(quorum.settle(&before, confirmed, &mut hold.assess()?.standings))
}

async fn retake(
    hold: &MultiHold,
    member: usize,
    limit: Duration,
    renew_until: Option<Instant>,
) -> bool {
    let spec = LockSpec {
        owner: Some(hold.owner.clone()),
        ..hold.members.specs[member].clone()
    };
    let take = async {
        let at_once = WaitDeadline::of(Duration::ZERO);
        let entry = spec.acquire_member(AfterLoss::StartAnew, &at_once).await?;
        if let Some(token) = hold.token {
            entry.raise_token(token).await?;
        }
        Result::<_>::Ok(entry)
    };
    let Ok(Ok(mut entry)) = timeout(limit, take).await else {
        return false;
    };
    renew_until.inspect(|cap| entry.hold.renew_no_longer_than(*cap));
    let Ok(mut state) = hold.assess() else {
        return false;
    };
    entry.hold.note_origin(hold.origin.clone());
    entry.hand_out(hold.taken_until);
    tracing::info!(lock = ?spec.target.name(), server = %spec.target.ledger().transport.layout(), "took a MultiLock's member again");
    (state.entries[member], state.standings[member]) = (Some(entry), Standing::OnProbation);
    hold.changed.notify_waiters();
    true
}
