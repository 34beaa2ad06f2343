use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Engine;

/// Work that runs in its caller's future, which is fastest, and moves to a task if that is dropped.
pub(crate) struct Detached<T: Send + 'static> {
    /// The token outlasts an output that nobody takes, whose drop may begin a release.
    work: Option<(BoxFuture<'static, T>, TaskTrackerToken)>,
    runtime: Handle,
}

impl Engine {
    pub(super) fn detached<T: Send>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Detached<T> {
        Detached {
            work: Some((Box::pin(work), self.unfinished.token())),
            runtime: self.runtime.clone(),
        }
    }
}

impl<T: Send> Future for Detached<T> {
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

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        if let Some((work, unfinished)) = self.work.take() {
            self.runtime.spawn(async {
                drop(work.await);
                drop(unfinished);
            });
        }
    }
}
