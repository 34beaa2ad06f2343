//! Plays sentinels, cluster nodes and replicas in front of one in-memory server.
//!
//! Every address leads to the same keys, so a promoted replica has each lock unless a test deletes
//! it. What differs is what the servers *say*: to `WAIT`, `ROLE`, `SENTINEL` and `CLUSTER`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use redisson_locks::test_util::{Content, Fate, Packet, Server, Value};
use redisson_locks::{Client, ClientBuilder};
use tokio::time::{Instant, sleep};

use crate::ms;

/// Servers go by their ports.
pub const MASTER: u16 = 7000;
pub const REPLICA: u16 = 7001;
pub const SECOND_REPLICA: u16 = 7002;
/// In a cluster, each of these has one of the last two slots.
pub const OTHER_MASTERS: [u16; 2] = [7100, 7200];
pub const SENTINELS: [u16; 3] = [26001, 26002, 26003];
/// `down-after-milliseconds` and `cluster-node-timeout`.
pub const DOWN_AFTER: Duration = ms(5000);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Sentinel,
    Cluster,
}

pub struct Stage {
    pub server: Server,
    cast: Arc<Mutex<Cast>>,
}

/// The state of the deployment, which a test may change at any time.
pub struct Cast {
    layout: Layout,
    began: Instant,
    /// The master that has the tests' locks.
    pub master: u16,
    pub epoch: u64,
    pub nodes: BTreeMap<u16, Node>,
    pub down_after: Duration,
    /// The sentinel that has begun a failover.
    pub leader: Option<u16>,
    /// The master to which the locks' slot is migrating.
    pub importer: Option<u16>,
    /// Servers that the client cannot reach, although the others can.
    pub out_of_reach: BTreeSet<u16>,
    /// Servers whose answers take this long.
    pub slow: BTreeMap<u16, Duration>,
    pub refused_commands: Vec<&'static str>,
    pub refusal: &'static str,
    /// The replicas acknowledge nothing that comes after an `EVAL`.
    pub freezes_at_eval: bool,
    /// `WAIT` gets the reply of the script before it.
    pub is_out_of_step: bool,
    last_tag: i64,
    /// Nodes that give this answer to `CLUSTER NODES`, whatever happens.
    pub fixed_listings: BTreeMap<u16, String>,
}

#[derive(Clone, Default)]
pub struct Node {
    /// Whose replica it is.
    pub follows: Option<u16>,
    pub died: Option<Instant>,
    /// It is connected and answers pings, but acknowledges nothing.
    pub is_behind: bool,
    pub listing: Listing,
    pub restarts: u32,
    /// How many it has been sent.
    pub scripts: u32,
}

/// What the sentinels or the cluster know of a replica.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Listing {
    #[default]
    Listed,
    /// It has `replica-announced no`, so a sentinel only counts it.
    Hidden,
    Unknown,
}

impl Stage {
    /// One master with two replicas.
    pub fn new(layout: Layout) -> Self {
        let mut cast = Cast {
            layout,
            began: Instant::now(),
            master: MASTER,
            epoch: 3,
            nodes: BTreeMap::from([(MASTER, Node::default())]),
            down_after: DOWN_AFTER,
            leader: None,
            importer: None,
            out_of_reach: BTreeSet::new(),
            slow: BTreeMap::new(),
            refused_commands: Vec::new(),
            refusal: "NOPERM this user has no permissions to run the command",
            freezes_at_eval: false,
            is_out_of_step: false,
            last_tag: 0,
            fixed_listings: BTreeMap::new(),
        };
        cast.add_replica(REPLICA, MASTER);
        cast.add_replica(SECOND_REPLICA, MASTER);
        if layout == Layout::Cluster {
            cast.nodes
                .extend(OTHER_MASTERS.map(|port| (port, Node::default())));
        }
        let cast = Arc::new(Mutex::new(cast));
        let played = cast.clone();
        let server = Server::numbered(1).relayed(move |packet| played.lock().fate(packet));
        Self { server, cast }
    }

    pub fn cast(&self) -> MutexGuard<'_, Cast> {
        self.cast.lock()
    }

    pub fn builder(&self) -> ClientBuilder {
        self.server.builder_for(match self.cast().layout {
            Layout::Sentinel => "redis-sentinel://127.0.0.1:26001?sentinelServiceName=orders",
            Layout::Cluster => "redis-cluster://127.0.0.1:7100",
        })
    }

    /// A client with the default settings.
    pub async fn client(&self) -> Client {
        settled(self.builder()).await
    }
}

