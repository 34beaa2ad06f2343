//! A cluster whose shards fail.

use redisson_locks::{Client, Error, ReplicaAck};
use testkit::{Cluster, Fault, PATIENCE, Redis, Relay, Trigger, eventually, throughout, within};

use crate::support::*;

#[tokio::test]
async fn holds_and_waiters_survive_a_planned_failover_and_a_frozen_master() {
    let cluster = Cluster::builder()
        .replicated()
        .node_timeout(WATCHDOG)
        .start()
        .await;
    let first = cluster.owner("order").await;
    // The only seed is the node that will be frozen.
    let url = format!(
        "redis-cluster://{}",
        cluster.replica("order").await.address()
    );
    let (ours, theirs) = (connect(patient(&url)).await, connect(patient(&url)).await);
    let guard = ours.mutex("order").lock().await.unwrap();
    let waiter = Waiter::asleep_on(first, &theirs.mutex("order")).await;

    let second = cluster.fail_over("order").await;
    // Redis 6.2.6 leaves the old master paused for some seconds, in which it acknowledges nothing.
    first.run(&["CLIENT", "UNPAUSE"]).await;
    asleep(&[second], "order").await;
    let guard = waiter.succeeds(guard).await;
    let waiter = Waiter::asleep_on(second, &ours.mutex("order")).await;

    second.freeze().await;
    let in_flight = Waiter::start(&ours.mutex("{order}:other"));
    cluster.successor_of(second, "order").await;
    let _other = in_flight.wins_promptly().await;
    within(PROMPTLY, "the holder follows", guard.extend(NEVER))
        .await
        .unwrap();
    waiter.succeeds(guard).await.unlock().await.unwrap();
}

/// A node that hears of a failover's demotion before its promotion announces such a layout.
#[tokio::test]
async fn holds_and_waiters_survive_a_while_in_which_their_slot_has_no_master() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let url = cluster_url("", &cluster);
    let (ours, theirs) = (connect(patient(&url)).await, connect(patient(&url)).await);
    let master = &cluster.nodes()[0];
    let name = &cluster.name_on(master, "order").await;
    let slot = &cluster.slot(name).await.to_string();
    let guard = ours.mutex(name).lock().await.unwrap();

    for node in cluster.nodes() {
        node.run(&["CLUSTER", "DELSLOTS", slot]).await;
    }
    let lock = theirs.mutex(name);
    eventually("the client knows of no master", async || {
        let outcome = lock.inspect().await;
        outcome.is_err_and(|error| error.to_string().contains("no master has slot"))
    })
    .await;
    let waiter = Waiter::start(&lock);
    throughout(SHORT_ACK, "the wait goes on", async || waiter.is_waiting()).await;

    master.run(&["CLUSTER", "ADDSLOTS", slot]).await;
    asleep(&[master], name).await;
    waiter.succeeds(guard).await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_dead_or_silent_shard_costs_only_its_own_locks() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let (url, nodes) = (cluster_url("", &cluster), cluster.nodes());
    let builder = patient(&url).watchdog_timeout(WATCHDOG);
    let client = connect(builder.clone()).await;
    let mut guards = Vec::new();
    for node in nodes {
        guards.push(
            client
                .mutex(cluster.name_on(node, "order").await)
                .lock()
                .await
                .unwrap(),
        );
    }
    let healthy_name = cluster.name_on(&nodes[2], "other").await;

    nodes[0].freeze().await;
    nodes[1].kill().await;
    throughout(
        WATCHDOG * 3 / 2,
        "the healthy shard's lock is held",
        async || guards[2].check().is_ok(),
    )
    .await;
    assert!(guards[0].check().is_err() && guards[1].check().is_err());
    within(
        PATIENCE,
        "new clients start",
        use_every_operation(builder, &nodes[2], &healthy_name),
    )
    .await;
}

