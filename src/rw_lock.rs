use crate::Lock;

/// A lock for any number of readers or for one writer. Each side is an ordinary [`Lock`].
///
/// An [`Owner`](crate::Owner) that writes may also read, and downgrades by releasing its write
/// guard. A reader cannot upgrade: its write waits for its own read.
///
/// As in `tokio::sync`, a waiting writer keeps new readers out, so a task that reads twice must do
/// it as one owner. Java's readers are let in regardless.
///
/// Java's readers can cut the lock's TTL back to their `lockWatchdogTimeout`. That must be no shorter
/// than this client's watchdog timeout, or the key can expire under a reader that has not been told.
///
/// ```no_run
/// # async fn example(client: redisson_locks::Client) -> redisson_locks::Result<()> {
/// let (prices, owner) = (client.rw_lock("prices"), redisson_locks::Owner::new());
/// let writing = prices.writer().owned_by(&owner).lock().await?;
/// let reading = prices.reader().owned_by(&owner).lock().await?;
/// writing.unlock().await?; // others may read now, but not write
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a handle locks nothing until it is asked to"]
pub struct RwLock {
    pub(crate) reader: Lock,
    pub(crate) writer: Lock,
}

impl RwLock {
    /// The side that is shared with other readers: Java's `readLock()`.
    pub fn reader(&self) -> Lock {
        self.reader.clone()
    }

    /// The side that excludes everyone else: Java's `writeLock()`.
    pub fn writer(&self) -> Lock {
        self.writer.clone()
    }
}
