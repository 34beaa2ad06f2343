use std::fmt;
use std::panic::Location;
use std::time::Duration;

use crate::engine::meter::measured;
use crate::engine::{LockSpec, WaitDeadline, survey};
use crate::run::run;
use crate::{Guard, LockStatus, Owner, Result};

/// A handle to one lock in Redis, of any kind. It is cheap to make and to clone, and holds nothing.
///
/// By default the watchdog renews a hold for as long as its guard lives, and each acquire is an
/// owner of its own.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example(client: redisson_locks::Client) -> redisson_locks::Result<()> {
/// let report = client.mutex("report").with_lease(Duration::from_secs(60));
/// let guard = report.try_lock_for(Duration::from_secs(5)).await?;
/// guard.unlock().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a handle locks nothing until it is asked to"]
pub struct Lock {
    pub(crate) spec: LockSpec,
}

impl Lock {
    /// Acquires on behalf of `owner`, which re-enters the lock if it already holds it through the
    /// same client.
    pub fn owned_by(mut self, owner: &Owner) -> Self {
        self.spec.owner = Some(owner.slots.clone());
        self
    }

    /// Gives each acquire a fixed lease of 3 ms to 3,650 days, which the watchdog does not renew.
    /// [`Guard::extend`], a re-entry or a minimum hold can lengthen it. The guard counts as lost a
    /// little sooner, by 1% + 2 ms, to allow for the server's clock.
    pub fn with_lease(mut self, lease: Duration) -> Self {
        self.spec.lease = Some(lease);
        self
    }

    /// Keeps the lock taken for at least `minimum` after its grant, so that a job which is scheduled
    /// on every instance runs once, even if it ends before a slower clock ticks.
    ///
    /// The minimum is kept as the key's TTL: [`Guard::unlock`] returns at once, and the lock
    /// outlives the process. A shorter lease is raised to it. Read, write and group locks, whose
    /// TTL is not one holder's, refuse it with [`InvalidInput`](crate::Error::InvalidInput).
    pub fn with_minimum_hold(mut self, minimum: Duration) -> Self {
        self.spec.minimum_hold = Some(minimum).filter(|minimum| !minimum.is_zero());
        self
    }

    /// The lock's key in Redis: its name, after any [name mapper](crate::ClientBuilder::name_mapper).
    pub fn key(&self) -> &str {
        self.spec.target.name()
    }

    /// Waits for the lock for as long as it takes, runs `work` under it, and releases it.
    ///
    /// ```no_run
    /// # async fn place_order(_: Option<u64>) -> std::io::Result<u64> { Ok(1) }
    /// # async fn example(client: redisson_locks::Client) -> Result<(), Box<dyn std::error::Error>> {
    /// let order = client.fenced_mutex("order:7");
    /// let receipt = order.run(async |guard| place_order(guard.fencing_token()).await).await??;
    /// # Ok(()) }
    /// ```
    ///
    /// `work` is dropped if the lock is lost, as by [`Guard::run_until_lost`]. The release is awaited
    /// whether `work` finishes, is dropped or panics. Work that has finished always returns its output,
    /// its own `Result` included: a release that fails is logged and retried. To learn whether Redis
    /// still had the hold at the end, use [`lock`](Self::lock) and [`Guard::unlock`].
    ///
    /// The future borrows nothing from the handle, so it can be spawned if `work` can.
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

