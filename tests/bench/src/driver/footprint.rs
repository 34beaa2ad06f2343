//! The workloads that weigh many locks and many waiters.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redis::Value;
use testkit::{Cluster, Redis};
use tokio::time::sleep;

use super::Options;
use super::process::{Contender, Purpose, Worker};
use super::speed::LEASE;
use super::table::{Table, number};

pub(super) const BYTES: &str = "Heap bytes a lock";
pub(super) const RENEWAL_CALLS: &str = "Script calls a renewal period";
pub(super) const WAITER_BYTES: &str = "10,000 waiters for a lock each, heap bytes each";
pub(super) const LONGEST_CALL: &str = "2,000 readers release together, longest script call, ms";
pub(super) const LOST_ON_CLUSTER: &str = "Lost, of 185,000 locks held for a whole lease";
const RELEASE: &str = "release-many 64";
const RENEWAL_PERIOD: Duration = Duration::from_secs(2);
/// Longer than a subscription outlives its last waiter.
const TIME_TO_SETTLE: Duration = Duration::from_secs(1);

/// Leaves out Java's unlock latches. It deletes them in the background, so those of a JVM that
/// was ended just after a release stay until they expire.
async fn count_keys(server: &Redis) -> usize {
    let keys = server.keys().await.into_iter();
    keys.filter(|key| !key.starts_with("redisson_unlock_latch"))
        .count()
}

/// The cost of holding 10,000 locks.
pub(super) async fn holding(options: &Options, server: &Redis) -> Result<Table> {
    let mut table = Table::new("10,000 locks held");
    let count = 10_000 / options.shrink;
    for &contender in options
        .contenders
        .iter()
        .filter(|contender| !contender.is_floor())
    {
        eprintln!("holding locks with {}", contender.label());
        let start = || {
            Worker::start(
                contender,
                Purpose::Memory,
                RENEWAL_PERIOD * 3,
                &[server.url()],
            )
        };
        let mut worker = start()?;
        // What is allocated once is not charged to the locks.
        worker.ask::<0>(&format!("hold-many mutex warm {}", count / 10))?;
        worker.ask::<0>(RELEASE)?;
        for _ in 0..options.rounds {
            let [bytes, _] = worker.ask(&format!("hold-many mutex held {count}"))?;
            table.record(BYTES, contender, bytes / count as f64);
            worker.ask::<0>(RELEASE)?;
        }

        // A Redisson that has held and released locks before renews the same ones several times over.
        worker = start()?;
        worker.ask::<0>(&format!("hold-many mutex held {count}"))?;
        for _ in 0..options.rounds {
            let (before, started) = (server.script_calls().await, Instant::now());
            worker.ask::<0>("renew")?;
            sleep(RENEWAL_PERIOD.saturating_sub(started.elapsed())).await;
            table.record(
                RENEWAL_CALLS,
                contender,
                (server.script_calls().await - before) as f64,
            );
        }
        ensure!(
            count_keys(server).await == count,
            "{} lost some of its locks",
            contender.label()
        );
        worker.ask::<0>(RELEASE)?;
    }
    Ok(table)
}

