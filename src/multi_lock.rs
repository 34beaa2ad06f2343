use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::WaitDeadline;
use crate::engine::meter::{MULTI_LOCK, measured};
use crate::engine::multi::{Members, Rule, take};
use crate::run::run;
use crate::{Guard, Lock, Result};

/// Several locks that are taken as one: the same name on independent masters, so that a failover
/// cannot grant it twice, or different names that are needed together.
///
/// Once granted, a name stays held while at least half of its masters, rounded up, confirm it. Under
/// the watchdog, a master that comes back empty is locked again. The order of the members does not
/// matter. Their lease, minimum hold and owner, which must agree, are the MultiLock's. Members that
/// share a name but differ in kind, or in a group's values, count as different names, and cannot
/// share a master. Closing the client of any member fails an acquire, and loses a hold that has that member.
///
/// ```no_run
/// # use redisson_locks::{Client, MultiLock};
/// # async fn example(masters: Vec<Client>) -> redisson_locks::Result<()> {
/// let stock = MultiLock::all(masters.iter().map(|client| client.mutex("stock:42")))?;
/// let guard = stock.lock().await?;
/// guard.unlock().await?;
/// # Ok(()) }
/// ```
///
/// An order of several items, each listed once:
///
/// ```no_run
/// # use redisson_locks::{Client, MultiLock};
/// # async fn example(client: Client) -> redisson_locks::Result<()> {
/// let items = std::collections::BTreeSet::from(["item:7", "item:3", "item:7"]);
/// let guard = MultiLock::all(items.into_iter().map(|item| client.mutex(item)))?.lock().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a handle locks nothing until it is asked to"]
pub struct MultiLock {
    members: Arc<Members>,
}

impl MultiLock {
    /// A lock that needs every member: Java's `getMultiLock`. It cannot be taken while a master is
    /// down. A name that is on two or more independent masters outlives the failover of any one. A name
    /// on one master has no such margin, and the MultiLock is lost with any of its names.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::Error::InvalidInput) if there are no members, if one name is there
    /// twice on one master, or if the members differ in lease, in minimum hold, in owner or in
    /// being fenced.
    pub fn all(members: impl IntoIterator<Item = Lock>) -> Result<Self> {
        Self::new(Rule::All, members)
    }

    /// A lock that needs more than half of the members, reachable or not: Java's `RedissonRedLock`.
    /// It can be taken while a minority is down, but a bare majority has no margin for a failover.
    ///
    /// # Errors
    ///
    /// As for [`all`](Self::all), and if the members differ in name, in kind or in a group's values.
    pub fn majority(members: impl IntoIterator<Item = Lock>) -> Result<Self> {
        Self::new(Rule::Majority, members)
    }

    fn new(rule: Rule, members: impl IntoIterator<Item = Lock>) -> Result<Self> {
        Ok(Self {
            members: Members::new(rule, members.into_iter().map(|lock| lock.spec).collect())?,
        })
    }

    /// Waits for the lock for as long as it takes, runs `work` under it, and releases it, just as
    /// [`Lock::run`] does.
    ///
    /// ```no_run
    /// # use redisson_locks::{Client, MultiLock};
    /// # async fn transfer() {}
    /// # async fn example(client: Client) -> redisson_locks::Result<()> {
    /// let accounts = MultiLock::all([client.mutex("account:3"), client.mutex("account:7")])?;
    /// accounts.run(async |_| transfer().await).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`try_run_for`](Self::try_run_for), but never [`Busy`](crate::Error::Busy).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops `work`, or its output, and then releases the lock in the background.
    #[track_caller]
    pub fn run<F, T>(&self, work: F) -> impl Future<Output = Result<T>> + use<F, T>
    where
        F: AsyncFnOnce(&Guard) -> T,
    {
        run(self.lock(), work)
    }

    /// Like [`run`](Self::run), but waits for the lock only for `wait`. That does not limit `work`.
    ///
    /// # Errors
    ///
    /// As for [`try_lock_for`](Self::try_lock_for), and [`Lost`](crate::Error::Lost) if `work` was
    /// dropped. An error means that `work` has not finished, but what it did before a loss stays done.
    ///
    /// # Cancel safety
    ///
    /// As for [`run`](Self::run).
    #[track_caller]
    pub fn try_run_for<F, T>(
        &self,
        wait: Duration,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<F, T>
    where
        F: AsyncFnOnce(&Guard) -> T,
    {
        run(self.try_lock_for(wait), work)
    }

    /// Waits for the lock for as long as it takes, also while masters cannot be reached.
    ///
    /// # Errors
    ///
    /// As for [`try_lock_for`](Self::try_lock_for), but never [`Busy`](crate::Error::Busy).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future releases the members that it had won.
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = Result<Guard>> + Send + 'static + use<> {
        self.try_lock_for(Duration::MAX)
    }

    /// Makes one attempt on every member.
    ///
    /// # Errors
    ///
    /// As for [`try_lock_for`](Self::try_lock_for).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future releases the members that it had won.
    #[track_caller]
    pub fn try_lock(&self) -> impl Future<Output = Result<Guard>> + Send + 'static + use<> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits for the lock for `wait`. Zero is one attempt, and [`Duration::MAX`] has no end. A round
    /// that is under way when the time is up is seen through.
    ///
    /// # Errors
    ///
    /// As for [`Lock::try_lock_for`]. It is [`Redis`](crate::Error::Redis) if the members that
    /// failed are by themselves too many for a grant, and otherwise [`Busy`](crate::Error::Busy).
    /// Such a failure ends the wait early only if those that refuse for good are too many.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future releases the members that it had won.
    #[track_caller]
    pub fn try_lock_for(
        &self,
        wait: Duration,
    ) -> impl Future<Output = Result<Guard>> + Send + 'static + use<> {
        let (members, caller) = (self.members.clone(), Location::caller());
        measured(
            MULTI_LOCK,
            move || async move { take(members, &WaitDeadline::of(wait), caller).await },
            Guard::multi,
        )
    }
}

impl fmt::Debug for MultiLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members: Vec<_> = self
            .members
            .specs
            .iter()
            .map(|spec| Lock { spec: spec.clone() })
            .collect();
        f.debug_struct("MultiLock")
            .field("rule", &self.members.rule())
            .field("members", &members)
            .finish()
    }
}
