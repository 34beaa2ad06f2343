//! Compiled once for each version, so it also shows that a released program still builds.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::library::{
    Client, CountDownLatch, Error, ExpirablePermit, Guard, Lock, LockStatus, MultiLock, Permit,
    Result,
};
use crate::party::{Held, Hold, Kind, PERMITS, Party};

#[derive(Clone)]
struct Clients(Vec<Client>);

pub async fn connect(urls: &[String], timeout: Option<Duration>) -> Box<dyn Party> {
    let mut clients = Vec::new();
    for url in urls {
        let mut builder = Client::builder(url);
        if let Some(timeout) = timeout {
            builder = builder.watchdog_timeout(timeout).fair_wait_timeout(timeout);
        }
        clients.push(builder.connect().await.unwrap());
    }
    Box::new(Clients(clients))
}

impl Clients {
    fn lock(&self, kind: Kind, name: &str) -> Lock {
        let client = &self.0[0];
        match kind {
            Kind::Mutex => client.mutex(name),
            Kind::NonReentrant => client.non_reentrant_mutex(name),
            Kind::Spin => client.spin_mutex(name),
            Kind::Fair => client.fair_mutex(name),
            Kind::NonReentrantFair => client.non_reentrant_fair_mutex(name),
            Kind::Fenced => client.fenced_mutex(name),
            Kind::Reader => client.rw_lock(name).reader(),
            Kind::Writer => client.rw_lock(name).writer(),
            Kind::Group(values) => client.group_mutex(name, values),
            Kind::SetNx => client.set_nx_mutex(name),
            _ => panic!("{kind:?} is no single lock"),
        }
    }

    async fn acquire(&self, kind: Kind, name: &str, wait: Duration) -> Result<Hold> {
        let (client, all) = (&self.0[0], self.0.iter());
        let multi = match kind {
            Kind::Permits(count) => {
                let semaphore = client.semaphore(name);
                semaphore.try_set_permits(PERMITS).await?;
                return Ok(Box::new(semaphore.try_acquire_for(count, wait).await?));
            }
            Kind::ExpirablePermits(count) => {
                let semaphore = client.expirable_semaphore(name);
                semaphore.try_set_permits(PERMITS).await?;
                return Ok(Box::new(semaphore.try_acquire_for(count, wait).await?));
            }
            Kind::ShutLatch => {
                let latch = client.count_down_latch(name);
                assert!(latch.try_set_count(1).await?);
                return Ok(Box::new(latch));
            }
            Kind::OpenLatch => {
                let latch = client.count_down_latch(name);
                latch.try_wait_for(wait).await?;
                return Ok(Box::new(latch));
            }
            Kind::TwoNames => {
                MultiLock::all([client.mutex(name), client.mutex(format!("{name}:other"))])
            }
            Kind::AllMasters => MultiLock::all(all.map(|client| client.mutex(name))),
            Kind::Majority => MultiLock::majority(all.map(|client| client.mutex(name))),
            Kind::FencedOnAllMasters => MultiLock::all(all.map(|client| client.fenced_mutex(name))),
            _ => return Ok(Box::new(self.lock(kind, name).try_lock_for(wait).await?)),
        };
        Ok(Box::new(multi?.try_lock_for(wait).await?))
    }

    async fn read(&self, kind: Kind, name: &str) -> Result<String> {
        let client = &self.0[0];
        Ok(match kind {
            Kind::Permits(_) => {
                format!("{} free", client.semaphore(name).available_permits().await?)
            }
            Kind::ExpirablePermits(_) => {
                let semaphore = client.expirable_semaphore(name);
                let free = semaphore.available_permits().await?;
                format!("{free} free, {} held", semaphore.acquired_permits().await?)
            }
            Kind::ShutLatch => format!("{} to go", client.count_down_latch(name).count().await?),
            _ => in_words(&self.lock(kind, name).inspect().await?),
        })
    }

    async fn free(&self, kind: Kind, name: &str, permit_ids: Vec<String>) -> Result<bool> {
        let client = &self.0[0];
        match kind {
            Kind::Permits(count) => client.semaphore(name).add_permits(count).await?,
            Kind::ExpirablePermits(_) => {
                for id in permit_ids {
                    assert!(client.expirable_semaphore(name).force_release(&id).await?);
                }
            }
            Kind::ShutLatch => return client.count_down_latch(name).delete().await,
            _ => return self.lock(kind, name).force_unlock().await,
        }
        Ok(true)
    }
}

fn in_words(status: &LockStatus) -> String {
    let holders = status.holders.iter();
    let holders = holders.map(|it| format!("{} x{} by {}", it.access, it.count, it.owner));
    let lease = status.ttl.map_or("no lease", |_| "leased");
    format!("{} {:?}, {lease}", status.key, Vec::from_iter(holders))
}

impl Party for Clients {
    fn take(&self, kind: Kind, name: &str, wait: Duration) -> BoxFuture<'static, Option<Hold>> {
        let (clients, name) = (self.clone(), name.to_owned());
        Box::pin(async move {
            match clients.acquire(kind, &name, wait).await {
                Err(Error::Busy { .. }) => None,
                outcome => Some(outcome.unwrap()),
            }
        })
    }

    fn describe(&self, kind: Kind, name: &str) -> BoxFuture<'static, String> {
        let (clients, name) = (self.clone(), name.to_owned());
        Box::pin(async move { clients.read(kind, &name).await.unwrap() })
    }

    fn describe_all(&self) -> BoxFuture<'static, Vec<String>> {
        let client = self.0[0].clone();
        Box::pin(async move {
            let found = client.find_locks("*").await.unwrap();
            found.iter().map(in_words).collect()
        })
    }

    fn force(&self, kind: Kind, name: &str, hold: &Hold) -> BoxFuture<'static, bool> {
        let (clients, name, ids) = (self.clone(), name.to_owned(), hold.permit_ids());
        Box::pin(async move { clients.free(kind, &name, ids).await.unwrap() })
    }

    fn id(&self) -> &str {
        self.0[0].id()
    }
}

impl Held for Guard {
    fn release(self: Box<Self>) -> BoxFuture<'static, ()> {
        self.unlock().map(Result::unwrap).boxed()
    }

    fn reenter(&self) -> BoxFuture<'static, Hold> {
        let entered = Guard::reenter(self);
        Box::pin(async { Box::new(entered.await.unwrap()) as Hold })
    }

    fn token(&self) -> Option<u64> {
        self.fencing_token()
    }
}

impl Held for Permit {
    fn release(self: Box<Self>) -> BoxFuture<'static, ()> {
        Permit::release(*self).map(Result::unwrap).boxed()
    }
}

impl Held for ExpirablePermit {
    fn release(self: Box<Self>) -> BoxFuture<'static, ()> {
        ExpirablePermit::release(*self).map(Result::unwrap).boxed()
    }

    fn permit_ids(&self) -> Vec<String> {
        self.ids()
    }
}

impl Held for CountDownLatch {
    fn release(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move { assert_eq!(self.count_down().await.unwrap(), 0) })
    }
}
