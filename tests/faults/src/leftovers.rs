//! What must be over once the faults and the contention have ended.

use std::collections::BTreeSet;
use std::time::Duration;

use testkit::PATIENCE;
use tokio::time::{Instant, sleep};

use crate::crew::Crew;
use crate::deployment::Deployment;
use crate::history::Language;

/// Stops the workers, and returns a complaint for each lock that is stuck and each thing left behind.
pub async fn wind_down(deployment: &Deployment, crew: &mut Crew) -> Vec<String> {
    // Redisson makes no promise to recover or to clean up, so it goes first and is not judged on that.
    crew.rest(Language::Java).await;
    let mut complaints = Vec::new();
    if !crew.workers_in(Language::Rust).is_empty() {
        let timing = deployment.layout.timing();
        // A permit that Java abandoned lapses, but stays until the next call.
        sleep(timing.lease).await;
        let (so_far, patience) = (
            crew.reports.lock().holds.len(),
            PATIENCE + timing.long_lease,
        );
        complaints = until_none(patience, async || stuck(deployment, crew, so_far)).await;
        // So does a place in a queue that a fault left without its waiter, which can lapse much later.
        let old_places = places(deployment).await;
        let kept = async || Vec::from_iter(&places(deployment).await & &old_places);
        let kept = until_none(patience, kept).await.into_iter();
        complaints.extend(kept.map(|place| format!("{place} is never dropped")));
        crew.rest(Language::Rust).await;
        complaints.extend(until_none(patience, async || leftovers(deployment).await).await);
    }
    let tasks = crew.dismiss().await;
    complaints.extend((tasks > 0).then(|| format!("{tasks} tasks outlive their clients")));
    complaints
}

/// The complaints that waiting does not end.
async fn until_none(
    patience: Duration,
    mut complaints: impl AsyncFnMut() -> Vec<String>,
) -> Vec<String> {
    let limit = Instant::now() + patience;
    loop {
        let found = complaints().await;
        if found.is_empty() || Instant::now() > limit {
            return found;
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// The locks and Rust workers that have had no grant after the first `since` holds.
fn stuck(deployment: &Deployment, crew: &Crew, since: usize) -> Vec<String> {
    let reports = crew.reports.lock();
    let (subjects, workers): (BTreeSet<_>, BTreeSet<_>) = reports.holds[since..]
        .iter()
        .map(|hold| (hold.subject, hold.worker))
        .unzip();
    let all_subjects = deployment
        .layout
        .topology
        .subjects()
        .into_iter()
        .enumerate();
    let stuck_subjects = all_subjects
        .filter(|(index, _)| !subjects.contains(index))
        .map(|(_, subject)| subject.name());
    let stuck_workers = crew
        .workers_in(Language::Rust)
        .into_iter()
        .filter(|worker| !workers.contains(worker))
        .map(|worker| format!("worker {worker}"));
    stuck_subjects
        .chain(stuck_workers)
        .map(|who| format!("{who} has had no grant since Java stopped"))
        .collect()
}

/// The waiters in the fair locks' queues.
async fn places(deployment: &Deployment) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for server in deployment.servers.iter().map(|server| &server.redis) {
        let keys = server.keys().await.into_iter();
        for queue in keys.filter(|key| key.starts_with("redisson_lock_queue:")) {
            // A cluster's replica answers with a redirect.
            let read = ["LRANGE", &queue, "0", "-1"];
            let waiters: Vec<String> = server.try_query(&read).await.unwrap_or_default();
            found.extend(waiters.iter().map(|waiter| format!("{waiter} in {queue}")));
        }
    }
    found
}

async fn leftovers(deployment: &Deployment) -> Vec<String> {
    let mut found = Vec::new();
    for server in deployment.servers.iter().map(|server| &server.redis) {
        let keys = server
            .keys()
            .await
            .into_iter()
            .filter(|key| !is_permanent(key));
        found.extend(keys.map(|key| format!("the key {key} is left behind")));
        // Before Redis 7 there are no shard channels to ask about.
        let sharded = server
            .try_query::<Vec<String>>(&["PUBSUB", "SHARDCHANNELS"])
            .await;
        let channels = [server.channels().await, sharded.unwrap_or_default()].concat();
        let channels = channels.iter().filter(|name| *name != "__sentinel__:hello");
        let address = server.address();
        found.extend(
            channels.map(|name| format!("a subscription to {name} is left behind on {address}")),
        );
    }
    found
}

/// Token counters, counts of free permits and the witnesses' keys are meant to stay, as is a latch
/// whose counter gave up.
fn is_permanent(key: &str) -> bool {
    key.starts_with("redisson_lock_token:")
        || key.starts_with("latch:")
        || key.ends_with(":beat")
        || key.contains("semaphore") && !key.ends_with(":timeout")
}
