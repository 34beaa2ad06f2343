mod flush;
mod flusher;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use self::flush::fail_all;
use super::batch::Batcher;
use super::replicas::Replicas;
use crate::transport::wire::link::Link;
use crate::transport::{Failure, FailureKind, Outcome, Request};

/// A request that waits for the next flush.
pub(in crate::transport) struct Job {
    request: Arc<Request>,
    deadline: Instant,
    outcome: oneshot::Sender<Outcome>,
}

/// The connection down which script calls go. Requests that are ready together leave together, and
/// none waits on a timer for more.
pub(in crate::transport) struct Lane {
    pub(in crate::transport) link: Link,
    batcher: Arc<Batcher>,
    /// Set on a lane for writes that replicas may have to acknowledge. A WAIT blocks its connection,
    /// so such a lane has one flush out at a time and one WAIT for all of it.
    replicas: Option<Arc<Replicas>>,
    queue: Mutex<Queue>,
    filled: Notify,
    drained: Notify,
    calls_in_flight: AtomicUsize,
    /// Whether the last flush had several requests. The next request then probably has company too.
    is_crowded: AtomicBool,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    has_flusher: bool,
}

impl Lane {
    pub(in crate::transport) fn new(
        link: Link,
        batcher: &Arc<Batcher>,
        replicas: Option<&Arc<Replicas>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            link,
            batcher: batcher.clone(),
            replicas: replicas.cloned(),
            queue: Mutex::default(),
            filled: Notify::new(),
            drained: Notify::new(),
            calls_in_flight: AtomicUsize::new(0),
            is_crowded: AtomicBool::new(false),
        })
    }

    pub(in crate::transport) async fn call(
        self: &Arc<Self>,
        request: &Arc<Request>,
        deadline: Instant,
    ) -> Outcome {
        // An acknowledged write always goes through the task. Its WAIT and its undo must follow in time,
        // although the caller may stop polling.
        if self.replicas.is_none() && !self.is_crowded.load(Ordering::Relaxed) {
            let (_in_flight, is_alone) = InFlight::enter(&self.calls_in_flight);
            // With nothing to share a call with, a hop through a task would only add latency.
            if is_alone {
                let (connection, deadline) = self.link.connection(deadline).await?;
                return Box::pin(self.batcher.run_one(&connection, request, deadline)).await;
            }
        }
        let (job, outcome) = self.job(request, deadline);
        self.submit([job]);
        outcome.await
    }

    pub(in crate::transport) fn job(
        self: &Arc<Self>,
        request: &Arc<Request>,
        deadline: Instant,
    ) -> (Job, impl Future<Output = Outcome> + use<>) {
        let (sender, receiver) = oneshot::channel();
        let lane = self.clone();
        let outcome = async move {
            let stopped = |_| Err(lane.link.stopped(FailureKind::Broken));
            receiver.await.unwrap_or_else(stopped)
        };
        (
            Job {
                request: request.clone(),
                deadline,
                outcome: sender,
            },
            outcome,
        )
    }

    /// Fails what is queued, which would open the connection again.
    pub(in crate::transport) fn clear(&self) {
        let jobs = std::mem::take(&mut self.queue.lock().jobs);
        let cause = "the connection closed";
        fail_all(
            jobs,
            Failure::new(FailureKind::Unavailable, &self.link.address, cause),
        );
    }

    pub(in crate::transport) fn queued(&self) -> usize {
        self.queue.lock().jobs.len()
    }

    pub(in crate::transport) async fn drained_below(&self, count: usize) {
        loop {
            let drained = self.drained.notified();
            if self.queued() < count {
                return;
            }
            drained.await;
        }
    }
}

impl Job {
    fn finish(self, outcome: Outcome) {
        // The caller may have gone.
        let _ = self.outcome.send(outcome);
    }
}

impl AsRef<Request> for Job {
    fn as_ref(&self) -> &Request {
        &self.request
    }
}

struct InFlight<'a>(&'a AtomicUsize);

impl<'a> InFlight<'a> {
    /// Also says whether nothing else is in flight.
    fn enter(count: &'a AtomicUsize) -> (Self, bool) {
        (Self(count), count.fetch_add(1, Ordering::Relaxed) == 0)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
