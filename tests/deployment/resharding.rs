//! Slots that move from one master to another while their locks are in use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use futures_util::FutureExt;
use redisson_locks::{Client, Error, Lock, ReplicaAck};
use testkit::{Cluster, eventually, throughout, within};
use tokio::task::JoinSet;

use crate::support::*;

/// It will not declare a frozen replica failed during a test.
async fn replicated_cluster() -> Cluster {
    let builder = Cluster::builder().replicated();
    builder.node_timeout(NEVER / 30).start().await
}

#[tokio::test]
async fn holds_and_waiters_survive_a_slot_that_is_half_migrated() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let (source, target) = (
        cluster.owner("{m}").await,
        cluster.other_master("{m}").await,
    );
    let url = cluster_url("", &cluster);
    let renewing = connect(patient(&url).watchdog_timeout(WATCHDOG)).await;
    let (ours, theirs) = (connect(patient(&url)).await, connect(patient(&url)).await);
    // Taken together, so that their renewals share a call.
    let (moved, left) = tokio::join!(
        renewing.mutex("{m}moved").lock(),
        renewing.mutex("{m}left").lock()
    );
    let (moved, left) = (moved.unwrap(), left.unwrap());
    let guard = ours.mutex("{m}order").lock().await.unwrap();

    let migration = cluster.begin_migration("{m}", target).await;
    migration.move_key("{m}moved").await;
    migration.move_key("{m}order").await;
    throughout(WATCHDOG * 3 / 2, "both are renewed", async || {
        moved.check().is_ok() && left.check().is_ok()
    })
    .await;
    for name in ["{m}moved", "{m}left"] {
        assert_busy(theirs.mutex(name).try_lock().await);
    }
    let guard = Waiter::asleep_on(source, &theirs.mutex("{m}order"))
        .await
        .succeeds(guard)
        .await;
    assert_eq!(source.keys().await, ["{m}left"]);

    let waiter = Waiter::asleep_on(source, &ours.mutex("{m}order")).await;
    migration.finish().await;
    asleep(&[target], "{m}order").await;
    for guard in [waiter.succeeds(guard).await, moved, left] {
        guard.unlock().await.unwrap();
    }
    no_keys_remain(target).await;
    for node in [source, target] {
        eventually("no subscription is left", async || {
            node.channels().await.is_empty() && shard_subscribers(node, "{m}order").await <= Some(0)
        })
        .await;
    }
}

#[tokio::test]
async fn a_redirected_grant_needs_the_replica_of_the_master_that_made_it() {
    let cluster = replicated_cluster().await;
    let target = cluster.other_master("order").await;
    let builder = Client::builder(cluster_url("", &cluster)).replica_ack_timeout(SHORT_ACK);
    let lock = connect(builder.replica_ack(ReplicaAck::OneIfAlive))
        .await
        .mutex("order");
    let replica = cluster.replica(&cluster.name_on(target, "any").await).await;
    lock.lock().await.unwrap().unlock().await.unwrap();

    let migration = cluster.begin_migration("order", target).await;
    replica.freeze().await;
    assert_unacknowledged(lock.try_lock().await);
    no_keys_remain(target).await;

    // Valkey changes a slot's state only with its replicas.
    replica.thaw().await;
    migration.finish().await;
    replica.freeze().await;
    assert_unacknowledged(lock.try_lock().await);
    no_keys_remain(target).await;
}

#[tokio::test]
async fn a_redirect_by_host_name_finds_the_master_that_is_known_by_its_address() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let (source, target) = (
        cluster.owner("order").await,
        cluster.other_master("order").await,
    );
    let announce = ["CONFIG", "SET", "cluster-announce-hostname", "localhost"];
    if target.try_query::<()>(&announce).await.is_err() {
        // Host names came with Redis 7.
        assert!(target.info("server").await["redis_version"].starts_with("6."));
        return;
    }
    source
        .configure("cluster-preferred-endpoint-type", "hostname")
        .await;
    for node in cluster.nodes() {
        eventually("the host name is known", async || {
            node.query::<String>(&["CLUSTER", "NODES"])
                .await
                .contains(",localhost")
        })
        .await;
    }
    let builder = Client::builder(cluster_url("", &cluster)).replica_ack_timeout(SHORT_ACK);
    let lock = connect(builder).await.mutex("order");

    // A master that is not known would need a replica, and this one has none.
    let _migration = cluster.begin_migration("order", target).await;
    let _guard = lock.try_lock().await.unwrap();
    assert_eq!(target.keys().await, ["order"]);
}

#[tokio::test]
async fn a_redirected_release_passes_a_redirected_grant_that_waits_for_its_replica() {
    let cluster = replicated_cluster().await;
    let target = cluster.other_master("{m}").await;
    let replica = cluster.replica(&cluster.name_on(target, "any").await).await;
    let client = connect(patient(&cluster_url("", &cluster))).await;
    let _migration = cluster.begin_migration("{m}", target).await;
    let guard = client.mutex("{m}held").lock().await.unwrap();

    replica.freeze().await;
    let stalled = Waiter::start(&client.mutex("{m}stalled"));
    eventually("a WAIT blocks", async || {
        target.info("clients").await["blocked_clients"] == "1"
    })
    .await;
    within(PROMPTLY, "the release passes the WAIT", guard.unlock())
        .await
        .unwrap();
    assert!(stalled.is_waiting());
}

