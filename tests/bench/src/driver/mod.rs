//! Runs the workloads, and prints their figures as Markdown.

mod chart;
mod crowd;
mod footprint;
mod latency;
mod overload;
mod process;
mod speed;
mod table;
mod targets;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use testkit::{Cluster, Redis, Sentinel};

use self::process::Contender;
use self::speed::{Site, Speed};
use self::workload::*;
use crate::kind;

const MASTERS: usize = 5;
const ADDED_LATENCY: Duration = Duration::from_millis(1);
/// Redis's own defaults.
const DOWN_AFTER: Duration = Duration::from_secs(30);
const NODE_TIMEOUT: Duration = Duration::from_secs(15);

/// What to measure, and for how long.
#[derive(Args)]
pub struct Options {
    /// How often each figure is measured
    #[arg(long, default_value_t = 9, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    rounds: usize,
    /// How long a workload runs in one round, in milliseconds
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(20..=600_000))]
    round_ms: u64,
    /// Who takes part
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "ours,redisson,rslock,fred,floor"
    )]
    contenders: Vec<Contender>,
    /// Which parts to run
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "single,sentinel,cluster,latency,crowd,overload,footprint"
    )]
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
    #[value(alias = "speed")]
    Single,
    Sentinel,
    Cluster,
    Latency,
    Crowd,
    Overload,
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

    let has = |part| options.parts.contains(&part);
    let (mut speed, mut at_scale) = (Speed::new(), Vec::new());
    if has(Part::Single) {
        let permits = format!("{}:0", PERMITS.name());
        let set = ["SET", &permits, &kind::PERMITS.to_string()];
        servers[0].run(&set).await;
        let site = Site {
            servers: &servers,
            urls: servers.iter().map(|server| server.url()).collect(),
            masters: None,
            workloads: &[
                ONE_TASK,
                MANY_LOCKS,
                HOT_LOCK,
                TWO_PROCESSES,
                MULTI_LOCK,
                READERS,
                PERMITS,
                FAIR_LOCK,
            ],
        };
        speed.measure(&options, &site).await?;
        servers[0].run(&["DEL", &permits]).await;
    }
    if has(Part::Sentinel) {
        let group = Sentinel::builder().down_after(DOWN_AFTER).start().await;
        let (sentinel, name) = (group.sentinels()[0].address(), Sentinel::MASTER_NAME);
        let site = Site {
            servers: group.servers(),
            urls: vec![format!(
                "redis-sentinel://{sentinel}?sentinelServiceName={name}"
            )],
            masters: Some(vec![group.master().await.url()]),
            workloads: &[SENTINEL_MANY_LOCKS, SENTINEL_HOT_LOCK],
        };
        speed.measure(&options, &site).await?;
    }
    if has(Part::Cluster) {
        let cluster = Cluster::builder().replicated().node_timeout(NODE_TIMEOUT);
        let cluster = cluster.start().await;
        let masters = cluster.masters().await;
        let site = Site {
            servers: cluster.nodes(),
            urls: vec![format!("redis-cluster://{}", masters[0].address())],
            masters: Some(masters.iter().map(|master| master.url()).collect()),
            workloads: &[CLUSTER_MANY_LOCKS],
        };
        speed.measure(&options, &site).await?;
        if has(Part::Footprint) {
            at_scale.push(footprint::on_cluster(&options, &cluster, &site.urls[0]).await?);
        }
    }
    let Speed {
        cycles,
        waits,
        commands,
        server_cpu,
        fairness,
    } = speed;
    print!("## On loopback\n\n{cycles}{waits}{commands}{server_cpu}");
    print!("## Rust and Java together\n\n{fairness}");
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::draw(&cycles)?)?;
    }
    let mut judged = vec![cycles, waits, fairness];

    if has(Part::Latency) {
        let distant = |server: &Redis| latency::distant(server.port(), ADDED_LATENCY);
        let site = Site {
            servers: &servers,
            urls: servers.iter().map(distant).collect::<Result<_, _>>()?,
            masters: None,
            workloads: &[ONE_TASK, MANY_LOCKS, HOT_LOCK, TWO_PROCESSES, MULTI_LOCK],
        };
        let mut speed = Speed::new();
        speed.measure(&options, &site).await?;
        let Speed {
            cycles,
            waits,
            fairness,
            ..
        } = speed;
        print!("## With 1 ms added to every round trip\n\n{cycles}{waits}{fairness}");
    }

    let mut under_load = Vec::new();
    if has(Part::Crowd) {
        under_load.push(crowd::measure(&options, &servers[0]).await?);
    }
    if has(Part::Overload) {
        under_load.push(overload::measure(&options).await?);
    }
    print!("## Under load\n\n");
    under_load.iter().for_each(|table| print!("{table}"));

    if has(Part::Footprint) {
        at_scale.insert(0, footprint::holding(&options, &servers[0]).await?);
        at_scale.insert(1, footprint::scaling(&options, &servers[0]).await?);
        let churn = footprint::churn(&options, &servers[0]).await?;
        print!("## Memory and scale\n\n");
        at_scale.iter().for_each(|table| print!("{table}"));
        print!("{churn}");
    }
    judged.extend(under_load.into_iter().chain(at_scale));
    print!("## Targets\n\n{}", targets::judge(&judged));
    Ok(())
}
