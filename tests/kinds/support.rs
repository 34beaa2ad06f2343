//! Clients, waiters and assertions that the suites share.

use std::sync::{Arc, Weak};
use std::time::Duration;

use redisson_locks::{Client, ClientBuilder};
use testkit::{Cluster, Redis, eventually, settled, throughout, within};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::backend::{Master, Url};

/// The watchdog timeout of a [`brisk`] client. A hold survives a renewal that is two seconds late.
pub const WATCHDOG: Duration = ms(3000);

/// By then a [`brisk`] client's hold has been renewed, or has ended.
pub const PAST_A_LEASE: Duration = ms(3500);
/// A lease that outlasts every wait in a test, so that a key which goes was released.
pub const LONG: Duration = Duration::from_secs(120);
/// Less than the five seconds after which a waiter looks again without being woken.
pub const PROMPTLY: Duration = Duration::from_secs(3);

/// Asserts that a result is the given variant of `Error`.
macro_rules! assert_fails {
    ($result:expr, $variant:ident) => {
        match $result {
            Err(redisson_locks::Error::$variant { .. }) => {}
            other => panic!("expected {}, got {other:?}", stringify!($variant)),
        }
    };
}
pub(crate) use assert_fails;

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn builder(url: impl Into<Url>) -> ClientBuilder {
    url.into()
        .builder()
        .watchdog_timeout(LONG)
        .response_timeout(Duration::from_secs(10))
}

/// A client that neither renews nor lets a hold expire during a test.
pub async fn steady(url: impl Into<Url>) -> Client {
    builder(url).connect().await.unwrap()
}

/// A client whose holds end within [`WATCHDOG`] unless they are renewed.
pub async fn brisk(url: impl Into<Url>) -> Client {
    builder(url)
        .watchdog_timeout(WATCHDOG)
        .connect()
        .await
        .unwrap()
}

/// A server and two [`steady`] clients of it. The server is a local process, since a container would
/// take more CPU than most of these tests do.
pub async fn two_clients() -> (Redis, Client, Client) {
    let redis = Redis::builder().local().start().await;
    let (a, b) = (steady(redis.url()).await, steady(redis.url()).await);
    (redis, a, b)
}

/// The same in memory, for a test on the paused clock.
pub async fn two_clients_in_memory() -> (Master, Client, Client) {
    let master = Master::in_memory();
    let (a, b) = (steady(master.url()).await, steady(master.url()).await);
    (master, a, b)
}

/// One cluster for the tests that run at the same time. The last of them to end stops it.
pub async fn shared_cluster() -> Arc<Cluster> {
    static RUNNING: Mutex<Weak<Cluster>> = Mutex::const_new(Weak::new());
    let mut running = RUNNING.lock().await;
    if let Some(cluster) = running.upgrade() {
        return cluster;
    }
    let options = Cluster::builder().node_timeout(Duration::from_secs(15));
    let cluster = Arc::new(options.start().await);
    *running = Arc::downgrade(&cluster);
    cluster
}

pub fn cluster_url(cluster: &Cluster) -> String {
    format!("redis-cluster://{}", cluster.nodes()[0].address())
}

/// A wait that runs in a task of its own.
pub struct Waiter<T>(JoinHandle<redisson_locks::Result<T>>);

impl<T: Send + 'static> Waiter<T> {
    pub fn start(wait: impl Future<Output = redisson_locks::Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(wait))
    }

    /// Starts a wait and sees that it is kept waiting.
    pub async fn blocked(
        wait: impl Future<Output = redisson_locks::Result<T>> + Send + 'static,
    ) -> Self {
        let waiter = Self::start(wait);
        waiter.keeps_waiting().await;
        waiter
    }

    pub async fn keeps_waiting(&self) {
        throughout(ms(200), "the waiter waits", async || !self.0.is_finished()).await;
    }

    pub async fn wins_promptly(self) -> T {
        self.wins_within(PROMPTLY).await
    }

    pub async fn wins_within(self, limit: Duration) -> T {
        within(limit, "the waiter wins", self.0)
            .await
            .unwrap()
            .unwrap()
    }

    pub async fn cancel(self) {
        self.0.abort();
        assert!(self.0.await.is_err_and(|error| error.is_cancelled()));
    }
}

/// Sees that the one waiter of `redis` subscribes, and then stops asking.
pub async fn falls_quiet(redis: &Redis) {
    eventually("the waiter subscribes", async || {
        !redis.channels().await.is_empty()
    })
    .await;
    settled("the waiter falls quiet", async || {
        redis.script_calls().await
    })
    .await;
}
