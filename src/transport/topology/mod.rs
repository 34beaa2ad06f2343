//! Finds the masters, and keeps track of them through failovers and resharding.

mod cluster;
pub(super) mod node;
#[cfg(feature = "redisson-config")]
mod replicated;
mod routes;
mod sentinel;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::node::{Node, NodeSettings};
use self::routes::{Routes, Shard};
use crate::transport::failover::Standing;
use crate::transport::timer::timeout_at;
use crate::transport::{AckRule, Address, Failure, FailureKind, Layout};

pub(super) struct Topology {
    pub(super) layout: Layout,
    pub(super) settings: NodeSettings,
    routes: watch::Sender<Routes>,
    suspicion: Notify,
    /// The remedy that was given with the warning that promise 7 is weakened.
    pub(super) weakness: OnceLock<String>,
}

impl Topology {
    pub(super) fn new(layout: Layout, settings: NodeSettings) -> Arc<Self> {
        let topology = Self {
            layout,
            settings,
            routes: watch::Sender::default(),
            suspicion: Notify::new(),
            weakness: OnceLock::new(),
        };
        if let Layout::Single(address) = &topology.layout {
            topology.publish(vec![Shard::alone(address.clone(), None)]);
        }
        Arc::new(topology)
    }

    /// Keeps the routes up to date until it is dropped.
    pub(super) async fn discover(self: Arc<Self>) {
        loop {
            match &self.layout {
                Layout::Single(_) => return,
                Layout::Sentinel {
                    master_name,
                    sentinels,
                    credentials,
                    only_if_asked,
                } => {
                    sentinel::follow(
                        &self,
                        master_name,
                        sentinels,
                        credentials.clone(),
                        *only_if_asked,
                    )
                    .await;
                }
                Layout::Cluster(seeds) => cluster::follow(&self, seeds).await,
                #[cfg(feature = "redisson-config")]
                Layout::Replicated(nodes) => return replicated::follow(&self, nodes).await,
            }
            tracing::info!(server = %self.layout, "an address leads to another deployment");
            self.masters()
                .iter()
                .for_each(|master| master.endpoint.abandon());
            self.publish(Vec::new());
        }
    }

    pub(super) fn routes(&self) -> watch::Receiver<Routes> {
        self.routes.subscribe()
    }

    pub(super) fn masters(&self) -> Vec<Arc<Node>> {
        self.routes.borrow().nodes.clone()
    }

    /// Sorted by their first slot.
    pub(super) fn slot_ranges(&self) -> Vec<(RangeInclusive<u16>, Arc<Node>)> {
        self.routes.borrow().ranges.clone()
    }

    pub(super) fn known_master_of(&self, slot: u16) -> Option<Arc<Node>> {
        self.routes.borrow().master_of(slot).cloned()
    }

    pub(super) async fn master_of(
        &self,
        slot: u16,
        deadline: Instant,
    ) -> Result<Arc<Node>, Failure> {
        if let Some(master) = self.known_master_of(slot) {
            return Ok(master);
        }
        Box::pin(self.discovered(deadline)).await?;
        self.known_master_of(slot)
            .ok_or_else(|| self.no_master_of(slot))
    }

    pub(super) fn no_master_of(&self, slot: u16) -> Failure {
        self.suspect_change();
        let routes = self.routes.borrow();
        if let Some(failure) = routes.failure.as_ref().filter(|_| routes.nodes.is_empty()) {
            return failure.clone().with_effect(false);
        }
        Failure::new(
            FailureKind::Unavailable,
            &self.layout,
            format_args!("no master has slot {slot}"),
        )
    }

    /// Waits for the first result of discovery.
    pub(super) async fn discovered(&self, deadline: Instant) -> Result<(), Failure> {
        let mut routes = self.routes();
        // A little more, so that the source's own account of a timeout is in.
        let grace = Duration::from_millis(20);
        let _ = timeout_at(
            deadline + self.settings.dialer.time_to_connect() + grace,
            routes.wait_for(|routes| !routes.nodes.is_empty() || routes.failure.is_some()),
        )
        .await;
        let routes = routes.borrow();
        match &routes.failure {
            _ if !routes.nodes.is_empty() => Ok(()),
            Some(failure) => Err(failure.clone().with_effect(false)),
            None => Err(Failure::new(
                FailureKind::Unavailable,
                &self.layout,
                "timed out looking for a master (check the addresses, or raise `connect_timeout`)",
            )),
        }
    }

    /// The master that a redirect names. If discovery has yet to report it, every request that was
    /// sent there waits for the same refresh, until `give_up`.
    pub(super) async fn node_at(&self, address: &Address, give_up: Instant) -> Option<Arc<Node>> {
        let mut routes = self.routes();
        let known = routes.wait_for(|routes| routes.node_at(address).is_some());
        timeout_at(give_up, known)
            .await?
            .ok()?
            .node_at(address)
            .cloned()
    }

    /// Asks discovery to look again soon.
    pub(super) fn suspect_change(&self) {
        self.suspicion.notify_one();
    }

