//! The servers of one topology, each behind a relay.

mod cluster;
mod persistent;
mod sentinel;

use std::time::Duration;

use testkit::{Cluster, Redis, Relay, Sentinel};
use tokio::time::{Instant, sleep};

pub use self::persistent::Persistent;
use crate::network::{Impaired, Impairment, Parties, Party};
use crate::workload::{Kind, MASTERS, Topology};

enum Servers {
    Independent(Vec<Redis>),
    Sentinel(Sentinel),
    Cluster(Cluster),
}

/// Nodes are numbered: first the masters, then their replicas in the same order, then sentinels.
pub struct Deployment {
    pub topology: Topology,
    servers: Servers,
    /// Those that `servers` does not bring along.
    own_relays: Vec<Relay>,
    parties: Vec<Parties>,
    /// The master of each shard when the deployment was last settled.
    pub masters: Vec<usize>,
    /// In a cluster, the slot and the shard of each subject.
    homes: Vec<(u16, usize)>,
}

impl Deployment {
    pub async fn start(topology: Topology) -> Self {
        let shards = match topology {
            Topology::Single | Topology::Sentinel => 1,
            Topology::Cluster => 3,
            Topology::Masters => MASTERS,
        };
        let servers = match topology {
            Topology::Sentinel => Servers::Sentinel(Sentinel::builder().relayed().start().await),
            Topology::Cluster => Servers::Cluster(Cluster::builder().replicated().start().await),
            Topology::Single | Topology::Masters => {
                let starts = (0..shards).map(|_| Redis::builder().local().start());
                Servers::Independent(futures_util::future::join_all(starts).await)
            }
        };
        let unrelayed = match &servers {
            Servers::Independent(servers) => servers,
            Servers::Sentinel(sentinel) => sentinel.sentinels(),
            Servers::Cluster(cluster) => cluster.nodes(),
        };
        let mut deployment = Self {
            topology,
            own_relays: unrelayed.iter().map(|server| Relay::to(server)).collect(),
            servers,
            parties: Vec::new(),
            masters: (0..shards).collect(),
            homes: Vec::new(),
        };
        let nodes = 0..deployment.node_count();
        deployment.parties = nodes
            .map(|node| Parties::of(deployment.relay(node)))
            .collect();
        match topology {
            Topology::Sentinel => deployment.announce_sentinel_relays().await,
            Topology::Cluster => deployment.announce_cluster_relays().await,
            Topology::Single | Topology::Masters => {}
        }
        deployment.settle().await;
        deployment
    }

    /// The nodes that hold data.
    pub fn servers(&self) -> &[Redis] {
        match &self.servers {
            Servers::Independent(servers) => servers,
            Servers::Sentinel(sentinel) => sentinel.servers(),
            Servers::Cluster(cluster) => cluster.nodes(),
        }
    }

    fn sentinels(&self) -> &[Redis] {
        match &self.servers {
            Servers::Sentinel(sentinel) => sentinel.sentinels(),
            _ => &[],
        }
    }

    pub fn node_count(&self) -> usize {
        self.servers().len() + self.sentinels().len()
    }

    fn relay(&self, node: usize) -> &Relay {
        match &self.servers {
            Servers::Sentinel(sentinel) => match sentinel.servers().get(node) {
                Some(server) => sentinel.relay(server),
                None => &self.own_relays[node - self.servers().len()],
            },
            _ => &self.own_relays[node],
        }
    }

    /// The ports that clients are configured with.
    pub fn entrances(&self) -> Vec<u16> {
        self.own_relays.iter().map(Relay::port).collect()
    }

    pub fn master(&self, shard: usize) -> &Redis {
        &self.servers()[self.masters[shard]]
    }

    pub fn replica(&self, shard: usize) -> &Redis {
        &self.servers()[self.partner(self.masters[shard])]
    }

    fn partner(&self, node: usize) -> usize {
        (node + self.masters.len()) % self.servers().len()
    }

    pub fn subjects_on(&self, shard: usize) -> Vec<usize> {
        let subjects = self.topology.subjects();
        // A latch's name cannot have a hash tag, so a series of them is on every shard.
        (0..subjects.len())
            .filter(|at| {
                subjects[*at].kind == Kind::Latch
                    || self.homes.get(*at).is_none_or(|home| home.1 == shard)
            })
            .collect()
    }

    pub fn impair(
        &self,
        node: usize,
        is_chosen: impl Fn(Party) -> bool + Send + Sync + 'static,
        impairment: Impairment,
        new_ones: bool,
    ) -> Impaired<'_> {
        self.parties[node].impair(self.relay(node), is_chosen, impairment, new_ones)
    }

    pub async fn await_promotion(&self, shard: usize) {
        let is_promoted = async || is_master(self.replica(shard)).await;
        self.wait_until("the replica is promoted", is_promoted)
            .await;
    }

    /// Waits until every shard has one master and a replica in step with it, and all agree on that.
    pub async fn settle(&mut self) {
        let mut masters = None;
        self.wait_until("the servers have recovered", async || {
            masters = match self.topology {
                Topology::Sentinel => self.agreed_by_sentinels().await,
                Topology::Cluster => self.agreed_by_cluster().await,
                Topology::Single | Topology::Masters => Some(self.masters.clone()),
            };
            masters.is_some()
        })
        .await;
        self.masters = masters.expect("they have recovered");
    }

    /// Whether the master's partner has received all that the master had a moment ago.
    async fn is_replicating(&self, master: usize) -> bool {
        let ahead = self.servers()[master].report("replication").await;
        let replica = &self.servers()[self.partner(master)];
        let behind = replica.report("replication").await;
        let streams = |line: &String| line.contains("state=online") && !line.contains("offset=0,");
        ahead["role"] == "master"
            && ahead.get("slave0").is_some_and(streams)
            && behind
                .get("master_link_status")
                .is_some_and(|link| link == "up")
            && behind["master_port"] == self.relay(master).port().to_string()
            && receives_writes(replica, &self.servers()[master]).await
    }

    async fn wait_until(&self, what: &str, mut condition: impl AsyncFnMut() -> bool) {
        // A sentinel that a loaded machine has held up for two seconds does nothing for thirty.
        let limit = Instant::now() + Duration::from_secs(120);
        while !condition().await {
            if Instant::now() > limit {
                let nodes = self.servers().iter().chain(self.sentinels());
                let logs: String = nodes.map(Redis::log).collect();
                panic!("{logs}\n{:?}: waited in vain until {what}", self.topology);
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}

/// After a full copy both sides report a sound link, but writes may not flow for another second.
async fn receives_writes(replica: &Redis, master: &Redis) -> bool {
    let offset = async |server: &Redis| {
        let report = server.report("replication").await;
        report["master_repl_offset"].parse::<u64>().ok()
    };
    let before = offset(master).await;
    // In a cluster, only some of these keys are the master's.
    for key in (0..32).map(|number| format!("probe:{number}")) {
        let write = ["SET", &key, "", "PX", "1"];
        if master.try_query::<()>(&write).await.is_ok() {
            break;
        }
    }
    for _ in 0..20 {
        if offset(replica).await > before {
            return true;
        }
        sleep(Duration::from_millis(10)).await;
    }
    false
}

async fn is_master(server: &Redis) -> bool {
    server.report("replication").await["role"] == "master"
}
