//! The ways to guard an order. `commit_under` is the part to copy.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use redisson_locks::{Client, Guard, MultiLock};
use tokio::sync::Mutex;

use crate::order::{PendingOrder, Shop, Update};
#[cfg(feature = "other-servers")]
use crate::other_servers::{Connections, postgres, zookeeper};

const ITEM: &str = "flash-sale:item";
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Strategy {
    /// Read, then write, and hope
    NoLock,
    /// A mutex in each process
    ProcessMutex,
    /// A lock on the item, released before the commit
    UnlockBeforeCommit,
    /// UPDATE ... WHERE stock > 0
    GuardedUpdate,
    /// UPDATE ... WHERE version is the one that was read
    VersionColumn,
    /// UPDATE ... WHERE stock is the one that was read
    CompareStock,
    /// CHECK (stock >= 0) on the table
    Constraint,
    /// Update, read the stock again, and roll back if it is negative
    CheckAndRollBack,
    /// A lock on the item, held past the commit
    ItemLock,
    /// The same with SET NX, whose waiters poll
    SetNxLock,
    /// A lock per user, held past the commit, with a guarded UPDATE
    UserLock,
    /// A lock on the item on three masters, one of which is killed and replaced
    MultiLock,
    /// SELECT ... FOR UPDATE, with the whole sale in PostgreSQL
    #[cfg(feature = "other-servers")]
    SelectForUpdate,
    /// A lock on the item in ZooKeeper, held past the commit
    #[cfg(feature = "other-servers")]
    ZookeeperLock,
}

/// What one process has to lock with.
pub struct Locks {
    /// Independent masters. A lock that needs only one uses the first.
    pub masters: [Client; 3],
    pub in_process: Mutex<()>,
    #[cfg(feature = "other-servers")]
    pub others: tokio::sync::OnceCell<Connections>,
}

#[cfg(feature = "other-servers")]
impl Locks {
    pub async fn others(&self) -> Result<&Connections> {
        self.others.get_or_try_init(Connections::open).await
    }
}

impl Strategy {
    pub async fn buy(self, shop: &Shop, locks: &Locks, user: u32) -> Result<()> {
        let redis = &locks.masters[0];
        match self {
            Self::NoLock => shop.order(user, Update::Overwrite).await,
            Self::ProcessMutex => {
                let _guard = locks.in_process.lock().await;
                shop.order(user, Update::Overwrite).await
            }
            Self::UnlockBeforeCommit => {
                let guard = redis.mutex(ITEM).try_lock_for(PATIENCE).await?;
                let order = shop.prepare(user, Update::Overwrite).await;
                // The mistake: the next holder can read the stock before this order is in it.
                guard.unlock().await?;
                order?.commit().await
            }
            Self::GuardedUpdate => shop.order(user, Update::IfInStock).await,
            Self::VersionColumn => shop.order(user, Update::IfSameVersion).await,
            Self::CompareStock => shop.order(user, Update::IfSameStock).await,
            Self::Constraint => shop.order(user, Update::Subtract).await,
            Self::CheckAndRollBack => shop.order(user, Update::SubtractThenCheck).await,
            Self::ItemLock => {
                let guard = redis.mutex(ITEM).try_lock_for(PATIENCE).await?;
                commit_under(guard, shop.prepare(user, Update::Overwrite)).await
            }
            Self::SetNxLock => {
                let lock = redis.set_nx_mutex("flash-sale:item-by-set-nx");
                let guard = lock.try_lock_for(PATIENCE).await?;
                commit_under(guard, shop.prepare(user, Update::Overwrite)).await
            }
            Self::UserLock => {
                let lock = redis.mutex(format!("flash-sale:user:{user}"));
                let guard = lock.try_lock_for(PATIENCE).await?;
                commit_under(guard, shop.prepare(user, Update::IfInStock)).await
            }
            Self::MultiLock => {
                let lock = MultiLock::all(locks.masters.iter().map(|master| master.mutex(ITEM)))?;
                let guard = lock.try_lock_for(PATIENCE).await?;
                commit_under(guard, shop.prepare(user, Update::Overwrite)).await
            }
            #[cfg(feature = "other-servers")]
            Self::SelectForUpdate => {
                postgres::order(&locks.others().await?.postgres, shop, user).await
            }
            #[cfg(feature = "other-servers")]
            Self::ZookeeperLock => {
                zookeeper::order(&locks.others().await?.zookeeper, shop, user).await
            }
        }
    }

    /// Whether the strategy promises to sell exactly the stock, and to nobody twice.
    pub fn must_be_exact(self) -> bool {
        matches!(
            self,
            Self::ItemLock | Self::SetNxLock | Self::UserLock | Self::MultiLock
        ) || self.needs_other_servers()
    }

    pub fn needs_other_servers(self) -> bool {
        match self {
            #[cfg(feature = "other-servers")]
            Self::SelectForUpdate | Self::ZookeeperLock => true,
            _ => false,
        }
    }

    /// The Java process sits out a sale whose lock Redisson does not have.
    pub fn includes_java(self) -> bool {
        self != Self::SetNxLock && !self.needs_other_servers()
    }

    pub fn loses_a_master(self) -> bool {
        self == Self::MultiLock
    }
}

/// Prepares and commits an order while `guard` is held, then unlocks.
async fn commit_under(
    guard: Guard,
    prepare: impl Future<Output = Result<PendingOrder>>,
) -> Result<()> {
    let outcome = async {
        // If the lock is lost, the preparation is dropped and its transaction rolls back.
        let order = guard.run_until_lost(prepare).await??;
        guard.check()?;
        // Not under `run_until_lost`: a commit that is dropped half way may or may not have happened.
        order.commit().await
    }
    .await;
    // The order stands or falls with its commit, so a failed unlock must not change the buyer's answer.
    if let Err(error) = guard.unlock().await {
        eprintln!("warning: {error}");
    }
    outcome
}

/// The name used on the command line, in the table and between processes.
impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
