//! Redisson and this library wake each other wherever they meet.

use redisson_locks::Client;
use testkit::{Cluster, JavaClient, JavaConfig, JavaPeer, Redis, Sentinel, within};

use crate::support::*;

async fn redisson(config: JavaConfig) -> JavaClient {
    JavaPeer::shared().await.connect(&config).await
}

/// Returns whether Java listened on a shard channel of `master`.
async fn rust_wakes_java(
    client: &Client,
    java: &JavaClient,
    servers: &[Redis],
    master: &Redis,
    name: &str,
) -> bool {
    let (guard, theirs) = (
        client.mutex(name).lock().await.unwrap(),
        java.lock(name).await,
    );
    let waiting = theirs.lock();
    asleep(&servers.iter().collect::<Vec<_>>(), name).await;
    let is_sharded = shard_subscribers(master, name).await > Some(0);
    assert!(!waiting.is_finished());
    guard.unlock().await.unwrap();
    // Without a message, Java sleeps for the 30 s of the lease.
    within(3 * PROMPTLY, "Java is woken", waiting.into_future()).await;
    assert_busy(client.mutex(name).try_lock().await);
    theirs.unlock().await;
    is_sharded
}

async fn java_wakes_rust(client: &Client, java: &JavaClient, master: &Redis, name: &str) {
    let theirs = java.lock(name).await;
    theirs.lock().await;
    let waiter = Waiter::asleep_on(master, &client.mutex(name)).await;
    assert!(waiter.is_waiting());
    theirs.unlock().await;
    let _guard = waiter.wins_promptly().await;
    assert!(!theirs.try_lock().await);
}

#[tokio::test]
async fn each_wakes_the_other_under_sentinel() {
    let deployment = Sentinel::builder().down_after(NEVER).start().await;
    let master = deployment.master().await;
    let java = redisson(JavaConfig::sentinel(&deployment)).await;
    let client = connect(patient(&sentinel_url("", deployment.sentinels()))).await;
    rust_wakes_java(&client, &java, deployment.servers(), master, "ours").await;
    java_wakes_rust(&client, &java, master, "theirs").await;
}

#[tokio::test]
async fn each_wakes_the_other_on_a_cluster_under_classic_and_sharded_pub_sub() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let client = connect(patient(&cluster_url("", &cluster))).await;
    let has_shard_channels = shard_subscribers(&cluster.nodes()[0], "any")
        .await
        .is_some();
    for (mode, is_sharded) in [("OFF", false), ("AUTO", has_shard_channels)] {
        let java = redisson(
            JavaConfig::cluster(&cluster)
                .set_on_servers("shardedSubscriptionMode", format!("'{mode}'")),
        )
        .await;
        for master in &cluster.nodes()[..2] {
            let name = cluster.name_on(master, &format!("ours:{mode}:")).await;
            assert_eq!(
                rust_wakes_java(&client, &java, cluster.nodes(), master, &name).await,
                is_sharded
            );
            let name = cluster.name_on(master, &format!("theirs:{mode}:")).await;
            java_wakes_rust(&client, &java, master, &name).await;
        }
    }
}

#[tokio::test]
async fn java_wakes_a_waiter_whose_slot_moved_while_it_slept() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let (source, target) = (
        cluster.owner("order").await,
        cluster.other_master("order").await,
    );
    let theirs = redisson(JavaConfig::cluster(&cluster))
        .await
        .lock("order")
        .await;
    theirs.lock().await;
    let client = connect(patient(&cluster_url("", &cluster))).await;
    let waiter = Waiter::asleep_on(source, &client.mutex("order")).await;

    cluster.move_slot("order", target).await;
    asleep(&[target], "order").await;
    assert!(waiter.is_waiting());
    theirs.unlock().await;
    waiter.wins_promptly().await.unlock().await.unwrap();
}
