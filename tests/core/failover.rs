//! Masters that lose their data.

use redisson_locks::{Client, MultiLock};
use testkit::{Direction, Redis, Relay, eventually};

use crate::site::{Masters, Site};
use crate::support::*;

#[tokio::test]
async fn a_replica_that_missed_the_grants_gives_a_single_lock_twice_and_a_multi_lock_once() {
    let [master, replica, second, third] = Redis::start_many().await;
    let (replication, address) = (Relay::to(&master), Relay::to(&master));
    replica.replicate(replication.port()).await;
    let connect = async || {
        let urls = [address.url(), second.url(), third.url()];
        let clients = futures_util::future::try_join_all(urls.map(Client::connect)).await;
        clients.unwrap()
    };
    let members =
        |clients: &[Client]| Vec::from_iter(clients.iter().map(|client| client.mutex("multi")));

    replication.all().swallow(Direction::Both);
    let holder = connect().await;
    let single = holder[0].mutex("single").lock().await.unwrap();
    let multi = MultiLock::all(members(&holder))
        .unwrap()
        .lock()
        .await
        .unwrap();
    master.kill().await;
    replica.promote().await;
    address.retarget(&replica);
    assert!(replica.keys().await.is_empty());

    let rival = connect().await;
    let single_again = rival[0].mutex("single").try_lock().await.unwrap();
    assert!(single.check().is_ok() && single_again.check().is_ok());
    assert_fails!(
        MultiLock::all(members(&rival)).unwrap().try_lock().await,
        Busy
    );
    assert_fails!(
        MultiLock::majority(members(&rival))
            .unwrap()
            .try_lock()
            .await,
        Busy
    );

    multi.unlock().await.unwrap();
    let multi_again = MultiLock::all(members(&rival)).unwrap().try_lock().await;
    multi_again.unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn a_multi_lock_outlives_a_rolling_restart_of_every_master() {
    let masters = Masters::private().await;
    let multi = masters
        .all(|site| site.relayed().watchdog_timeout(REAL_WATCHDOG))
        .await;
    let guard = multi.lock().await.unwrap();
    let rival = enqueue(masters.majority(Site::direct).await.lock()).await;

    for master in masters.iter() {
        master.server().restart_empty().await;
        // The rival's lease is longer.
        let our_lease = 1..=REAL_WATCHDOG.as_millis() as i64;
        eventually("the holder takes the member again", async || {
            our_lease.contains(&master.pttl(&master.name).await)
        })
        .await;
        // It counts once a later round has confirmed the others, so await the one after.
        let sent = master.scripts();
        eventually("two more rounds begin", async || {
            assert!(guard.check().is_ok() && !rival.is_finished());
            master.scripts() >= sent + 2
        })
        .await;
    }
    guard.unlock().await.unwrap();
    granted(rival).await.unlock().await.unwrap();
}
