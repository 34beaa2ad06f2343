//! The strategies that lock in PostgreSQL and in ZooKeeper, and the servers that they need.

pub mod postgres;
pub mod zookeeper;

use anyhow::{Context, Result};
use clap::ValueEnum;
use sqlx::PgPool;
use testkit::{Postgres, ZooKeeper};
use tokio::task::spawn_blocking;

use crate::Options;
use crate::strategy::Strategy;

const POSTGRES: &str = "FLASH_SALE_POSTGRES";
const ZOOKEEPER: &str = "FLASH_SALE_ZOOKEEPER";

pub struct Servers {
    pub postgres: Postgres,
    zookeeper: ZooKeeper,
}

impl Servers {
    /// Starts both if any strategy of this run needs one.
    pub async fn start_for(options: &Options) -> Result<Option<Self>> {
        let mut strategies = Strategy::value_variants().iter();
        if !strategies.any(|strategy| strategy.needs_other_servers() && options.runs(*strategy)) {
            return Ok(None);
        }
        eprintln!("starting PostgreSQL and ZooKeeper");
        let (postgres, zookeeper) = tokio::try_join!(
            spawn_blocking(Postgres::start),
            spawn_blocking(ZooKeeper::start)
        )?;
        Ok(Some(Self {
            postgres: postgres.context("cannot start PostgreSQL")?,
            zookeeper: zookeeper.context("cannot start ZooKeeper")?,
        }))
    }

    /// Tells a worker where the servers are. An argument would show the password to every user.
    pub fn environment(&self) -> [(&'static str, String); 2] {
        [
            (POSTGRES, self.postgres.url()),
            (ZOOKEEPER, self.zookeeper.address()),
        ]
    }
}

/// One worker's connections to the [`Servers`].
pub struct Connections {
    pub postgres: PgPool,
    pub zookeeper: zookeeper_client::Client,
}

impl Connections {
    pub async fn open() -> Result<Self> {
        Ok(Self {
            postgres: postgres::connect(&std::env::var(POSTGRES)?).await?,
            zookeeper: zookeeper::connect(&std::env::var(ZOOKEEPER)?).await?,
        })
    }
}
