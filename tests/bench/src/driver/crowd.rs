//! Many clients on one lock.

use anyhow::Result;
use testkit::Redis;

use super::Options;
use super::process::{Contender, Purpose, Worker};
use super::speed::LEASE;
use super::table::Table;
use super::workload::{self, ONE_TASK, Workload};
use crate::kind::Kind;

pub(super) const CALLS: &str = "Script calls a grant";
pub(super) const LEAST_SHARE: &str = "The least that a client got of its share, %";
const CLIENTS: usize = 30;

pub(super) async fn measure(options: &Options, server: &Redis) -> Result<Table> {
    let mut table = Table::new("30 processes on one lock");
    let clients = (CLIENTS / options.shrink).max(3);
    for &contender in &options.contenders {
        let (processes, tasks) = match contender {
            Contender::Ours | Contender::Rslock => (clients, 1),
            // That many JVMs would spend the run compiling, so one has a Redisson for each thread.
            Contender::Redisson => (1, clients),
            Contender::Fred | Contender::Floor | Contender::Unlocked => (1, 1),
        };
        eprintln!("a crowd of {}", contender.label());
        let workload = Workload {
            kind: Kind::Apart,
            processes,
            tasks,
            ..ONE_TASK
        };
        let urls = vec![server.url(); tasks];
        let start = |_| Worker::start(contender, Purpose::Speed, LEASE, &urls);
        let mut workers = (0..processes).map(start).collect::<Result<Vec<_>>>()?;
        let mut workers = Vec::from_iter(&mut workers);
        workload.run(&mut workers, contender.time_to_warm_up(options) * 2)?;
        for _ in 0..options.rounds {
            let before = server.script_calls().await;
            let runs = workload.run(&mut workers, options.round() * 2)?;
            let (calls, cycles) = (
                server.script_calls().await - before,
                workload::cycles(&runs),
            );
            let rate = workload::cycles_a_second(&runs);
            table.record("Cycles a second", contender, rate);
            table.record(CALLS, contender, calls as f64 / cycles);
            if processes * tasks > 1 {
                let fewest = runs.iter().map(|run| run.fewest).fold(f64::MAX, f64::min);
                let share = cycles / clients as f64;
                table.record(LEAST_SHARE, contender, fewest / share * 100.0);
            }
        }
    }
    Ok(table)
}
