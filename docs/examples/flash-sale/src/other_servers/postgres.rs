//! The sale inside PostgreSQL, where the lock and the order are one transaction.

use anyhow::{Context, Result, ensure};
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgPool, SqlitePool, query, query_as, query_scalar};

use crate::order::{Refusal, Shop, admit};

const TABLES: &str = "
    CREATE TABLE sale (starts_at BIGINT NOT NULL, ends_at BIGINT NOT NULL, stock BIGINT NOT NULL);
    CREATE TABLE orders (
        position BIGSERIAL, id BIGINT NOT NULL, user_id BIGINT NOT NULL,
        placed_at BIGINT NOT NULL, placed_by TEXT NOT NULL)";

pub async fn connect(url: &str) -> Result<PgPool> {
    // Each waiter takes up a connection. The server allows 100, and there are up to 32 workers.
    let pool = PgPoolOptions::new().max_connections(2).connect(url).await;
    pool.context("cannot reach PostgreSQL")
}

pub async fn order(postgres: &PgPool, shop: &Shop, user: u32) -> Result<()> {
    let mut transaction = postgres.begin().await?;
    // Every other buyer waits here until this transaction ends.
    let (starts_at, ends_at, stock): (i64, i64, i64) =
        query_as("SELECT starts_at, ends_at, stock FROM sale FOR UPDATE")
            .fetch_one(&mut *transaction)
            .await?;
    let now = admit(starts_at, ends_at, stock)?;
    let has_ordered: bool = query_scalar("SELECT EXISTS (SELECT 1 FROM orders WHERE user_id = $1)")
        .bind(i64::from(user))
        .fetch_one(&mut *transaction)
        .await?;
    ensure!(!has_ordered, Refusal::AlreadyOrdered);

    query("UPDATE sale SET stock = $1")
        .bind(stock - 1)
        .execute(&mut *transaction)
        .await?;
    query("INSERT INTO orders (id, user_id, placed_at, placed_by) VALUES ($1, $2, $3, $4)")
        .bind(shop.ids.next().await?)
        .bind(i64::from(user))
        .bind(now)
        .bind(&shop.name)
        .execute(&mut *transaction)
        .await?;
    Ok(transaction.commit().await?)
}

/// Connects, and makes the empty tables.
pub async fn create(url: &str) -> Result<PgPool> {
    let postgres = connect(url).await?;
    sqlx::raw_sql(TABLES).execute(&postgres).await?;
    Ok(postgres)
}

/// Opens in PostgreSQL the sale that `sqlite` announces.
pub async fn copy_sale(sqlite: &SqlitePool, postgres: &PgPool) -> Result<()> {
    let (starts_at, ends_at, stock): (i64, i64, i64) =
        query_as("SELECT starts_at, ends_at, stock FROM sale")
            .fetch_one(sqlite)
            .await?;
    let insert = query("INSERT INTO sale VALUES ($1, $2, $3)");
    let insert = insert.bind(starts_at).bind(ends_at).bind(stock);
    insert.execute(postgres).await?;
    Ok(())
}

/// Brings the outcome back, to be counted and kept like that of any other sale.
pub async fn copy_outcome(postgres: &PgPool, sqlite: &SqlitePool) -> Result<()> {
    let stock: i64 = query_scalar("SELECT stock FROM sale")
        .fetch_one(postgres)
        .await?;
    let orders: Vec<(i64, i64, i64, String)> =
        query_as("SELECT id, user_id, placed_at, placed_by FROM orders ORDER BY position")
            .fetch_all(postgres)
            .await?;
    let mut transaction = sqlite.begin().await?;
    let update = query("UPDATE sale SET stock = ?").bind(stock);
    update.execute(&mut *transaction).await?;
    for (id, user, placed_at, placed_by) in orders {
        let insert = query("INSERT INTO orders VALUES (?, ?, ?, ?)");
        let insert = insert.bind(id).bind(user).bind(placed_at).bind(placed_by);
        insert.execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}
