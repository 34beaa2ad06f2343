use std::time::Duration;

use redisson_locks::{Client, ClientBuilder, Error, Guard};
use testkit::{Direction, Fault, PATIENCE, Redis, Relay, Sentinel, Trigger, eventually, within};

use super::*;
use crate::acl::{ON_SENTINELS, add_user};

fn builder(deployment: &Sentinel) -> ClientBuilder {
    Client::builder(sentinel_url("", deployment.sentinels())).watchdog_timeout(WATCHDOG * 2)
}

/// A client whose user the sentinels can [delete](lose_the_sentinels).
async fn strandable(deployment: &Sentinel) -> Client {
    for sentinel in deployment.sentinels() {
        add_user(sentinel, &[ON_SENTINELS]).await;
    }
    let url =
        sentinel_url("", deployment.sentinels()) + "&sentinelUsername=app&sentinelPassword=pw";
    connect(Client::builder(url).watchdog_timeout(WATCHDOG * 2)).await
}

async fn lose_the_sentinels(deployment: &Sentinel) {
    for sentinel in deployment.sentinels() {
        sentinel.run(&["ACL", "DELUSER", "app"]).await;
    }
}

async fn await_flag(deployment: &Sentinel, flag: &str, is_set: bool) {
    for sentinel in deployment.sentinels() {
        eventually("the sentinels have noticed", async || {
            let question = ["SENTINEL", "REPLICAS", Sentinel::MASTER_NAME];
            let replicas = sentinel.query::<Vec<Vec<String>>>(&question).await;
            replicas.concat().iter().any(|field| field.contains(flag)) == is_set
        })
        .await;
    }
}

/// Has a rival take every name that it can on the new master.
async fn assert_no_second_holder(rival: &Client, new_master: &Redis, guards: &[(String, Guard)]) {
    eventually("the rival locks on the new master", async || {
        let probe = rival.mutex("probe").try_lock().await;
        probe.is_ok() && new_master.exists("probe").await
    })
    .await;
    let attempts = guards.iter().map(|(name, guard)| async move {
        let theirs = rival.mutex(name).try_lock().await;
        assert!(
            theirs.is_err() || guard.check().is_err(),
            "{name} has two holders"
        );
    });
    join_all(attempts).await;
}

#[tokio::test]
async fn a_wait_goes_right_behind_its_script_and_again_if_the_script_does() {
    let deployment = Sentinel::builder()
        .down_after(NEVER)
        .relayed()
        .start()
        .await;
    let master = &deployment.servers()[0];
    let client = connect(Client::builder(sentinel_url("", deployment.sentinels()))).await;
    assert_locking_goes_on(&client, "warm").await;

    let relay = deployment.relay(master);
    let waits = || relay.count(Trigger::command("WAIT"));
    let before = waits();
    let unanswered = relay.once(Trigger::script().containing("first"), Fault::HoldReply);
    let first = tokio::spawn(client.mutex("first").with_lease(NEVER).lock());
    eventually("the WAIT is sent", async || waits() > before).await;
    unanswered.release();
    let _first = first.await.unwrap().unwrap();

    master.run(&["SCRIPT", "FLUSH"]).await;
    let before = waits();
    let _second = client
        .mutex("second")
        .with_lease(NEVER)
        .lock()
        .await
        .unwrap();
    assert!(
        waits() >= before + 2,
        "the first WAIT came before the write"
    );
}

#[tokio::test]
async fn a_replica_that_dies_freezes_or_cannot_replicate_costs_no_lock() {
    let outages = (0..3).map(|outage| async move {
        let deployment = Sentinel::builder().down_after(NEVER).start().await;
        let weakenings = weakenings(deployment.sentinels()[0].address());
        let client = connect(builder(&deployment)).await;
        let guards = hold_many(&client, "before").await;
        match outage {
            0 => deployment.servers()[1].kill().await,
            1 => deployment.servers()[1].freeze().await,
            _ => stop_replication(&deployment.servers()[0]).await,
        }
        assert_locking_goes_on(&client, "order").await;
        assert_locking_goes_on(&connect(builder(&deployment)).await, "order").await;
        assert_stay_held(&guards, WATCHDOG * 3).await;
        assert_eq!(weakenings(), [""; 0]);
    });
    join_all(outages).await;
}

