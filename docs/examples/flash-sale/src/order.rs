//! The one order routine. It knows nothing of locks: a strategy decides what surrounds it.

use anyhow::{Result, bail};
use sqlx::{Sqlite, SqlitePool, Transaction};

use crate::database;
use crate::order_ids::OrderIds;

/// Why a shop that works as it should turns a click away.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("not started")]
    NotStarted,
    #[error("ended")]
    Ended,
    #[error("sold out")]
    SoldOut,
    #[error("already ordered")]
    AlreadyOrdered,
    #[error("lost a race")]
    LostRace,
}

/// How one item comes off the stock.
#[derive(Clone, Copy)]
pub enum Update {
    /// Writes back what was read, less one, as an ORM would. Right only if nobody wrote in between.
    Overwrite,
    IfInStock,
    IfSameVersion,
    IfSameStock,
    /// Subtracts blindly and leaves it to the table's constraint to object.
    Subtract,
    SubtractThenCheck,
}

/// An order that is written but not committed. Dropping it rolls it back.
#[must_use]
pub struct PendingOrder(Transaction<'static, Sqlite>);

impl PendingOrder {
    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}

pub struct Shop {
    pub database: SqlitePool,
    pub ids: OrderIds,
    /// Stored with each order, to show which process took it.
    pub name: String,
}

impl Shop {
    pub async fn order(&self, user: u32, update: Update) -> Result<()> {
        self.prepare(user, update).await?.commit().await
    }

    /// Does everything but the commit, so it is safe to drop at any point.
    pub async fn prepare(&self, user: u32, update: Update) -> Result<PendingOrder> {
        // SQLite has one writer. Reads inside the write transaction would be serialised by it,
        // and SQLite would be doing the lock's work.
        let (starts_at, ends_at, stock, version): (i64, i64, i64, i64) =
            sqlx::query_as("SELECT starts_at, ends_at, stock, version FROM sale")
                .fetch_one(&self.database)
                .await?;
        let now = admit(starts_at, ends_at, stock)?;
        let has_ordered =
            sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM orders WHERE user_id = ?)")
                .bind(user)
                .fetch_one(&self.database);
        if has_ordered.await? {
            bail!(Refusal::AlreadyOrdered);
        }
        let id = self.ids.next().await?;

        let mut transaction = self.database.begin().await?;
        if !take_item(&mut transaction, update, stock, version).await? {
            transaction.rollback().await?;
            bail!(Refusal::LostRace);
        }
        sqlx::query("INSERT INTO orders (id, user_id, placed_at, placed_by) VALUES (?, ?, ?, ?)")
            .bind(id)
            .bind(user)
            .bind(now)
            .bind(&self.name)
            .execute(&mut *transaction)
            .await?;
        Ok(PendingOrder(transaction))
    }
}

/// The time of an order, if the sale is open and has stock.
pub fn admit(starts_at: i64, ends_at: i64, stock: i64) -> Result<i64> {
    let now = database::now();
    if now < starts_at {
        bail!(Refusal::NotStarted);
    }
    if now >= ends_at {
        bail!(Refusal::Ended);
    }
    if stock <= 0 {
        bail!(Refusal::SoldOut);
    }
    Ok(now)
}

async fn take_item(
    transaction: &mut Transaction<'_, Sqlite>,
    update: Update,
    stock_read: i64,
    version_read: i64,
) -> sqlx::Result<bool> {
    use sqlx::query;
    let statement = match update {
        Update::Overwrite => query("UPDATE sale SET stock = ?").bind(stock_read - 1),
        Update::IfInStock => query("UPDATE sale SET stock = stock - 1 WHERE stock > 0"),
        Update::IfSameVersion => {
            query("UPDATE sale SET stock = stock - 1, version = version + 1 WHERE version = ?")
                .bind(version_read)
        }
        Update::IfSameStock => {
            query("UPDATE sale SET stock = stock - 1 WHERE stock = ?").bind(stock_read)
        }
        Update::Subtract | Update::SubtractThenCheck => query("UPDATE sale SET stock = stock - 1"),
    };
    match statement.execute(&mut **transaction).await {
        Ok(_) if matches!(update, Update::SubtractThenCheck) => {
            sqlx::query_scalar("SELECT stock >= 0 FROM sale")
                .fetch_one(&mut **transaction)
                .await
        }
        Ok(done) => Ok(done.rows_affected() == 1),
        Err(sqlx::Error::Database(error)) if error.is_check_violation() => Ok(false),
        Err(error) => Err(error),
    }
}
