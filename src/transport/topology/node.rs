use std::sync::{Arc, Once};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout_at};

use crate::transport::calls::asking::AskingLane;
use crate::transport::calls::batch::Batcher;
use crate::transport::calls::lane::Lane;
use crate::transport::calls::replicas::{AckRule, Replicas, Supervision};
use crate::transport::endpoint::Endpoint;
use crate::transport::endpoint::dialer::Dialer;
use crate::transport::failover::Cover;
use crate::transport::pubsub::channels::Channels;
use crate::transport::wire::link::Link;
use crate::transport::{Address, Failure, FailureKind, Request};

/// How many acquires one master may have to answer. More would only wait there, where they cannot be
/// taken back, and delay the releases.
const MAX_ACQUIRES: usize = 2048;
/// While this many renewals are waiting to be sent to a master, it gets no acquire.
const MAX_LATE_RENEWALS: usize = 16_384;
/// A client that lives this long opens its connection for renewals, since a server that is full by the
/// time of the first one would turn it away.
const WARM_UP: Duration = Duration::from_secs(3);

/// What all the nodes of one client have in common.
pub(in crate::transport) struct NodeSettings {
    pub(in crate::transport) dialer: Arc<Dialer>,
    pub(in crate::transport) batcher: Arc<Batcher>,
    pub(in crate::transport) channels: Arc<Channels>,
    pub(in crate::transport) ack_rule: AckRule,
    pub(in crate::transport) supervision: Supervision,
    /// Has discovery ask every sentinel or node that it has not asked since this time.
    pub(in crate::transport) polls_wanted: watch::Sender<Instant>,
    /// The user's word on `cluster-node-timeout`.
    pub(in crate::transport) node_timeout: Option<Duration>,
    pub(in crate::transport) longest_stall: Duration,
}

/// One master. Each has connections of its own, so a dead one holds up no other, and each
/// connection is opened when it is first needed.
pub(in crate::transport) struct Node {
    pub(in crate::transport) address: Address,
    pub(in crate::transport) endpoint: Arc<Endpoint>,
    pub(in crate::transport) replicas: Arc<Replicas>,
    pub(in crate::transport) commands: Lanes,
    acknowledged: Lanes,
    /// Renewals have their own, so that they queue behind no acquire and wait for no other thread.
    renewals: Lanes,
    pub(in crate::transport) subscriptions: Link,
    acquires: Arc<Semaphore>,
    first_acquire: Once,
}

/// The connections for one kind of request.
pub(in crate::transport) struct Lanes {
    pub(in crate::transport) usual: Arc<Lane>,
    /// For a slot that the node is importing.
    pub(in crate::transport) asking: Arc<AskingLane>,
}

impl Node {
    pub(in crate::transport) fn new(
        settings: &NodeSettings,
        address: &Address,
        alias: Option<&Address>,
    ) -> Arc<Self> {
        let endpoint = match settings.supervision == Supervision::Elected {
            true => Endpoint::announced(&settings.dialer, address, alias),
            false => Endpoint::configured(&settings.dialer, address),
        };
        let replicas = Arc::new(Replicas::new(
            settings.ack_rule,
            settings.dialer.longest_block,
            settings.supervision,
            || Cover::new(&endpoint, &settings.polls_wanted, settings.longest_stall),
        ));
        let callers_link = || Link::to(&endpoint).on_callers_runtime();
        let lanes = |link: &dyn Fn() -> Link, replicas| Lanes {
            usual: Lane::new(link(), &settings.batcher, replicas),
            asking: AskingLane::new(link(), &settings.batcher, replicas),
        };
        Arc::new(Self {
            address: address.clone(),
            commands: lanes(&callers_link, None),
            acknowledged: lanes(&callers_link, Some(&replicas)),
            renewals: lanes(&|| Link::to(&endpoint), Some(&replicas)),
            subscriptions: callers_link().delivering_to(&settings.channels),
            acquires: Arc::new(Semaphore::new(MAX_ACQUIRES)),
            first_acquire: Once::new(),
            replicas,
            endpoint,
        })
    }

    pub(in crate::transport) fn lanes_for(&self, request: &Request) -> &Lanes {
        if request.is_renewal {
            &self.renewals
        } else if request.acknowledged_if.is_some() && self.replicas.are_awaited() {
            &self.acknowledged
        } else {
            &self.commands
        }
    }

    /// Waits until one more acquire may be sent. It counts as in flight while the permit lasts.
    pub(in crate::transport) async fn admit_acquire(
        &self,
        give_up: Instant,
    ) -> Result<OwnedSemaphorePermit, Failure> {
        self.first_acquire.call_once(|| {
            let (lane, dialer) = (Arc::downgrade(&self.renewals.usual), &self.endpoint.dialer);
            dialer.spawn(&dialer.keeper, async move {
                sleep(WARM_UP).await;
                lane.upgrade().inspect(|lane| lane.link.warm_up());
            });
        });
        let renewals = &self.renewals.usual;
        if renewals.queued() < MAX_LATE_RENEWALS
            && let Ok(permit) = self.acquires.clone().try_acquire_owned()
        {
            return Ok(permit);
        }
        let admitted = async {
            let permit = self.acquires.clone().acquire_owned().await.ok();
            renewals.drained_below(MAX_LATE_RENEWALS).await;
            permit
        };
        let cause =
            "the acquire was not sent: the server has yet to answer too many others, or renewals";
        let permit = Box::pin(timeout_at(give_up, admitted)).await.ok().flatten();
        permit.ok_or_else(|| Failure::new(FailureKind::Unavailable, &self.address, cause))
    }

    pub(in crate::transport) fn disconnect(&self) {
        self.lanes().for_each(|lanes| lanes.usual.clear());
        self.links().for_each(Link::disconnect);
    }

    /// Fails every request, whether it is in flight, queued or yet to come, and has what was
    /// written here confirmed on the new master.
    pub(in crate::transport) fn depose(&self) {
        self.links().for_each(Link::depose);
        self.replicas.cover.iter().for_each(Cover::depose);
        self.endpoint.doubt();
    }

    fn lanes(&self) -> impl Iterator<Item = &Lanes> {
        [&self.commands, &self.acknowledged, &self.renewals].into_iter()
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        self.lanes()
            .flat_map(|lanes| [&lanes.usual.link, &lanes.asking.link])
            .chain([&self.subscriptions])
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::runtime::Handle;

    use super::*;
    use crate::test_util::Server;
    use crate::transport::{Deployment, Script, Transport, TransportSettings};

    #[tokio::test(start_paused = true)]
    async fn no_acquire_is_admitted_while_too_many_renewals_wait() {
        static SCRIPT: Script = Script::new("");
        let (settings, _) = Server::new().admit(TransportSettings::default());
        let deployment = Deployment::from_url("redis://127.0.0.1:1").unwrap();
        let transport = Transport::new(deployment, &settings, Handle::current()).unwrap();
        let node = transport.topology.known_master_of(0).unwrap();
        let (lane, renewal) = (&node.renewals.usual, Request::new(&SCRIPT, "job").into());
        let give_up = Instant::now() + Duration::from_secs(1);

        for more in [MAX_LATE_RENEWALS, 1] {
            lane.submit((0..more).map(|_| lane.job(&renewal, give_up).0));
            assert!(node.admit_acquire(give_up).now_or_never().is_none());
        }
        assert!(node.admit_acquire(give_up).await.is_ok());
    }
}
