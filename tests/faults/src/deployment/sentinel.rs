use std::collections::HashMap;

use testkit::{Redis, Sentinel};

use super::{Deployment, Persistent, is_master};

type Fields = HashMap<String, String>;

impl Deployment {
    /// Clients learn of sentinels from one another, and must not find a way round the relays.
    pub(super) async fn announce_sentinel_relays(&self) {
        let ports: Vec<_> = self.entrances().iter().map(u16::to_string).collect();
        for (sentinel, port) in self.sentinels().iter().zip(&ports) {
            sentinel
                .run(&["SENTINEL", "CONFIG", "SET", "announce-port", port])
                .await;
        }
        for sentinel in self.sentinels() {
            self.wait_until("the sentinels know one another's relays", async || {
                let peers = list(sentinel, "SENTINELS").await;
                peers.iter().all(|peer| ports.contains(&peer["port"]))
            })
            .await;
        }
    }

    pub(super) async fn agreed_by_sentinels(&self) -> Option<Vec<usize>> {
        let master = self.undisputed_master().await?;
        let other = &self.servers()[self.partner(master)];
        // Sentinels take some ten seconds to demote a master that they have replaced.
        if is_master(other).await && self.undisputed_master().await == Some(master) {
            let port = self.relay(master).port().to_string();
            other.ask::<()>(&["REPLICAOF", "127.0.0.1", &port]).await;
        }
        for sentinel in self.sentinels() {
            let replicas = list(sentinel, "REPLICAS").await;
            replicas
                .iter()
                .find(|replica| replica["flags"] == "slave")?;
        }
        self.is_replicating(master).await.then(|| vec![master])
    }

    /// The master, if every sentinel names it and none is replacing it.
    async fn undisputed_master(&self) -> Option<usize> {
        let mut views = Vec::new();
        for sentinel in self.sentinels() {
            let view: Fields = sentinel
                .query(&["SENTINEL", "MASTER", Sentinel::MASTER_NAME])
                .await;
            views.push(view);
        }
        (0..self.servers().len()).find(|node| {
            let port = self.relay(*node).port().to_string();
            views
                .iter()
                .all(|view| view["port"] == port && view["flags"] == "master")
        })
    }
}

async fn list(sentinel: &Redis, what: &str) -> Vec<Fields> {
    sentinel
        .query(&["SENTINEL", what, Sentinel::MASTER_NAME])
        .await
}