    fn publish(&self, shards: Vec<Shard>) {
        self.routes.send_if_modified(|routes| {
            if routes.shards == shards {
                return false;
            }
            let mut next = Routes::default();
            for shard in &shards {
                // A master that has lost its slots may have lost them to its replica. It then has no
                // replica left, and that must not excuse the writes which are on their way to it.
                let has_lost_slots = shard.slots.is_empty() && routes.has_slots(&shard.master);
                let known = routes.node_at(&shard.master).filter(|_| !has_lost_slots);
                let node = known.cloned().unwrap_or_else(|| {
                    match routes.nodes.is_empty() {
                        true => tracing::debug!(server = %shard.master, "found a master"),
                        false => {
                            tracing::info!(server = %shard.master, "a server has become a master")
                        }
                    }
                    Node::new(&self.settings, &shard.master, shard.alias.as_ref())
                });
                shard
                    .live_replicas
                    .inspect(|count| node.replicas.set_alive(*count));
                next.ranges.extend(
                    shard
                        .slots
                        .iter()
                        .map(|range| (range.clone(), node.clone())),
                );
                next.nodes.push(node);
            }
            next.ranges.sort_by_key(|(range, _)| *range.start());
            // What is in flight to a deposed master is resent to its successor, without a timeout.
            for deposed in routes
                .nodes
                .iter()
                .filter(|node| !next.nodes.iter().any(|kept| Arc::ptr_eq(kept, node)))
            {
                tracing::info!(server = %deposed.address, "a server is no longer a master");
                deposed.depose();
            }
            // A hold whose slot has moved on must come to depend on its new master.
            let has_kept = |old: &Shard, new: &Shard| {
                let is_kept = |slots: &RangeInclusive<u16>| {
                    new.slots
                        .iter()
                        .any(|kept| kept.contains(slots.start()) && kept.contains(slots.end()))
                };
                old.master != new.master || old.slots.iter().all(is_kept)
            };
            for old in routes
                .shards
                .iter()
                .filter(|old| !shards.iter().all(|new| has_kept(old, new)))
            {
                routes
                    .node_at(&old.master)
                    .inspect(|node| node.endpoint.doubt());
            }
            *routes = Routes { shards, ..next };
            true
        });
    }

    /// Whether discovery must supply the failover rule.
    fn keeps_standings(&self) -> bool {
        self.settings.ack_rule == AckRule::Auto
    }

    fn publish_standing(&self, master: &Address, standing: Standing) {
        let node = self.routes.borrow().node_at(master).cloned();
        if let Some(cover) = node.as_ref().and_then(|node| node.replicas.cover.as_ref()) {
            cover.update(standing);
        }
    }

    fn warn_weakened(&self, remedy: impl fmt::Display) {
        if self.weakness.set(remedy.to_string()).is_ok() {
            tracing::warn!(
                server = %self.layout,
                "promise 7 is weakened, so a failover while a replica is away can give a lock a second \
                 holder: {remedy}"
            );
        }
    }

    /// Withdraws the word that a master has no live replica.
    fn presume_a_replica(&self) {
        let mut shards = self.routes.borrow().shards.clone();
        for shard in &mut shards {
            shard.live_replicas = shard.live_replicas.max(Some(1));
        }
        self.publish(shards);
    }

    /// Records that every source has failed. Routes that are already known stay in use.
    fn report(&self, failure: Failure) {
        self.routes
            .send_if_modified(|routes| routes.failure.replace(failure).is_none());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::transport::{AckRule, Deployment, Transport, TransportSettings};

    fn transport() -> Transport {
        let settings = TransportSettings {
            ack_rule: Some(AckRule::OneIfAlive),
            ..TransportSettings::default()
        };
        // Nothing here connects.
        let deployment = Deployment::from_url("redis://127.0.0.1:1").unwrap();
        Transport::new(deployment, &settings, tokio::runtime::Handle::current()).unwrap()
    }

    fn owner_of(slots: RangeInclusive<u16>, port: u16) -> Shard {
        Shard {
            slots: vec![slots],
            ..Shard::alone(Address::tcp("127.0.0.1", port), None)
        }
    }

    #[tokio::test]
    async fn each_end_of_a_range_of_slots_leads_to_its_master() {
        let topology = &transport().topology;
        topology.publish(vec![owner_of(0..=9, 1), owner_of(10..=19, 2)]);
        for (slot, port) in [(0, 1), (9, 1), (10, 2), (15, 2), (19, 2)] {
            let master = topology.known_master_of(slot).unwrap();
            assert_eq!(master.address, Address::tcp("127.0.0.1", port));
        }
    }

    #[tokio::test]
    async fn holds_are_in_doubt_when_their_master_loses_any_slot() {
        for (slots, is_in_doubt) in [(10..=18, true), (11..=19, true), (9..=20, false)] {
            let transport = transport();
            transport.topology.publish(vec![owner_of(10..=19, 1)]);
            let doubts = transport.doubts();
            doubts.notified().now_or_never();
            transport.topology.publish(vec![owner_of(slots, 1)]);
            assert_eq!(doubts.notified().now_or_never().is_some(), is_in_doubt);
        }
    }

    #[tokio::test]
    async fn a_master_whose_replica_took_its_slots_is_not_excused_from_acknowledgement() {
        let transport = transport();
        let shard = |port, replicas| Shard::alone(Address::tcp("127.0.0.1", port), Some(replicas));
        let emptied = Shard {
            slots: Vec::new(),
            ..shard(1, 0)
        };
        let topology = &transport.topology;

        topology.publish(vec![shard(1, 1)]);
        let old = topology.known_master_of(0).unwrap();
        topology.publish(vec![emptied, shard(2, 0)]);

        assert_eq!(old.replicas.required(), 1);
        assert_eq!(topology.known_master_of(0).unwrap().replicas.required(), 0);
    }
}
