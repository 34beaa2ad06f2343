use std::time::Duration;

use testkit::Redis;
use tokio::time::sleep;

use super::{Deployment, Servers, is_master};

impl Deployment {
    /// Sends clients and replicas through the relays. The cluster's bus stays direct.
    pub(super) async fn announce_cluster_relays(&mut self) {
        let Servers::Cluster(cluster) = &self.servers else {
            return;
        };
        for subject in self.topology.subjects() {
            let owner = cluster.owner(&subject.name()).await.port();
            let shard = cluster.nodes().iter().position(|node| node.port() == owner);
            let shard = shard.expect("the owner is a node") % self.masters.len();
            self.homes
                .push((cluster.slot(&subject.name()).await, shard));
        }
        for (node, port) in self.servers().iter().zip(self.entrances()) {
            let bus_port = node.port() + 10_000;
            node.configure("cluster-announce-bus-port", &bus_port.to_string())
                .await;
            node.configure("cluster-announce-port", &port.to_string())
                .await;
        }
    }

    pub(super) async fn agreed_by_cluster(&self) -> Option<Vec<usize>> {
        let mut masters = Vec::new();
        for &last in &self.masters {
            let is_still_master = is_master(&self.servers()[last]).await;
            let master = if is_still_master {
                last
            } else {
                self.partner(last)
            };
            masters.push(self.is_replicating(master).await.then_some(master)?);
        }
        let mut views = Vec::new();
        for node in self.servers() {
            let state: String = node.query(&["CLUSTER", "INFO"]).await;
            state.contains("cluster_state:ok").then_some(())?;
            views.push(self.view_of(node).await?);
        }
        views.dedup();
        (views.len() == 1).then_some(masters)
    }

    /// Each node's address, master and slots, unless one is suspected or not yet behind its relay.
    async fn view_of(&self, node: &Redis) -> Option<Vec<String>> {
        let table: String = node.query(&["CLUSTER", "NODES"]).await;
        let is_listed = |port: &u16| table.contains(&format!(":{port}@"));
        if table.contains("fail") || !self.entrances().iter().all(is_listed) {
            return None;
        }
        let describe = |line: &str| {
            let columns: Vec<_> = line.split(' ').collect();
            [&[columns[0], columns[3]], &columns[8..]]
                .concat()
                .join(" ")
        };
        let mut view: Vec<_> = table.lines().map(describe).collect();
        view.sort();
        Some(view)
    }

    /// Moves a subject's slot `hops` shards on, over about `length`, and at first key by key.
    pub async fn reshard(&mut self, subject: usize, hops: usize, length: Duration) {
        let (slot, from) = self.homes[subject];
        let to = (from + hops) % self.masters.len();
        let (source, target) = (self.master(from), self.master(to));
        let (number, port) = (slot.to_string(), target.port().to_string());
        let set_slot = async |on: &Redis, state: &str, other: &Redis| {
            let id: String = other.query(&["CLUSTER", "MYID"]).await;
            on.run(&["CLUSTER", "SETSLOT", &number, state, &id]).await;
        };
        set_slot(target, "IMPORTING", source).await;
        set_slot(source, "MIGRATING", target).await;
        sleep(length / 2).await;
        let mut batch = "1";
        loop {
            let keys: Vec<String> = source
                .query(&["CLUSTER", "GETKEYSINSLOT", &number, batch])
                .await;
            if keys.is_empty() {
                break;
            }
            let mut migrate = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "30000", "KEYS"];
            migrate.extend(keys.iter().map(String::as_str));
            source.run(&migrate).await;
            if std::mem::replace(&mut batch, "1000") == "1" {
                sleep(length / 2).await;
            }
        }
        set_slot(target, "NODE", target).await;
        set_slot(source, "NODE", target).await;
        for home in self.homes.iter_mut().filter(|home| home.0 == slot) {
            home.1 = to;
        }
    }
}
