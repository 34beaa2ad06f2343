//! The workloads that count cycles and time waits.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::Redis;

use super::Options;
use super::process::{Contender, Purpose, Worker};
use super::table::{Samples, Table};

pub(super) const LEASE: Duration = Duration::from_secs(30);
pub(super) const HOT_WAIT: &str = "Wait for the hot lock, p99, ms";
pub(super) const HAND_OFF: &str = "Release to the next holder in another process, p50, ms";
/// Long enough for a waiter to have subscribed and gone to sleep.
const TIME_TO_PARK: Duration = Duration::from_millis(15);

pub(super) struct Workload {
    pub(super) label: &'static str,
    processes: usize,
    tasks: usize,
    locks: usize,
    everywhere: bool,
}

pub(super) const ONE_TASK: Workload = Workload {
    label: "One task",
    processes: 1,
    tasks: 1,
    locks: 1,
    everywhere: false,
};
pub(super) const MANY_LOCKS: Workload = Workload {
    label: "64 tasks on 64 locks",
    tasks: 64,
    locks: 64,
    ..ONE_TASK
};
pub(super) const HOT_LOCK: Workload = Workload {
    label: "64 tasks on one lock",
    tasks: 64,
    ..ONE_TASK
};
pub(super) const TWO_PROCESSES: Workload = Workload {
    label: "Two processes of 8 tasks on one lock",
    processes: 2,
    tasks: 8,
    ..ONE_TASK
};
pub(super) const MULTI_LOCK: Workload = Workload {
    label: "MultiLock on five masters",
    everywhere: true,
    ..ONE_TASK
};
const WORKLOADS: [Workload; 5] = [ONE_TASK, MANY_LOCKS, HOT_LOCK, TWO_PROCESSES, MULTI_LOCK];

/// Two worker processes of each contender, which stay warm between rounds.
pub(super) struct Field(BTreeMap<Contender, [Worker; 2]>);

pub(super) struct Speed {
    pub(super) cycles: Table,
    pub(super) waits: Table,
    pub(super) commands: Table,
    pub(super) server_cpu: Table,
    pub(super) fairness: Table,
}

/// What one worker did in one run.
struct Run {
    cycles: f64,
    seconds: f64,
    p99_ms: f64,
    longest_ms: f64,
}

impl Field {
    pub(super) fn warmed_up(options: &Options, urls: &[String]) -> Result<Self> {
        let mut field = BTreeMap::new();
        for &contender in &options.contenders {
            eprintln!("warming up {}", contender.label());
            let mut pair = [
                Worker::start(contender, Purpose::Speed, LEASE, urls)?,
                Worker::start(contender, Purpose::Speed, LEASE, &urls[..1])?,
            ];
            let time = if contender == Contender::Redisson {
                options.round() * 8
            } else {
                options.round() / 4
            };
            run(&mut [&mut pair[1]], &MANY_LOCKS, time)?;
            for workload in [MANY_LOCKS, MULTI_LOCK, TWO_PROCESSES] {
                run(&mut pair.each_mut(), &workload, time)?;
            }
            field.insert(contender, pair);
        }
        Ok(Self(field))
    }

