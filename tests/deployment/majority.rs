//! A majority MultiLock whose clients connect lazily, while some of its masters are away.

use redisson_locks::{Client, ClientBuilder, MultiLock};
use testkit::{Redis, eventually, throughout, within};

use crate::support::*;

fn majority(builders: impl IntoIterator<Item = ClientBuilder>) -> MultiLock {
    let clients = builders
        .into_iter()
        .map(|builder| builder.watchdog_timeout(WATCHDOG).connect_lazily().unwrap());
    MultiLock::majority(clients.map(|client| client.mutex("stock"))).unwrap()
}

#[tokio::test]
async fn a_majority_starts_and_holds_with_one_master_down_and_one_silent() {
    let masters: [Redis; 5] = Redis::start_many().await;
    masters[0].kill().await;
    masters[1].freeze().await;
    let [ours, theirs] =
        [(); 2].map(|()| majority(masters.iter().map(|master| patient(&master.url()))));

    let guard = within(PROMPTLY, "the majority grants", ours.try_lock())
        .await
        .unwrap();
    throughout(WATCHDOG * 3 / 2, "the hold is renewed", async || {
        guard.check().is_ok()
    })
    .await;
    assert_busy(within(PROMPTLY, "the rival is refused", theirs.try_lock()).await);
    within(PROMPTLY, "the release ends", guard.unlock())
        .await
        .unwrap();
    let guard = within(PROMPTLY, "the rival gets the lock", theirs.try_lock())
        .await
        .unwrap();

    masters[0].restart_empty().await;
    eventually("the master that is back has the hold", async || {
        masters[0].exists("stock").await
    })
    .await;
    guard.check().unwrap();
}

#[tokio::test]
async fn sentinels_and_clusters_that_were_never_reached_are_a_minority_like_any_other() {
    let masters: [Redis; 5] = Redis::start_many().await;
    masters[0].kill().await;
    masters[1].freeze().await;
    let away = [
        sentinel_url("", &masters[..1]),
        format!("redis-cluster://{}", masters[1].address()),
    ];
    let urls = away
        .into_iter()
        .chain(masters[2..].iter().map(|master| master.url()));
    let lock = majority(urls.map(|url| patient(&url)));

    let guard = within(PROMPTLY, "the majority grants", lock.try_lock())
        .await
        .unwrap();
    within(PROMPTLY, "the release ends", guard.unlock())
        .await
        .unwrap();
}

#[tokio::test]
async fn the_quorum_counts_masters_that_were_never_reached() {
    let masters: [Redis; 3] = Redis::start_many().await;
    masters[0].kill().await;
    masters[1].freeze().await;
    let lock = majority(
        masters
            .iter()
            .map(|master| Client::builder(master.url()).response_timeout(WATCHDOG / 2)),
    );

    assert_fails(lock.try_lock().await, "cannot connect");
    no_keys_remain(&masters[2]).await;
    masters[1].thaw().await;
    lock.try_lock_for(PROMPTLY)
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
}
