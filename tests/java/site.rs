//! One server and one cluster, which the tests that run at the same time share under names of their own.

use crate::support::{BEFORE_THE_POLL, LONG_LEASE};
use redisson_locks::{Client, Result};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;
use testkit::{
    Call, Cluster, FromJava, JavaClient, JavaConfig, JavaPeer, Redis, eventually, throughout,
    within,
};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

/// Time enough for the attempt that follows a subscription.
const SETTLING: Duration = Duration::from_millis(200);

enum Servers {
    One(Box<Redis>),
    Cluster(Cluster),
}

impl Servers {
    fn nodes(&self) -> &[Redis] {
        match self {
            Self::One(redis) => std::slice::from_ref(&**redis),
            Self::Cluster(cluster) => cluster.nodes(),
        }
    }

    async fn java(&self, watchdog: Duration) -> JavaClient {
        let config = match self {
            Self::One(redis) => JavaConfig::single(redis),
            Self::Cluster(cluster) => JavaConfig::cluster(cluster),
        };
        let config = config.string_codec().watchdog_timeout(watchdog);
        JavaPeer::shared().await.connect(&config).await
    }

    async fn rust(&self, watchdog: Duration) -> Client {
        let url = match self {
            Self::One(redis) => redis.url(),
            Self::Cluster(cluster) => format!("redis-cluster://{}", cluster.nodes()[0].address()),
        };
        let builder = Client::builder(url).response_timeout(Duration::from_secs(10));
        builder.watchdog_timeout(watchdog).connect().await.unwrap()
    }
}

struct Deployment {
    java: JavaClient,
    servers: Servers,
}

impl Deployment {
    /// The last test to use it stops it.
    async fn shared(is_cluster: bool) -> Arc<Self> {
        static RUNNING: [Mutex<Weak<Deployment>>; 2] = [const { Mutex::const_new(Weak::new()) }; 2];
        let mut running = RUNNING[usize::from(is_cluster)].lock().await;
        if let Some(deployment) = running.upgrade() {
            return deployment;
        }
        let servers = if is_cluster {
            Servers::Cluster(
                Cluster::builder()
                    .node_timeout(Duration::from_secs(15))
                    .start()
                    .await,
            )
        } else {
            Servers::One(Box::new(Redis::start().await))
        };
        let java = servers.java(LONG_LEASE).await;
        let deployment = Arc::new(Self { java, servers });
        *running = Arc::downgrade(&deployment);
        deployment
    }
}

/// A client in each language, and a name that no other test uses.
pub struct Site {
    pub rust: Client,
    pub java: JavaClient,
    pub name: String,
    deployment: Arc<Deployment>,
}

impl Site {
    pub async fn one_server() -> Self {
        Self::on(Deployment::shared(false).await).await
    }

    /// Runs `test` on one server and on a cluster at once.
    pub async fn each(test: impl AsyncFn(Self)) {
        let (one, cluster) = tokio::join!(Deployment::shared(false), Deployment::shared(true));
        let run =
            async |deployment: &Arc<Deployment>| test(Self::on(deployment.clone()).await).await;
        tokio::join!(run(&one), run(&cluster));
    }

    async fn on(deployment: Arc<Deployment>) -> Self {
        let layout = match deployment.servers {
            Servers::One(_) => "server",
            Servers::Cluster(_) => "cluster",
        };
        let test = thread::current().name().unwrap().to_owned();
        Self {
            rust: deployment.servers.rust(LONG_LEASE).await,
            java: deployment.java.on_thread(&test),
            name: format!("<{test} on a {layout}>"),
            deployment,
        }
    }

    /// The same site, with new clients that have this watchdog timeout.
    pub async fn with_watchdogs(self, timeout: Duration) -> Self {
        let servers = &self.deployment.servers;
        let (rust, java) = tokio::join!(servers.rust(timeout), servers.java(timeout));
        Self { rust, java, ..self }
    }

    /// The client of another Rust process.
    pub async fn other_rust(&self) -> Client {
        self.deployment.servers.rust(LONG_LEASE).await
    }

    /// The server that has the site's name.
    pub async fn master(&self) -> &Redis {
        match &self.deployment.servers {
            Servers::One(redis) => redis,
            Servers::Cluster(cluster) => cluster.owner(&self.name).await,
        }
    }

    /// Returns once a Java call listens on a channel of the site's name, and has gone on waiting.
    pub async fn java_asleep<T: FromJava>(&self, call: Call<T>) -> Call<T> {
        self.subscribed().await;
        keeps_waiting(|| call.is_finished()).await;
        call
    }

    /// Starts a Rust wait, and returns as [`java_asleep`](Self::java_asleep) does.
    pub async fn rust_asleep<T: Send + 'static>(
        &self,
        wait: impl Future<Output = Result<T>> + Send + 'static,
    ) -> JoinHandle<Result<T>> {
        let waiter = tokio::spawn(wait);
        self.subscribed().await;
        keeps_waiting(|| waiter.is_finished()).await;
        waiter
    }

    async fn subscribed(&self) {
        eventually(
            &format!("a waiter subscribes to {}", self.name),
            async || {
                let pattern = format!("*{}*", self.name);
                for node in self.deployment.servers.nodes() {
                    // Servers before Redis 7 refuse the second.
                    for listing in ["CHANNELS", "SHARDCHANNELS"] {
                        let channels = node
                            .try_query::<Vec<String>>(&["PUBSUB", listing, &pattern])
                            .await;
                        if channels.is_ok_and(|channels| !channels.is_empty()) {
                            return true;
                        }
                    }
                }
                false
            },
        )
        .await;
    }
}

pub async fn keeps_waiting(is_finished: impl Fn() -> bool) {
    throughout(SETTLING, "the waiter waits", async || !is_finished()).await;
}

/// The prize of a Rust waiter, which must not have needed its next look.
pub async fn woken<T>(waiter: JoinHandle<Result<T>>) -> T {
    let prize = within(BEFORE_THE_POLL, "the message wakes Rust", waiter).await;
    prize.unwrap().unwrap()
}
