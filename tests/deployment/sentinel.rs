//! A master under three sentinels.

use redisson_locks::{Client, Lock, ReplicaAck};
use testkit::{PATIENCE, Sentinel, eventually, eventually_within, throughout, within};

use crate::acl::{ON_SENTINELS, add_user};
use crate::support::*;

/// A URL whose client can be [cut off](cut_off_from_sentinels). A relay would not do, because the
/// client learns the other sentinels' own addresses.
async fn revocable_url(deployment: &Sentinel) -> String {
    for sentinel in deployment.sentinels() {
        add_user(sentinel, &[ON_SENTINELS]).await;
    }
    sentinel_url("", deployment.sentinels()) + "&sentinelUsername=app&sentinelPassword=pw"
}

/// A lock on a new client that needs a live replica, and soon gives up on it.
async fn impatient_lock(url: &str) -> Lock {
    let builder = Client::builder(url).replica_ack_timeout(SHORT_ACK);
    connect(builder.replica_ack(ReplicaAck::OneIfAlive))
        .await
        .mutex("order")
}

async fn cut_off_from_sentinels(deployment: &Sentinel) {
    for sentinel in deployment.sentinels() {
        sentinel.run(&["ACL", "DELUSER", "app"]).await;
    }
}

#[tokio::test]
async fn holders_and_waiters_follow_a_switch_away_from_a_frozen_master() {
    let deployment = Sentinel::start().await;
    let (old, url) = (
        deployment.master().await,
        sentinel_url("", deployment.sentinels()),
    );
    let guard = connect(patient(&url))
        .await
        .mutex("order")
        .lock()
        .await
        .unwrap();
    let rival = connect(patient(&url)).await;
    let waiter = Waiter::asleep_on(old, &rival.mutex("order")).await;

    old.freeze().await;
    let sent_to_old = Waiter::start(&rival.mutex("sent"));
    let queued_behind = Waiter::start(&rival.mutex("queued"));
    let dialling_old = Waiter::start(&patient(&url).connect_lazily().unwrap().mutex("dialling"));
    let new = deployment.successor_of(old).await;

    within(PROMPTLY, "the holder follows", guard.extend(NEVER))
        .await
        .unwrap();
    let _guards = tokio::join!(
        sent_to_old.wins_promptly(),
        queued_behind.wins_promptly(),
        dialling_old.wins_promptly()
    );
    asleep(&[new], "order").await;
    waiter.succeeds(guard).await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_healthy_master_that_was_replaced_is_left_at_once_and_awaited_when_it_rejoins() {
    let deployment = Sentinel::start().await;
    let old = deployment.master().await;
    let builder = Client::builder(sentinel_url("", deployment.sentinels()));
    let client = connect(builder.replica_ack(ReplicaAck::OneIfAlive)).await;
    let guard = client.mutex("order").lock().await.unwrap();

    let new = deployment.fail_over().await;
    let _other = Waiter::start(&client.mutex("other")).wins_promptly().await;
    assert!(new.exists("other").await);
    guard.unlock().await.unwrap();
    assert!(!new.exists("order").await);

    // Sentinels learn of a rejoin from INFO, up to ten seconds late. These never will.
    old.run(&["ACL", "SETUSER", "default", "-info"]).await;
    old.run(&["REPLICAOF", "127.0.0.1", &new.port().to_string()])
        .await;
    let (lock, waits) = (client.mutex("order"), new.calls("wait").await);
    eventually("grants are acknowledged again", async || {
        drop(lock.lock().await.unwrap());
        new.calls("wait").await > waits
    })
    .await;

    stop_replication(new).await;
    assert_unacknowledged(lock.try_lock_for(WATCHDOG).await);
    assert_unacknowledged(lock.try_lock().await);
}

#[tokio::test]
async fn a_crashed_master_is_awaited_as_soon_as_the_sentinels_could_promote_it_again() {
    // A sentinel may take a second to connect to the new master. With only that long to hear from it,
    // the sentinels sometimes fail over again, to the old one.
    let deployment = Sentinel::builder().down_after(PROMPTLY).start().await;
    let old = deployment.master().await;
    let lock = impatient_lock(&sentinel_url("", deployment.sentinels())).await;
    old.kill().await;
    let new = deployment.successor_of(old).await;
    lock.try_lock_for(PATIENCE)
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();

    // It is back, and will never catch up.
    stop_replication(new).await;
    old.restart_empty().await;
    eventually_within(
        2 * PROMPTLY,
        "grants stop before the sentinels demote it",
        async || lock.try_lock().await.is_err(),
    )
    .await;
    assert_unacknowledged(lock.try_lock_for(WATCHDOG).await);
}

#[tokio::test]
async fn a_client_that_may_not_ask_for_the_role_awaits_the_replaced_master() {
    let deployment = Sentinel::start().await;
    let old = deployment.master().await;
    for server in deployment.servers() {
        add_user(server, &["~* &* +@all -role"]).await;
    }
    let lock = impatient_lock(&sentinel_url("app:pw@", deployment.sentinels())).await;

    // The sentinels cannot make it a replica.
    old.run(&["ACL", "SETUSER", "default", "-slaveof", "-replicaof"])
        .await;
    let new = deployment.fail_over().await;
    eventually("the client follows", async || {
        drop(lock.try_lock().await);
        new.calls("wait").await > 0
    })
    .await;
    assert_unacknowledged(lock.try_lock_for(WATCHDOG).await);

    old.kill().await;
    let _guard = lock.try_lock_for(PATIENCE).await.unwrap();
}

#[tokio::test]
async fn a_silent_sentinel_does_no_harm_even_if_it_was_the_only_one_configured() {
    let deployment = Sentinel::start().await;
    let (old, sentinels) = (deployment.master().await, deployment.sentinels());
    let early = connect(patient(&sentinel_url("", &sentinels[..1]))).await;
    let guard = early.mutex("order").lock().await.unwrap();

    sentinels[0].freeze().await;
    let late = within(
        PROMPTLY,
        "another sentinel answers",
        connect(patient(&sentinel_url("", sentinels))),
    )
    .await;
    let waiter = Waiter::asleep_on(old, &late.mutex("order")).await;
    old.kill().await;
    deployment.successor_of(old).await;

    within(PROMPTLY, "the holder follows", guard.extend(NEVER))
        .await
        .unwrap();
    waiter.succeeds(guard).await.unlock().await.unwrap();
}

#[tokio::test]
async fn locks_outlive_every_sentinel() {
    let deployment = Sentinel::start().await;
    let (master, sentinels) = (deployment.master().await, deployment.sentinels());
    let builder = Client::builder(sentinel_url("", sentinels)).watchdog_timeout(WATCHDOG);
    sentinels[0].kill().await;
    sentinels[1].kill().await;
    let (ours, theirs) = (
        connect(builder.clone()).await,
        connect(builder.clone()).await,
    );
    let guard = ours.mutex("order").lock().await.unwrap();

    sentinels[2].kill().await;
    let waiter = Waiter::asleep_on(master, &theirs.mutex("order")).await;
    throughout(WATCHDOG * 3 / 2, "the hold is renewed", async || {
        guard.check().is_ok()
    })
    .await;
    waiter.succeeds(guard).await.unlock().await.unwrap();
    assert_fails(builder.connect().await, "cannot connect");
}

#[tokio::test]
async fn a_holder_cut_off_together_with_the_old_master_is_told_before_a_rival_wins() {
    let deployment = Sentinel::builder().relayed().start().await;
    let old = deployment.master().await;
    let builder = Client::builder(revocable_url(&deployment).await).watchdog_timeout(WATCHDOG);
    let stranded = connect(builder.replica_ack_timeout(SHORT_ACK * 3)).await;
    let guard = stranded.mutex("order").lock().await.unwrap();
    let rival = connect(Client::builder(sentinel_url("", deployment.sentinels()))).await;

    cut_off_from_sentinels(&deployment).await;
    deployment.relay(old).hold_server_traffic();
    let _won = within(PATIENCE, "the rival wins", rival.mutex("order").lock())
        .await
        .unwrap();

    assert!(guard.check().is_err(), "there are two holders");
    assert_eq!(old.info("replication").await["role"], "master");
    assert_unacknowledged(stranded.mutex("other").try_lock().await);
}

#[tokio::test]
async fn acknowledgement_is_waived_only_while_a_quorum_says_that_no_replica_is_alive() {
    let deployment = Sentinel::start().await;
    let lock = impatient_lock(&revocable_url(&deployment).await).await;

    stop_replication(deployment.master().await).await;
    assert_unacknowledged(lock.try_lock_for(WATCHDOG).await);

    deployment.replicas().await[0].kill().await;
    lock.try_lock_for(PATIENCE)
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();

    // From here on, the replica could come back and be promoted unseen.
    cut_off_from_sentinels(&deployment).await;
    eventually("grants stop", async || lock.try_lock().await.is_err()).await;
    assert_unacknowledged(lock.try_lock().await);
}

#[tokio::test]
async fn a_replica_that_the_sentinels_do_not_list_must_still_acknowledge() {
    let deployment = Sentinel::start().await;
    let (master, replica) = (deployment.master().await, deployment.replicas().await[0]);
    replica.configure("replica-announced", "no").await;
    for sentinel in deployment.sentinels() {
        eventually("the sentinel hides the replica", async || {
            let question = ["SENTINEL", "REPLICAS", Sentinel::MASTER_NAME];
            sentinel
                .query::<Vec<Vec<String>>>(&question)
                .await
                .is_empty()
        })
        .await;
    }
    let lock = impatient_lock(&sentinel_url("", deployment.sentinels())).await;

    stop_replication(master).await;
    assert_unacknowledged(lock.try_lock_for(WATCHDOG).await);
}
