//! Order ids from one Redis counter, so that a later order has a larger id in whichever process.

use std::sync::Arc;

use anyhow::{Context, Result};
use redis::{Commands, Connection};
use tokio::sync::Mutex;

const COUNTER: &str = "flash-sale:order-id";

#[derive(Clone)]
pub struct OrderIds(Arc<Mutex<Connection>>);

impl OrderIds {
    pub fn connect(url: &str) -> Result<Self> {
        let connection = redis::Client::open(url)?.get_connection();
        let connection = connection.context("cannot reach the order id counter")?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    pub async fn next(&self) -> Result<i64> {
        let mut connection = self.0.clone().lock_owned().await;
        let id = tokio::task::spawn_blocking(move || connection.incr(COUNTER, 1)).await?;
        id.context("cannot draw an order id")
    }
}
