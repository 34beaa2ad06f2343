//! A Redis Cluster of three shards.

use crate::{Certificates, PATIENCE, Redis, Relay, eventually};
use std::time::Duration;

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

/// The options of a [`Cluster`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    replicated: bool,
    password: Option<String>,
    node_timeout: Duration,
    certificates: Option<Certificates>,
}

impl ClusterBuilder {
    /// Gives each master a replica.
    pub fn replicated(self) -> Self {
        Self {
            replicated: true,
            ..self
        }
    }

    /// The password of every node.
    pub fn password(self, password: &str) -> Self {
        Self {
            password: Some(password.into()),
            ..self
        }
    }

    /// How long a node may be silent before it counts as failed; one second by default.
    pub fn node_timeout(self, node_timeout: Duration) -> Self {
        Self {
            node_timeout,
            ..self
        }
    }

    /// The nodes talk TLS to one another, and to clients on their [TLS ports](Redis::tls_port).
    pub fn tls(self, certificates: &Certificates) -> Self {
        Self {
            certificates: Some(certificates.clone()),
            ..self
        }
    }

    /// Starts the nodes as local processes, and waits until they all agree on the layout.
    pub async fn start(self) -> Cluster {
        let mut node = Redis::builder()
            .local()
            .optional_password(self.password.as_deref())
            .args([
                "--cluster-enabled",
                "yes",
                "--cluster-require-full-coverage",
                "no",
            ])
            // Redis 7.0 can crash on reading a MEET whose sender has timed out, so the nodes meet at leisure.
            .args(["--cluster-node-timeout", &PATIENCE.as_millis().to_string()])
            .args([
                "--cluster-replica-validity-factor",
                "0",
                "--cluster-allow-replica-migration",
                "no",
            ])
            // A replica is announced to clients only once it has received something.
            .args(["--repl-ping-replica-period", "1"]);
        if let Some(certificates) = &self.certificates {
            let between_nodes = ["--tls-cluster", "yes", "--tls-replication", "yes"];
            node = node.tls(certificates).args(between_nodes);
        }
        let nodes = Redis::start_all(node, if self.replicated { 2 * SHARDS } else { SHARDS }).await;
        let (masters, replicas) = nodes.split_at(SHARDS);

        for (shard, master) in masters.iter().enumerate() {
            let slots = shard * SLOTS / SHARDS..(shard + 1) * SLOTS / SHARDS;
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            let command = ["CLUSTER", "ADDSLOTS"]
                .into_iter()
                .chain(slots.iter().map(String::as_str));
            master.run(&command.collect::<Vec<_>>()).await;
        }
        for (index, node) in nodes.iter().enumerate() {
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()])
                .await;
            for earlier in &nodes[..index] {
                let port = match self.certificates {
                    Some(_) => earlier.tls_port(),
                    None => earlier.port(),
                };
                node.run(&["CLUSTER", "MEET", "127.0.0.1", &port.to_string()])
                    .await;
            }
        }
        for node in &nodes {
            eventually("the node has met the others", async || {
                let known: String = node.query(&["CLUSTER", "NODES"]).await;
                known.lines().count() == nodes.len() && !known.contains("handshake")
            })
            .await;
            let node_timeout = self.node_timeout.as_millis().to_string();
            node.configure("cluster-node-timeout", &node_timeout).await;
        }
        for (replica, master) in replicas.iter().zip(masters) {
            replica
                .run(&["CLUSTER", "REPLICATE", &id(master).await])
                .await;
        }
        let cluster = Cluster { nodes };
        cluster.settled().await;
        cluster
    }
}

/// Three masters that share the slots evenly, each with one replica or none.
///
/// A shard that is down does not stop the others. Kill, freeze or restart a node through its [`Redis`].
pub struct Cluster {
    nodes: Vec<Redis>,
}

/// A range of slots, and the ports of its master and then of its replicas.
type Range = (std::ops::RangeInclusive<u16>, Vec<u16>);

