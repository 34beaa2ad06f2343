//! What a sale's database says afterwards, and the table made from it.

use anyhow::Result;
use sqlx::SqlitePool;

use crate::strategy::Strategy;

pub struct Tally {
    strategy: Strategy,
    offered: i64,
    pub sold: i64,
    by_java: i64,
    /// Orders beyond each user's first.
    duplicates: i64,
    /// From the start of the sale to its last order.
    milliseconds: i64,
}

impl Tally {
    pub async fn count(database: &SqlitePool, strategy: Strategy) -> Result<Self> {
        let (offered, sold, by_java, duplicates, milliseconds) = sqlx::query_as(
            "SELECT (SELECT offered FROM sale),
                    count(*),
                    count(*) FILTER (WHERE placed_by LIKE 'java%'),
                    count(*) - count(DISTINCT user_id),
                    coalesce(max(placed_at) - (SELECT starts_at FROM sale), 0)
             FROM orders",
        )
        .fetch_one(database)
        .await?;
        Ok(Self {
            strategy,
            offered,
            sold,
            by_java,
            duplicates,
            milliseconds,
        })
    }

    /// What went wrong, if the strategy promised an exact sale and did not deliver one.
    pub fn broken_promise(&self) -> Option<String> {
        let Self {
            strategy,
            offered,
            sold,
            duplicates,
            ..
        } = self;
        (strategy.must_be_exact() && (sold != offered || *duplicates != 0)).then(|| {
            format!("{strategy} sold {sold} of {offered}, with {duplicates} duplicate orders")
        })
    }
}

pub fn print_table(tallies: &[Tally]) {
    println!("strategy               sold  oversold  duplicates  time (ms)  by Rust  by Java");
    for tally in tallies {
        println!(
            "{:<21} {:>5} {:>9} {:>11} {:>10} {:>8} {:>8}",
            tally.strategy,
            tally.sold,
            (tally.sold - tally.offered).max(0),
            tally.duplicates,
            tally.milliseconds,
            tally.sold - tally.by_java,
            tally.by_java,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database;

    /// Tallies a sale of two items in which `users` ordered.
    async fn broken_promise(strategy: Strategy, users: &[u32]) -> Result<Option<String>> {
        let folder = tempfile::tempdir()?;
        let database = database::create(&database::path(folder.path(), strategy), strategy).await?;
        database::announce_sale(&database, 2, 0, 60).await?;
        for user in users {
            let insert = sqlx::query("INSERT INTO orders VALUES (0, ?, 0, 'rust-1')");
            insert.bind(user).execute(&database).await?;
        }
        Ok(Tally::count(&database, strategy).await?.broken_promise())
    }

    #[tokio::test]
    async fn a_held_lock_may_not_oversell_undersell_or_serve_a_user_twice() -> Result<()> {
        for strategy in [
            Strategy::ItemLock,
            Strategy::SetNxLock,
            Strategy::UserLock,
            Strategy::MultiLock,
        ] {
            assert_eq!(broken_promise(strategy, &[1, 2]).await?, None);
            for users in [&[1, 2, 3][..], &[1], &[1, 1]] {
                assert!(
                    broken_promise(strategy, users).await?.is_some(),
                    "{strategy}: {users:?}"
                );
            }
        }
        Ok(())
    }
}