#[tokio::test]
async fn a_caller_that_stops_polling_its_redirected_acquire_holds_up_no_other() {
    let cluster = replicated_cluster().await;
    let target = cluster.other_master("{m}").await;
    let replica = cluster.replica(&cluster.name_on(target, "any").await).await;
    let builder = patient(&cluster_url("", &cluster)).replica_ack(ReplicaAck::AtLeast(1));
    let client = connect(builder).await;
    let _migration = cluster.begin_migration("{m}", target).await;

    replica.freeze().await;
    let mut neglected = Box::pin(client.mutex("{m}neglected").try_lock());
    eventually("the importer has run the script", async || {
        assert!(neglected.as_mut().now_or_never().is_none());
        target.keys().await == ["{m}neglected"]
    })
    .await;
    replica.thaw().await;
    let other = client.mutex("{m}other").try_lock();
    let _other = within(PROMPTLY, "the other is granted", other)
        .await
        .unwrap();
    let _guard = neglected.await.unwrap();
}

#[tokio::test]
async fn redirected_permits_that_were_not_acknowledged_are_given_back() {
    let cluster = replicated_cluster().await;
    let target = cluster.other_master("seats").await;
    let builder = Client::builder(cluster_url("", &cluster)).replica_ack_timeout(SHORT_ACK);
    let seats = connect(builder.replica_ack(ReplicaAck::OneIfAlive))
        .await
        .semaphore("seats");
    let replica = cluster.replica(&cluster.name_on(target, "any").await).await;
    cluster
        .owner("seats")
        .await
        .run(&["SET", "seats", "3"])
        .await;

    let migration = cluster.begin_migration("seats", target).await;
    migration.move_key("seats").await;
    replica.freeze().await;
    assert_unacknowledged(seats.try_acquire(2).await);
    assert_eq!(seats.available_permits().await.unwrap(), 3);
}

#[tokio::test]
async fn no_kind_of_lock_is_granted_twice_while_its_keys_are_on_two_masters() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let url = cluster_url("", &cluster);
    let (client, rival) = (connect(patient(&url)).await, connect(patient(&url)).await);
    let mut contests = Vec::new();
    for (lock, theirs) in rivals_of_every_kind(&client, &rival, "{m}") {
        let guard = lock.try_lock().await.unwrap();
        contests.push((guard, Waiter::start(&theirs), theirs));
    }

    let migration = cluster
        .begin_migration("{m}", cluster.other_master("{m}").await)
        .await;
    for (_, _, theirs) in &contests {
        migration.move_key(theirs.key()).await;
    }
    let tries: JoinSet<_> = contests
        .iter()
        .map(|(_, _, theirs)| theirs.try_lock())
        .collect();
    for outcome in tries.join_all().await {
        match outcome {
            Err(Error::Busy { .. }) => {}
            other => assert_fails(other, "still migrating"),
        }
    }

    migration.finish().await;
    for (guard, waiter, _) in contests {
        waiter.succeeds(guard).await.unlock().await.unwrap();
    }
}

#[derive(Default)]
struct Turnstile {
    is_occupied: AtomicBool,
    passes: AtomicU64,
}

async fn pass_until_stopped(lock: Lock, turnstile: Arc<Turnstile>, stop: Arc<AtomicBool>) {
    while !stop.load(SeqCst) {
        let guard = lock.lock().await.unwrap();
        assert!(
            !turnstile.is_occupied.swap(true, SeqCst),
            "there are two holders"
        );
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        turnstile.is_occupied.store(false, SeqCst);
        turnstile.passes.fetch_add(1, SeqCst);
        guard.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn contenders_exclude_each_other_while_their_slot_moves_back_and_forth() {
    let cluster = Cluster::builder().node_timeout(NEVER / 60).start().await;
    let turnstiles = ["{m}a", "{m}b"].map(|name| (name, Arc::new(Turnstile::default())));
    let stop = Arc::new(AtomicBool::new(false));
    let mut contenders = JoinSet::new();
    for _ in 0..3 {
        let client = connect(patient(&cluster_url("", &cluster))).await;
        for (name, turnstile) in turnstiles.iter().chain(&turnstiles) {
            contenders.spawn(pass_until_stopped(
                client.mutex(*name),
                turnstile.clone(),
                stop.clone(),
            ));
        }
    }
    let progress = async || {
        for (_, turnstile) in &turnstiles {
            let passes = turnstile.passes.load(SeqCst);
            eventually("the lock changes hands", async || {
                turnstile.passes.load(SeqCst) > passes + 10
            })
            .await;
        }
    };

    for _ in 0..3 {
        let migration = cluster
            .begin_migration("{m}", cluster.other_master("{m}").await)
            .await;
        migration.move_key("{m}a").await;
        progress().await;
        migration.finish().await;
        progress().await;
    }
    stop.store(true, SeqCst);
    contenders.join_all().await;
    for node in cluster.nodes() {
        no_keys_remain(node).await;
    }
}