impl Cluster {
    /// Starts three masters without replicas.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Options for a cluster.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder {
            replicated: false,
            password: None,
            node_timeout: Duration::from_secs(1),
            certificates: None,
        }
    }

    /// The first masters in the order of their slots, and then their replicas.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// The slot of `key`, as the server computes it.
    pub async fn slot(&self, key: &str) -> u16 {
        self.any_live_node()
            .query(&["CLUSTER", "KEYSLOT", key])
            .await
    }

    /// The masters that have slots.
    pub async fn masters(&self) -> Vec<&Redis> {
        let layout = layout(self.any_live_node()).await;
        let has_slots = |node: &&Redis| layout.iter().any(|(_, ports)| ports[0] == node.port());
        self.nodes.iter().filter(has_slots).collect()
    }

    /// The master that serves `key`.
    pub async fn owner(&self, key: &str) -> &Redis {
        self.shard(self.slot(key).await).await[0]
    }

    /// The working replica of the master that serves `key`.
    pub async fn replica(&self, key: &str) -> &Redis {
        self.shard(self.slot(key).await)
            .await
            .get(1)
            .expect("the shard has a replica")
    }

    /// Some master that does not serve `key`.
    pub async fn other_master(&self, key: &str) -> &Redis {
        let owner = self.owner(key).await.port();
        let other = self
            .masters()
            .await
            .into_iter()
            .find(|master| master.port() != owner);
        other.expect("there are several masters")
    }

    /// A name that starts with `prefix` and is served by `master`.
    pub async fn name_on(&self, master: &Redis, prefix: &str) -> String {
        for number in 0..1000 {
            let name = format!("{prefix}{number}");
            if self.owner(&name).await.port() == master.port() {
                return name;
            }
        }
        panic!(
            "port {} serves no name that starts with {prefix}",
            master.port()
        );
    }

    /// Waits until every live node has `key` served by another master than `old`, and returns that one.
    pub async fn successor_of(&self, old: &Redis, key: &str) -> &Redis {
        eventually("the master is replaced", async || {
            self.owner(key).await.port() != old.port()
        })
        .await;
        self.settled().await;
        self.owner(key).await
    }

    /// Has the replica of the shard of `key` change places with its master, losing nothing, and returns it.
    pub async fn fail_over(&self, key: &str) -> &Redis {
        let old = self.owner(key).await;
        self.replica(key).await.run(&["CLUSTER", "FAILOVER"]).await;
        self.successor_of(old, key).await
    }

    /// Moves the slot of `key` to `target`, with everything in it.
    pub async fn move_slot(&self, key: &str, target: &Redis) {
        self.begin_migration(key, target).await.finish().await;
    }

    /// Marks the slot of `key` as on its way to `target`. Keys that the source lacks now get `ASK`.
    pub async fn begin_migration<'a>(&'a self, key: &str, target: &'a Redis) -> Migration<'a> {
        let (slot, source) = (self.slot(key).await.to_string(), self.owner(key).await);
        target
            .run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source).await])
            .await;
        source
            .run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target).await])
            .await;
        Migration {
            cluster: self,
            slot,
            source,
            target,
        }
    }

    /// Has each node announce a port that refuses clients, as if its own were a published one, and
    /// returns what holds those ports. The methods that look up a node do not work after this.
    pub async fn announce_unreachable_ports(&self) -> Vec<Relay> {
        let relays: Vec<_> = self.nodes.iter().map(|node| Relay::to(node)).collect();
        for (node, relay) in self.nodes.iter().zip(&relays) {
            relay.refuse();
            let bus_port = (node.port() + 10_000).to_string();
            node.configure("cluster-announce-bus-port", &bus_port).await;
            node.configure("cluster-announce-port", &relay.port().to_string())
                .await;
            // Until it starts again, Redis 6 lists itself at its real port.
            if node.info("server").await["redis_version"].starts_with("6.") {
                node.restart_empty().await;
            }
        }
        for node in &self.nodes {
            eventually("the node works, and knows every port", async || {
                let state: String = node.query(&["CLUSTER", "INFO"]).await;
                let known: String = node.query(&["CLUSTER", "NODES"]).await;
                let is_known = |relay: &Relay| known.contains(&format!(":{}@", relay.port()));
                state.contains("cluster_state:ok") && relays.iter().all(is_known)
            })
            .await;
        }
        relays
    }

    /// Waits until the nodes that are neither killed nor frozen work, and all announce one another alike.
    pub async fn settled(&self) {
        eventually("the nodes agree on the layout", async || {
            let expected = layout(self.any_live_node()).await;
            for node in self.live_nodes() {
                let state: String = node.query(&["CLUSTER", "INFO"]).await;
                let link = node.info("replication").await.remove("master_link_status");
                let settled = state.contains("cluster_state:ok")
                    && link.is_none_or(|link| link == "up")
                    && expected
                        .iter()
                        .any(|(_, ports)| ports.contains(&node.port()))
                    && layout(node).await == expected;
                if !settled {
                    return false;
                }
            }
            true
        })
        .await;
    }

    async fn shard(&self, slot: u16) -> Vec<&Redis> {
        let mut ports = Vec::new();
        // A node that hears of a demotion before the promotion has no owner for the slot meanwhile.
        eventually("the slot is assigned", async || {
            let mut ranges = layout(self.any_live_node()).await.into_iter();
            let range = ranges.find(|(slots, _)| slots.contains(&slot));
            ports = range.map(|(_, ports)| ports).unwrap_or_default();
            !ports.is_empty()
        })
        .await;
        ports
            .iter()
            .filter_map(|port| self.nodes.iter().find(|node| node.port() == *port))
            .collect()
    }

    fn live_nodes(&self) -> impl Iterator<Item = &Redis> {
        self.nodes.iter().filter(|node| node.is_responsive())
    }

    fn any_live_node(&self) -> &Redis {
        self.live_nodes().next().expect("a node is running")
    }
}