    pub(super) async fn measure(&mut self, options: &Options, servers: &[Redis]) -> Result<Speed> {
        let mut speed = Speed {
            cycles: Table::new("Cycles a second"),
            waits: Table::new("Waiting"),
            commands: Table::new("Commands a cycle, those in scripts included"),
            server_cpu: Table::new("Server CPU a cycle, µs"),
            fairness: Table::new("Eight tasks of each on one lock"),
        };
        for round in 0..options.rounds {
            eprintln!("round {} of {}", round + 1, options.rounds);
            for workload in &WORKLOADS {
                for (contender, pair) in self.in_turn(round) {
                    let before = server_work(servers).await?;
                    let runs = run(&mut pair.each_mut(), workload, options.round())?;
                    let after = server_work(servers).await?;
                    let cycles: f64 = runs.iter().map(|run| run.cycles).sum();
                    let seconds = runs.iter().map(|run| run.seconds).fold(0.0, f64::max);
                    speed
                        .cycles
                        .record(workload.label, contender, cycles / seconds);
                    speed
                        .commands
                        .record(workload.label, contender, (after.0 - before.0) / cycles);
                    speed.server_cpu.record(
                        workload.label,
                        contender,
                        (after.1 - before.1) * 1e6 / cycles,
                    );
                    if workload.label == HOT_LOCK.label {
                        speed.waits.record(HOT_WAIT, contender, runs[0].p99_ms);
                        speed.waits.record(
                            "Wait for the hot lock, longest, ms",
                            contender,
                            runs[0].longest_ms,
                        );
                    }
                }
            }
            for (contender, pair) in self.in_turn(round) {
                speed
                    .waits
                    .record(HAND_OFF, contender, hand_off_ms(pair, options.round())?);
            }
            self.measure_fairness(&mut speed.fairness, options.round() * 2)?;
        }
        Ok(speed)
    }

    /// Each round begins with another contender.
    fn in_turn(&mut self, round: usize) -> Vec<(Contender, &mut [Worker; 2])> {
        let mut order: Vec<_> = self
            .0
            .iter_mut()
            .map(|(contender, pair)| (*contender, pair))
            .collect();
        let first = round % order.len().max(1);
        order.rotate_left(first);
        order
    }

    fn measure_fairness(&mut self, table: &mut Table, time: Duration) -> Result<()> {
        let sides = [Contender::Ours, Contender::Redisson];
        let mut workers: Vec<_> = self
            .0
            .iter_mut()
            .filter(|(contender, _)| sides.contains(contender))
            .map(|(_, [worker, _])| worker)
            .collect();
        if workers.len() == sides.len() {
            let runs = run(&mut workers, &TWO_PROCESSES, time)?;
            let total: f64 = runs.iter().map(|run| run.cycles).sum();
            for (side, run) in sides.into_iter().zip(&runs) {
                table.record("Share of the grants, %", side, run.cycles / total * 100.0);
                table.record("Grants a second", side, run.cycles / run.seconds);
                table.record("Longest wait, ms", side, run.longest_ms);
            }
        }
        Ok(())
    }
}

fn run(workers: &mut [&mut Worker], workload: &Workload, time: Duration) -> Result<Vec<Run>> {
    let Workload {
        label,
        processes,
        tasks,
        locks,
        everywhere,
    } = workload;
    let is_contended = processes * tasks > *locks;
    let counter = tempfile::NamedTempFile::new()?;
    std::fs::write(&counter, 0u64.to_be_bytes())?;
    let path = if is_contended {
        counter.path().display().to_string()
    } else {
        "-".into()
    };
    let command = format!(
        "cycles stock {tasks} {locks} {everywhere} {} {path}",
        time.as_millis()
    );

    workers
        .iter_mut()
        .take(*processes)
        .try_for_each(|worker| worker.send(&command))?;
    let answers = workers
        .iter_mut()
        .take(*processes)
        .map(|worker| worker.answer());
    let runs = answers.map(|answer| {
        answer.map(|[cycles, seconds, p99_ms, longest_ms]| Run {
            cycles,
            seconds,
            p99_ms,
            longest_ms,
        })
    });
    let runs = runs.collect::<Result<Vec<_>>>()?;

    let cycles = runs.iter().map(|run| run.cycles as u64).sum::<u64>();
    let is_exclusive = !is_contended || std::fs::read(&counter)? == cycles.to_be_bytes();
    ensure!(
        is_exclusive,
        "{label}: two holders overlapped, since the counter lost some of {cycles} updates"
    );
    Ok(runs)
}

fn hand_off_ms([holder, waiter]: &mut [Worker; 2], time: Duration) -> Result<f64> {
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
