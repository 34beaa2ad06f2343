//! The workloads that weigh many locks and many waiters.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::Redis;
use tokio::time::sleep;

use super::Options;
use super::process::{Contender, Purpose, Worker};
use super::speed::LEASE;
use super::table::{Table, number};

pub(super) const BYTES: &str = "Heap bytes a lock";
pub(super) const RENEWAL_CALLS: &str = "Script calls a renewal period";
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
        .filter(|contender| **contender != Contender::Floor)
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
        worker.ask::<0>(&format!("hold-many warm {}", count / 10))?;
        worker.ask::<0>("release-many")?;
        for _ in 0..options.rounds {
            let [bytes, _] = worker.ask(&format!("hold-many held {count}"))?;
            table.record(BYTES, contender, bytes / count as f64);
            worker.ask::<0>("release-many")?;
        }

        // A Redisson that has held and released locks before renews the same ones several times over.
        worker = start()?;
        worker.ask::<0>(&format!("hold-many held {count}"))?;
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
        worker.ask::<0>("release-many")?;
    }
    Ok(table)
}

/// Whether time and memory for each lock and each waiter stay flat.
pub(super) fn scaling(options: &Options, server: &Redis) -> Result<Table> {
    eprintln!("scaling up");
    let mut table = Table::new("Scale");
    let start = |purpose| Worker::start(Contender::Ours, purpose, LEASE, &[server.url()]);
    let (mut timed, mut weighed) = (start(Purpose::Speed)?, start(Purpose::Memory)?);
    let held = [1_000, 10_000, 100_000].map(|count| ("hold-many", count, "held locks"));
    let waiting = [100, 1_000, 10_000].map(|count| ("queue", count, "waiters"));
    for (command, count, what) in held.into_iter().chain(waiting) {
        let count = (count / options.shrink).max(1);
        let measure = |worker: &mut Worker| {
            let figures: [f64; 2] = worker.ask(&format!("{command} scale {count}"))?;
            worker
                .ask::<0>("release-many")
                .map(|_| figures.map(|figure| figure / count as f64))
        };
        let count = if count < 1000 {
            count.to_string()
        } else {
            number(count as f64)
        };
        for _ in 0..options.rounds {
            table.record(
                &format!("{count} {what}, µs each"),
                Contender::Ours,
                measure(&mut timed)?[1] * 1e6,
            );
            table.record(
                &format!("{count} {what}, heap bytes each"),
                Contender::Ours,
                measure(&mut weighed)?[0],
            );
        }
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
