//! Who sends a lane's requests: a task, or a caller that has the lane to itself.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker};

use futures_util::future::{BoxFuture, select};
use parking_lot::Mutex;
use tokio::task::yield_now;
use tokio::time::Instant;

use super::{Job, Lane};
use crate::transport::Outcome;

/// The room that an empty queue keeps.
const SPARE_ROOM: usize = 64;
/// Smaller ones cost client and server more in system calls than they gain by working side by side.
const SMALLEST_EARLY_FLUSH: usize = 24;
/// How many requests leave together where flushes go one at a time, so that each is answered in time.
const MAX_FLUSH: usize = 1024;

/// A caller's own flush, until it has ended or a flusher has taken it over.
type OwnFlush = Arc<Mutex<Option<BoxFuture<'static, ()>>>>;

#[derive(Default)]
pub(super) enum Driver {
    #[default]
    Nobody,
    Caller(OwnFlush),
    Flusher,
}

impl Lane {
    /// Runs the job's flush in the caller's future if the lane is idle. A task in between would have
    /// tokio rouse another thread for each write.
    pub(super) async fn drive(
        self: &Arc<Self>,
        job: Job,
        outcome: impl Future<Output = Outcome>,
    ) -> Outcome {
        let Some(caller) = self.lend(job) else {
            return outcome.await;
        };
        let mut outcome = pin!(outcome);
        poll_fn(|cx| caller.poll(outcome.as_mut(), cx)).await
    }

    /// Queues the job instead if the lane is in use.
    fn lend<'a>(self: &'a Arc<Self>, job: Job) -> Option<Caller<'a>> {
        let mut queue = self.queue.lock();
        if !matches!(queue.driver, Driver::Nobody) {
            drop(queue);
            self.submit([job]);
            return None;
        }
        let lane = self.clone();
        let flush: OwnFlush = Arc::new(Mutex::new(Some(Box::pin(async move {
            lane.flush(vec![job]).await;
            let driver = &mut lane.queue.lock().driver;
            if matches!(driver, Driver::Caller(_)) {
                *driver = Driver::Nobody;
            }
        }))));
        queue.driver = Driver::Caller(flush.clone());
        Some(Caller { lane: self, flush })
    }

    /// Queues the jobs. A flusher takes over from a caller, whose future may never be polled again.
    pub(in crate::transport) fn submit(self: &Arc<Self>, jobs: impl IntoIterator<Item = Job>) {
        let mut queue = self.queue.lock();
        queue.jobs.extend(jobs);
        if self.is_worth_a_call(queue.jobs.len()) {
            self.filled.notify_waiters();
        }
        let begun = match std::mem::replace(&mut queue.driver, Driver::Flusher) {
            Driver::Nobody => None,
            Driver::Caller(flush) => Some(flush),
            Driver::Flusher => return,
        };
        drop(queue);
        let flusher = Flusher {
            lane: self.clone(),
            resigned: false,
        };
        self.link.runtime.spawn(flusher.run(begun));
    }

    /// Lets the tasks that were woken together with the first submitter add their requests, but only
    /// until there are enough. The server then works on those while the client makes the rest.
    async fn company(&self) {
        let filled = pin!(self.filled.notified());
        if !self.is_worth_a_call(self.queued()) {
            select(filled, pin!(yield_now())).await;
        }
    }

    /// The more a server has yet to answer, the less a small call gains.
    fn is_worth_a_call(&self, requests: usize) -> bool {
        requests >= SMALLEST_EARLY_FLUSH * self.calls_in_flight.load(Ordering::Relaxed).max(1)
    }
}

struct Caller<'a> {
    lane: &'a Arc<Lane>,
    flush: OwnFlush,
}

impl Caller<'_> {
    fn poll(
        &self,
        mut outcome: Pin<&mut impl Future<Output = Outcome>>,
        cx: &mut Context<'_>,
    ) -> Poll<Outcome> {
        // Takes the caller's waker back, or the flush would wake the task that it runs in.
        let answered = outcome
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
        if answered.is_ready() {
            return answered;
        }
        self.flush
            .lock()
            .take_if(|flush| flush.as_mut().poll(cx).is_ready());
        outcome.poll(cx)
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if self.flush.lock().is_some() {
            self.lane.submit([]);
        }
    }
}

/// The one task that may empty a lane's queue.
struct Flusher {
    lane: Arc<Lane>,
    resigned: bool,
}

impl Flusher {
    async fn run(mut self, begun: Option<OwnFlush>) {
        if let Some(flush) = begun.and_then(|flush| flush.lock().take()) {
            flush.await;
        }
        // Time spent in a queue that moves is not the server's silence, and must end in no timeout.
        let mut is_backlog = false;
        while !self.resigned {
            self.lane.company().await;
            let (mut jobs, has_more): (Vec<_>, _) = {
                let mut queue = self.lane.queue.lock();
                let is_serial = self.lane.replicas.is_some();
                self.resigned = !is_serial || queue.jobs.is_empty();
                if self.resigned {
                    queue.driver = Driver::Nobody;
                }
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;
    use tokio::runtime::Handle;

    use super::*;
    use crate::test_util::Server;
    use crate::transport::{Deployment, Request, Transport, TransportSettings, script};

    #[tokio::test(start_paused = true)]
    async fn the_flush_of_a_caller_that_has_gone_is_finished() {
        let server = Server::new();
        let (settings, _) = server.admit(TransportSettings::default());
        let deployment = Deployment::from_url("redis://127.0.0.1:1").unwrap();
        let transport = Transport::new(deployment, &settings, Handle::current()).unwrap();
        let renewal = Request::new(script!("mutex/renew.lua"), "job");
        let renewal = Arc::new(renewal.arg("field").number(1000).for_renewal());

        let call = transport.call(&renewal, transport.deadline());
        assert!(call.now_or_never().is_none());
        assert_eq!(Arc::strong_count(&renewal), 2);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(Arc::strong_count(&renewal), 1);
    }
}
