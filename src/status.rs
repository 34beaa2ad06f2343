use std::fmt;
use std::time::Duration;

/// What the master had for a lock at one moment. It may have changed by the time that it is read.
///
/// ```no_run
/// # async fn example(lock: redisson_locks::Lock) -> redisson_locks::Result<()> {
/// let status = lock.inspect().await?;
/// for holder in &status.holders {
///     println!("{} holds it {} times, for {:?} more", holder.owner, holder.count, status.ttl);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockStatus {
    /// The lock's key in Redis.
    pub key: String,
    /// The holders, Rust and Java alike: a writer first, and then by owner.
    pub holders: Vec<Holder>,
    /// The time until the lock expires, unless it is free or never does.
    pub ttl: Option<Duration>,
}

/// One holder of a lock.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// `<client id>:<number>`. The number is a thread id in Java, and is new for each hold in Rust.
    /// For a SET NX lock this is the key's value.
    pub owner: String,
    /// How often it has entered. A SET NX lock stores no count, and gives 1.
    pub count: u64,
    /// In what way it holds the lock.
    pub access: Access,
}

/// How a [`Holder`] holds a lock. It displays as `exclusive`, `write` or `read`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// As any kind but a read-write lock.
    Exclusive,
    /// As the writer of a read-write lock.
    Write,
    /// As a reader of a read-write lock.
    Read,
}

impl LockStatus {
    pub(crate) fn new(key: &str, ttl: Option<Duration>, mut holders: Vec<Holder>) -> Self {
        holders.sort_by_cached_key(|holder| (holder.access == Access::Read, holder.owner.clone()));
        Self {
            key: key.into(),
            ttl: ttl.filter(|_| !holders.is_empty()),
            holders,
        }
    }

    /// Whether anyone held the lock.
    pub fn is_locked(&self) -> bool {
        !self.holders.is_empty()
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exclusive => "exclusive",
            Self::Write => "write",
            Self::Read => "read",
        })
    }
}
