use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::batch::Batcher;
use super::channels::Channels;
use super::connection::Dialer;
use super::lane::Lane;
use super::link::Link;
use super::replicas::{AckRule, Replicas};
use super::{Address, Failure, FailureKind, Outcome, Request};

/// What all the nodes of one client have in common.
pub(super) struct NodeSettings {
    pub(super) dialer: Arc<Dialer>,
    pub(super) batcher: Arc<Batcher>,
    pub(super) channels: Arc<Channels>,
    pub(super) ack_rule: AckRule,
    /// Whether nothing but the master itself knows of its replicas.
    pub(super) unsupervised: bool,
}

/// One master. Each has connections of its own, so a dead one holds up no other, and each
/// connection is opened when it is first needed.
pub(super) struct Node {
    pub(super) address: Address,
    pub(super) replicas: Arc<Replicas>,
    pub(super) commands: Arc<Lane>,
    pub(super) subscriptions: Link,
    acknowledged: Arc<Lane>,
    asking: Link,
    /// Nothing may come between an ASKING and its script.
    asking_turn: tokio::sync::Mutex<()>,
    batcher: Arc<Batcher>,
}

impl Node {
    pub(super) fn new(settings: &NodeSettings, address: &Address) -> Arc<Self> {
        let link = || Link::new(&settings.dialer, address);
        let replicas = Arc::new(Replicas::new(
            settings.ack_rule,
            settings.dialer.longest_block,
            settings.unsupervised,
        ));
        Arc::new(Self {
            address: address.clone(),
            commands: Lane::new(link(), &settings.batcher, None),
            acknowledged: Lane::new(link(), &settings.batcher, Some(&replicas)),
            subscriptions: link().delivering_to(&settings.channels),
            asking: link(),
            asking_turn: tokio::sync::Mutex::new(()),
            batcher: settings.batcher.clone(),
            replicas,
        })
    }

    pub(super) fn lane_for(&self, request: &Request) -> &Arc<Lane> {
        if request.acknowledged_if.is_some() && self.replicas.required() > 0 {
            &self.acknowledged
        } else {
            &self.commands
        }
    }

    /// Runs a request whose slot this node is importing.
    pub(super) async fn call_asking(&self, request: &Request, deadline: Instant) -> Outcome {
        let _turn = timeout_at(deadline, self.asking_turn.lock())
            .await
            .map_err(|_| {
                Failure::new(
                    FailureKind::Unavailable,
                    &self.address,
                    "timed out behind other requests for a migrating slot",
                )
            })?;
        let connection = self.asking.connection(deadline).await?;
        let reply = self
            .batcher
            .run_asking(&connection, request, deadline)
            .await?;
        if self.replicas.required() > 0
            && request.acknowledged_if.is_some_and(|wrote| wrote(&reply))
            && let Err(failure) = self.replicas.acknowledge(&connection, deadline).await
        {
            let Some(undo) = request.undo_on(&connection) else {
                return Err(failure);
            };
            let deadline = Instant::now() + self.asking.dialer.timeout;
            let undone = self.batcher.run_asking(&connection, undo, deadline).await;
            return Err(failure.with_effect(undone.is_err()));
        }
        Ok(reply)
    }

    pub(super) fn disconnect(&self) {
        self.links().into_iter().for_each(Link::disconnect);
    }

    /// Fails every request, whether it is in flight, queued or yet to come.
    pub(super) fn depose(&self) {
        self.links().into_iter().for_each(Link::depose);
    }

    fn links(&self) -> [&Link; 4] {
        [
            &self.commands.link,
            &self.acknowledged.link,
            &self.subscriptions,
            &self.asking,
        ]
    }
}
