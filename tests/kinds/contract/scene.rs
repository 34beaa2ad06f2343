//! Where a clause runs: one kind, one topology and a name of its own.

use std::sync::Arc;

use redisson_locks::{Client, Lock};
use testkit::{Cluster, Redis, eventually};
use tokio::sync::OnceCell;

use super::subject::{Kind, Subject};
use crate::backend::{Master, Route, Url};
use crate::support::{cluster_url, shared_cluster, steady};

pub struct Servers {
    topology: Topology,
    /// An independent master, for MultiLocks.
    pub second_master: Master,
    /// The clauses share them. Each client polls a cluster, and hundreds would starve its nodes.
    clients: OnceCell<(Client, Client)>,
    _processes: Vec<Redis>,
}

enum Topology {
    One(Master),
    Cluster(Arc<Cluster>),
}

impl Servers {
    pub async fn one() -> Self {
        let [first, second] = Redis::start_many().await;
        Self {
            topology: Topology::One(Master::from(&*first)),
            second_master: Master::from(&*second),
            clients: OnceCell::new(),
            _processes: vec![first, second],
        }
    }

    pub async fn cluster() -> Self {
        let second = Redis::start().await;
        Self {
            topology: Topology::Cluster(shared_cluster().await),
            second_master: Master::from(&*second),
            clients: OnceCell::new(),
            _processes: vec![second],
        }
    }

    pub fn in_memory() -> Self {
        Self {
            topology: Topology::One(Master::in_memory()),
            second_master: Master::in_memory(),
            clients: OnceCell::new(),
            _processes: Vec::new(),
        }
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster(_))
    }

    pub fn url(&self) -> Url {
        match &self.topology {
            Topology::One(master) => master.url(),
            Topology::Cluster(cluster) => cluster_url(cluster).into(),
        }
    }

    pub async fn master_of(&self, key: &str) -> Master {
        match &self.topology {
            Topology::One(master) => master.clone(),
            Topology::Cluster(cluster) => Master::from(&**cluster.owner(key).await),
        }
    }

    /// The keys that contain `text`, on any server.
    pub async fn keys_with(&self, text: &str) -> Vec<String> {
        let nodes = match &self.topology {
            Topology::One(master) => vec![master.clone()],
            Topology::Cluster(cluster) => cluster
                .nodes()
                .iter()
                .map(|node| Master::from(&**node))
                .collect(),
        };
        let mut keys = Vec::new();
        for node in nodes.iter().chain([&self.second_master]) {
            keys.extend(node.keys().await);
        }
        keys.retain(|key| key.contains(text));
        keys
    }
}

pub struct Scene<'a> {
    pub kind: Kind,
    pub servers: &'a Servers,
    pub name: String,
    /// The server that has the name.
    pub master: Master,
    pub client: Client,
    pub rival_client: Client,
}

impl<'a> Scene<'a> {
    pub async fn new(kind: Kind, servers: &'a Servers, clause: &str) -> Self {
        let name = format!("<{kind:?}.{clause}>");
        let connect = async || tokio::join!(steady(servers.url()), steady(servers.url()));
        let (client, rival_client) = servers.clients.get_or_init(connect).await.clone();
        let scene = Self {
            kind,
            servers,
            master: servers.master_of(&name).await,
            name,
            client,
            rival_client,
        };
        scene.subject().prepare().await.unwrap();
        scene
    }

    pub fn subject(&self) -> Subject {
        self.subject_of(&self.client)
    }

    pub fn subject_of(&self, client: &Client) -> Subject {
        self.kind.subject(client, &self.name)
    }

    pub fn rival(&self) -> Subject {
        self.kind.rival(&self.rival_client, &self.name)
    }

    pub fn lock(&self) -> Lock {
        self.subject().into_lock()
    }

    /// A relay to the name's master. A client must address it as one server even in a cluster,
    /// whose nodes would announce the way around it.
    pub fn relay(&self) -> Route {
        Route::to(&self.master)
    }

    /// Waits until only the counters that are meant to stay are left of the name.
    pub async fn ends_clean(&self) {
        let stays = |key: &String| match self.kind {
            Kind::Fenced => key.starts_with("redisson_lock_token:"),
            Kind::Permits => !key.ends_with(":timeout"),
            _ => false,
        };
        eventually(&format!("nothing is left of {}", self.name), async || {
            self.servers.keys_with(&self.name).await.iter().all(stays)
        })
        .await;
        if let Subject::Permit(semaphore) = self.rival() {
            assert_eq!(semaphore.available_permits().await.unwrap(), 1);
        }
    }
}
