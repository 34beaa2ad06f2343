//! One face for locks and for expirable permits.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use redisson_locks::{Client, ExpirablePermit, ExpirableSemaphore, Guard, Lock, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Mutex,
    Fair,
    Fenced,
    Spin,
    NonReentrant,
    NonReentrantFair,
    SetNx,
    Group,
    Read,
    Write,
    /// An expirable semaphore with one permit.
    Permits,
}

impl Kind {
    pub fn subject(self, client: &Client, name: &str) -> Subject {
        Subject::Lock(match self {
            Self::Mutex => client.mutex(name),
            Self::Fair => client.fair_mutex(name),
            Self::Fenced => client.fenced_mutex(name),
            Self::Spin => client.spin_mutex(name),
            Self::NonReentrant => client.non_reentrant_mutex(name),
            Self::NonReentrantFair => client.non_reentrant_fair_mutex(name),
            Self::SetNx => client.set_nx_mutex(name),
            Self::Group => client.group_mutex(name, ["left", "shared"]),
            Self::Read => client.rw_lock(name).reader(),
            Self::Write => client.rw_lock(name).writer(),
            Self::Permits => return Subject::Permit(client.expirable_semaphore(name)),
        })
    }

    /// What excludes the [`subject`](Self::subject), and itself as well.
    pub fn rival(self, client: &Client, name: &str) -> Subject {
        match self {
            Self::Read => Self::Write.subject(client, name),
            Self::Group => Subject::Lock(client.group_mutex(name, ["shared", "right"])),
            _ => self.subject(client, name),
        }
    }

    pub fn is_reentrant(self) -> bool {
        !matches!(self, Self::NonReentrant | Self::NonReentrantFair)
    }

    pub fn has_minimum_hold(self) -> bool {
        !matches!(self, Self::Read | Self::Write | Self::Group | Self::Permits)
    }
}

#[derive(Clone)]
pub enum Subject {
    Lock(Lock),
    Permit(ExpirableSemaphore),
}

impl Subject {
    pub fn into_lock(self) -> Lock {
        match self {
            Self::Lock(lock) => lock,
            Self::Permit(_) => panic!("this clause is for locks only"),
        }
    }

    pub fn with_lease(self, lease: Duration) -> Self {
        match self {
            Self::Lock(lock) => Self::Lock(lock.with_lease(lease)),
            Self::Permit(semaphore) => Self::Permit(semaphore.with_lease(lease)),
        }
    }

    /// Gives a semaphore its one permit. A lock needs nothing.
    pub async fn prepare(&self) -> Result<()> {
        if let Self::Permit(semaphore) = self {
            semaphore.try_set_permits(1).await?;
        }
        Ok(())
    }

    pub fn take(&self) -> BoxFuture<'static, Result<Held>> {
        self.take_within(Duration::MAX)
    }

    pub fn try_take(&self) -> BoxFuture<'static, Result<Held>> {
        self.take_within(Duration::ZERO)
    }

    pub fn take_within(&self, wait: Duration) -> BoxFuture<'static, Result<Held>> {
        match self {
            Self::Lock(lock) => lock.try_lock_for(wait).map_ok(Held::Lock).boxed(),
            Self::Permit(semaphore) => semaphore
                .try_acquire_for(1, wait)
                .map_ok(Held::Permit)
                .boxed(),
        }
    }
}

#[derive(Debug)]
pub enum Held {
    Lock(Guard),
    Permit(ExpirablePermit),
}

impl Held {
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Lock(guard) => guard.check(),
            Self::Permit(permit) => permit.check(),
        }
    }

    pub async fn lost(&self) {
        match self {
            Self::Lock(guard) => guard.lost().await,
            Self::Permit(permit) => permit.lost().await,
        }
    }

    pub async fn extend(&self, lease: Duration) -> Result<()> {
        match self {
            Self::Lock(guard) => guard.extend(lease).await,
            Self::Permit(permit) => permit.extend(lease).await,
        }
    }

    pub async fn release(self) -> Result<()> {
        match self {
            Self::Lock(guard) => guard.unlock().await,
            Self::Permit(permit) => permit.release().await,
        }
    }

    pub fn fencing_token(&self) -> Option<u64> {
        match self {
            Self::Lock(guard) => guard.fencing_token(),
            Self::Permit(_) => None,
        }
    }
}
