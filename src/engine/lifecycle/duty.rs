//! What a client has begun and must finish.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::engine::registry::{Registered, Registry};
use crate::engine::signal::until;

type ReleasesRef = Arc<Registered<Arc<str>, Releases>>;

#[derive(Default)]
pub(in crate::engine) struct Duties {
    all: TaskTracker,
    releases: Registry<Arc<str>, Releases>,
}

/// One line of the ledger, until it is dropped.
pub(in crate::engine) struct Duty {
    _token: TaskTrackerToken,
    release: Option<(ReleasesRef, u64)>,
}

/// The unfinished releases of one name, numbered in the order in which they began.
#[derive(Default)]
struct Releases {
    tickets: Mutex<(u64, BTreeSet<u64>)>,
    finished: Notify,
}

impl Duties {
    pub(in crate::engine) fn enter(&self) -> Duty {
        Duty {
            _token: self.all.token(),
            release: None,
        }
    }

    pub(in crate::engine) fn enter_release(&self, name: &Arc<str>) -> Duty {
        let releases = self.releases.get_or_create(name.clone());
        let ticket = {
            let (last, open) = &mut *releases.tickets.lock();
            *last += 1;
            open.insert(*last);
            *last
        };
        Duty {
            _token: self.all.token(),
            release: Some((releases, ticket)),
        }
    }

    /// Releases that begin meanwhile are not waited for, or a stream of readers would never end.
    pub(in crate::engine) fn releases_finished(
        &self,
        name: &str,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let releases = self.releases.get(name)?;
        let last = releases.tickets.lock().0;
        Some(async move {
            let are_done = || releases.tickets.lock().1.range(..=last).next().is_none();
            until(&releases.finished, are_done).await;
        })
    }

    pub(super) async fn finished(&self) {
        self.all.close();
        // `wait` also ends for a moment at zero that has passed by the time it is polled.
        while !self.all.is_empty() {
            self.all.wait().await;
        }
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if let Some((releases, ticket)) = &self.release {
            releases.tickets.lock().1.remove(ticket);
            releases.finished.notify_waiters();
        }
    }
}

/// Work that runs in its caller's future, which is fastest, and moves to a task if that is dropped.
pub(crate) struct SeenThrough<T: Send + 'static> {
    /// The duty outlasts an output that nobody takes, whose drop may begin a release.
    pub(super) work: Option<(BoxFuture<'static, T>, Duty)>,
    pub(super) runtime: Handle,
}

impl<T: Send> Future for SeenThrough<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Some((work, _)) = &mut self.work else {
            return Poll::Pending;
        };
        let output = ready!(work.as_mut().poll(cx));
        self.work = None;
        Poll::Ready(output)
    }
}

impl<T: Send> Drop for SeenThrough<T> {
    fn drop(&mut self) {
        if let Some((work, duty)) = self.work.take() {
            self.runtime.spawn(async {
                drop(work.await);
                drop(duty);
            });
        }
    }
}