    /// Waits for the lock for as long as it takes, also while Redis cannot be reached.
    ///
    /// # Errors
    ///
    /// As for [`try_lock_for`](Self::try_lock_for), but never [`Busy`](crate::Error::Busy).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue. A grant that was on its way is released.
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = Result<Guard>> + Send + 'static + use<> {
        self.try_lock_for(Duration::MAX)
    }

    /// Makes one attempt, ahead of this client's waiters unless the lock is fair.
    ///
    /// # Errors
    ///
    /// As for [`try_lock_for`](Self::try_lock_for).
    ///
    /// # Cancel safety
    ///
    /// A grant that was on its way when the future was dropped is released.
    #[track_caller]
    pub fn try_lock(&self) -> impl Future<Output = Result<Guard>> + Send + 'static + use<> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits for the lock for `wait`, counted from the first poll. Zero is one attempt, and
    /// [`Duration::MAX`] has no end. An attempt that is under way when the time is up is seen
    /// through, which can take one [response timeout](crate::ClientBuilder::response_timeout) more,
    /// or several for a lock with an [owner](Self::owned_by).
    ///
    /// # Errors
    ///
    /// - [`Busy`](crate::Error::Busy) if another owner still has the lock.
    /// - [`Redis`](crate::Error::Redis) at once if the server refuses the request or cannot be
    ///   trusted, and at the end of the wait if it still cannot be reached or too few [replicas](crate::ReplicaAck) acknowledge.
    /// - [`InvalidInput`](crate::Error::InvalidInput) for a name, lease or minimum hold that cannot
    ///   be used, a key of another type, or re-entry into a kind that is not reentrant.
    /// - [`Lost`](crate::Error::Lost) if the owner still has a guard of a hold that is gone.
    /// - [`Closed`](crate::Error::Closed) if the client is closed.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue. A grant that was on its way is released.
    #[track_caller]
    pub fn try_lock_for(
        &self,
        wait: Duration,
    ) -> impl Future<Output = Result<Guard>> + Send + 'static + use<> {
        let (spec, caller) = (self.spec.clone(), Location::caller());
        measured(
            spec.target.kind().label,
            move || async move { spec.acquire(&WaitDeadline::of(wait), caller).await },
            Guard::single,
        )
    }

    /// Waits until nobody holds the lock, and does not take it. Someone else may have it again by the
    /// time that this returns, and a lock that is taken again at once may never be seen free.
    ///
    /// ```no_run
    /// # async fn fill_cache() {}
    /// # async fn example(client: redisson_locks::Client) -> redisson_locks::Result<()> {
    /// use std::time::Duration;
    ///
    /// let filling = client.mutex("cache:fill");
    /// match filling.try_run_for(Duration::ZERO, async |_| fill_cache().await).await {
    ///     Err(redisson_locks::Error::Busy { .. }) => filling.wait_until_free().await?,
    ///     filled => filled?,
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// The release wakes it. Fair, spin and SET NX locks announce none to all, so there it polls, up
    /// to 128 ms apart. *Free* means that [`inspect`](Self::inspect) would show no holder: a side of a
    /// read-write lock waits for the holders of that side alone, and no owner's own hold is excepted.
    ///
    /// # Errors
    ///
    /// As for [`try_wait_until_free_for`](Self::try_wait_until_free_for), but never
    /// [`Busy`](crate::Error::Busy).
    ///
    /// # Cancel safety
    ///
    /// It only reads, so it can be dropped at any time.
    pub fn wait_until_free(&self) -> impl Future<Output = Result<()>> + Send + 'static + use<> {
        self.try_wait_until_free_for(Duration::MAX)
    }

    /// Like [`wait_until_free`](Self::wait_until_free), but only for `wait`. Zero is one look.
    ///
    /// # Errors
    ///
    /// [`Busy`](crate::Error::Busy) if the lock is still held. Otherwise as for
    /// [`inspect`](Self::inspect), but the wait goes on while Redis cannot be reached.
    ///
    /// # Cancel safety
    ///
    /// It only reads, so it can be dropped at any time.
    pub fn try_wait_until_free_for(
        &self,
        wait: Duration,
    ) -> impl Future<Output = Result<()>> + Send + 'static + use<> {
        let spec = self.spec.clone();
        // Boxed like an acquire, so that both are `Unpin`.
        Box::pin(async move { spec.wait_until_free(&WaitDeadline::of(wait)).await })
    }

    /// Reads the holders with their names and counts, the time left and the waiters from the master. The
    /// reentrant, non-reentrant, fair, fenced and spin locks share one format, so it cannot tell them apart.
    ///
    /// The names come from `CLIENT LIST`, whose cost grows with the server's connections, so do not call
    /// this in a tight loop. Names and waiters can take one more response timeout, and never fail the call.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::Error::InvalidInput) if the key has another format than this kind's,
    /// [`Redis`](crate::Error::Redis) and [`Closed`](crate::Error::Closed).
    ///
    /// # Cancel safety
    ///
    /// It only reads, so it can be dropped at any time.
    pub async fn inspect(&self) -> Result<LockStatus> {
        survey::inspect(&self.spec.target).await
    }

    /// Frees the lock whoever holds it, wakes its waiters, and says whether it was held. A side of a
    /// read-write lock frees it only if it is held in that mode.
    ///
    /// This breaks exclusion: the holder goes on until its next renewal, or to the end of a fixed lease.
    ///
    /// # Errors
    ///
    /// [`OutcomeUnknown`](crate::Error::OutcomeUnknown) if the reply was lost. The request is never
    /// resent, since it could free the next holder's lock. Otherwise as for [`inspect`](Self::inspect).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the lock may or may not be freed.
    pub async fn force_unlock(&self) -> Result<bool> {
        survey::force_unlock(&self.spec.target).await
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LockSpec { target, lease, .. } = &self.spec;
        f.debug_struct("Lock")
            .field("key", target.name())
            .field("kind", &target.kind().label)
            .field("lease", lease)
            .finish_non_exhaustive()
    }
}
