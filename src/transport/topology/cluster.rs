//! Follows a cluster's slot map. It reads CLUSTER NODES, the one listing that tells a replica which
//! the cluster has declared failed from one that a single node cannot see.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use super::{Shard, Topology};
use crate::transport::link::Link;
use crate::transport::{Address, Failure, FailureKind};

const POLL: Duration = Duration::from_secs(1);
/// The pace while requests fail or are redirected.
const URGENT_POLL: Duration = Duration::from_millis(50);
/// A lower epoch is a stale node's, unless it is all that has been heard for this long.
const REBUILT_AFTER: Duration = Duration::from_secs(10);

/// What one node knows.
#[derive(Debug, PartialEq, Eq)]
struct View {
    epoch: u64,
    shards: Vec<Shard>,
    members: Vec<Address>,
}

pub(super) async fn follow(topology: &Topology, seeds: &[Address]) {
    let dialer = &topology.settings.dialer;
    let ask = |link: Link| async move {
        let view = view_from(&link).await;
        (link, view)
    };
    // Nodes are asked in turn and answers are not awaited, so a silent node costs only its turn.
    let mut asked: FuturesUnordered<_> = seeds
        .iter()
        .map(|seed| ask(Link::new(dialer, seed)))
        .collect();
    let mut idle = std::collections::VecDeque::new();
    let mut known = seeds.to_vec();
    let mut members = Vec::new();
    let mut followed = (0, Instant::now());
    let next_turn = || async {
        sleep(URGENT_POLL).await;
        let _ = tokio::time::timeout(POLL, topology.suspicion.notified()).await;
    };
    let mut turn = std::pin::pin!(next_turn());

    loop {
        tokio::select! {
            () = &mut turn => {
                turn.set(next_turn());
                asked.extend(idle.pop_front().map(ask));
            }
            Some((link, view)) = asked.next() => {
                match view {
                    Ok(view) if view.epoch >= followed.0 || followed.1.elapsed() > REBUILT_AFTER => {
                        followed = (view.epoch, Instant::now());
                        members = view.members;
                        topology.publish(view.shards);
                    }
                    Ok(_) => topology.suspect_change(),
                    Err(failure) => {
                        tracing::debug!(%failure, "a cluster node gave no slot map");
                        if asked.is_empty() {
                            topology.report(failure);
                        }
                    }
                }
                for member in &members {
                    if !known.contains(member) {
                        known.push(member.clone());
                        idle.push_back(Link::new(dialer, member));
                    }
                }
                if seeds.contains(&link.address) || members.contains(&link.address) {
                    idle.push_back(link);
                } else {
                    known.retain(|address| *address != link.address);
                }
            }
        }
    }
}

async fn view_from(link: &Link) -> Result<View, Failure> {
    let deadline = Instant::now() + link.dialer.timeout;
    let connection = link.connection(deadline).await?;
    let listing = connection
        .command("CLUSTER", vec!["NODES".into()], deadline)
        .await;
    let listing = listing.map_err(|failure| failure.during("CLUSTER NODES"))?;
    let view = listing
        .text()
        .and_then(|text| parse(text, &link.address, link.dialer.tls.is_some()));
    match view {
        None => Err(connection.failure(
            FailureKind::Refused,
            "CLUSTER NODES gave a reply of an unknown form",
        )),
        Some(view) if view.shards.iter().all(|shard| shard.slots.is_empty()) => Err(connection
            .failure(
                FailureKind::Unavailable,
                "the cluster has no slots assigned",
            )),
        Some(view) => Ok(view),
    }
}

/// One line of CLUSTER NODES.
struct Member<'a> {
    id: &'a str,
    address: Address,
    flags: Vec<&'a str>,
    master_id: &'a str,
    epoch: u64,
    slots: Vec<RangeInclusive<u16>>,
}

