//! `replicatedServersConfig`: finding the master, and following it.

use std::time::Duration;

use redisson_locks::{Client, Error};
use testkit::{PATIENCE, Redis, Relay, eventually, throughout, within};

use crate::support::*;

const SEVERAL_POLLS: Duration = Duration::from_secs(2);

/// A master and its two replicas, and their configuration.
async fn group() -> ([Redis; 3], String) {
    let [master, second, third] = Redis::start_many().await;
    tokio::join!(
        second.replicate(master.port()),
        third.replicate(master.port())
    );
    let yaml = sample("replicated.yaml", &[&master, &second, &third]);
    ([master, second, third], yaml)
}

fn nodes(urls: &[String]) -> String {
    format!(
        "replicatedServersConfig:\n  nodeAddresses: {urls:?}\n  timeout: 10000\nslavesSyncTimeout: 200\n"
    )
}

async fn eventually_refused(client: &Client, cause: &str) {
    eventually(cause, async || {
        let attempt = client.mutex("probe").try_lock().await;
        attempt.is_err_and(|error| error.to_string().contains(cause))
    })
    .await;
}

#[tokio::test]
async fn a_hold_and_a_waiter_outlive_a_failover_that_java_follows_too() {
    let ([master, second, third], yaml) = group().await;
    let (holder, java) = assert_both_load_and_exclude(&yaml).await;
    let guard = holder.mutex("held").lock().await.unwrap();
    let waiter = tokio::spawn(rust(&yaml).await.mutex("held").lock());
    eventually("the successor has the hold", async || {
        second.exists("held").await
    })
    .await;

    master.kill().await;
    second.promote().await;
    third.replicate(second.port()).await;
    let theirs = java.lock("held").await;
    eventually("Java is refused by the new master", async || {
        matches!(theirs.try_lock().outcome().await, Ok(false))
    })
    .await;
    assert_exclusion(&holder, &java).await;

    assert!(!waiter.is_finished());
    guard.unlock().await.unwrap();
    let _next = within(PATIENCE, "the waiter is granted", waiter)
        .await
        .unwrap()
        .unwrap();
    assert!(third.exists("held").await);
}

#[tokio::test]
async fn nothing_is_granted_or_renewed_while_two_nodes_claim_to_be_the_master() {
    let ([master, rival, _third], yaml) = group().await;
    let client = rust(&format!("{yaml}lockWatchdogTimeout: 3000")).await;
    let guard = client.mutex("held").lock().await.unwrap();

    // The old master keeps a replica, so acknowledgements alone would not stop it.
    rival.promote().await;
    eventually_refused(&client, "claim to be the master").await;
    within(PATIENCE, "the holder is told", guard.lost()).await;
    let error = builder(&yaml).connect().await.unwrap_err().to_string();
    assert!(
        error.contains(&format!("{} and", master.address()))
            || error.contains(&format!("and {}", master.address())),
        "{error}"
    );

    rival.replicate(master.port()).await;
    drop(client.mutex("after").try_lock_for(PATIENCE).await.unwrap());
}

#[tokio::test]
async fn a_replaced_master_grants_nothing_to_a_client_that_sees_only_it() {
    let [old, successor] = Redis::start_many().await;
    successor.replicate(old.port()).await;
    let to_successor = Relay::to(&successor);
    to_successor.refuse();
    successor.promote().await;

    let client = rust(&nodes(&[old.url(), to_successor.url()])).await;
    let error = client
        .mutex("order")
        .try_lock()
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("0 of 1 replicas"), "{error}");
}

#[tokio::test]
async fn two_addresses_of_one_master_are_no_dispute() {
    let ([master, second, _third], _) = group().await;
    let alias = Relay::to(&master);
    let client = rust(&nodes(&[master.url(), alias.url(), second.url()])).await;
    // Beyond a poll of each address and one connection for requests, a greeting means a switch.
    throughout(SEVERAL_POLLS, "the client keeps to one", async || {
        client.mutex("order").inspect().await.is_ok() && master.calls("hello").await <= 3
    })
    .await;
    drop(client.mutex("order").try_lock_for(PATIENCE).await.unwrap());
}

#[tokio::test]
async fn a_master_that_stops_telling_its_role_still_extends_holds() {
    let ([master, _second, _third], yaml) = group().await;
    let lock = rust(&yaml).await.mutex("order");
    let guard = lock.try_lock_for(PATIENCE).await.unwrap();
    master.run(&["ACL", "SETUSER", "default", "-info"]).await;
    throughout(SEVERAL_POLLS, "the hold is extended", async || {
        guard.extend(PATIENCE).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_frozen_node_does_not_hold_up_the_start() {
    let ([_master, _second, third], yaml) = group().await;
    third.freeze().await;
    drop(
        rust(&yaml)
            .await
            .mutex("order")
            .try_lock_for(PATIENCE)
            .await
            .unwrap(),
    );
}

#[tokio::test]
async fn a_lone_node_needs_a_replica_once_it_has_had_one() {
    let [master, replica] = Redis::start_many().await;
    let yaml = nodes(&[master.url()]);
    assert_both_load_and_exclude(&yaml).await;

    replica.replicate(master.port()).await;
    let client = rust(&yaml).await;
    replica.kill().await;
    eventually_refused(&client, "0 of 1 replicas").await;
}

#[tokio::test]
async fn a_list_without_its_master_or_its_password_says_so() {
    let ([master, second, third], _) = group().await;
    let error = builder(&nodes(&[second.url(), third.url()]))
        .connect()
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Redis { cause, .. } if cause == "every node is a replica"),
        "{error}"
    );

    master.configure("requirepass", PASSWORD).await;
    let error = builder(&nodes(&[master.url(), second.url()]))
        .connect()
        .await
        .unwrap_err();
    assert!(error.to_string().contains("NOAUTH"), "{error}");
}

#[tokio::test]
async fn a_replica_that_falls_silent_stops_locking_until_it_is_known_to_be_dead() {
    let ([master, second, third], _) = group().await;
    let client = rust(&nodes(&[master.url(), second.url(), third.url()])).await;
    drop(client.mutex("order").try_lock_for(PATIENCE).await.unwrap());

    // It may be cut off, and be promoted on the other side.
    third.freeze().await;
    eventually_refused(&client, "1 of 2 replicas").await;
    eventually_refused(&client, "ReplicaAck::AtLeast").await;
    third.kill().await;
    drop(client.mutex("order").try_lock_for(PATIENCE).await.unwrap());
}
