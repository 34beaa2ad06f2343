use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::Result;
use crate::engine::Entry;
use crate::engine::meter::{HoldMeter, MULTI_LOCK, measured};
use crate::engine::multi::MultiEntry;

/// Proof that a lock is held, until [`check`](Self::check) says otherwise.
///
/// Unlike a local lock, this one can be lost: its lease ends if Redis is out of reach for too long.
/// The guard is told before that can happen, by its own clock.
///
/// Dropping the guard releases the lock in the background, which needs a running runtime. Before a
/// process exits, call [`unlock`](Self::unlock), or drop the guard and then call
/// [`Client::close`](crate::Client::close).
///
/// ```no_run
/// # async fn rebuild_index() {}
/// # async fn example(lock: redisson_locks::Lock) -> redisson_locks::Result<()> {
/// let guard = lock.lock().await?;
/// guard.run_until_lost(rebuild_index()).await?;
/// guard.unlock().await?;
/// # Ok(()) }
/// ```
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct Guard {
    held: Held,
    meter: HoldMeter,
}

enum Held {
    Single(Entry),
    Multi(MultiEntry),
}

/// Evaluates one expression for either kind of entry.
macro_rules! either {
    ($held:expr, $entry:ident => $body:expr) => {
        match $held {
            Held::Single($entry) => $body,
            Held::Multi($entry) => $body,
        }
    };
}

impl Guard {
    pub(crate) fn single(entry: Entry, meter: HoldMeter) -> Self {
        Self {
            held: Held::Single(entry),
            meter,
        }
    }

    pub(crate) fn multi(entry: MultiEntry, meter: HoldMeter) -> Self {
        Self {
            held: Held::Multi(entry),
            meter,
        }
    }

    /// Releases the lock, or one count of it if it was re-entered, and says whether it was held to
    /// the end. It takes at most two response timeouts, after any re-entry or release of the same
    /// hold that is under way.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::Error::Lost) if the hold had ended before, so that the work may have
    /// overlapped another holder's. [`Redis`](crate::Error::Redis) if the release was not
    /// confirmed. The last guard's is then retried in the background, and the lock is no longer renewed.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the release goes on in the background.
    pub async fn unlock(self) -> Result<()> {
        let Self { held, meter } = self;
        meter.stop();
        either!(held, entry => entry.release().await)
    }

    /// Enters the same hold once more, on the same terms. The lock is released with its last guard.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::Error::Lost) if the hold is gone, [`Redis`](crate::Error::Redis) if the
    /// re-entry was not confirmed within two response timeouts, and
    /// [`InvalidInput`](crate::Error::InvalidInput) for a kind of lock that is not reentrant.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, its count is taken back.
    pub fn reenter(&self) -> impl Future<Output = Result<Self>> + Send + 'static + use<> {
        match &self.held {
            Held::Single(entry) => {
                let reentry = entry.reenter();
                measured(entry.target().kind().label, || reentry, Self::single)
            }
            Held::Multi(entry) => {
                let reentry = entry.reenter();
                measured(MULTI_LOCK, || reentry, Self::multi)
            }
        }
    }

    /// Succeeds while the hold can be relied on. It reads the clock and does no I/O, so it is cheap
    /// enough to call before every step that needs the lock.
    ///
    /// A key that is deleted, or lost in a failover, is noticed at the next renewal. Under a fixed
    /// lease it is noticed only by `extend`, `reenter` or `unlock`.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::Error::Lost), with the cause. A loss is final.
    pub fn check(&self) -> Result<()> {
        either!(&self.held, entry => entry.check())
    }

    /// Completes when the hold is lost. A future that outlives this guard also completes on the
    /// release: no sooner than this guard goes, and no later than the hold's last.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future has no effect.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        self.ended().cancelled_owned()
    }

    /// A token that is cancelled when [`lost`](Self::lost) completes. Cancelling it does not affect
    /// the lock.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.ended().child_token()
    }

    /// Runs `work`, and drops it if the lock is lost. The hold is checked before each poll, the
    /// first included. Work that has finished returns its output; [`unlock`](Self::unlock) then says
    /// whether the hold lasted.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::Error::Lost).
    ///
    /// # Cancel safety
    ///
    /// As safe as `work` is. Dropping it does not recall what it has already sent, such as a commit.
    pub fn run_until_lost<F: IntoFuture>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<F::Output>> {
        UntilLost {
            guard: self,
            work: Some(work.into_future()),
            lost: self.ended().cancelled_owned().fuse(),
        }
    }

    /// Makes the hold last at least `lease` from now. It is never shortened.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::Error::Lost) if the hold is gone, [`InvalidInput`](crate::Error::InvalidInput)
    /// for a lease out of range, and [`Redis`](crate::Error::Redis) if the extension was not
    /// confirmed within two response timeouts. The hold then keeps its old deadline.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the hold keeps its old deadline, though Redis may have extended it.
    pub async fn extend(&self, lease: Duration) -> Result<()> {
        either!(&self.held, entry => entry.extend(lease).await)
    }

    /// Gives up the guard without a release, so that the lock stays taken until its lease ends.
    /// Renewal ends with the hold's last guard, and after that not even the same owner re-enters.
    pub fn leave_to_expire(self) {
        either!(self.held, entry => entry.leave_to_expire());
    }

    /// For a fenced lock, a number that is larger than any earlier holder's. Storage that refuses
    /// writes with a smaller token than it has seen is safe even from a holder that was paused.
    ///
    /// It is `None` for other kinds, and a re-entry keeps it. Java must use `getFencedLock` too. Tokens
    /// can repeat if a failover loses the counter's last increments, or if the counter is deleted.
    ///
    /// A [`MultiLock`](crate::MultiLock) of fenced locks has one token, larger than that of any
    /// earlier MultiLock over the same members. Under [`all`](crate::MultiLock::all) it also takes its
    /// place in each member's own series, so that locking one item and locking several can be mixed.
    pub fn fencing_token(&self) -> Option<u64> {
        either!(&self.held, entry => entry.token())
    }

    fn ended(&self) -> CancellationToken {
        either!(&self.held, entry => entry.ended())
    }
}

pin_project_lite::pin_project! {
    /// An `async fn` would have room for the work twice: as its argument, and where it is pinned.
    struct UntilLost<'a, F> {
        guard: &'a Guard,
        #[pin]
        work: Option<F>,
        #[pin]
        lost: Fuse<WaitForCancellationFutureOwned>,
    }
}

impl<F: Future> Future for UntilLost<'_, F> {
    type Output = Result<F::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        // Only for its wake-up: `check` also sees a deadline that the timer has yet to reach.
        let _ = this.lost.poll(cx);
        let outcome = match (this.guard.check(), this.work.as_mut().as_pin_mut()) {
            (Err(loss), _) => Err(loss),
            (Ok(()), Some(work)) => Ok(std::task::ready!(work.poll(cx))),
            (Ok(()), None) => return Poll::Pending,
        };
        this.work.set(None);
        Poll::Ready(outcome)
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.held {
            Held::Single(entry) => entry.target().name().to_string(),
            Held::Multi(entry) => entry.members().name(),
        };
        f.debug_struct("Guard")
            .field("lock", &name)
            .field("held", &either!(&self.held, entry => entry.looks_held()))
            .finish_non_exhaustive()
    }
}
