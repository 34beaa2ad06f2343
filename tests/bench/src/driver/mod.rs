//! Runs the workloads, and prints their figures as Markdown.

mod chart;
mod footprint;
mod latency;
mod process;
mod speed;
mod table;
mod targets;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use testkit::Redis;

use self::process::Contender;
use self::speed::Field;
use self::table::Table;

const MASTERS: usize = 5;
const ADDED_LATENCY: Duration = Duration::from_millis(1);

/// What to measure, and for how long.
#[derive(Args)]
pub struct Options {
    /// How often each figure is measured
    #[arg(long, default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    rounds: usize,
    /// How long a workload runs in one round, in milliseconds
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(20..=600_000))]
    round_ms: u64,
    /// Who takes part
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "ours,redisson,rslock,floor"
    )]
    contenders: Vec<Contender>,
    /// Which parts to run
    #[arg(long, value_delimiter = ',', default_value = "speed,latency,footprint")]
    parts: Vec<Part>,
    /// Divides the numbers of locks and waiters, for a quick check
    #[arg(long, default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    shrink: usize,
    /// Where to draw the chart, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Speed,
    Latency,
    Footprint,
}

impl Options {
    fn round(&self) -> Duration {
        Duration::from_millis(self.round_ms)
    }
}

/// Fails if a contender lets two holders overlap. A missed target is only reported.
pub async fn run(options: Options) -> Result<()> {
    let mut servers = Vec::new();
    for _ in 0..MASTERS {
        servers.push(Redis::builder().local().try_start().await?);
    }
    let (version, cores) = (
        &servers[0].info("server").await["redis_version"],
        std::thread::available_parallelism()?,
    );
    println!(
        "Redis {version}, {cores} cores. Each figure is the median of {} rounds, ± half their range.\n",
        options.rounds
    );

    let mut speed = None;
    if options.parts.contains(&Part::Speed) {
        let urls: Vec<_> = servers.iter().map(|server| server.url()).collect();
        let measured = Field::warmed_up(&options, &urls)?
            .measure(&options, &servers)
            .await?;
        print!(
            "## On loopback\n\n{}{}{}{}",
            measured.cycles, measured.waits, measured.commands, measured.server_cpu
        );
        print!("## Rust and Java together\n\n{}", measured.fairness);
        if let Some(path) = &options.chart {
            std::fs::write(path, chart::draw(&measured.cycles)?)?;
        }
        speed = Some(measured);
    }
    if options.parts.contains(&Part::Latency) {
        let urls = servers
            .iter()
            .map(|server| latency::distant(server.port(), ADDED_LATENCY))
            .collect::<Result<Vec<_>, _>>()?;
        let measured = Field::warmed_up(&options, &urls)?
            .measure(&options, &servers)
            .await?;
        print!(
            "## With 1 ms added to every round trip\n\n{}{}{}",
            measured.cycles, measured.waits, measured.fairness
        );
    }
    let mut holding = Table::new("");
    if options.parts.contains(&Part::Footprint) {
        holding = footprint::holding(&options, &servers[0]).await?;
        let (scaling, churn) = (
            footprint::scaling(&options, &servers[0])?,
            footprint::churn(&options, &servers[0]).await?,
        );
        print!("## Memory and scale\n\n{holding}{scaling}{churn}");
    }
    if let Some(speed) = speed {
        print!("## Targets\n\n{}", targets::judge(&speed, &holding));
    }
    Ok(())
}