/// A client that has heard from every server.
pub async fn settled(builder: ClientBuilder) -> Client {
    let client = builder.connect().await.unwrap();
    sleep(ms(2000)).await;
    client
}

impl Cast {
    pub fn node(&mut self, port: u16) -> &mut Node {
        self.nodes.entry(port).or_default()
    }

    pub fn add_replica(&mut self, port: u16, master: u16) -> &mut Node {
        let node = self.node(port);
        node.follows = Some(master);
        node
    }

    pub fn kill(&mut self, port: u16) {
        self.node(port).died = Some(Instant::now());
    }

    /// Ends a failover. The old master and the other replicas follow the new one.
    pub fn promote(&mut self, replica: u16) {
        let old = std::mem::replace(&mut self.master, replica);
        for (port, node) in &mut self.nodes {
            if *port == old || node.follows == Some(old) {
                node.follows = (*port != replica).then_some(replica);
            }
        }
        (self.epoch, self.leader) = (self.epoch + 1, None);
    }

    pub fn keep_in_the_dark(&mut self, node: u16) {
        self.fixed_listings.insert(node, self.cluster_nodes(node));
    }

    /// Those who would replace the master.
    pub fn voters(&self) -> Vec<u16> {
        match self.layout {
            Layout::Sentinel => SENTINELS.into(),
            Layout::Cluster => OTHER_MASTERS.into(),
        }
    }

    fn fate(&mut self, packet: &Packet<'_>) -> Fate {
        let port = packet.address.rsplit(':').next().unwrap().parse().unwrap();
        if self.out_of_reach.contains(&port) || self.silence_of(port).is_some() {
            return Fate::Vanishes;
        }
        let Content::Request(words) = packet.content else {
            return Fate::Arrives(self.slow.get(&port).copied().unwrap_or_default());
        };
        if let [command, .., tag] = words
            && command.starts_with(b"EVAL")
        {
            self.node(port).scripts += 1;
            self.last_tag = str::from_utf8(tag).unwrap().parse().unwrap();
        }
        let words = Vec::from_iter(
            words
                .iter()
                .take(3)
                .map(|word| str::from_utf8(word).unwrap()),
        );
        let reply = match words[..] {
            [command, ..] if self.refused_commands.contains(&command) => {
                Value::Error(self.refusal.into())
            }
            [command @ ("EVAL" | "EVALSHA"), ..] => match self.importer {
                Some(importer) if port == self.master => {
                    Value::Error(format!("ASK 1 127.0.0.1:{importer}"))
                }
                _ if self.nodes[&port].follows.is_some() => {
                    Value::Error("READONLY You can't write against a read only replica.".into())
                }
                _ => {
                    if self.freezes_at_eval && command == "EVAL" {
                        let nodes = self.nodes.values_mut();
                        nodes.for_each(|node| node.is_behind = true);
                    }
                    return Fate::Arrives(ms(1));
                }
            },
            ["WAIT", ..] if self.is_out_of_step => Value::Integer(self.last_tag),
            ["WAIT", wanted, timeout] => {
                let count = self.connected(port).filter(|(_, node)| !node.is_behind);
                let count = count.count() as i64;
                let is_enough = count >= wanted.parse().unwrap();
                let time = if is_enough {
                    1
                } else {
                    timeout.parse().unwrap()
                };
                return Fate::Answered(ms(time), Value::Integer(count));
            }
            ["ROLE"] => {
                let replicas = self.connected(port).map(|(port, node)| {
                    let offset = if node.is_behind { 1 } else { 2 };
                    texts([&"127.0.0.1", port, &offset])
                });
                let replicas = Value::Array(replicas.collect());
                Value::Array(vec![text("master"), Value::Integer(2), replicas])
            }
            ["ASKING"] => text("OK"),
            ["CONFIG", "GET", name] => texts([&name, &self.down_after.as_millis()]),
            ["CLUSTER", "NODES"] => match self.fixed_listings.get(&port) {
                Some(listing) => text(listing),
                None => text(self.cluster_nodes(port)),
            },
            ["SENTINEL", question, ..] => self.sentinel(port, question),
            _ => return Fate::Arrives(ms(1)),
        };
        Fate::Answered(ms(1), reply)
    }

