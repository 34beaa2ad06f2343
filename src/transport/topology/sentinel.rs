//! Follows a master by asking every sentinel, each at its own pace, so that none can stall another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

use super::Topology;
use super::verdict::{Replica, Report, Verdict};
use crate::transport::connection::Dialer;
use crate::transport::link::Link;
use crate::transport::{Address, Credentials, Failure, FailureKind, Reply};

/// Short enough to follow a switch within a second of its announcement.
const POLL: Duration = Duration::from_millis(400);
/// What a sentinel said stops counting this long after it was asked.
const REPORT_LIFE: Duration = Duration::from_secs(2);

pub(super) async fn follow(
    topology: &Topology,
    master_name: &str,
    seeds: &[Address],
    credentials: Option<Credentials>,
    only_if_asked: bool,
) {
    let dialer = Arc::new(Dialer {
        credentials,
        database: 0,
        ..Dialer::clone(&topology.settings.dialer)
    });
    let logged_in = &dialer;
    let dialer = Arc::new(Dialer {
        credentials: dialer.credentials.clone().filter(|_| !only_if_asked),
        ..Dialer::clone(&dialer)
    });
    let poll = |mut link: Link, delay: Duration| async move {
        sleep(delay).await;
        let asked = Instant::now();
        let mut report = ask(&link, master_name).await;
        if only_if_asked
            && report
                .as_ref()
                .is_err_and(|failure| failure.cause.contains("NOAUTH"))
        {
            link = Link::new(logged_in, &link.address);
            report = ask(&link, master_name).await;
        }
        (link, asked, report)
    };
    let mut polls: FuturesUnordered<_> = seeds
        .iter()
        .map(|seed| poll(Link::new(&dialer, seed), Duration::ZERO))
        .collect();
    let mut polled = seeds.to_vec();
    let mut reports: HashMap<String, (Instant, Report)> = HashMap::new();
    let mut failures: HashMap<Address, Failure> = HashMap::new();
    let mut verdict = Verdict::new(seeds.len());
    let mut weigh = |reports: &mut HashMap<String, (Instant, Report)>| {
        reports.retain(|_, (heard, _)| heard.elapsed() < REPORT_LIFE);
        let current: Vec<_> = reports.values().map(|(_, report)| report).collect();
        if let Some(shard) = verdict.weigh(&current) {
            topology.publish(vec![shard]);
        }
    };

    loop {
        let Ok(Some((link, asked, report))) = timeout(POLL, polls.next()).await else {
            // Reports grow old in silence too.
            weigh(&mut reports);
            continue;
        };
        match report {
            Ok(report) => {
                failures.remove(&link.address);
                for peer in &report.peers {
                    if !polled.contains(peer) {
                        polled.push(peer.clone());
                        polls.push(poll(Link::new(&dialer, peer), Duration::ZERO));
                    }
                }
                // By id, because one sentinel may be known by both a name and an address.
                reports.insert(
                    report.sentinel_id.clone(),
                    (Instant::now().min(asked + REPORT_LIFE / 2), report),
                );
            }
            Err(failure) => {
                tracing::debug!(%failure, "a sentinel gave no answer");
                failures.insert(link.address.clone(), failure);
            }
        }
        weigh(&mut reports);
        if failures.len() == polled.len()
            && let Some(failure) = failures
                .values()
                .min_by_key(|failure| failure.is_transient())
        {
            topology.report(failure.clone());
        }

        let is_listed = seeds.contains(&link.address)
            || reports
                .values()
                .any(|(_, report)| report.peers.contains(&link.address));
        if is_listed || reports.is_empty() {
            polls.push(poll(link, POLL));
        } else {
            polled.retain(|address| *address != link.address);
            failures.remove(&link.address);
        }
    }
}

async fn ask(link: &Link, master_name: &str) -> Result<Report, Failure> {
    let deadline = Instant::now() + link.dialer.timeout;
    let connection = link.connection(deadline).await?;
    let about = |question: &'static str| {
        connection.command(
            "SENTINEL",
            vec![question.into(), master_name.into()],
            deadline,
        )
    };
    // The epoch is read before the address, so an old master is never credited with a new epoch.
    let state = about("MASTER")
        .await
        .map_err(|failure| failure.during("SENTINEL MASTER"))?;
    let (master, replicas, peers, id) = tokio::try_join!(
        about("GET-MASTER-ADDR-BY-NAME"),
        about("REPLICAS"),
        about("SENTINELS"),
        connection.command("SENTINEL", vec!["MYID".into()], deadline),
    )?;

    let address = |host: &Reply, port: &Reply| {
        Some(Address::tcp(host.text()?, port.integer()?.try_into().ok()?))
    };
    let listed = |entry: &Reply| address(entry.field("ip")?, entry.field("port")?);
    let replica = |entry: &Reply| {
        let flags = entry.field("flags")?.text()?;
        Some(Replica {
            address: listed(entry)?,
            is_down: flags.split(',').any(|flag| flag == "s_down"),
            was_seen_replicating: entry.field("master-host").and_then(Reply::text) != Some("?"),
        })
    };
    let report = || {
        let [host, port] = master.items()? else {
            return None;
        };
        Some(Report {
            sentinel_id: id.text()?.to_owned(),
            epoch: state.field("config-epoch")?.integer()?,
            master: address(host, port)?,
            replicas: replicas
                .items()?
                .iter()
                .map(replica)
                .collect::<Option<_>>()?,
            peers: peers.items()?.iter().map(listed).collect::<Option<_>>()?,
            quorum: state.field("quorum")?.integer()?.try_into().ok()?,
        })
    };
    report().ok_or_else(|| {
        connection.failure(
            FailureKind::Refused,
            "SENTINEL gave a reply of an unknown form",
        )
    })
}
