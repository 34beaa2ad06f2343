//! The releases that a client has begun and not finished. An acquire waits for those of its name,
//! so that `drop(guard)` followed by `try_lock` finds the lock free.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Engine;
use super::registry::Registered;
use crate::transport::{Failure, FailureKind};

#[derive(Default)]
pub(super) struct Releases {
    /// In the order in which they began.
    tickets: Mutex<Vec<u64>>,
    finished: Notify,
}

/// Marks a release as pending until it is dropped.
pub(super) struct PendingRelease {
    releases: Arc<Registered<Arc<str>, Releases>>,
    ticket: u64,
    _unfinished: TaskTrackerToken,
}

impl Engine {
    pub(super) fn begin_release(&self, name: &Arc<str>) -> PendingRelease {
        let releases = self.releases.get_or_create(name.clone());
        let mut tickets = releases.tickets.lock();
        let ticket = self.draw_number();
        tickets.push(ticket);
        drop(tickets);
        PendingRelease {
            releases,
            ticket,
            _unfinished: self.unfinished.token(),
        }
    }

    /// Releases that begin meanwhile are not waited for, or a stream of readers would never end.
    pub(super) async fn releases_finished(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let Some(releases) = self.releases.get(name) else {
            return Ok(());
        };
        let Some(last) = releases.tickets.lock().last().copied() else {
            return Ok(());
        };
        loop {
            let finished = releases.finished.notified();
            if releases
                .tickets
                .lock()
                .first()
                .is_none_or(|first| *first > last)
            {
                return Ok(());
            }
            let stuck = |_| {
                self.failure(
                    FailureKind::Unavailable,
                    "timed out behind a release that Redis has not answered",
                )
            };
            Box::pin(timeout_at(deadline, finished))
                .await
                .map_err(stuck)?;
        }
    }
}

impl Drop for PendingRelease {
    fn drop(&mut self) {
        self.releases
            .tickets
            .lock()
            .retain(|ticket| *ticket != self.ticket);
        self.releases.finished.notify_waiters();
    }
}
