use std::time::Duration;

use crate::Holder;
use crate::protocol::any::Holds;

/// A held lock that was recognised by its key alone.
///
/// That key is a hash in which every field is an owner, `<UUID>:<number>`, with a count, apart from
/// the `mode` of a read-write lock. Group and SET NX locks are not recognised.
///
/// ```no_run
/// # async fn example(client: redisson_locks::Client) -> redisson_locks::Result<()> {
/// for lock in client.find_locks("order:*").await? {
///     for (access, holder) in &lock.holders {
///         println!("{:?} is held by {} ({access:?})", lock.name, holder.owner);
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoundLock {
    /// The lock's key in Redis.
    pub name: String,
    /// The holders, Rust and Java alike: a writer first, and then by owner.
    pub holders: Vec<(Access, Holder)>,
    /// The time until the key expires, unless it never does.
    pub ttl: Option<Duration>,
}

/// How a [`FoundLock`] is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Access {
    /// As a reentrant, non-reentrant, fair, fenced or spin lock. Their keys look alike.
    Exclusive,
    /// As the writer of a read-write lock.
    Write,
    /// As a reader of a read-write lock.
    Read,
}

impl FoundLock {
    /// `None` if the lock is free.
    pub(crate) fn new(name: String, Holds { ttl, mut holders }: Holds) -> Option<Self> {
        holders.sort_by(|a, b| (a.0, &a.1.owner).cmp(&(b.0, &b.1.owner)));
        (!holders.is_empty()).then_some(Self { name, holders, ttl })
    }
}
