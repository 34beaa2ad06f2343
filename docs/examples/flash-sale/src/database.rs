//! The SQLite file that every process of one sale shares.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};

use crate::strategy::Strategy;

const SALE: &str = "CREATE TABLE sale (
    starts_at INTEGER NOT NULL, ends_at INTEGER NOT NULL, offered INTEGER NOT NULL,
    stock INTEGER NOT NULL, version INTEGER NOT NULL)";

const SALE_WITH_CONSTRAINT: &str = "CREATE TABLE sale (
    starts_at INTEGER NOT NULL, ends_at INTEGER NOT NULL, offered INTEGER NOT NULL,
    stock INTEGER NOT NULL CHECK (stock >= 0), version INTEGER NOT NULL)";

// A real shop would make `id` and `user_id` unique. Here that would hide what a strategy lets through.
const ORDERS: &str = "CREATE TABLE orders (
    id INTEGER NOT NULL, user_id INTEGER NOT NULL, placed_at INTEGER NOT NULL, placed_by TEXT NOT NULL)";

/// The time as the database stores it: milliseconds since 1970.
pub fn now() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64)
}

pub fn path(folder: &Path, strategy: Strategy) -> PathBuf {
    folder.join(format!("{strategy}.db"))
}

pub async fn open(path: &Path) -> Result<SqlitePool> {
    // With a write-ahead log, readers do not wait for the one writer, so SQLite locks no buyer out.
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .busy_timeout(Duration::from_secs(60));
    let pool = SqlitePoolOptions::new().max_connections(4);
    pool.connect_with(options)
        .await
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Makes the empty tables, in a file that must not exist yet.
pub async fn create(path: &Path, strategy: Strategy) -> Result<SqlitePool> {
    std::fs::File::create_new(path).with_context(|| format!("cannot create {}", path.display()))?;
    let database = open(path).await?;
    let sale = match strategy {
        Strategy::Constraint => SALE_WITH_CONSTRAINT,
        _ => SALE,
    };
    for table in [sale, ORDERS] {
        sqlx::query(table).execute(&database).await?;
    }
    Ok(database)
}

pub async fn announce_sale(
    database: &SqlitePool,
    stock: u32,
    starts_in_s: u32,
    lasts_s: u32,
) -> Result<()> {
    let starts_at = now() + i64::from(starts_in_s) * 1000;
    sqlx::query(
        "INSERT INTO sale (starts_at, ends_at, offered, stock, version) VALUES (?1, ?2, ?3, ?3, 0)",
    )
    .bind(starts_at)
    .bind(starts_at + i64::from(lasts_s) * 1000)
    .bind(stock)
    .execute(database)
    .await?;
    Ok(())
}
