//! One topology from start to verdict.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use testkit::PATIENCE;
use tokio::time::{Instant, sleep};

use crate::checker::{self, Verdict};
use crate::crew::Crew;
use crate::deployment::Deployment;
use crate::history::{Language, now};
use crate::nemesis::Nemesis;
use crate::workload::{LEASE, Topology, WORKERS};
use crate::{Options, plan};

pub struct Outcome {
    pub topology: Topology,
    pub faults: usize,
    pub took: Duration,
    pub verdict: Verdict,
}

/// `grants` counts those of all topologies.
pub async fn run(topology: Topology, options: &Options, grants: &AtomicUsize) -> Outcome {
    let languages: [_; WORKERS] = match options.redisson_alone {
        true => [Language::Java; WORKERS],
        false => [Language::Rust, Language::Rust, Language::Java],
    };
    let limit = options
        .time_limit
        .map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let deployment = Deployment::start(topology).await;
    let crew = Crew::start(&deployment, &languages, options.seed).await;
    let mut nemesis = Nemesis::new(deployment, crew).await;

    let (start, mut faults, mut counted) = (Instant::now(), 0, 0);
    for step in plan::steps(topology, options.seed) {
        sleep(LEASE * 2 / 3).await;
        let new = nemesis.crew.holds.lock().len() - counted;
        counted += new;
        let total = grants.fetch_add(new, Ordering::Relaxed) + new;
        let is_done = faults >= plan::share(topology, options.faults) && total >= options.grants;
        if is_done || limit.is_some_and(|limit| Instant::now() > limit) {
            break;
        }
        if options.verbose {
            let (time, fault, worker) = (now(), step.fault, step.worker);
            eprintln!(
                "{time:.3?} {topology:?} {faults}: {fault:?}, worker {worker}; {counted} grants"
            );
        }
        nemesis.strike(step).await;
        faults += 1;
    }
    let took = start.elapsed();

    // Redisson makes no promise to recover or to clean up, so it goes first and is not judged on that.
    nemesis.crew.rest(Language::Java).await;
    let mut complaints = Vec::new();
    if !options.redisson_alone {
        // A permit or a place in a queue that Java abandoned lapses, but stays until the next call.
        sleep(LEASE).await;
        let so_far = nemesis.crew.holds.lock().len();
        complaints = until_none(async || stuck(&nemesis, &languages, so_far)).await;
        nemesis.crew.rest(Language::Rust).await;
        complaints.extend(until_none(async || leftovers(&nemesis.deployment).await).await);
    }
    let tasks = nemesis.crew.dismiss().await;
    complaints.extend((tasks > 0).then(|| format!("{tasks} tasks outlive their clients")));

    let (holds, incidents) = (nemesis.crew.holds.lock().split_off(0), nemesis.incidents);
    let check = move || checker::check(&topology.subjects(), &holds, &incidents);
    let verdict = tokio::task::spawn_blocking(check).await;
    let mut verdict = verdict.expect("the checker does not panic");
    verdict.breaches.extend(complaints);
    Outcome {
        topology,
        faults,
        took,
        verdict,
    }
}

/// The complaints that waiting does not end.
async fn until_none(mut complaints: impl AsyncFnMut() -> Vec<String>) -> Vec<String> {
    let limit = Instant::now() + PATIENCE;
    loop {
        let found = complaints().await;
        if found.is_empty() || Instant::now() > limit {
            return found;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// The locks and Rust workers that have had no grant after the first `since` holds.
fn stuck(nemesis: &Nemesis, languages: &[Language], since: usize) -> Vec<String> {
    let holds = nemesis.crew.holds.lock();
    let (subjects, workers): (BTreeSet<_>, BTreeSet<_>) = holds[since..]
        .iter()
        .map(|hold| (hold.subject, hold.worker))
        .unzip();
    let all_subjects = nemesis
        .deployment
        .topology
        .subjects()
        .into_iter()
        .enumerate();
    let stuck_subjects = all_subjects
        .filter(|(index, _)| !subjects.contains(index))
        .map(|(_, subject)| subject.name());
    let stuck_workers = (0..WORKERS)
        .filter(|worker| languages[*worker] == Language::Rust && !workers.contains(worker))
        .map(|worker| format!("worker {worker}"));
    stuck_subjects
        .chain(stuck_workers)
        .map(|who| format!("{who} has had no grant since Java stopped"))
        .collect()
}

async fn leftovers(deployment: &Deployment) -> Vec<String> {
    let mut found = Vec::new();
    for server in deployment.servers() {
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
        found.extend(channels.map(|name| format!("a subscription to {name} is left behind")));
    }
    found
}

/// Token counters and counts of free permits are meant to stay, as is a latch whose counter gave up.
fn is_permanent(key: &str) -> bool {
    key.starts_with("redisson_lock_token:")
        || key.starts_with("latch:")
        || key.contains("semaphore") && !key.ends_with(":timeout")
}
