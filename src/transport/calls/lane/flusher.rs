//! The task that empties a lane's queue, and when it does.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::select;
use tokio::task::yield_now;
use tokio::time::Instant;

use super::{Job, Lane};

/// The room that an empty queue keeps.
const SPARE_ROOM: usize = 64;
/// Smaller ones cost client and server more in system calls than they gain by working side by side.
const SMALLEST_EARLY_FLUSH: usize = 24;
/// How many requests leave together where flushes go one at a time, so that each is answered in time.
const MAX_FLUSH: usize = 1024;

impl Lane {
    pub(in crate::transport) fn submit(self: &Arc<Self>, jobs: impl IntoIterator<Item = Job>) {
        let mut queue = self.queue.lock();
        queue.jobs.extend(jobs);
        if self.is_worth_a_call(queue.jobs.len()) {
            self.filled.notify_waiters();
        }
        if !std::mem::replace(&mut queue.has_flusher, true) {
            drop(queue);
            let flusher = Flusher {
                lane: self.clone(),
                resigned: false,
            };
            self.link.runtime.spawn(flusher.run());
        }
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
            self.lane.company().await;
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
