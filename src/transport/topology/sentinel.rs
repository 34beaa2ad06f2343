//! Follows a master by asking every sentinel, each at its own pace, so that none can stall another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use super::{ALL_SLOTS, Shard, Topology};
use crate::transport::connection::Dialer;
use crate::transport::link::Link;
use crate::transport::{Address, Credentials, Failure, FailureKind, Reply};

/// Short enough to follow a switch within a second of its announcement.
const POLL: Duration = Duration::from_millis(400);
/// What a sentinel said stops counting this long after it was asked.
const REPORT_LIFE: Duration = Duration::from_secs(2);

/// What one sentinel knows.
#[derive(Debug, Clone)]
struct Report {
    sentinel_id: String,
    epoch: i64,
    master: Address,
    /// Each replica, and whether this sentinel holds it to be down.
    replicas: Vec<(Address, bool)>,
    peers: Vec<Address>,
    quorum: usize,
}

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
    let mut followed_epoch = i64::MIN;

    while let Some((link, asked, report)) = polls.next().await {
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
        reports.retain(|_, (heard, _)| heard.elapsed() < REPORT_LIFE);
        let current: Vec<_> = reports.values().map(|(_, report)| report).collect();
        if let Some((epoch, shard)) = decide(&current, followed_epoch, seeds.len()) {
            followed_epoch = epoch;
            topology.publish(vec![shard]);
        } else if failures.len() == polled.len()
            && let Some(failure) = failures
                .values()
                .min_by_key(|failure| failure.is_transient())
        {
            topology.report(failure.clone());
        }

        let is_listed = seeds.contains(&link.address)
            || current
                .iter()
                .any(|report| report.peers.contains(&link.address));
        if is_listed || current.is_empty() {
            polls.push(poll(link, POLL));
        } else {
            polled.retain(|address| *address != link.address);
            failures.remove(&link.address);
        }
    }
}

/// The master of the newest configuration, and how many of its replicas may be alive.
fn decide(reports: &[&Report], followed_epoch: i64, configured: usize) -> Option<(i64, Shard)> {
    let newest = reports
        .iter()
        .max_by_key(|report| (report.epoch, &report.sentinel_id))?;
    let agreeing: Vec<_> = reports
        .iter()
        .filter(|report| report.epoch == newest.epoch && report.master == newest.master)
        .collect();
    // A minority may be cut off together with a deposed master.
    let sentinels = reports
        .iter()
        .map(|report| report.peers.len() + 1)
        .fold(configured, usize::max);
    let quorum = (sentinels / 2 + 1).max(newest.quorum.min(sentinels));
    let has_quorum = agreeing.len() >= quorum;
    if newest.epoch < followed_epoch && !has_quorum {
        return None;
    }

    let mut replicas: Vec<_> = agreeing
        .iter()
        .flat_map(|report| &report.replicas)
        .map(|(replica, _)| replica)
        .collect();
    replicas.sort();
    replicas.dedup();
    let down_votes = |replica: &Address| {
        agreeing
            .iter()
            .filter(|report| {
                report
                    .replicas
                    .iter()
                    .any(|(listed, down)| *down && listed == replica)
            })
            .count()
    };
    // While a failover is under way, the new master is still listed as a replica of the old one.
    let is_failing_over = replicas.contains(&&newest.master);
    let alive = replicas
        .iter()
        .filter(|replica| ***replica != newest.master && down_votes(replica) < quorum)
        .count();
    let live_replicas = Some(if has_quorum && !is_failing_over {
        alive
    } else {
        alive.max(1)
    });
    Some((
        newest.epoch,
        Shard {
            master: newest.master.clone(),
            slots: vec![ALL_SLOTS],
            live_replicas,
        },
    ))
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
        Some((
            listed(entry)?,
            entry
                .field("flags")?
                .text()?
                .split(',')
                .any(|flag| flag == "s_down"),
        ))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn at(port: u16) -> Address {
        Address::tcp("127.0.0.1", port)
    }

    /// The view of one of three sentinels.
    fn report(id: &str, epoch: i64, master: u16, replicas: &[(u16, bool)]) -> Report {
        let replicas = replicas
            .iter()
            .map(|(port, down)| (at(*port), *down))
            .collect();
        Report {
            sentinel_id: id.into(),
            epoch,
            master: at(master),
            replicas,
            peers: vec![at(8), at(9)],
            quorum: 1,
        }
    }

    fn verdict(reports: &[Report], followed_epoch: i64) -> Option<(Address, usize)> {
        let (_, shard) = decide(&reports.iter().collect::<Vec<_>>(), followed_epoch, 1)?;
        Some((shard.master, shard.live_replicas?))
    }

    #[test]
    fn one_sentinel_with_a_newer_epoch_is_followed() {
        let reports = [
            report("a", 1, 1, &[(2, false)]),
            report("b", 2, 2, &[(1, true)]),
            report("c", 1, 1, &[(2, false)]),
        ];
        assert_eq!(verdict(&reports, 1), Some((at(2), 1)));
    }

    #[test]
    fn only_a_majority_leads_back_to_an_older_epoch() {
        let stale = [
            report("a", 1, 1, &[(2, false)]),
            report("b", 1, 1, &[(2, false)]),
        ];
        assert_eq!(verdict(&stale[..1], 2), None);
        assert_eq!(verdict(&stale, 2), Some((at(1), 1)));
    }

    #[test]
    fn only_a_majority_can_declare_the_last_replica_dead() {
        let (down, up) = (
            |id| report(id, 1, 1, &[(2, true)]),
            |id| report(id, 1, 1, &[(2, false)]),
        );
        assert_eq!(verdict(&[down("a")], 1), Some((at(1), 1)));
        assert_eq!(verdict(&[report("a", 1, 1, &[])], 1), Some((at(1), 1)));
        assert_eq!(verdict(&[down("a"), up("b"), up("c")], 1), Some((at(1), 1)));
        assert_eq!(
            verdict(&[down("a"), down("b"), up("c")], 1),
            Some((at(1), 0))
        );
    }
}