#[tokio::test]
async fn holds_outlast_a_master_that_dies_together_with_a_sentinel() {
    let deployment = Sentinel::builder().down_after(TIMEOUT).start().await;
    let old = deployment.master().await;
    let client = connect(builder(&deployment).watchdog_timeout(PATIENCE)).await;
    let guards = hold_many(&client, "before").await;

    tokio::join!(old.kill(), deployment.sentinels()[0].kill());
    deployment.successor_of(old).await;
    let during = hold_many(&client, "after").await;
    assert_stay_held(&during, TIMEOUT * 3 / 2).await;
    for guard in guards {
        guard.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn a_holder_that_is_cut_off_with_the_master_and_one_of_two_replicas_is_told_first() {
    let deployment = Sentinel::builder()
        .replicas(2)
        .relayed()
        .down_after(TIMEOUT);
    let deployment = deployment.start().await;
    let [old, stranded_replica, _] = deployment.servers() else {
        unreachable!()
    };
    let stranded = strandable(&deployment).await;
    let guard = stranded.mutex("order").lock().await.unwrap();
    let rival = connect(builder(&deployment)).await;

    deployment.relay(stranded_replica).hold_server_traffic();
    stranded_replica.replicate(old.port()).await;
    deployment.relay(old).hold_server_traffic();
    lose_the_sentinels(&deployment).await;
    let _won = rival.mutex("order").try_lock_for(PATIENCE).await.unwrap();

    assert!(guard.check().is_err(), "there are two holders");
    let error = stranded
        .mutex("other")
        .try_lock()
        .await
        .unwrap_err()
        .to_string();
    let promoted = deployment.relay(deployment.master().await).address();
    assert!(error.contains(&promoted), "{error}");
    assert!(
        error.contains(&deployment.sentinels()[1].address()),
        "{error}"
    );
}

#[tokio::test]
async fn a_holder_is_told_before_a_replica_that_missed_its_grant_is_promoted() {
    let deployment = Sentinel::builder()
        .relayed()
        .down_after(TIMEOUT)
        .start()
        .await;
    let [old, replica] = deployment.servers() else {
        unreachable!()
    };
    let stranded = strandable(&deployment).await;
    stop_replication(old).await;
    deployment.relay(replica).all().hold(Direction::Both);
    await_flag(&deployment, "s_down", true).await;
    let guards = hold_many(&stranded, "order").await;

    deployment.relay(old).hold_server_traffic();
    lose_the_sentinels(&deployment).await;
    deployment.relay(replica).heal();
    eventually("the replica is promoted", async || {
        // The sentinel closes the replica's connections as it promotes it.
        let info = replica.try_query::<String>(&["INFO", "replication"]).await;
        info.is_ok_and(|info| info.contains("role:master"))
    })
    .await;

    assert!(replica.keys().await.is_empty());
    assert!(guards.iter().all(|guard| guard.check().is_err()));
    let loss = guards[1].check().unwrap_err().to_string();
    assert!(loss.contains("another server may be the master"), "{loss}");
}

/// It goes on answering pings, so the sentinels replace it without a timeout of silence.
#[tokio::test]
async fn a_holder_is_told_before_a_master_that_has_become_a_replica_is_replaced() {
    let deployment = Sentinel::builder().down_after(TIMEOUT).start().await;
    let [old, replica] = deployment.servers() else {
        unreachable!()
    };
    let client = connect(builder(&deployment)).await;
    stop_replication(old).await;
    let lock = client.mutex("order").with_lease(NEVER);
    let guard = lock.try_lock_for(PATIENCE).await.unwrap();

    let port = replica.port().to_string();
    old.run(&["REPLICAOF", "127.0.0.1", &port]).await;
    within(PATIENCE * 2, "the holder is told", guard.lost()).await;
    assert_eq!(replica.info("replication").await["role"], "slave");
    assert!(!replica.exists("order").await);
}

#[tokio::test]
async fn a_planned_failover_under_steady_locking_gives_no_name_two_holders() {
    let deployment = Sentinel::builder()
        .replicas(2)
        .down_after(NEVER)
        .start()
        .await;
    let client = connect(builder(&deployment).watchdog_timeout(NEVER)).await;
    let rival = connect(builder(&deployment)).await;
    let first = client.fenced_mutex("first").lock().await.unwrap();
    let mut guards = vec![("first".to_owned(), first)];
    let keep_locking = async {
        loop {
            let name = format!("order:{}", guards.len());
            let guard = client.fenced_mutex(&name).lock().await.unwrap();
            guards.push((name, guard));
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let new = tokio::select! {
        new = deployment.fail_over() => new,
        never = keep_locking => never,
    };

    for (name, guard) in &guards {
        assert!(
            new.exists(name).await && guard.check().is_ok(),
            "{name} was lost"
        );
    }
    assert_no_second_holder(&rival, new, &guards).await;
}

#[tokio::test]
async fn a_failover_that_is_forced_onto_a_replica_that_is_behind_is_told_at_once() {
    let deployment = Sentinel::builder().down_after(NEVER).start().await;
    let client = connect(builder(&deployment).watchdog_timeout(NEVER)).await;
    let replicated = hold_many(&client, "before").await;
    stop_replication(deployment.master().await).await;
    let unreplicated = hold_many(&client, "after").await;

    deployment.fail_over().await;
    for guard in unreplicated {
        within(PROMPTLY, "the holder is told", guard.lost()).await;
    }
    assert_stay_held(&replicated, PROMPTLY).await;
}

#[tokio::test]
async fn an_upgrade_of_each_server_in_turn_costs_no_lock() {
    let deployment = Sentinel::builder().down_after(NEVER).start().await;
    let [old, replica] = deployment.servers() else {
        unreachable!()
    };
    let client = connect(builder(&deployment).watchdog_timeout(TIMEOUT * 2)).await;
    let mut guards = hold_many(&client, "first").await;

    replica.restart_empty().await;
    assert_locking_goes_on(&client, "order").await;
    guards.extend(hold_many(&client, "second").await);
    deployment.rejoin(replica).await;

    deployment.fail_over().await;
    assert_locking_goes_on(&client, "order").await;
    guards.extend(hold_many(&client, "third").await);

    old.restart_empty().await;
    assert_locking_goes_on(&client, "order").await;
    old.replicate(replica.port()).await;
    assert_stay_held(&guards, PROMPTLY).await;
    for guard in guards {
        guard.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn sentinels_that_cannot_be_reached_are_passed_over_only_by_a_majority() {
    let deployment = Sentinel::builder().down_after(NEVER).start().await;
    let sentinels = deployment.sentinels();
    let nowhere = Relay::to(&sentinels[0]);
    nowhere.refuse();
    let (announced, dead_end) = (
        Vec::from_iter(sentinels.iter().map(|s| s.port())),
        nowhere.port(),
    );
    let reaching = |count: usize| {
        let announced = announced.clone();
        Client::builder(sentinel_url("", &sentinels[..count])).address_mapper(move |host, port| {
            (
                host.into(),
                if announced.contains(&port) {
                    dead_end
                } else {
                    port
                },
            )
        })
    };
    let weakenings = weakenings(sentinels[0].address());
    let (majority, minority) = (connect(reaching(2)).await, connect(reaching(1)).await);

    deployment.servers()[1].kill().await;
    assert_locking_goes_on(&majority, "order").await;
    eventually("the client warns", async || !weakenings().is_empty()).await;
    let warnings = weakenings();
    assert!(
        warnings.len() == 1 && warnings[0].contains("address_mapper"),
        "{warnings:?}"
    );
    assert!(warnings[0].contains(&sentinels[2].address()));

    let error = minority.mutex("order").try_lock().await.unwrap_err();
    assert!(matches!(
        error,
        Error::Redis {
            is_transient: true,
            ..
        }
    ));
    for missing in [&deployment.servers()[1], &sentinels[1], &sentinels[2]] {
        assert!(error.to_string().contains(&missing.address()), "{error}");
    }
}

#[tokio::test]
async fn with_a_timeout_too_short_for_a_tenure_a_replica_counts_until_it_is_declared_down() {
    let deployment = Sentinel::start().await;
    let weakenings = weakenings(deployment.sentinels()[0].address());
    let client = connect(builder(&deployment).replica_ack_timeout(SHORT_ACK)).await;

    stop_replication(deployment.master().await).await;
    assert_unacknowledged(client.mutex("order").try_lock().await);
    deployment.servers()[1].kill().await;
    drop(client.mutex("order").try_lock_for(PATIENCE).await.unwrap());
    let warnings = weakenings();
    assert!(
        warnings.len() == 1 && warnings[0].contains("down-after-milliseconds"),
        "{warnings:?}"
    );
}
