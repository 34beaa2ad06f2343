//! An account in SQLite that remembers the largest fencing token it has seen.

use std::path::Path;

use anyhow::Result;
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;

pub struct Account(SqlitePool);

impl Account {
    pub async fn create(file: &Path, balance: i64) -> Result<Self> {
        let account = Self::open(file).await?;
        sqlx::query("CREATE TABLE account (balance INTEGER NOT NULL, token INTEGER NOT NULL)")
            .execute(&account.0)
            .await?;
        sqlx::query("INSERT INTO account VALUES (?, 0)")
            .bind(balance)
            .execute(&account.0)
            .await?;
        Ok(account)
    }

    pub async fn open(file: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new().filename(file);
        Ok(Self(
            SqlitePool::connect_with(options.create_if_missing(true)).await?,
        ))
    }

    /// Reading records the token too. Otherwise an earlier holder could still write between this
    /// holder's read and its write, and that update would be lost.
    pub async fn read(&self, token: u64) -> Result<i64> {
        sqlx::query("UPDATE account SET token = max(token, ?)")
            .bind(i64::try_from(token)?)
            .execute(&self.0)
            .await?;
        Ok(sqlx::query_scalar("SELECT balance FROM account")
            .fetch_one(&self.0)
            .await?)
    }

    /// Returns false, and changes nothing, if a later holder has been here.
    pub async fn write(&self, token: u64, balance: i64) -> Result<bool> {
        let update = sqlx::query("UPDATE account SET balance = ?1, token = ?2 WHERE token <= ?2")
            .bind(balance)
            .bind(i64::try_from(token)?)
            .execute(&self.0)
            .await?;
        Ok(update.rows_affected() == 1)
    }
}