    fn silence_of(&self, port: u16) -> Option<Duration> {
        Some(self.nodes.get(&port)?.died?.elapsed())
    }

    fn is_down(&self, port: u16) -> bool {
        self.silence_of(port) >= Some(self.down_after)
    }

    fn replicas(&self, master: u16) -> impl Iterator<Item = (&u16, &Node)> {
        let nodes = self.nodes.iter();
        nodes.filter(move |(_, node)| node.follows == Some(master))
    }

    fn connected(&self, master: u16) -> impl Iterator<Item = (&u16, &Node)> {
        self.replicas(master)
            .filter(|(_, node)| node.died.is_none())
    }

    fn sentinel(&self, asked: u16, question: &str) -> Value {
        let entry = |port: u16, role: &str, more: &[(&str, &dyn Display)]| {
            let mut flags = role.to_owned();
            if self.is_down(port) {
                flags += ",s_down";
            }
            let silence = self.silence_of(port).unwrap_or_default().as_millis();
            let restarts = self.nodes.get(&port).map_or(0, |node| node.restarts);
            let facts: [(&str, &dyn Display); _] = [
                ("ip", &"127.0.0.1"),
                ("port", &port),
                ("runid", &format!("{port}-{restarts}")),
                ("flags", &flags),
                ("last-ping-sent", &silence),
                ("last-ok-ping-reply", &silence),
                ("last-hello-message", &silence),
            ];
            let facts = facts.iter().chain(more);
            Value::Array(Vec::from_iter(
                facts.flat_map(|(name, value)| [text(name), text(value)]),
            ))
        };
        let replicas = |listing| {
            let replicas = self.replicas(self.master);
            replicas.filter(move |(_, node)| node.listing == listing)
        };
        match question {
            "MYID" => text(format!("{asked}-0")),
            "GET-MASTER-ADDR-BY-NAME" => texts([&"127.0.0.1", &self.master]),
            "MASTER" => {
                let role = match self.leader == Some(asked) {
                    true => "master,failover_in_progress",
                    false => "master",
                };
                let count = replicas(Listing::Listed).count() + replicas(Listing::Hidden).count();
                let facts: [(&str, &dyn Display); _] = [
                    ("config-epoch", &self.epoch),
                    ("num-slaves", &count),
                    ("quorum", &2),
                    ("down-after-milliseconds", &self.down_after.as_millis()),
                    ("failover-timeout", &180_000),
                ];
                entry(self.master, role, &facts)
            }
            "REPLICAS" => Value::Array(Vec::from_iter(
                replicas(Listing::Listed)
                    .map(|(port, _)| entry(*port, "slave", &[("master-host", &"127.0.0.1")])),
            )),
            "SENTINELS" => {
                let peers = SENTINELS.into_iter().filter(|port| *port != asked);
                Value::Array(peers.map(|port| entry(port, "sentinel", &[])).collect())
            }
            other => panic!("no sentinel here knows {other}"),
        }
    }

    fn cluster_nodes(&self, asked: u16) -> String {
        let clock = |time: Instant| 1_000_000 + (time - self.began).as_millis();
        let nodes = self.nodes.iter();
        let known = nodes.filter(|(_, node)| node.listing != Listing::Unknown);
        let lines = known.map(|(&port, node)| {
            let myself = if port == asked { "myself," } else { "" };
            let (role, master) = match node.follows {
                Some(master) => ("slave", format!("n{master}")),
                None => ("master", "-".into()),
            };
            let failure = if self.is_down(port) { ",fail" } else { "" };
            let ping = node.died.map_or(0, clock);
            let pong = clock(node.died.unwrap_or_else(Instant::now));
            let epoch = if port == self.master { self.epoch } else { 1 };
            let own_slot = OTHER_MASTERS.iter().position(|other| *other == port);
            let own_slot = own_slot.map_or(String::new(), |index| (16382 + index).to_string());
            let most_slots = if port == self.master { "0-16381" } else { "" };
            format!(
                "n{port} 127.0.0.1:{port}@1{port} {myself}{role}{failure} {master} {ping} {pong} \
                 {epoch} connected {most_slots} {own_slot}\n"
            )
        });
        lines.collect()
    }
}

fn text(text: impl Display) -> Value {
    Value::Text(text.to_string().into())
}

fn texts<const N: usize>(texts: [&dyn Display; N]) -> Value {
    Value::Array(texts.into_iter().map(text).collect())
}
