//! Looks at locks, and frees them, from the outside.

use std::slice::from_mut;
use std::sync::Arc;

use futures_util::future::join_all;

use crate::engine::hold::Target;
use crate::engine::lifecycle::Ledger;
use crate::protocol::{Holders, Queueing, any, waiters};
use crate::transport::{Failure, FailureKind, Request, Scan, client_names};
use crate::{Error, LockStatus, Result};

/// How many locks have their waiters read at once, which one call may do for all of them.
const WAITERS_PAGE: usize = 32;

pub(super) fn admit(target: &Target) -> Result<()> {
    target
        .primitive
        .check()
        .map_err(|cause| target.about().invalid(cause))?;
    target
        .ledger()
        .admit(target.name(), || target.primitive.channel(""))
}

pub(crate) async fn inspect(target: &Target) -> Result<LockStatus> {
    admit(target)?;
    let (request, queueing) = (target.primitive.inspect(), target.kind().queueing);
    status(
        target.ledger(),
        target.name(),
        request,
        queueing == Queueing::InRedis,
    )
    .await
}

pub(crate) async fn force_unlock(target: &Target) -> Result<bool> {
    admit(target)?;
    let request = target.primitive.force_unlock();
    force(target.ledger(), target.name(), request).await
}

/// For a lock whose kind is not known, as are those below.
pub(crate) async fn inspect_key(ledger: &Arc<Ledger>, key: &str) -> Result<LockStatus> {
    ledger.admit(key, || None)?;
    status(ledger, key, any::inspect(key), true).await
}

pub(crate) async fn force_unlock_key(ledger: &Arc<Ledger>, key: &str) -> Result<bool> {
    ledger.admit(key, || Some(any::channel(key)))?;
    force(ledger, key, any::force_unlock(key)).await
}

pub(crate) async fn find_locks(ledger: &Arc<Ledger>, pattern: &str) -> Result<Vec<LockStatus>> {
    ledger.admit(pattern, || None)?;
    let found = ledger.while_open(scan(ledger, pattern)).await;
    found.map_err(|_| ledger.about(pattern).closed())?
}

async fn scan(ledger: &Arc<Ledger>, pattern: &str) -> Result<Vec<LockStatus>> {
    let scan = Scan::of_hashes(&ledger.transport, pattern).await;
    let mut scan = scan.map_err(Error::redis)?;
    let mut found = Vec::new();
    while let Some(names) = scan.next_page().await.map_err(Error::redis)? {
        let inspect = |name: &String| ledger.query(any::inspect(name), Holders::read);
        for (name, answer) in names.iter().zip(join_all(names.iter().map(inspect)).await) {
            match answer {
                Ok(Holders { ttl, holders }) => found.push(LockStatus::new(name, ttl, holders)),
                Err(failure) if failure.kind == FailureKind::WrongType => {}
                Err(failure) => return Err(ledger.about(name).failed(&failure)),
            }
        }
    }
    found.retain(LockStatus::is_locked);
    found.sort_by(|a, b| a.key.cmp(&b.key));
    found.dedup_by(|a, b| a.key == b.key);
    add_parties(ledger, &mut found, true).await;
    Ok(found)
}

async fn status(
    ledger: &Arc<Ledger>,
    key: &str,
    inspect: Request,
    may_be_fair: bool,
) -> Result<LockStatus> {
    let found = ledger.query(inspect, Holders::read).await;
    let Holders { ttl, holders } = found.map_err(|failure| ledger.about(key).failed(&failure))?;
    let mut status = LockStatus::new(key, ttl, holders);
    add_parties(ledger, from_mut(&mut status), may_be_fair).await;
    Ok(status)
}

/// Adds the waiters and the clients' names, as far as the servers tell them.
async fn add_parties(ledger: &Arc<Ledger>, locks: &mut [LockStatus], may_be_fair: bool) {
    let mut deadline = ledger.transport.deadline();
    for page in locks.chunks_mut(WAITERS_PAGE) {
        deadline = ledger.transport.deadline();
        let requests = page
            .iter()
            .map(|lock| waiters::inspect(&lock.key, may_be_fair));
        let answers = join_all(requests.map(|request| ledger.query(request, waiters::read))).await;
        let is_silent = |answer: &Result<_, _>| answer.as_ref().is_err_and(Failure::is_transient);
        if answers.iter().all(is_silent) {
            return;
        }
        for (lock, answer) in page.iter_mut().zip(answers) {
            lock.waiters = answer.ok();
        }
    }
    let has_parties = |lock: &&LockStatus| {
        lock.is_locked() || lock.waiters.iter().any(|all| all.queue_length > 0)
    };
    let keys = Vec::from_iter(locks.iter().filter(has_parties).map(|lock| &*lock.key));
    let look_up = client_names::look_up(&ledger.transport, &keys, deadline);
    let names = ledger.while_open(look_up).await.unwrap_or_default();
    for (owner, name) in locks.iter_mut().flat_map(LockStatus::parties) {
        let id = owner.split_once(':').map(|(id, _)| id);
        *name = id.and_then(|id| names.get(id)).cloned();
    }
}

/// Says whether the lock was held.
async fn force(ledger: &Arc<Ledger>, name: &str, unlock: Request) -> Result<bool> {
    let freed = ledger.change(name, unlock).await?.applied;
    tracing::info!(lock = ?name, freed, "forced an unlock");
    Ok(freed)
}
