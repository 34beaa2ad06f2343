//! What the Java tests share.

use redisson_locks::{Client, Error, Guard, Result};
use std::time::Duration;
use testkit::{
    JavaClient, JavaConfig, JavaLock, JavaPeer, PATIENCE, Redis, Relay, eventually, within,
};

/// Longer than any test waits, so that no waiter is rescued by an expiry.
pub const LONG_LEASE: Duration = Duration::from_secs(120);

/// Shorter than the five seconds after which a Rust waiter would look again without a message.
pub const BEFORE_THE_POLL: Duration = Duration::from_secs(3);

/// A server with one client in each language, each behind a relay that shows what it sends.
pub struct Pair {
    pub rust: Client,
    pub java: JavaClient,
    pub rust_relay: Relay,
    pub java_relay: Relay,
    pub redis: Redis,
}

impl Pair {
    pub async fn start() -> Self {
        Self::with_watchdog(LONG_LEASE).await
    }

    pub async fn with_watchdog(timeout: Duration) -> Self {
        // A container would take more CPU than most of these tests do.
        let (redis, peer) = tokio::join!(Redis::builder().local().start(), JavaPeer::shared());
        let (rust_relay, java_relay) = (Relay::to(&redis), Relay::to(&redis));
        let config = JavaConfig::single(&redis).address(&java_relay.url());
        let java = peer.connect(&config.watchdog_timeout(timeout)).await;
        let rust = Client::builder(rust_relay.url()).watchdog_timeout(timeout);
        let rust = rust.connect().await.unwrap();
        Self {
            rust,
            java,
            rust_relay,
            java_relay,
            redis,
        }
    }
}

pub fn is_busy<T>(attempt: Result<T>) -> bool {
    matches!(attempt, Err(Error::Busy { .. }))
}

/// Waits until the client behind `relay` has subscribed for `name` and made the attempt that follows.
/// From then on, only a message wakes it early.
pub async fn asleep(relay: &Relay, name: &str) {
    eventually("the waiter has subscribed and tried again", async || {
        let requests = relay.requests().into_iter();
        requests
            .filter(|request| request.contains(name))
            .skip_while(|request| !request.is("SUBSCRIBE"))
            .any(|request| request.is_script())
    })
    .await;
}

/// [`contend_at`] a key of the pair's own server.
pub async fn contend(
    store: &Pair,
    java_lock: &JavaLock,
    rust_lock: impl AsyncFn() -> Result<Guard>,
    changes: usize,
) {
    contend_at(
        (&store.java, &store.redis, "turns"),
        java_lock,
        rust_lock,
        changes,
    )
    .await;
}

/// Has both languages take one lock in tight loops until it has changed sides `changes` times.
/// Each hold reads the text at `key` and writes it back one mark longer, so holds that overlap lose a mark.
pub async fn contend_at(
    (java, master, key): (&JavaClient, &Redis, &str),
    java_lock: &JavaLock,
    rust_lock: impl AsyncFn() -> Result<Guard>,
    changes: usize,
) {
    let java_turns = java_lock.take_turns(java, key, "j");
    let mut rust_turns = 0;
    let marks = within(3 * PATIENCE, "neither side is shut out", async {
        loop {
            let guard = rust_lock().await.unwrap();
            let marks: Option<String> = master.query(&["GET", key]).await;
            let mut marks = marks.unwrap_or_default() + "r";
            rust_turns += 1;
            let done = marks.matches("jr").count() + marks.matches("rj").count() >= changes;
            marks.extend(done.then_some('.'));
            master.run(&["SET", key, &marks]).await;
            guard.unlock().await.unwrap();
            if done {
                return marks;
            }
        }
    })
    .await;
    assert_eq!(
        marks.matches('r').count(),
        rust_turns,
        "a Rust hold was overlapped"
    );
    assert_eq!(
        marks.matches('j').count() as i64,
        java_turns.await,
        "a Java hold was overlapped"
    );
}
