//! One face for both versions, so that each test runs in both directions.

#![expect(clippy::duplicate_mod, reason = "one adapter fits both versions")]

use std::time::Duration;

use futures_util::future::BoxFuture;
use testkit::Redis;

#[path = "."]
mod released {
    use released_locks as library;
    pub mod adapter;
}

#[path = "."]
mod today {
    use redisson_locks as library;
    pub mod adapter;
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Version {
    Released,
    Today,
}

pub const BOTH_WAYS: [[Version; 2]; 2] = [
    [Version::Released, Version::Today],
    [Version::Today, Version::Released],
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Mutex,
    NonReentrant,
    Spin,
    Fair,
    NonReentrantFair,
    Fenced,
    Reader,
    Writer,
    Group(&'static [&'static str]),
    SetNx,
    /// So many of [`PERMITS`].
    Permits(u32),
    ExpirablePermits(u32),
    /// To take it is to set the latch, and to release it is to count that down.
    ShutLatch,
    /// To take it is to wait until the latch is open.
    OpenLatch,
    /// MultiLocks: of the name and another, and of the name on all masters or on most.
    TwoNames,
    AllMasters,
    Majority,
    FencedOnAllMasters,
}

/// How many permits a semaphore has in all.
pub const PERMITS: u32 = 3;

/// A process, with a client of each master. Any error but `Busy` is a panic.
pub trait Party: Send + Sync {
    /// `None` is `Busy`.
    fn take(&self, kind: Kind, name: &str, wait: Duration) -> BoxFuture<'static, Option<Hold>>;

    /// All that both versions can tell of it, in words that do not depend on the version.
    fn describe(&self, kind: Kind, name: &str) -> BoxFuture<'static, String>;

    /// The same for every lock that can be found.
    fn describe_all(&self) -> BoxFuture<'static, Vec<String>>;

    /// Frees what another holds, and says whether it was held.
    fn force(&self, kind: Kind, name: &str, hold: &Hold) -> BoxFuture<'static, bool>;

    fn id(&self) -> &str;
}

pub type Hold = Box<dyn Held>;

pub trait Held: Send {
    fn release(self: Box<Self>) -> BoxFuture<'static, ()>;

    fn reenter(&self) -> BoxFuture<'static, Hold> {
        panic!("only a lock is re-entered")
    }

    fn token(&self) -> Option<u64> {
        None
    }

    fn permit_ids(&self) -> Vec<String> {
        Vec::new()
    }
}

impl dyn Party {
    pub async fn try_take(&self, kind: Kind, name: &str) -> Option<Hold> {
        self.take(kind, name, Duration::ZERO).await
    }

    pub async fn take_free(&self, kind: Kind, name: &str) -> Hold {
        let hold = self.try_take(kind, name).await;
        hold.unwrap_or_else(|| panic!("{kind:?} {name} is not free"))
    }
}

impl Version {
    /// With the default settings.
    pub async fn on(self, masters: &[Redis]) -> Box<dyn Party> {
        let urls = Vec::from_iter(masters.iter().map(|master| master.url()));
        self.connect(&urls, None).await
    }

    /// `timeout` replaces the watchdog's and the fair lock's.
    pub async fn connect(self, urls: &[String], timeout: Option<Duration>) -> Box<dyn Party> {
        match self {
            Self::Released => released::adapter::connect(urls, timeout).await,
            Self::Today => today::adapter::connect(urls, timeout).await,
        }
    }
}
