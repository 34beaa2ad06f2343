//! Waiting for conditions.

use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// How long to wait for something that must happen. Generous, because only failing tests spend it.
pub const PATIENCE: Duration = Duration::from_secs(30);

const SHORTEST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(100);
const QUIET: Duration = Duration::from_millis(250);

/// Polls until `condition` is true, and panics after [`PATIENCE`].
///
/// ```no_run
/// # async fn example(redis: testkit::Redis) {
/// testkit::eventually("the key expires", async || !redis.exists("order").await).await;
/// # }
/// ```
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(PATIENCE, what, condition).await;
}

/// Polls until `condition` is true, and panics after `limit`.
pub async fn eventually_within(
    limit: Duration,
    what: &str,
    mut condition: impl AsyncFnMut() -> bool,
) {
    let start = Instant::now();
    within(limit, what, async {
        while !condition().await {
            // Most polls open a connection, which takes CPU from whatever a long wait is for.
            sleep((start.elapsed() / 10).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
        }
    })
    .await;
}

/// Polls for the whole of `period`, and panics as soon as `condition` is false.
pub async fn throughout(period: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(
            condition().await,
            "no longer true after {elapsed:?}: {what}"
        );
        if elapsed >= period {
            return;
        }
        sleep(period / 50).await;
    }
}

/// Waits until `count` stays the same for a while, as that of a server's scripts does once its
/// waiters sleep.
pub async fn settled<T: PartialEq>(what: &str, mut count: impl AsyncFnMut() -> T) {
    within(PATIENCE, what, async {
        let mut before = count().await;
        loop {
            sleep(QUIET).await;
            let after = count().await;
            if after == before {
                return;
            }
            before = after;
        }
    })
    .await;
}

/// Awaits `future`, and panics after `limit`.
pub async fn within<T>(limit: Duration, what: &str, future: impl Future<Output = T>) -> T {
    timeout(limit, future)
        .await
        .unwrap_or_else(|_| panic!("waited {limit:?} in vain: {what}"))
}

/// Runs `work` off the runtime, so that a client under test keeps renewing meanwhile.
pub(crate) async fn unblocked<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
