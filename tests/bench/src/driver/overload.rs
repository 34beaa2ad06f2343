//! Twice the acquires that a slow server can answer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use redis::{Connection, InfoDict};
use testkit::Redis;

use super::Options;
use super::process::{Contender, Purpose, Worker};
use super::table::Table;
use super::workload::{self, ONE_TASK, Workload};

pub(super) const KEPT_UP: &str = "Cycles at twice that rate of acquires, % of capacity";
pub(super) const LOST: &str = "Lost, of 100 locks held meanwhile";
/// Short, so that a flood lasts for more than one.
const LEASE: Duration = Duration::from_secs(3);
/// So few that the clients have CPU to spare.
const COMMANDS_A_SECOND: f64 = 50_000.0;
const AWAKE: Duration = Duration::from_millis(3);

pub(super) async fn measure(options: &Options) -> Result<Table> {
    let builder = Redis::builder().local();
    let builder = builder.args(["--enable-debug-command", "yes"]);
    let server = builder.try_start().await?;
    let mut governor = server.connect()?;
    let mut last = pace(&mut governor, None)?;
    std::thread::spawn(move || {
        while let Ok(next) = pace(&mut governor, Some(last)) {
            last = next;
        }
    });

    let mut table = Table::new("Overload");
    let time = options.round() * 8;
    for &contender in &options.contenders {
        let purpose = match contender {
            Contender::Ours | Contender::Redisson => Purpose::Memory,
            Contender::Floor => Purpose::Speed,
            Contender::Rslock | Contender::Fred | Contender::Unlocked => continue,
        };
        eprintln!("overloading {}", contender.label());
        let mut worker = Worker::start(contender, purpose, LEASE, &[server.url()])?;
        // Redisson's pool of 64 connections is full long before its threads time out.
        let tasks = if contender == Contender::Redisson {
            256
        } else {
            2048
        };
        let saturation = Workload {
            tasks,
            locks: tasks,
            ..ONE_TASK
        };
        saturation.run(&mut [&mut worker], contender.time_to_warm_up(options))?;
        for round in 0..options.rounds.min(3) {
            let runs = saturation.run(&mut [&mut worker], options.round() * 4)?;
            let capacity = workload::cycles_a_second(&runs);
            table.record("Capacity, cycles a second", contender, capacity);
            if !worker.has_holders() {
                continue;
            }
            let (rate, ms) = (capacity * 2.0, time.as_millis());
            let name = format!("{contender:?}:{round}");
            let [cycles, lost, bytes] = worker.ask(&format!("flood {name} {rate} {ms}"))?;
            let kept_up = cycles / time.as_secs_f64() / capacity;
            table.record(KEPT_UP, contender, kept_up * 100.0);
            table.record(LOST, contender, lost);
            if contender == Contender::Ours {
                table.record("Most heap gained, MB", contender, bytes / 1e6);
            }
        }
    }
    Ok(table)
}

/// Lets the server work for a moment, and then has it sleep off the commands that it has run since
/// `last`. A fixed sleep would leave its capacity to how much CPU the clients happen to leave it.
fn pace(server: &mut Connection, last: Option<(Instant, f64)>) -> Result<(Instant, f64)> {
    std::thread::sleep(AWAKE);
    let stats: InfoDict = redis::cmd("INFO").arg("stats").query(server)?;
    let commands = stats.get("total_commands_processed");
    let commands: f64 = commands.context("the server counts no commands")?;
    if let Some((since, before)) = last {
        let owed = (commands - before) / COMMANDS_A_SECOND - since.elapsed().as_secs_f64();
        redis::cmd("DEBUG")
            .arg("SLEEP")
            .arg(owed.max(0.0))
            .exec(server)?;
    }
    Ok((Instant::now(), commands))
}
