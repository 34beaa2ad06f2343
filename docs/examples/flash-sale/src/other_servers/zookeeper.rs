//! A lock of sequential ephemeral nodes: the lowest holds it, and each watches the one before.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use zookeeper_client::{Acls, Client, CreateMode, LockOptions, LockPrefix, SessionState};

use crate::order::{Shop, Update};
use crate::strategy::PATIENCE;

/// How long a dead holder blocks the others, as with the Redis locks' default lease.
const SESSION_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn connect(address: &str) -> Result<Client> {
    let connector = Client::connector().with_session_timeout(SESSION_TIMEOUT);
    let client = connector.connect(address).await;
    client.context("cannot reach ZooKeeper")
}

pub async fn order(zookeeper: &Client, shop: &Shop, user: u32) -> Result<()> {
    let prefix = LockPrefix::new_curator("/flash-sale/item", "lock-")?;
    let options = LockOptions::new(Acls::anyone_all())
        .with_ancestor_options(CreateMode::Persistent.with_acls(Acls::anyone_all()))?;
    // Dropping this deletes the node, which wakes the next buyer.
    let _lock = tokio::time::timeout(PATIENCE, zookeeper.lock(prefix, b"", options))
        .await
        .context("the lock in ZooKeeper is still busy")??;

    let order = shop.prepare(user, Update::Overwrite).await?;
    // The node lives only as long as the session.
    ensure!(
        zookeeper.state() == SessionState::SyncConnected,
        "the lock in ZooKeeper may have been lost"
    );
    order.commit().await
}
