//! Timers for requests. One whose caller goes is finished by a task on the client's runtime, and the
//! caller's runtime may end meanwhile. A tokio timer stays with the runtime that made it, and would then
//! panic. These belong to whichever runtime has polled them last.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::time::{self, Instant};

pub(crate) async fn sleep_until(deadline: Instant) {
    let mut timer = pin!(time::sleep_until(deadline));
    poll_fn(|cx| {
        // With tokio's alternative timers, a new one is never ready at once. The clock is asked too,
        // since a runtime that ends marks its timers as elapsed.
        if timer.is_elapsed() && Instant::now() >= deadline {
            return Poll::Ready(());
        }
        timer.set(time::sleep_until(deadline));
        timer.as_mut().poll(cx)
    })
    .await;
}

/// `None` if the deadline comes first.
pub(super) async fn timeout_at<F: Future>(deadline: Instant, work: F) -> Option<F::Output> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = sleep_until(deadline) => None,
    }
}
