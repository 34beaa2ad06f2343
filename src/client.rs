use std::fmt;
use std::sync::Arc;

use crate::engine::{Engine, Target};
use crate::protocol::{Primitive, mutex};
use crate::transport::Deployment;
use crate::{ClientBuilder, Error, Lock, Result};

/// A connection to one Redis deployment, and the maker of its locks.
///
/// Clones share the connections, the watchdog and the queues of waiters, so a process needs only
/// one client for each deployment. Locks and guards keep it alive; the last to go finishes the
/// pending releases and closes the sockets.
///
/// A lock's name is its key in Redis, and may be any text of 1 to 4,096 bytes. Making a lock does no
/// I/O, so a name that cannot be used is reported by the lock's first operation.
///
/// ```no_run
/// # async fn example() -> redisson_locks::Result<()> {
/// let client = redisson_locks::Client::connect("redis://127.0.0.1:6379").await?;
/// let guard = client.mutex("order:7").lock().await?;
/// guard.unlock().await?;
/// client.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(crate) engine: Arc<Engine>,
}

impl Client {
    /// Connects with the default settings. See [`builder`](Self::builder) for the URLs.
    ///
    /// # Errors
    ///
    /// As for [`ClientBuilder::connect`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// Begins a client with settings of its own.
    ///
    /// | Deployment | URL |
    /// |---|---|
    /// | One server | `redis://[[user]:password@]host[:port][/database]` |
    /// | A Unix socket | `redis+unix:///path[?db=database]` |
    /// | Sentinel | `redis-sentinel://host[:port][/database]?sentinelServiceName=name[&node=host:port]…` |
    /// | Cluster | `redis-cluster://host[:port][?node=host:port]…` |
    ///
    /// `rediss` in place of `redis` asks for TLS, which needs the feature `tls`. `valkey` and
    /// `valkeys` mean the same. Sentinels get no credentials but `sentinelUsername` and
    /// `sentinelPassword`. Special characters in a password must be percent-encoded.
    pub fn builder(url: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder::new(Deployment::from_url(url.as_ref()).map_err(Error::invalid))
    }

    /// The reentrant lock: Java's `getLock(name)`.
    pub fn mutex(&self, name: impl Into<String>) -> Lock {
        self.lock_of(mutex::Mutex {
            name: self.key(name),
            kind: &mutex::REENTRANT,
        })
    }

    /// The UUID with which every [`Holder::owner`](crate::Holder::owner) of this client begins.
    pub fn id(&self) -> &str {
        &self.engine.id
    }

    /// Wakes the waiters with [`Error::Closed`], tells every live guard that it is lost, finishes
    /// the pending releases and closes the sockets. It acts on all clones, and takes at most three
    /// response timeouts.
    ///
    /// A lock whose guard is alive is not freed, because its work may still be running. It is no
    /// longer renewed, and the guard can still release it.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the client is closed; pending releases go on in the background.
    pub async fn close(&self) {
        self.engine.close().await;
    }

    fn key(&self, name: impl Into<String>) -> Arc<str> {
        name.into().into()
    }

    fn lock_of(&self, primitive: impl Primitive + 'static) -> Lock {
        Lock::new(Target {
            engine: self.engine.clone(),
            primitive: Arc::new(primitive),
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = self.engine.transport.layout().to_string();
        f.debug_struct("Client")
            .field("id", &self.id())
            .field("server", &server)
            .finish_non_exhaustive()
    }
}