#[tokio::test]
async fn acknowledgement_is_waived_only_when_the_cluster_flags_the_replica_as_failed() {
    let cluster = Cluster::builder()
        .replicated()
        .node_timeout(WATCHDOG)
        .start()
        .await;
    let (master, replica) = (cluster.owner("order").await, cluster.replica("order").await);
    let builder = Client::builder(cluster_url("", &cluster)).watchdog_timeout(WATCHDOG);
    let builder = builder.replica_ack(ReplicaAck::OneIfAlive);
    let client = connect(builder.replica_ack_timeout(SHORT_ACK)).await;
    let guard = client.mutex("order").lock().await.unwrap();

    stop_replication(master).await;
    assert_unacknowledged(client.mutex("{order}:other").try_lock_for(WATCHDOG).await);
    within(
        WATCHDOG,
        "the holder is told, although the master renews",
        guard.lost(),
    )
    .await;

    replica.kill().await;
    let _guard = client
        .mutex("{order}:other")
        .try_lock_for(PATIENCE)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_name_works_with_javas_channel_or_is_refused_before_anything_is_sent() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let url = cluster_url("", &cluster);
    let client = connect(patient(&url)).await;
    for name in ["a{b", "a}b", "a{}b"] {
        let error = client.mutex(name).lock().await.unwrap_err();
        assert!(
            matches!(error, Error::InvalidInput { .. }) && error.to_string().contains("slot"),
            "{error}"
        );
    }
    for node in cluster.nodes() {
        assert_eq!(node.script_calls().await, 0);
    }
    use_every_operation(patient(&url), cluster.owner("{a}b").await, "{a}b").await;

    let plain = connect(patient(&cluster.other_master("order").await.url())).await;
    assert_fails(
        plain.mutex("order").lock().await,
        "needs a redis-cluster:// URL",
    );
}

/// A cluster of one node that announces a relay's address as its own.
async fn relayed_node() -> (Redis, Relay) {
    let node = lone_cluster_node().start().await;
    let relay = Relay::to(&node);
    node.configure("cluster-announce-port", &relay.port().to_string())
        .await;
    node.restart_empty().await;
    assign_all_slots(&node).await;
    (node, relay)
}

#[tokio::test]
async fn a_wait_outlasts_a_migration_that_ends_in_redirects() {
    let (_node, relay) = relayed_node().await;
    relay.once(Trigger::script(), Fault::Error("TRYAGAIN rehashing".into()));
    for _ in 0..20 {
        relay.once(
            Trigger::script(),
            Fault::Error(format!("MOVED 1 {}", relay.address())),
        );
    }
    let client = connect(patient(&format!("redis-cluster://{}", relay.address()))).await;
    let _guard = client.mutex("order").try_lock_for(PATIENCE).await.unwrap();
}

#[tokio::test]
async fn endless_redirects_end_in_an_error_after_a_bounded_number_of_tries() {
    let (_node, relay) = relayed_node().await;
    let trap = relay.always(
        Trigger::script(),
        Fault::Error(format!("MOVED 1 {}", relay.address())),
    );

    let client = connect(patient(&format!("redis-cluster://{}", relay.address()))).await;
    let start = tokio::time::Instant::now();
    assert_fails(
        within(PATIENCE, "the acquire ends", client.mutex("order").lock()).await,
        "too many redirects",
    );
    assert!((2..=20).contains(&trap.hits()), "{} tries", trap.hits());
    assert!(start.elapsed() > WATCHDOG / 4, "the tries did not back off");
}

#[tokio::test]
async fn acknowledgement_is_waived_only_while_the_cluster_keeps_saying_that_there_is_no_replica() {
    let (_node, relay) = relayed_node().await;
    let builder = Client::builder(format!("redis-cluster://{}", relay.address()));
    let lock = connect(builder.replica_ack_timeout(SHORT_ACK))
        .await
        .mutex("order");
    lock.try_lock().await.unwrap().unlock().await.unwrap();

    relay.always(
        Trigger::command("CLUSTER"),
        Fault::Error("ERR not today".into()),
    );
    eventually("the waiver lapses", async || {
        let outcome = lock.try_lock().await;
        outcome.is_err_and(|error| error.to_string().contains("replicas acknowledged"))
    })
    .await;
    relay.heal();
    let _guard = lock.try_lock_for(PATIENCE).await.unwrap();
}

#[tokio::test]
async fn holders_are_named_and_waiters_counted_on_every_master() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let url = cluster_url("", &cluster);
    let holder = connect(patient(&url).client_name("holder")).await;
    let rival = connect(patient(&url)).await;
    let mut held = Vec::new();
    for master in cluster.masters().await {
        let name = cluster.name_on(master, "job").await;
        let guard = holder.mutex(&name).lock().await.unwrap();
        held.push((guard, Waiter::asleep_on(master, &rival.mutex(name)).await));
    }
    let found = rival.find_locks("job*").await.unwrap();
    assert_eq!(found.len(), 3);
    for lock in found {
        assert_eq!(lock.holders[0].client_name.as_deref(), Some("holder"));
        assert_eq!(lock.waiters.unwrap().subscribers, Some(1));
    }
}
