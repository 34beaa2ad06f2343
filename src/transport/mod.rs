//! Script calls and subscriptions against any deployment. It knows nothing of locks, and
//! never resends a request that may have run.

mod backoff;
mod calls;
mod endpoint;
mod failover;
mod failure;
pub(crate) mod keeper;
mod pubsub;
mod survey;
pub(crate) mod timer;
mod topology;
pub(crate) mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::backoff::Backoff;
use self::calls::batch::Batcher;
use self::calls::lane::{Job, Lane};
use self::calls::redirect;
pub(crate) use self::calls::replicas::AckRule;
use self::calls::replicas::Supervision;
pub(crate) use self::calls::request::{Pass, Request, Response, Script, script};
pub(crate) use self::endpoint::address::Address;
pub(crate) use self::endpoint::deployment::{Credentials, Deployment, Layout};
pub(crate) use self::endpoint::dialer::{AddressMapper, Callback, Resolver};
use self::endpoint::dialer::{Dialer, Login};
use self::endpoint::tls::Tls;
pub(crate) use self::endpoint::tls::TlsFiles;
pub(crate) use self::endpoint::tokens::CredentialsCallback;
use self::endpoint::tokens::Tokens;
pub(crate) use self::failover::term::Backing;
pub(crate) use self::failure::{Failure, FailureKind};
pub(crate) use self::pubsub::channels::{Listener, Reception};
use self::pubsub::subscription::Subscription;
#[cfg(feature = "cli")]
pub(crate) use self::survey::diagnosis;
pub(crate) use self::survey::{Master, client_names, scan::Scan};
use self::topology::Topology;
use self::topology::node::NodeSettings;
pub(crate) use self::wire::reply::Reply;
use self::wire::{WireMaker, slot_of};

pub(crate) type Outcome = Result<Response, Failure>;

#[derive(Debug, Clone)]
pub(crate) struct TransportSettings {
    pub(crate) response_timeout: Duration,
    /// `None` leaves it to the deployment: the failover rule where a replica can be promoted.
    pub(crate) ack_rule: Option<AckRule>,
    pub(crate) ack_timeout: Duration,
    pub(crate) node_timeout: Option<Duration>,
    /// The longest pause in renewals that holds are sure to outlast.
    pub(crate) longest_stall: Duration,
    pub(crate) tls: TlsFiles,
    /// Whether one server owns every key behind an address. `None` leaves it to the evidence.
    pub(crate) single_server: Option<bool>,
    /// `None` is the response timeout.
    pub(crate) connect_timeout: Option<Duration>,
    /// Takes the place of the deployment's credentials.
    pub(crate) credentials_callback: Option<CredentialsCallback>,
    pub(crate) address_mapper: Option<AddressMapper>,
    pub(crate) wire_maker: Option<WireMaker>,
    pub(crate) resolver: Option<Resolver>,
    pub(crate) dns_interval: Option<Duration>,
    /// As the server takes it: see [`client_names`].
    pub(crate) connection_name: String,
}

impl Default for TransportSettings {
    fn default() -> Self {
        Self {
            response_timeout: Duration::from_secs(3),
            ack_rule: None,
            ack_timeout: Duration::from_secs(1),
            node_timeout: None,
            longest_stall: Duration::MAX,
            tls: TlsFiles::default(),
            single_server: None,
            connect_timeout: None,
            credentials_callback: None,
            address_mapper: None,
            wire_maker: None,
            resolver: None,
            dns_interval: Some(Duration::from_secs(5)),
            connection_name: String::new(),
        }
    }
}

pub(crate) struct Transport {
    topology: Arc<Topology>,
    label: Arc<str>,
}

