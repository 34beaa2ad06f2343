//! The count-down latch.

use redisson_locks::{Client, ReplicaAck};
use testkit::{Fault, Redis, Relay, Trigger, throughout};

use crate::support::{
    Waiter, assert_fails, builder, cluster_url, falls_quiet, ms, shared_cluster, steady,
    two_clients,
};

async fn opens_for_all_at_zero(a: &Client, b: &Client, name: &str) {
    let latch = a.count_down_latch(name);
    assert!(latch.try_set_count(2).await.unwrap());
    assert!(!latch.try_set_count(5).await.unwrap());
    let waiters = [a, b, b].map(|client| Waiter::start(client.count_down_latch(name).wait()));
    assert_eq!(latch.count_down().await.unwrap(), 1);
    assert_fails!(latch.try_wait_for(ms(50)).await, Busy);
    waiters[2].keeps_waiting().await;
    assert_eq!(latch.count_down().await.unwrap(), 0);
    for waiter in waiters {
        waiter.wins_promptly().await;
    }
}

#[tokio::test]
async fn a_latch_on_one_server_opens_for_every_waiter_at_zero() {
    let (redis, a, b) = two_clients().await;
    opens_for_all_at_zero(&a, &b, "{any}name").await;
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test]
async fn a_latch_on_a_cluster_opens_at_zero_and_refuses_braces() {
    let cluster = shared_cluster().await;
    let url = cluster_url(&cluster);
    let (a, b) = (steady(&url).await, steady(&url).await);
    opens_for_all_at_zero(&a, &b, "latch").await;
    assert_fails!(
        a.count_down_latch("{any}name").try_set_count(1).await,
        InvalidInput
    );
}

#[tokio::test]
async fn a_latch_that_was_never_set_is_open_and_does_not_count_below_zero() {
    let (redis, a, _) = two_clients().await;
    let latch = a.count_down_latch("x");
    latch.try_wait_for(ms(0)).await.unwrap();
    assert_eq!(latch.count_down().await.unwrap(), 0);
    assert_eq!(latch.count().await.unwrap(), 0);
    assert_fails!(latch.try_set_count(0).await, InvalidInput);
    assert!(!latch.delete().await.unwrap());
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test]
async fn deleting_a_latch_wakes_its_waiters() {
    let (_redis, a, b) = two_clients().await;
    a.count_down_latch("x").try_set_count(3).await.unwrap();
    let waiter = Waiter::blocked(b.count_down_latch("x").wait()).await;
    assert!(a.count_down_latch("x").delete().await.unwrap());
    waiter.wins_promptly().await;
}

#[tokio::test]
async fn a_waiter_that_missed_the_opening_sees_it_on_reconnecting() {
    let (redis, a, _) = two_clients().await;
    let relay = Relay::to(&redis);
    a.count_down_latch("x").try_set_count(1).await.unwrap();
    let waiter = Waiter::blocked(steady(relay.url()).await.count_down_latch("x").wait()).await;
    relay.drop_publications();
    a.count_down_latch("x").count_down().await.unwrap();
    relay.cut();
    waiter.wins_promptly().await;
}

#[tokio::test]
async fn a_count_down_whose_reply_is_lost_is_never_resent() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let latch = steady(relay.url()).await.count_down_latch("x");
    latch.try_set_count(3).await.unwrap();
    relay.once(Trigger::script(), Fault::CutAfterRequest);
    assert_fails!(latch.count_down().await, OutcomeUnknown);
    throughout(ms(300), "it counted once", async || {
        redis.query::<u8>(&["GET", "x"]).await == 2
    })
    .await;
}

#[tokio::test]
async fn a_key_with_other_data_is_refused_and_kept() {
    let (redis, a, _) = two_clients().await;
    let latch = a.count_down_latch("x");
    redis.run(&["SET", "x", "data"]).await;
    assert_fails!(latch.wait().await, InvalidInput);
    assert_fails!(latch.count_down().await, InvalidInput);
    assert_fails!(latch.delete().await, InvalidInput);
    assert_eq!(redis.query::<String>(&["GET", "x"]).await, "data");
}

#[tokio::test]
async fn the_name_mapper_applies_to_latches_and_semaphores() {
    let redis = Redis::start().await;
    let options = builder(redis.url()).name_mapper(|name| format!("app:{name}"));
    let client = options.connect().await.unwrap();
    client
        .count_down_latch("latch")
        .try_set_count(1)
        .await
        .unwrap();
    client
        .semaphore("semaphore")
        .try_set_permits(1)
        .await
        .unwrap();
    assert_eq!(redis.keys().await, ["app:latch", "app:semaphore"]);
}

#[tokio::test]
async fn a_count_that_no_replica_acknowledges_is_not_reported_as_set() {
    let redis = Redis::start().await;
    let options = builder(redis.url()).replica_ack(ReplicaAck::AtLeast(1));
    let client = options.replica_ack_timeout(ms(20)).connect().await.unwrap();
    let latch = client.count_down_latch("x");
    assert_fails!(latch.try_set_count(2).await, OutcomeUnknown);
}

#[tokio::test]
async fn a_waiter_listens_and_does_not_poll() {
    let (redis, a, b) = two_clients().await;
    a.count_down_latch("x").try_set_count(1).await.unwrap();
    let waiter = Waiter::start(b.count_down_latch("x").wait());
    falls_quiet(&redis).await;
    a.count_down_latch("x").count_down().await.unwrap();
    waiter.wins_promptly().await;
}
