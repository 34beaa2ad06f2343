//! Follows a cluster's slot map by asking its nodes in turn.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use super::cluster_nodes::{View, parse};
use super::{Shard, Topology};
use crate::transport::link::Link;
use crate::transport::{Address, Failure, FailureKind};

const POLL: Duration = Duration::from_secs(1);
/// The pace while requests fail or are redirected.
const URGENT_POLL: Duration = Duration::from_millis(50);
/// A lower epoch is a stale node's, unless it is all that has been heard for this long.
const REBUILT_AFTER: Duration = Duration::from_secs(10);

pub(super) async fn follow(topology: &Topology, seeds: &[Address]) {
    let dialer = &topology.settings.dialer;
    let ask = |link: Link, is_in_turn: bool| async move {
        let view = view_from(&link).await;
        (link, is_in_turn, view)
    };
    // Nodes are asked in turn and answers are not awaited, so a silent node costs only its turn.
    let mut asked: FuturesUnordered<_> = seeds
        .iter()
        .map(|seed| ask(Link::new(dialer, seed), true))
        .collect();
    let mut idle = VecDeque::<Link>::new();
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
                asked.extend(idle.pop_front().map(|link| ask(link, true)));
            }
            Some((link, is_in_turn, view)) = asked.next() => {
                let mut doubted = Vec::new();
                match view {
                    Ok(mut view) if view.epoch >= followed.0 || followed.1.elapsed() > REBUILT_AFTER => {
                        followed = (view.epoch, Instant::now());
                        doubted = reconcile(&mut view, &topology.routes.borrow().shards);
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
                // Or two masters that doubt each other's replicas would be asked without a pause.
                for master in doubted.iter().filter(|_| is_in_turn) {
                    let place = idle.iter().position(|link| link.address == *master);
                    asked.extend(place.and_then(|place| idle.remove(place)).map(|link| ask(link, false)));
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

/// Keeps a view from lowering the `known` count of another master's replicas, and gives the masters
/// whose own word is wanted. Each node clears a failure flag by itself, so one that cannot reach a
/// replica goes on calling it failed while the others could promote it.
fn reconcile(view: &mut View, known: &[Shard]) -> Vec<Address> {
    let mut doubted = Vec::new();
    for shard in &mut view.shards {
        if view.author.as_ref() == Some(&shard.master) {
            continue;
        }
        match known.iter().find(|known| known.master == shard.master) {
            Some(known) if known.live_replicas > shard.live_replicas => {
                shard.live_replicas = known.live_replicas;
            }
            None if shard.live_replicas == Some(0) => {}
            _ => continue,
        }
        doubted.push(shard.master.clone());
    }
    doubted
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

#[cfg(test)]
mod tests {
    use super::*;

    /// What the node at `author` says of the master at port 1.
    fn view(author: u16, live_replicas: usize) -> View {
        View {
            author: Some(Address::tcp("127.0.0.1", author)),
            epoch: 1,
            shards: vec![Shard::alone(
                Address::tcp("127.0.0.1", 1),
                Some(live_replicas),
            )],
            members: Vec::new(),
        }
    }

    #[test]
    fn any_node_raises_a_masters_count_of_replicas_and_only_the_master_lowers_it() {
        let mut known = Vec::new();
        // The author, its count, the count that results, and whether to ask the master.
        for (author, claimed, counted, asks) in [
            (2, 0, 0, true),
            (2, 0, 0, false),
            (3, 1, 1, false),
            (2, 0, 1, true),
            (1, 0, 0, false),
        ] {
            let mut view = view(author, claimed);
            let doubted = reconcile(&mut view, &known);
            known = view.shards;
            assert_eq!(
                (known[0].live_replicas, !doubted.is_empty()),
                (Some(counted), asks)
            );
        }
    }
}