impl Transport {
    /// Does no I/O. The error says which setting is unusable.
    pub(crate) fn new(
        deployment: Deployment,
        settings: &TransportSettings,
        runtime: Handle,
    ) -> Result<Self, String> {
        let Deployment {
            layout,
            credentials,
            database,
            encrypted,
        } = deployment;
        if !encrypted && !settings.tls.is_empty() {
            return Err(
                "TLS certificates or a TLS server name were given, but the URL is not encrypted: use rediss://".into(),
            );
        }
        let tls = encrypted
            .then(|| Tls::new(&settings.tls, layout.addresses()))
            .transpose()?;
        let stop = CancellationToken::new();
        // A server in memory follows the caller's clock, which another thread would not.
        let keeper = match settings.wire_maker {
            Some(_) => runtime.clone(),
            None => keeper::start("redisson-locks", stop.clone())
                .map_err(|error| format!("cannot start the client's thread: {error}"))?,
        };
        // The client ends with the runtime that made it.
        let (stopped, stop_on_drop) = (stop.clone(), stop.clone().drop_guard());
        runtime.spawn(async move {
            let _stop_on_drop = stop_on_drop;
            stopped.cancelled().await;
        });
        let dialer = Dialer {
            login: match settings.credentials_callback.clone() {
                Some(callback) => Login::Fetched(Tokens::new(callback, &keeper)),
                None => Login::Fixed(credentials),
            },
            connect_timeout: settings
                .connect_timeout
                .unwrap_or(settings.response_timeout),
            address_mapper: settings.address_mapper.clone(),
            database,
            connection_name: settings.connection_name.clone(),
            tls,
            timeout: settings.response_timeout,
            longest_block: settings.ack_timeout,
            wire_maker: settings.wire_maker.clone(),
            resolver: settings.resolver.clone(),
            dns_interval: settings.dns_interval,
            doubts: Arc::default(),
            runtime,
            keeper,
            stop,
        };
        let node_settings = NodeSettings {
            dialer: Arc::new(dialer),
            batcher: Arc::new(Batcher::new(
                matches!(layout, Layout::Cluster(_)),
                settings.single_server,
            )),
            channels: Arc::default(),
            ack_rule: settings.ack_rule.unwrap_or(match layout.supervision() {
                Supervision::None => AckRule::Fixed(0),
                _ => AckRule::Auto,
            }),
            supervision: layout.supervision(),
            polls_wanted: watch::Sender::new(Instant::now()),
            node_timeout: settings.node_timeout,
            longest_stall: settings.longest_stall,
        };
        let transport = Self {
            label: layout.to_string().into(),
            topology: Topology::new(layout, node_settings),
        };
        transport
            .dialer()
            .spawn(transport.keeper(), transport.topology.clone().discover());
        Ok(transport)
    }

    /// Succeeds once a master has let the client in.
    pub(crate) async fn connect(&self) -> Result<(), Failure> {
        self.topology.discovered(self.deadline()).await?;
        let masters = self.topology.masters();
        if masters.is_empty() {
            return Err(self.topology.no_master_of(0));
        }
        let ((connection, _), _) = select_ok(
            masters
                .iter()
                .map(|master| Box::pin(master.commands.usual.link.connection(self.deadline()))),
        )
        .await?;
        let is_unsupervised = self.topology.settings.supervision == Supervision::None;
        let mistake = if is_unsupervised && connection.greeted_with("role", "replica") {
            "the server is a replica, and locks need its master"
        } else if connection.greeted_with("mode", "sentinel") {
            "the server is a sentinel: use redis-sentinel://host?sentinelServiceName=name"
        } else {
            return Ok(());
        };
        Err(connection.failure(FailureKind::Refused, mistake))
    }

