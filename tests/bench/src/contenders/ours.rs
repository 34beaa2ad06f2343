use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use redisson_locks::{Client, Guard, MultiLock};

use super::Contender;

pub(crate) struct Ours(Vec<Client>);

impl Contender for Ours {
    type Guard = Guard;

    async fn connect(urls: &[String], lease: Duration) -> Result<Self> {
        Ok(Self(
            try_join_all(
                urls.iter()
                    .map(|url| Client::builder(url).watchdog_timeout(lease).connect()),
            )
            .await?,
        ))
    }

    async fn lock(&self, name: &str, everywhere: bool) -> Result<Guard> {
        Ok(match everywhere {
            true => {
                MultiLock::all(self.0.iter().map(|client| client.mutex(name)))?
                    .lock()
                    .await?
            }
            false => self.0[0].mutex(name).lock().await?,
        })
    }

    async fn unlock(&self, guard: Guard) -> Result<()> {
        Ok(guard.unlock().await?)
    }
}
