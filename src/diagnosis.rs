//! What `rlock doctor` needs beyond the API. It is no part of that API: any release may change it.

use std::time::Duration;

use tokio::time::timeout;

use crate::protocol::any;
use crate::transport::Reception;
pub use crate::transport::diagnosis::{Deployment, Server, Shard, Supervised, Supervisors};
use crate::{Client, Error, Result};

/// What a waiter makes of a release.
#[derive(Debug)]
pub enum Hearing {
    Woken,
    CannotSubscribe,
    NoMessage,
}

/// Connects, and waits until the sentinels or the nodes have answered or have had their time.
pub async fn deployment(client: &Client) -> Result<Deployment> {
    let transport = &client.engine.ledger().transport;
    crate::transport::diagnosis::diagnose(transport)
        .await
        .map_err(Error::redis)
}

pub fn watchdog_timeout(client: &Client) -> Duration {
    client.engine.holds.settings.watchdog_timeout
}

/// Takes and releases the reentrant lock `name`, while listening as a waiter does.
pub async fn hear_a_release(client: &Client, name: &str) -> Result<Hearing> {
    let (lock, transport) = (client.mutex(name), &client.engine.ledger().transport);
    let mut listener = transport.listen(any::channel(lock.key()));
    let answered = async {
        while listener.reception() == Reception::Pending {
            listener.woken().await;
        }
    };
    let _ = timeout(transport.longest_call(), answered).await;
    if listener.reception() != Reception::Live {
        return Ok(Hearing::CannotSubscribe);
    }
    let guard = lock.try_lock().await?;
    listener.forget_wake_ups();
    guard.unlock().await?;
    Ok(
        match timeout(transport.response_timeout(), listener.woken()).await {
            Ok(()) => Hearing::Woken,
            Err(_) => Hearing::NoMessage,
        },
    )
}