/// Whether time and memory for each lock and each waiter stay flat.
pub(super) async fn scaling(options: &Options, server: &Redis) -> Result<Table> {
    eprintln!("scaling up");
    let mut table = Table::new("Scale");
    let start = |purpose| Worker::start(Contender::Ours, purpose, LEASE, &[server.url()]);
    let (mut timed, mut weighed) = (start(Purpose::Speed)?, start(Purpose::Memory)?);
    let [few, many, most] = [1_000, 10_000, 100_000].map(|count| count / options.shrink);
    for (what, count, command) in [
        ("1,000 held locks", few, "hold-many mutex held #"),
        ("100,000 held locks", most, "hold-many mutex held #"),
        ("1,000 waiters for one lock", few, "queue mutex queue # 1"),
        ("10,000 waiters for one lock", many, "queue mutex queue # 1"),
        (
            "1,000 waiters for one fair lock",
            few,
            "queue fair fair # 1",
        ),
        (
            "10,000 waiters for one fair lock",
            many,
            "queue fair fair # 1",
        ),
        (
            "10,000 waiters for a lock each",
            many,
            "queue mutex queue # #",
        ),
    ] {
        let measure = |worker: &mut Worker| {
            let figures: [f64; 2] = worker.ask(&command.replace('#', &count.to_string()))?;
            let released = worker.ask::<0>(RELEASE);
            released.map(|_| figures.map(|figure| figure / count as f64))
        };
        for _ in 0..options.rounds.min(3) {
            let (micros, bytes) = (measure(&mut timed)?[1] * 1e6, measure(&mut weighed)?[0]);
            table.record(&format!("{what}, µs each"), Contender::Ours, micros);
            table.record(&format!("{what}, heap bytes each"), Contender::Ours, bytes);
            if command.ends_with("# #") {
                sleep(TIME_TO_SETTLE).await;
            }
        }
    }

    let readers = 2_000 / options.shrink;
    server.configure("slowlog-log-slower-than", "500").await;
    server.configure("slowlog-max-len", "100000").await;
    for _ in 0..options.rounds {
        server.run(&["SLOWLOG", "RESET"]).await;
        timed.ask::<0>(&format!("hold-many reader readers {readers}"))?;
        timed.ask::<0>(&format!("release-many {readers}"))?;
        let log: Vec<(u64, u64, u64, Value, Value, Value)> =
            server.query(&["SLOWLOG", "GET", "100000"]).await;
        let micros = log.iter().map(|entry| entry.2).max().unwrap_or(0);
        table.record(LONGEST_CALL, Contender::Ours, micros as f64 / 1000.0);
    }
    Ok(table)
}

/// Whether renewals keep up where each needs a script call of its own.
pub(super) async fn on_cluster(options: &Options, cluster: &Cluster, url: &str) -> Result<Table> {
    eprintln!("holding locks on the cluster");
    let (count, lease) = (185_000 / options.shrink, LEASE.min(options.round() * 60));
    let mut worker = Worker::start(Contender::Ours, Purpose::Speed, lease, &[url.into()])?;
    worker.ask::<0>(&format!("hold-many mutex held {count}"))?;
    sleep(lease + TIME_TO_SETTLE).await;
    let mut kept = 0;
    for master in cluster.masters().await {
        kept += count_keys(master).await;
    }
    let mut table = Table::new("On the cluster");
    table.record(LOST_ON_CLUSTER, Contender::Ours, count as f64 - kept as f64);
    if kept == count {
        // This fails if a holder has been told of a loss.
        worker.ask::<0>(RELEASE)?;
    }
    Ok(table)
}

/// What is left after 1,000,000 names, as Markdown.
pub(super) async fn churn(options: &Options, server: &Redis) -> Result<String> {
    eprintln!("churning through names");
    let mut worker = Worker::start(Contender::Ours, Purpose::Memory, LEASE, &[server.url()])?;
    let mut text = "| Distinct names locked and released | Heap bytes | Tasks | Subscriptions | Keys |\n|---|--:|--:|--:|--:|\n".to_owned();
    let mut tasks_when_warm = None;
    for (name, count) in [
        ("warm", 10_000 / options.shrink),
        ("churn", 1_000_000 / options.shrink),
    ] {
        worker.ask::<0>(&format!("churn {name} {count}"))?;
        sleep(TIME_TO_SETTLE).await;
        let [bytes, tasks] = worker.ask("footprint")?;
        let (subscriptions, keys) = (server.channels().await.len(), count_keys(server).await);
        let warm_tasks = *tasks_when_warm.get_or_insert(tasks);
        ensure!(
            (subscriptions, keys) == (0, 0) && tasks <= warm_tasks,
            "{subscriptions} subscriptions, {keys} keys and {tasks} tasks are left"
        );
        text += &format!(
            "| After {} | {} | {tasks} | {subscriptions} | {keys} |\n",
            number(count as f64),
            number(bytes)
        );
    }
    Ok(text + "\n")
}
