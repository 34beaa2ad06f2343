//! Rust and Java processes contend for locks on real servers while faults strike, and a checker
//! reads what they recorded. `docs/guarantees.md` has the method.

mod checker;
mod crew;
mod deployment;
mod history;
mod nemesis;
mod network;
mod plan;
mod report;
mod run;
mod worker;
mod workload;

use std::process::ExitCode;
use std::sync::atomic::AtomicUsize;

use clap::{Parser, Subcommand, ValueEnum};
use futures_util::future::join_all;

use crate::workload::Topology;

/// Tries hard to get two holders of one lock, and fails if a promise is broken.
#[derive(Parser)]
struct Options {
    /// Chooses the faults, their targets and their lengths.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The least number of faults in all. Each topology gets every fault that it can have.
    #[arg(long, default_value_t = 0)]
    faults: usize,
    /// Goes on with further faults until there have been this many grants.
    #[arg(long, default_value_t = 0)]
    grants: usize,
    /// Begins no fault later than this many seconds into the run, whatever is still to do.
    #[arg(long)]
    time_limit: Option<u64>,
    /// Runs Java Redisson in every process, in place of two in Rust and one in Java.
    #[arg(long)]
    redisson_alone: bool,
    /// Runs only this topology; may be repeated.
    #[arg(long)]
    topology: Vec<Topology>,
    /// Prints each fault as it strikes.
    #[arg(long)]
    verbose: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    Worker(worker::Assignment),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(Role::Worker(assignment)) = options.role {
        worker::work(assignment).await;
        return ExitCode::SUCCESS;
    }
    let is_chosen =
        |topology: &&Topology| options.topology.is_empty() || options.topology.contains(topology);
    let grants = AtomicUsize::new(0);
    let topologies = Topology::value_variants().iter().filter(is_chosen);
    let outcomes =
        join_all(topologies.map(|topology| run::run(*topology, &options, &grants))).await;
    report::print(&outcomes);
    if outcomes
        .iter()
        .all(|outcome| outcome.verdict.breaches.is_empty())
    {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
