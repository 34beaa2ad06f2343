//! The least that a lock on fred can cost: one script call to take Redisson's hash and one to
//! release it, with no watchdog, no queue and no care for faults.

use std::time::Duration;

use anyhow::{Result, ensure};
use fred::prelude::{Builder, Client, ClientLike, Config, LuaInterface};
use futures_util::future::try_join_all;

use super::Contender;

const ACQUIRE: &str = "if redis.call('exists', KEYS[1]) == 1 then return 0 end
redis.call('hset', KEYS[1], ARGV[1], '1')
return redis.call('pexpire', KEYS[1], ARGV[2])";
const RELEASE: &str = "if redis.call('hdel', KEYS[1], ARGV[1]) == 0 then return 0 end
redis.call('publish', ARGV[2], '0')
return 1";
const RETRY: Duration = Duration::from_millis(1);

pub(crate) struct Floor {
    clients: Vec<Client>,
    acquire: String,
    release: String,
    lease_ms: String,
}

pub(crate) struct Held {
    name: String,
    field: String,
    masters: usize,
}

impl Floor {
    async fn call(&self, script: &str, held: &Held, last_arg: &str) -> Result<bool> {
        let calls = self.clients[..held.masters].iter().map(|client| {
            client.evalsha::<i64, _, _, _>(script, &held.name, vec![&*held.field, last_arg])
        });
        Ok(try_join_all(calls).await?.iter().all(|reply| *reply == 1))
    }
}

impl Contender for Floor {
    type Guard = Held;

    async fn connect(urls: &[String], lease: Duration) -> Result<Self> {
        let mut floor = Self {
            clients: Vec::new(),
            acquire: String::new(),
            release: String::new(),
            lease_ms: lease.as_millis().to_string(),
        };
        for url in urls {
            let client = Builder::from_config(Config::from_url(url)?)
                .with_connection_config(|config| config.tcp.nodelay = Some(true))
                .build()?;
            client.init().await?;
            floor.acquire = client.script_load(ACQUIRE).await?;
            floor.release = client.script_load(RELEASE).await?;
            floor.clients.push(client);
        }
        Ok(floor)
    }

    async fn lock(&self, name: &str, everywhere: bool) -> Result<Held> {
        let held = Held {
            name: name.into(),
            field: fastrand::u128(..).to_string(),
            masters: if everywhere { self.clients.len() } else { 1 },
        };
        while !self.call(&self.acquire, &held, &self.lease_ms).await? {
            ensure!(!everywhere, "the floor cannot contend for several masters");
            tokio::time::sleep(RETRY).await;
        }
        Ok(held)
    }

    async fn unlock(&self, held: Held) -> Result<()> {
        let channel = format!("redisson_lock__channel:{{{}}}", held.name);
        ensure!(
            self.call(&self.release, &held, &channel).await?,
            "{} was lost",
            held.name
        );
        Ok(())
    }
}
