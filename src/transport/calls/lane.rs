use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::batch::Batcher;
use super::replicas::Replicas;
use crate::transport::wire::connection::Connection;
use crate::transport::wire::link::Link;
use crate::transport::{Failure, FailureKind, Outcome, Request, Response};

/// The room that an empty queue keeps.
const SPARE_ROOM: usize = 64;
/// How many requests leave together where flushes go one at a time, so that each is answered in time.
const MAX_FLUSH: usize = 1024;

/// A request that waits for the next flush.
pub(in crate::transport) struct Job {
    request: Arc<Request>,
    deadline: Instant,
    outcome: oneshot::Sender<Outcome>,
}

/// The connection down which script calls go. Requests that are ready together leave together, and
/// none waits for company.
pub(in crate::transport) struct Lane {
    pub(in crate::transport) link: Link,
    batcher: Arc<Batcher>,
    /// Set on a lane for writes that replicas may have to acknowledge. A WAIT blocks its connection,
    /// so such a lane has one flush out at a time and one WAIT for all of it.
    replicas: Option<Arc<Replicas>>,
    queue: Mutex<Queue>,
    drained: Notify,
    calls_in_flight: AtomicUsize,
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
            drained: Notify::new(),
            calls_in_flight: AtomicUsize::new(0),
        })
    }

    pub(in crate::transport) async fn call(
        self: &Arc<Self>,
        request: &Arc<Request>,
        deadline: Instant,
    ) -> Outcome {
        if self.replicas.is_none() {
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
            let stopped = |_| {
                Err(Failure::new(
                    FailureKind::Broken,
                    &lane.link.address,
                    "the client's runtime has shut down",
                ))
            };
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

    pub(in crate::transport) fn submit(self: &Arc<Self>, jobs: impl IntoIterator<Item = Job>) {
        let mut queue = self.queue.lock();
        queue.jobs.extend(jobs);
        if !std::mem::replace(&mut queue.has_flusher, true) {
            drop(queue);
            self.link.runtime.spawn(
                Flusher {
                    lane: self.clone(),
                    resigned: false,
                }
                .run(),
            );
        }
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

    fn awaited_replicas(&self) -> Option<&Replicas> {
        self.replicas
            .as_deref()
            .filter(|replicas| replicas.are_awaited())
    }

    fn deadline_of(&self, jobs: &[Job]) -> Option<Instant> {
        let latest = jobs.iter().map(|job| job.deadline).max()?;
        // Acknowledged writes may have spent that long behind the last WAIT.
        Some(
            latest
                + self
                    .awaited_replicas()
                    .map_or(Duration::ZERO, |_| self.link.dialer.longest_block),
        )
    }

    /// Returns whether the server has answered.
    async fn flush(&self, mut jobs: Vec<Job>) -> bool {
        // A renewal that was given up when its client closed must not open the connection again.
        jobs.retain(|job| !job.outcome.is_closed());
        let (_in_flight, _) = InFlight::enter(&self.calls_in_flight);
        let Some(deadline) = self.deadline_of(&jobs) else {
            return true;
        };
        let (connection, delay) = match self.link.connection(deadline).await {
            Ok((connection, later)) => (connection, later - deadline),
            Err(failure) => {
                fail_all(jobs, failure);
                return false;
            }
        };

        // A request that cannot be resent knows that a CLUSTERDOWN was its own only if it was alone.
        let may_wait_ahead = jobs.iter().all(|job| job.request.is_resendable);
        let (scripts, deadline) = (self.run(&connection, jobs, delay), deadline + delay);
        let (writes, first) = match self.awaited_replicas().filter(|_| may_wait_ahead) {
            Some(replicas) => replicas.wait_behind(&connection, scripts, deadline).await,
            None => (scripts.await, None),
        };
        if let Some(replicas) = self.replicas.as_ref().filter(|_| !writes.is_empty()) {
            match replicas.acknowledge(&connection, first, deadline).await {
                Ok(tenure) => {
                    for (job, response) in writes {
                        job.finish(Ok(response.within(tenure.clone())));
                    }
                }
                Err(failure) => {
                    let undo = |(job, _)| self.undo(&connection, job, failure.clone());
                    join_all(writes.into_iter().map(undo)).await;
                }
            }
        }
        connection.is_usable()
    }

    /// Runs the scripts, and answers the jobs but for the writes that replicas must acknowledge. `delay`
    /// is the time that connecting has added to each deadline.
    async fn run(
        &self,
        connection: &Connection,
        jobs: Vec<Job>,
        delay: Duration,
    ) -> Vec<(Job, Response)> {
        let call = |group: Vec<Job>| async move {
            let deadline = self.deadline_of(&group).unwrap_or_else(Instant::now) + delay;
            let outcomes = self.batcher.run(connection, &group, deadline).await;
            let (is_awaited, mut writes) = (self.awaited_replicas().is_some(), Vec::new());
            for (job, outcome) in group.into_iter().zip(outcomes) {
                let wrote = job.request.acknowledged_if.filter(|_| is_awaited);
                match outcome {
                    Ok(response) if wrote.is_some_and(|wrote| wrote(&response.reply)) => {
                        writes.push((job, response));
                    }
                    outcome => job.finish(outcome),
                }
            }
            writes
        };
        // A `FuturesUnordered` would wake its own task, for which tokio rouses another thread.
        let calls = self.batcher.group(connection, jobs).into_iter().map(call);
        join_all(calls).await.into_iter().flatten().collect()
    }

    async fn undo(&self, connection: &Connection, job: Job, failure: Failure) {
        let deadline = Instant::now() + self.link.dialer.timeout;
        let run = |undo| self.batcher.run_one(connection, undo, deadline);
        let failure = job.request.undo_on(connection, failure, run).await;
        job.finish(Err(failure));
    }
}

fn fail_all(jobs: impl IntoIterator<Item = Job>, failure: Failure) {
    for job in jobs {
        job.finish(Err(failure.clone()));
    }
}

/// The one task that may empty a lane's queue.
struct Flusher {
    lane: Arc<Lane>,
    resigned: bool,
}

impl Flusher {
    async fn run(mut self) {
        // Time spent in a queue that moves is not the server's silence, and must end in no timeout.
        let mut is_backlog = false;
        while !self.resigned {
            // Tasks that were woken together with the first submitter are about to add their requests.
            // To wait for more would leave the server idle while the client works, and the reverse.
            tokio::task::yield_now().await;
            let (mut jobs, has_more): (Vec<_>, _) = {
                let mut queue = self.lane.queue.lock();
                let is_serial = self.lane.replicas.is_some();
                self.resigned = !is_serial || queue.jobs.is_empty();
                queue.has_flusher = !self.resigned;
                let count = queue
                    .jobs
                    .len()
                    .min(if is_serial { MAX_FLUSH } else { usize::MAX });
                let jobs = queue.jobs.drain(..count).collect();
                if queue.jobs.is_empty() {
                    queue.jobs.shrink_to(SPARE_ROOM);
                }
                (jobs, !queue.jobs.is_empty())
            };
            self.lane.drained.notify_waiters();
            if is_backlog {
                let afresh = Instant::now() + self.lane.link.dialer.timeout;
                jobs.iter_mut()
                    .for_each(|job| job.deadline = job.deadline.max(afresh));
            }
            is_backlog = self.lane.flush(jobs).await && has_more;
        }
    }
}

impl Drop for Flusher {
    /// When the runtime shuts down, callers on other runtimes must not wait for ever.
    fn drop(&mut self) {
        if !self.resigned {
            let _abandoned = std::mem::take(&mut *self.lane.queue.lock());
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
