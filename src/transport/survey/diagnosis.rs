//! What the transport has learnt of a deployment, and a way to ask its servers anything.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::missing_errors_doc,
    reason = "it is public only for rlock"
)]

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::transport::calls::replicas::Supervision;
use crate::transport::calls::wait;
use crate::transport::endpoint::Endpoint;
use crate::transport::failover::{Acks, Standing};
use crate::transport::wire::connection::Connection;
use crate::transport::wire::link::Link;
use crate::transport::{AckRule, Address, Failure, Master, Reply, Transport};

/// How long discovery has to draw its conclusions, after the last member has had its time to answer.
const GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);

/// Who promotes a replica.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supervisors {
    /// Nobody that the client knows of.
    Unknown,
    Sentinels,
    Cluster,
}

pub struct Deployment {
    pub supervisors: Supervisors,
    /// Whether any replica must acknowledge a grant.
    pub awaits_replicas: bool,
    /// Whether the rule is `ReplicaAck::Auto`.
    pub awaits_all_replicas: bool,
    /// The remedy in the client's warning that promise 7 is weakened.
    pub weakness: Option<String>,
    pub shards: Vec<Shard>,
    /// Those that the sentinels or the cluster could promote. Under Sentinel, they may be down.
    pub replicas: Vec<Server>,
}

pub struct Shard {
    pub master: Server,
    /// How many replicas the master has connected, if it tells.
    pub connected_replicas: Option<usize>,
    /// Known only under `ReplicaAck::Auto`, from sentinels or a cluster.
    pub supervision: Option<Supervised>,
}

/// A connection of the doctor's own to a master or a replica.
pub struct Server {
    pub address: String,
    link: Link,
}

/// What the sentinels, or the nodes of the cluster, say of one master.
pub struct Supervised {
    pub members: usize,
    pub silent_members: Vec<String>,
    pub listed_replicas: usize,
    /// Those that are listed, and that the master does not have connected.
    pub missing_replicas: Vec<String>,
    /// For how much longer the master is sure not to be replaced.
    pub tenure: Option<Duration>,
}

pub(crate) async fn diagnose(transport: &Transport) -> Result<Deployment, Failure> {
    transport.connect().await?;
    let give_up = transport.deadline() + transport.dialer().time_to_connect() + GRACE;
    let masters = loop {
        let masters = transport.all_masters(transport.deadline()).await?;
        if masters.iter().all(is_settled) || Instant::now() >= give_up {
            break masters;
        }
        sleep(POLL).await;
    };
    let settings = &transport.topology.settings;
    Ok(Deployment {
        shards: join_all(masters.iter().map(Shard::of)).await,
        replicas: replicas_of(transport, &masters),
        supervisors: match settings.supervision {
            Supervision::Elected if transport.is_cluster() => Supervisors::Cluster,
            Supervision::Elected => Supervisors::Sentinels,
            _ => Supervisors::Unknown,
        },
        awaits_replicas: transport.awaits_replicas(),
        awaits_all_replicas: settings.ack_rule == AckRule::Auto,
        weakness: transport.topology.weakness.get().cloned(),
    })
}

fn replicas_of(transport: &Transport, masters: &[Master]) -> Vec<Server> {
    let mut addresses = BTreeSet::new();
    for Standing {
        roster, assessment, ..
    } in masters.iter().filter_map(standing)
    {
        // A cluster's roster has IP addresses, where the client may have to use host names.
        if transport.is_cluster() {
            let nodes = assessment.last_asked.into_iter();
            addresses.extend(nodes.filter_map(|(address, asked)| asked.map(|_| address)));
        } else {
            addresses.extend(roster.listed.into_iter().map(|(address, _)| address));
        }
    }
    addresses.retain(|address| masters.iter().all(|master| master.node.address != *address));
    let dialer = &transport.topology.settings.dialer;
    let server = |address| Server::at(&Endpoint::announced(dialer, address, None));
    addresses.iter().map(server).collect()
}

impl Shard {
    async fn of(master: &Master) -> Self {
        let server = Server::at(&master.node.endpoint);
        let connected = async {
            let (connection, deadline) = server.connection().await?;
            wait::connected_replicas(&connection, deadline).await
        };
        let connected = connected.await.ok();
        Self {
            master: server,
            connected_replicas: connected.as_ref().map(Vec::len),
            supervision: standing(master).map(|standing| Supervised::new(&standing, connected)),
        }
    }
}

/// Each method's `Err` is the cause of the failure.
impl Server {
    /// Whether it gives the address that was dialled as its own.
    pub async fn is_direct(&self) -> Result<bool, String> {
        let (connection, _) = self.connection().await.map_err(cause)?;
        Ok(connection.is_direct())
    }

    /// Gives the words of the reply.
    pub async fn ask(&self, command: &'static str) -> Result<Vec<String>, String> {
        let mut words = command.split(' ');
        let name = words.next().unwrap_or_default();
        let args = Vec::from_iter(words.map(Into::into));
        let (connection, deadline) = self.connection().await.map_err(cause)?;
        let reply = connection.command(name, args, deadline).await;
        Ok(words_of(&reply.map_err(cause)?))
    }

    fn at(endpoint: &Arc<Endpoint>) -> Self {
        Self {
            address: endpoint.address.to_string(),
            link: Link::to(endpoint).on_callers_runtime(),
        }
    }

    async fn connection(&self) -> Result<(Arc<Connection>, Instant), Failure> {
        let deadline = Instant::now() + self.link.dialer.timeout;
        self.link.connection(deadline).await
    }
}

impl Supervised {
    fn new(standing: &Standing, connected: Option<Vec<Address>>) -> Self {
        let Standing {
            roster, assessment, ..
        } = standing;
        let acks = Acks {
            count: connected.as_ref().map_or(0, Vec::len),
            connected,
        };
        let members = &assessment.last_asked;
        let silent = members.iter().filter(|(_, asked)| asked.is_none());
        Self {
            members: members.len(),
            silent_members: silent.map(|(address, _)| address.to_string()).collect(),
            listed_replicas: roster.listed_count(),
            missing_replicas: Vec::from_iter(roster.lacking(&acks).iter().map(ToString::to_string)),
            tenure: assessment
                .tenure
                .and_then(|span| span.until.checked_duration_since(Instant::now())),
        }
    }
}

fn standing(master: &Master) -> Option<Standing> {
    master.node.replicas.cover.as_ref()?.standing()
}

/// Whether discovery has heard all that it is going to.
fn is_settled(master: &Master) -> bool {
    let has_all = |Standing { assessment, .. }| {
        let has_answered = |(_, asked): &(_, Option<_>)| asked.is_some();
        assessment.tenure.is_some() && assessment.last_asked.iter().all(has_answered)
    };
    master.node.replicas.cover.is_none() || standing(master).is_some_and(has_all)
}

fn cause(failure: Failure) -> String {
    failure.cause.to_string()
}

fn words_of(reply: &Reply) -> Vec<String> {
    match reply {
        Reply::Array(items) => items.iter().flat_map(words_of).collect(),
        Reply::Integer(number) => vec![number.to_string()],
        Reply::Text(text) => {
            let text = String::from_utf8_lossy(text);
            text.split_whitespace().map(String::from).collect()
        }
        Reply::Nil | Reply::Error(_) => Vec::new(),
    }
}
