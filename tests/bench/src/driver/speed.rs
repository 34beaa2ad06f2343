//! Counts cycles and times waits, with the contenders in turn.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::Redis;

use super::Options;
use super::process::{Contender, Purpose, Worker};
use super::table::{Samples, Table};
use super::workload::{self, HOT_LOCK, MANY_LOCKS, TWO_PROCESSES, Workload};
use crate::kind::Kind;

pub(super) const LEASE: Duration = Duration::from_secs(30);
pub(super) const HOT_WAIT: &str = "Wait for the hot lock, p99, ms";
pub(super) const HAND_OFF: &str = "Release to the next holder in another process, p50, ms";
pub(super) const SHARE: &str = "Share of the grants, %";
/// Long enough for a waiter to have subscribed and gone to sleep.
const TIME_TO_PARK: Duration = Duration::from_millis(15);

/// Some servers, and what is run on them.
pub(super) struct Site<'a> {
    pub(super) servers: &'a [Redis],
    pub(super) urls: Vec<String>,
    /// For the floor, if `urls` are not the masters' own.
    pub(super) masters: Option<Vec<String>>,
    pub(super) workloads: &'a [Workload],
}

pub(super) struct Speed {
    pub(super) cycles: Table,
    pub(super) waits: Table,
    pub(super) commands: Table,
    pub(super) server_cpu: Table,
    pub(super) fairness: Table,
}

/// The worker processes of each contender, which stay warm between rounds.
struct Field(BTreeMap<Contender, Vec<Worker>>);

impl Speed {
    pub(super) fn new() -> Self {
        Self {
            cycles: Table::new("Cycles a second"),
            waits: Table::new("Waiting"),
            commands: Table::new("Commands a cycle, those in scripts included"),
            server_cpu: Table::new("Server CPU a cycle, µs"),
            fairness: Table::new("Eight tasks of each on one lock"),
        }
    }

    pub(super) async fn measure(&mut self, options: &Options, site: &Site<'_>) -> Result<()> {
        let mut field = Field::warmed_up(options, site)?;
        for round in 0..options.rounds {
            eprintln!("round {} of {}", round + 1, options.rounds);
            for workload in site.workloads {
                for (contender, workers) in field.in_turn(round) {
                    if contender.has(workload.kind) {
                        self.count_cycles(options, site, workload, contender, workers)
                            .await?;
                    }
                }
            }
            for (contender, workers) in field.in_turn(round) {
                if let [holder, waiter] = workers {
                    let gap = hand_off_ms(holder, waiter, options.round())?;
                    self.waits.record(HAND_OFF, contender, gap);
                }
            }
            field.measure_fairness(&mut self.fairness, options.round() * 2)?;
        }
        Ok(())
    }

    async fn count_cycles(
        &mut self,
        options: &Options,
        site: &Site<'_>,
        workload: &Workload,
        contender: Contender,
        workers: &mut [Worker],
    ) -> Result<()> {
        let before = server_work(site.servers).await?;
        let runs = workload.run(&mut Vec::from_iter(workers), options.round())?;
        let after = server_work(site.servers).await?;
        let (label, cycles) = (workload.label, workload::cycles(&runs));
        self.cycles
            .record(label, contender, workload::cycles_a_second(&runs));
        self.commands
            .record(label, contender, (after.0 - before.0) / cycles);
        self.server_cpu
            .record(label, contender, (after.1 - before.1) * 1e6 / cycles);
        if label == HOT_LOCK.label && !contender.is_floor() {
            self.waits.record(HOT_WAIT, contender, runs[0].p99_ms);
            let label = "Wait for the hot lock, longest, ms";
            self.waits.record(label, contender, runs[0].longest_ms);
        }
        Ok(())
    }
}

impl Field {
    fn warmed_up(options: &Options, site: &Site<'_>) -> Result<Self> {
        let mut field = BTreeMap::new();
        for &contender in &options.contenders {
            let urls = match (contender, &site.masters) {
                (Contender::Rslock, Some(_)) => continue,
                (Contender::Fred | Contender::Floor, Some(masters)) => masters,
                _ => &site.urls,
            };
            eprintln!("warming up {}", contender.label());
            let start = |urls| Worker::start(contender, Purpose::Speed, LEASE, urls);
            let mut workers = vec![start(urls)?];
            let time = contender.time_to_warm_up(options);
            if !contender.is_floor() && site.workloads.iter().any(|w| w.processes > 1) {
                workers.push(start(&urls[..1])?);
                MANY_LOCKS.run(&mut [&mut workers[1]], time)?;
            }
            MANY_LOCKS.run(&mut [&mut workers[0]], time)?;
            for workload in site.workloads {
                let is_new_code = workload.kind != Kind::Mutex || workload.tasks > workload.locks;
                if contender.has(workload.kind) && is_new_code {
                    workload.run(&mut Vec::from_iter(&mut workers), time / 4)?;
                }
            }
            field.insert(contender, workers);
        }
        Ok(Self(field))
    }

    /// Each round begins with another contender.
    fn in_turn(&mut self, round: usize) -> Vec<(Contender, &mut [Worker])> {
        let all = self.0.iter_mut();
        let mut order = Vec::from_iter(all.map(|(contender, all)| (*contender, &mut all[..])));
        let first = round % order.len().max(1);
        order.rotate_left(first);
        order
    }

    fn measure_fairness(&mut self, table: &mut Table, time: Duration) -> Result<()> {
        let sides = [Contender::Ours, Contender::Redisson];
        let mut workers: Vec<_> = self
            .0
            .iter_mut()
            .filter(|(contender, workers)| sides.contains(contender) && workers.len() > 1)
            .map(|(_, workers)| &mut workers[0])
            .collect();
        if workers.len() == sides.len() {
            let runs = TWO_PROCESSES.run(&mut workers, time)?;
            for (side, run) in sides.into_iter().zip(&runs) {
                table.record(SHARE, side, run.cycles / workload::cycles(&runs) * 100.0);
                table.record("Grants a second", side, run.cycles / run.seconds);
                table.record("Longest wait, ms", side, run.longest_ms);
            }
        }
        Ok(())
    }
}

fn hand_off_ms(holder: &mut Worker, waiter: &mut Worker, time: Duration) -> Result<f64> {
    let (started, mut gaps) = (std::time::Instant::now(), Samples::default());
    while started.elapsed() < time {
        holder.ask::<1>("hold baton")?;
        waiter.send("hold baton")?;
        // At random, so that a waiter which polls is met in every phase.
        std::thread::sleep(TIME_TO_PARK.mul_f64(1.0 + fastrand::f64() / 2.0));
        let [released] = holder.ask("release")?;
        let [acquired] = waiter.answer()?;
        ensure!(
            acquired > released,
            "the waiter had the lock before its release"
        );
        gaps.0.push((acquired - released) / 1000.0);
        waiter.ask::<1>("release")?;
    }
    Ok(gaps.median())
}

/// The commands and CPU seconds of all the servers so far.
async fn server_work(servers: &[Redis]) -> Result<(f64, f64)> {
    let (mut commands, mut cpu) = (0.0, 0.0);
    for server in servers {
        let info = server.info("default").await;
        commands += info["total_commands_processed"].parse::<f64>()?;
        cpu += info["used_cpu_sys"].parse::<f64>()? + info["used_cpu_user"].parse::<f64>()?;
    }
    Ok((commands, cpu))
}
