use std::time::Duration;

use crate::protocol::Holders;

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
    /// The holders, Rust and Java alike, sorted by owner.
    pub holders: Vec<Holder>,
    /// The time until the lock expires, unless it is free or never does.
    pub ttl: Option<Duration>,
}

/// One holder of a lock.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// `<client id>:<number>`. The number is a thread id in Java, and is new for each hold in Rust.
    pub owner: String,
    /// How often it has entered.
    pub count: u64,
}

impl LockStatus {
    /// Whether anyone held the lock.
    pub fn is_locked(&self) -> bool {
        !self.holders.is_empty()
    }

    /// `None` if the key holds something other than counts.
    pub(crate) fn new(Holders { ttl, counts }: Holders) -> Option<Self> {
        let holders = counts.into_iter().map(|(owner, count)| {
            Some(Holder {
                owner,
                count: count?,
            })
        });
        let mut holders = holders.collect::<Option<Vec<_>>>()?;
        holders.sort_by(|a, b| a.owner.cmp(&b.owner));
        Some(Self {
            ttl: ttl.filter(|_| !holders.is_empty()),
            holders,
        })
    }
}
