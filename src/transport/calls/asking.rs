use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::batch::Batcher;
use super::replicas::Replicas;
use crate::transport::timer::timeout_at;
use crate::transport::wire::link::Link;
use crate::transport::{Failure, FailureKind, Outcome, Request};

/// The connection for requests whose slot its node is importing.
pub(in crate::transport) struct AskingLane {
    pub(in crate::transport) link: Link,
    batcher: Arc<Batcher>,
    replicas: Option<Arc<Replicas>>,
    /// Nothing may come between an ASKING and its script.
    turn: tokio::sync::Mutex<()>,
}

impl AskingLane {
    pub(in crate::transport) fn new(
        link: Link,
        batcher: &Arc<Batcher>,
        replicas: Option<&Arc<Replicas>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            link,
            batcher: batcher.clone(),
            replicas: replicas.cloned(),
            turn: tokio::sync::Mutex::new(()),
        })
    }

    /// Runs in a task, so that a caller that stops polling holds up neither its WAIT nor other requests.
    pub(in crate::transport) async fn call(
        self: &Arc<Self>,
        request: &Arc<Request>,
        deadline: Instant,
    ) -> Outcome {
        let (lane, request) = (self.clone(), request.clone());
        let run = async move { lane.run(&request, deadline).await };
        AbortOnDropHandle::new(self.link.runtime.spawn(run))
            .await
            .unwrap_or_else(|_| Err(self.link.stopped(FailureKind::Broken)))
    }

    /// Withholds the reply to a write until the replicas, if there are any to wait for, have it.
    async fn run(&self, request: &Request, deadline: Instant) -> Outcome {
        let _turn = timeout_at(deadline, self.turn.lock())
            .await
            .ok_or_else(|| {
                Failure::new(
                    FailureKind::Unavailable,
                    &self.link.address,
                    "timed out behind other requests for a migrating slot",
                )
            })?;
        let (connection, deadline) = self.link.connection(deadline).await?;
        let response = self
            .batcher
            .run_asking(&connection, request, deadline)
            .await?;
        let has_written = request
            .acknowledged_if
            .is_some_and(|wrote| wrote(&response.reply));
        let Some(replicas) = self
            .replicas
            .as_ref()
            .filter(|replicas| has_written && replicas.are_awaited())
        else {
            return Ok(response);
        };
        match replicas.acknowledge(&connection, None, deadline).await {
            Ok(tenure) => Ok(response.within(tenure)),
            Err(failure) => {
                let deadline = Instant::now() + self.link.dialer.timeout;
                let run = |undo| self.batcher.run_asking(&connection, undo, deadline);
                Err(request.undo_on(&connection, failure, run).await)
            }
        }
    }
}