/// Certificates name hosts, so with TLS an announced host name is used in place of the address.
fn parse(listing: &str, asked: &Address, prefer_host_names: bool) -> Option<View> {
    let lines = listing.lines().filter(|line| !line.trim().is_empty());
    let mut members = lines
        .map(|line| parse_member(line, asked, prefer_host_names))
        .collect::<Option<Vec<_>>>()?;
    members.retain(|member| !member.flags.contains(&"handshake"));
    members.sort_by_key(|member| member.id);

    let has_failed = |member: &Member| member.flags.contains(&"fail");
    let is_addressed = |member: &&Member| !member.flags.contains(&"noaddr");
    let masters = members
        .iter()
        .filter(is_addressed)
        .filter(|member| member.flags.contains(&"master"));
    let shards = masters
        .filter(|master| !master.slots.is_empty() || !has_failed(master))
        .map(|master| Shard {
            master: master.address.clone(),
            slots: master.slots.clone(),
            live_replicas: Some(
                members
                    .iter()
                    .filter(|member| member.master_id == master.id && !has_failed(member))
                    .count(),
            ),
        });
    Some(View {
        epoch: members.iter().map(|member| member.epoch).max()?,
        shards: shards.collect(),
        members: members
            .iter()
            .filter(is_addressed)
            .filter(|member| !has_failed(member))
            .map(|member| member.address.clone())
            .collect(),
    })
}

fn parse_member<'a>(line: &'a str, asked: &Address, prefer_host_names: bool) -> Option<Member<'a>> {
    let columns: Vec<_> = line.split_whitespace().collect();
    let [id, endpoint, flags, master_id, _, _, epoch, _, slots @ ..] = columns.as_slice() else {
        return None;
    };
    // ip:port@bus-port[,host name[,more]]
    let mut endpoint = endpoint.split(',');
    let address = Address::announced(endpoint.next()?.split('@').next()?, asked)?;
    let address = match (address, endpoint.next()) {
        (Address::Tcp { port, .. }, Some(name)) if prefer_host_names && !name.is_empty() => {
            Address::tcp(name, port)
        }
        (address, _) => address,
    };
    // Brackets mark a migration, which changes no ownership yet.
    let slots = slots
        .iter()
        .filter(|slots| !slots.starts_with('['))
        .map(|slots| {
            let (first, last) = slots.split_once('-').unwrap_or((slots, slots));
            Some(first.parse().ok()?..=last.parse().ok()?)
        });
    Some(Member {
        id,
        address,
        flags: flags.split(',').collect(),
        master_id,
        epoch: epoch.parse().ok()?,
        slots: slots.collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\
a :7001@17001,one.test myself,master - 0 0 4 connected 0-99 200 [100-<-b]
b ::1:7002@17002 master - 0 0 2 connected 100-199
c 127.0.0.1:7003@17003 slave,fail? a 0 0 4 disconnected
d 127.0.0.1:7004@17004,,shard-id=x slave,fail b 0 0 2 disconnected
e :0@0 master,fail,noaddr - 0 0 1 disconnected
";

    #[test]
    fn only_the_clusters_own_verdict_removes_a_replica() {
        let view = parse(LISTING, &Address::tcp("seed", 7001), false).unwrap();
        let shard = |host, port, slots: &[_], alive| Shard {
            master: Address::tcp(host, port),
            slots: slots.to_vec(),
            live_replicas: Some(alive),
        };
        assert_eq!(
            view.shards,
            [
                shard("seed", 7001, &[0..=99, 200..=200], 1),
                shard("::1", 7002, &[100..=199], 0)
            ]
        );
        assert_eq!((view.epoch, view.members.len()), (4, 3));
    }

    #[test]
    fn tls_uses_the_announced_host_name() {
        let view = parse(LISTING, &Address::tcp("seed", 7001), true).unwrap();
        assert_eq!(view.shards[0].master, Address::tcp("one.test", 7001));
    }

    #[test]
    fn a_malformed_listing_is_refused() {
        for listing in [
            "",
            "a b",
            "a h:x@1 master - 0 0 1 connected",
            "a h:1@1 master - 0 0 1 connected 0-99999",
        ] {
            assert_eq!(
                parse(listing, &Address::tcp("seed", 1), false),
                None,
                "{listing}"
            );
        }
    }
}