    /// When a request that is sent now should be given up.
    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.response_timeout()
    }

    pub(crate) fn response_timeout(&self) -> Duration {
        self.dialer().timeout
    }

    /// An acknowledged write may spend one WAIT behind others, and then has its own.
    pub(crate) fn longest_call(&self) -> Duration {
        let dialer = self.dialer();
        dialer.timeout
            + dialer.time_to_connect()
            + dialer.longest_block * 2 * u32::from(self.awaits_replicas())
    }

    pub(crate) async fn call(&self, request: &Arc<Request>, deadline: Instant) -> Outcome {
        let master = self.topology.master_of(request.slot, deadline).await?;
        let outcome = master
            .lanes_for(request)
            .usual
            .call(request, deadline)
            .await;
        redirect::settle(&self.topology, request, &master.address, outcome, deadline).await
    }

    /// Sends the requests at once, in as few calls as can be. Each has its own outcome.
    pub(crate) fn call_all(
        &self,
        requests: Vec<Request>,
        deadline: Instant,
    ) -> Vec<impl Future<Output = Outcome> + Send + use<>> {
        let mut lanes: Vec<(Arc<Lane>, Vec<Job>)> = Vec::new();
        let mut queue = |lane: &Arc<Lane>, request: &Arc<Request>| {
            let (job, outcome) = lane.job(request, deadline);
            match lanes.iter_mut().find(|(known, _)| Arc::ptr_eq(known, lane)) {
                Some((_, jobs)) => jobs.push(job),
                None => lanes.push((lane.clone(), vec![job])),
            }
            outcome
        };
        let outcomes = requests.into_iter().map(|request| {
            let (request, topology) = (Arc::new(request), self.topology.clone());
            let queued = topology
                .known_master_of(request.slot)
                .map(|master| (queue(&master.lanes_for(&request).usual, &request), master));
            async move {
                let (outcome, master) =
                    queued.ok_or_else(|| topology.no_master_of(request.slot))?;
                let outcome = outcome.await;
                redirect::settle(&topology, &request, &master.address, outcome, deadline).await
            }
        });
        let outcomes = outcomes.collect();
        for (lane, jobs) in lanes {
            lane.submit(jobs);
        }
        outcomes
    }

    pub(crate) fn listen(&self, channel: String) -> Listener {
        let channel = channel.into();
        let (listener, new_channel) = self.topology.settings.channels.listen(&channel);
        if let Some(shared) = new_channel {
            self.dialer().spawn(
                &self.dialer().runtime,
                Subscription {
                    topology: self.topology.clone(),
                    channel,
                    shared,
                }
                .run(),
            );
        }
        listener
    }

    /// How many wake-ups a channel has had, if this client is subscribed to it.
    pub(crate) fn wake_ups(&self, channel: impl FnOnce() -> Option<String>) -> Option<u64> {
        self.topology.settings.channels.wake_ups(channel)
    }

    /// Whether a write must reach a replica before it counts, at least while one is alive.
    fn awaits_replicas(&self) -> bool {
        self.topology.settings.ack_rule != AckRule::Fixed(0)
    }

    /// In a cluster, `name` if it is not in the slot of `key`.
    pub(crate) fn outside_slot_of(
        &self,
        key: &str,
        name: impl FnOnce() -> Option<String>,
    ) -> Option<String> {
        self.is_cluster()
            .then(name)?
            .filter(|name| slot_of(name) != slot_of(key))
    }

    /// Whether the two plainly keep `key` on the same master.
    pub(crate) fn shares_master(&self, other: &Self, key: &str) -> bool {
        let masters =
            [self, other].map(|transport| transport.topology.known_master_of(slot_of(key)));
        matches!(masters, [Some(ours), Some(theirs)] if ours.endpoint.reachable.is_same_server(&theirs.endpoint.reachable))
            || self.layout().overlaps(other.layout())
    }

    /// Notified when some [`Backing`] is in doubt or ends sooner than it did.
    pub(crate) fn doubts(&self) -> Arc<Notify> {
        self.dialer().doubts.clone()
    }

    /// The runtime of the client's own thread.
    pub(crate) fn keeper(&self) -> &Handle {
        &self.dialer().keeper
    }

    /// Waits, until `give_up`, for the master of `key` to have room for one more acquire.
    pub(crate) async fn admit_acquire(
        &self,
        key: &str,
        give_up: Instant,
    ) -> Result<Option<Pass>, Failure> {
        match self.topology.known_master_of(slot_of(key)) {
            Some(master) => master.admit_acquire(give_up).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.topology.layout, Layout::Cluster(_))
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.topology.layout
    }

    /// The layout as text.
    pub(crate) fn label(&self) -> &Arc<str> {
        &self.label
    }

    /// Ends the background work and closes the sockets. A later call connects again, to the last
    /// master known.
    pub(crate) fn shut_down(&self) {
        self.dialer().stop.cancel();
        self.topology
            .masters()
            .iter()
            .for_each(|master| master.disconnect());
    }

    fn dialer(&self) -> &Dialer {
        &self.topology.settings.dialer
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.shut_down();
    }
}
