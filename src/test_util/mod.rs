//! An in-memory Redis, for unit tests of code that takes locks.
//!
//! A [`Server`] runs the library's own scripts, and its clients are ordinary [`Client`]s. It opens
//! no socket and starts no process or thread. Its keys expire by tokio's clock, so a test on the
//! paused clock lets a lease run out at once.
//!
//! ```
//! use redisson_locks::Error;
//! use redisson_locks::test_util::Server;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> redisson_locks::Result<()> {
//! // In a #[tokio::test(start_paused = true)]:
//! let server = Server::new();
//! let a = server.builder().connect().await?;
//! let b = server.builder().connect().await?;
//!
//! let guard = a.mutex("order:7").lock().await?;
//! assert!(matches!(b.mutex("order:7").try_lock().await, Err(Error::Busy { .. })));
//!
//! server.cut_off(&a);
//! let next = b.mutex("order:7").lock().await?; // 30 s later, by the paused clock
//! assert!(matches!(guard.check(), Err(Error::Lost { .. })));
//! next.unlock().await?;
//! # Ok(()) }
//! ```

mod commands;
mod keyspace;
mod lua;
mod network;
mod node;
mod value;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;

use self::network::Relay;
#[doc(hidden)]
pub use self::network::{Content, Fate, Packet};
use self::node::Node;
#[doc(hidden)]
pub use self::value::Value;
use crate::transport::{Address, Callback, Deployment, Layout, TransportSettings};
use crate::{Client, ClientBuilder};

/// One Redis server with no replicas, in memory. Clones are the same server, and each
/// [`new`](Self::new) one is an independent master for a [`MultiLock`](crate::MultiLock).
///
/// The [module](self) has an example.
#[derive(Clone)]
pub struct Server {
    node: Arc<Mutex<Node>>,
    /// What the packets of this handle's clients pass through.
    relay: Option<Relay>,
}

impl Server {
    /// An empty server.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self::numbered(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The settings for a client of this server, with the same defaults as for any other.
    pub fn builder(&self) -> ClientBuilder {
        let mut builder = ClientBuilder::new(Ok(Deployment {
            layout: Layout::Single(Address::Unix(self.node.lock().path().into())),
            credentials: None,
            database: 0,
            encrypted: false,
        }));
        builder.test_server = Some(self.clone());
        builder
    }

    /// Breaks the connections of `client` and refuses its new ones, until [`restore`](Self::restore).
    /// Its guards are lost just before their leases end.
    ///
    /// # Panics
    ///
    /// If `client` is not a client of this server.
    #[track_caller]
    pub fn cut_off(&self, client: &Client) {
        self.set_reachable(client, false);
    }

    /// Lets a client that was [cut off](Self::cut_off) connect again.
    ///
    /// # Panics
    ///
    /// If `client` is not a client of this server.
    #[track_caller]
    pub fn restore(&self, client: &Client) {
        self.set_reachable(client, true);
    }

    /// Restarts without its data: every key is gone and every connection breaks. As with a real
    /// server, a rival can then take a lock before its holder has been told.
    pub fn restart_empty(&self) {
        self.node.lock().restart_empty();
    }

    #[track_caller]
    fn set_reachable(&self, client: &Client, is_reachable: bool) {
        let is_known = self.node.lock().set_reachable(client.id(), is_reachable);
        assert!(is_known, "{client:?} is not a client of {self:?}");
    }

    /// Points the `settings` of a new client here, and gives that client its id.
    pub(crate) fn admit(&self, mut settings: TransportSettings) -> (TransportSettings, Arc<str>) {
        let id = self.node.lock().new_client();
        let (node, relay, client) = (self.node.clone(), self.relay.clone(), id.clone());
        settings.wire_maker = Some(Callback(Arc::new(move |address, inbox| {
            network::open(&node, &client, address, relay.clone(), inbox)
        })));
        (settings, id)
    }
}

/// For this crate's own tests. Any release may change them.
#[doc(hidden)]
impl Server {
    /// A server whose address and client ids depend on `number` alone, so that a run can be repeated.
    pub fn numbered(number: u64) -> Self {
        Self {
            node: Arc::new(Mutex::new(Node::new(number))),
            relay: None,
        }
    }

    /// The settings for `url`, with every address leading here. A [relay](Self::relayed) can then play
    /// the sentinels or the nodes of a cluster.
    pub fn builder_for(&self, url: &str) -> ClientBuilder {
        let mut builder = Client::builder(url);
        builder.test_server = Some(self.clone());
        builder
    }

    /// Runs a command at once, from no connection.
    pub fn command(&self, words: impl IntoIterator<Item: AsRef<[u8]>>) -> Value {
        let words = words.into_iter();
        let words = Vec::from_iter(words.map(|word| Bytes::copy_from_slice(word.as_ref())));
        self.node.lock().execute(None, &words)
    }

    /// The same server, by way of `decide`, which says what becomes of each packet of the new
    /// handle's clients. It must not call the server.
    pub fn relayed(&self, decide: impl FnMut(&Packet<'_>) -> Fate + Send + 'static) -> Self {
        Self {
            node: self.node.clone(),
            relay: Some(Arc::new(Mutex::new(decide))),
        }
    }

    /// Breaks the connections that have these numbers.
    pub fn disconnect(&self, connections: &[u64]) {
        let mut node = self.node.lock();
        node.disconnect(|number, _| connections.contains(&number));
    }

    /// Has `watch` see the channel and text of each message, even one that has no subscriber.
    pub fn watch_messages(&self, watch: impl FnMut(&[u8], &[u8]) + Send + 'static) {
        self.node.lock().watcher = Some(Box::new(watch));
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.node.lock().connections.len()
    }
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.node.lock().path();
        f.debug_tuple("Server").field(&path).finish()
    }
}