/// A slot on its way from one master to another.
#[must_use = "the slot stays half moved until `finish`"]
pub struct Migration<'a> {
    cluster: &'a Cluster,
    slot: String,
    source: &'a Redis,
    target: &'a Redis,
}

impl Migration<'_> {
    /// Moves one key, if it exists.
    pub async fn move_key(&self, key: &str) {
        let port = self.target.port().to_string();
        let mut command = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "10000"];
        command.extend(
            self.target
                .password()
                .into_iter()
                .flat_map(|password| ["AUTH", password]),
        );
        command.extend(["KEYS", key]);
        self.source.run(&command).await;
    }

    /// Moves the remaining keys and gives the slot to the target.
    pub async fn finish(self) {
        let remaining = ["CLUSTER", "GETKEYSINSLOT", &self.slot, "1"];
        while let Some(key) = self.source.query::<Vec<String>>(&remaining).await.pop() {
            self.move_key(&key).await;
        }
        let target = id(self.target).await;
        for master in [self.target, self.source] {
            master
                .run(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &target])
                .await;
        }
        self.cluster.settled().await;
    }
}

async fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"]).await
}

/// The slots as `node` announces them to clients.
async fn layout(node: &Redis) -> Vec<Range> {
    let number = |value| redis::from_redis_value::<u16>(value).expect("a slot or a port");
    let reply: Vec<Vec<redis::Value>> = node.query(&["CLUSTER", "SLOTS"]).await;
    let mut ranges: Vec<Range> = reply
        .iter()
        .map(|range| {
            let nodes = range[2..].iter().filter_map(redis::Value::as_sequence);
            (
                number(&range[0])..=number(&range[1]),
                nodes.map(|node| number(&node[1])).collect(),
            )
        })
        .collect();
    ranges.sort_by_key(|(slots, _)| *slots.start());
    ranges
}
