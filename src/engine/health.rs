//! Asks every master for a write like a grant's, down the connection that grants take.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::lifecycle::{Ledger, Purpose};
use crate::protocol::{Effect, probe};
use crate::transport::{Failure, FailureKind, Master, Request};
use crate::{Error, Health, Result};

/// How many names are tried, for each master, in search of one that it has.
const NAMES_PER_MASTER: usize = 64;
/// How many names are written where a proxy may spread them over servers that the client cannot see.
const NAMES_BEHIND_A_PROXY: usize = 16;

/// `key_of` is the client's name mapper.
pub(crate) async fn check(
    ledger: &Arc<Ledger>,
    key_of: impl Fn(String) -> Arc<str> + Sync,
) -> Result<Health> {
    let began = Instant::now();
    let key = |number| key_of(format!("redisson_locks_health:{}:{number}", ledger.id));
    let checked = ledger.while_open(check_all(ledger, &key)).await;
    match checked.flatten() {
        Ok(masters) => Ok(Health {
            masters,
            elapsed: began.elapsed(),
        }),
        Err(failure) if failure.kind == FailureKind::Closed => Err(ledger.about("health").closed()),
        Err(failure) => Err(Error::redis(failure)),
    }
}

/// Gives the number of masters.
async fn check_all(
    ledger: &Arc<Ledger>,
    key: &(impl Fn(usize) -> Arc<str> + Sync),
) -> Result<usize, Failure> {
    let transport = &ledger.transport;
    let deadline = transport.deadline();
    let masters = transport.all_masters(deadline).await?;
    let deadline = transport.after_connecting(deadline);

    // A name mapper that adds a hash tag, or a master with few slots, leaves a master without a key.
    let mut keys = vec![None; masters.len()];
    for key in (0..masters.len() * NAMES_PER_MASTER).map(key) {
        if let Some(position) = transport.position_of(&key, &masters) {
            keys[position] = Some(key);
        }
        if keys.iter().all(Option::is_some) {
            break;
        }
    }
    let checks = masters
        .iter()
        .zip(keys)
        .map(|(master, own_key)| check_one(ledger, master, own_key, key, deadline));
    try_join_all(Vec::from_iter(checks)).await?;
    Ok(masters.len())
}

async fn check_one(
    ledger: &Arc<Ledger>,
    master: &Master,
    own_key: Option<Arc<str>>,
    key: &(impl Fn(usize) -> Arc<str> + Sync),
    deadline: Instant,
) -> Result<(), Failure> {
    let send =
        |request: Request, deadline| ledger.send(request, Purpose::Read(deadline), Effect::read);
    let has_written = match own_key {
        Some(key) => match send(probe::under(&key), deadline).await {
            // The user is limited to a prefix, which the client does not know.
            Err(failure) if failure.is_about_key_permission() => false,
            outcome => outcome.map(|_| true)?,
        },
        None => false,
    };
    let deadline = ledger.transport.after_connecting(deadline);
    if !has_written {
        send(probe::without_key(master.slot), deadline).await?;
    } else if ledger.transport.may_hide_shards(master, deadline).await? {
        let others =
            (1..NAMES_BEHIND_A_PROXY).map(|number| send(probe::under(&key(number)), deadline));
        try_join_all(Vec::from_iter(others)).await?;
    }
    Ok(())
}
