//! Acknowledgement by replicas. From Redis 7.2 on, a WAIT succeeds at once unless a write came before
//! it on the same connection, so some of these tests can fail only there.

use std::time::Duration;

use futures_util::FutureExt;
use redisson_locks::{Client, ClientBuilder, Error, ReplicaAck};
use testkit::{Direction, Fault, Redis, Relay, Trigger, eventually, throughout, within};
use tokio::task::JoinSet;

use crate::support::*;

/// A master, and replicas that each reach it through a relay.
struct Replicated {
    master: Redis,
    replicas: Vec<(Redis, Relay)>,
}

impl Replicated {
    async fn start(count: usize) -> Self {
        let master = Redis::builder().local().start().await;
        let mut replicas = Vec::new();
        for _ in 0..count {
            let (replica, link) = (Redis::builder().local().start().await, Relay::to(&master));
            replica.replicate(link.port()).await;
            replicas.push((replica, link));
        }
        Self { master, replicas }
    }

    fn cut_off(&self, replica: usize) {
        self.replicas[replica].1.all().hold(Direction::Both);
    }

    fn heal(&self, replica: usize) {
        self.replicas[replica].1.heal();
    }
}

fn needing(url: &str, ack: ReplicaAck) -> ClientBuilder {
    Client::builder(url)
        .replica_ack(ack)
        .replica_ack_timeout(SHORT_ACK)
}

#[tokio::test]
async fn a_grant_is_on_the_replica_before_it_is_returned() {
    let set = Replicated::start(1).await;
    let (replica, link) = &set.replicas[0];
    link.all()
        .delay(Direction::Both, Duration::from_millis(200));
    let client = connect(patient(&set.master.url()).replica_ack(ReplicaAck::OneIfAlive)).await;
    let _guard = client.mutex("order").lock().await.unwrap();
    assert!(replica.exists("order").await);
}

#[tokio::test]
async fn acquires_that_were_not_acknowledged_leave_no_count_behind() {
    let set = Replicated::start(1).await;
    let (replica, url) = (&set.replicas[0].0, set.master.url());
    let owner = redisson_locks::Owner::new();
    let lock = connect(needing(&url, ReplicaAck::OneIfAlive))
        .await
        .mutex("order")
        .owned_by(&owner);
    replica.freeze().await;
    for _ in 0..3 {
        assert_unacknowledged(lock.try_lock().await);
    }
    assert_unacknowledged(lock.try_lock_for(3 * SHORT_ACK).await);
    replica.thaw().await;

    let guard = lock.lock().await.unwrap();
    assert_eq!(
        set.master
            .hash("order")
            .await
            .into_values()
            .collect::<Vec<_>>(),
        ["1"]
    );
    guard.unlock().await.unwrap();
    let _rival = connect(patient(&url))
        .await
        .mutex("order")
        .try_lock()
        .await
        .unwrap();
}

#[tokio::test]
async fn with_one_of_two_replicas_cut_off_only_the_rules_that_need_both_fail() {
    let set = Replicated::start(2).await;
    let url = set.master.url();
    set.cut_off(1);
    for ack in [ReplicaAck::AllAlive, ReplicaAck::AtLeast(2)] {
        let client = connect(needing(&url, ack)).await;
        assert_fails(client.mutex("order").try_lock().await, "of 2 replicas");
        no_keys_remain(&set.master).await;
    }
    for ack in [
        ReplicaAck::OneIfAlive,
        ReplicaAck::AtLeast(1),
        ReplicaAck::Off,
    ] {
        let client = connect(patient(&url).replica_ack(ack)).await;
        client
            .mutex("order")
            .try_lock()
            .await
            .unwrap()
            .unlock()
            .await
            .unwrap();
    }
    set.heal(1);
    let client = connect(patient(&url).replica_ack(ReplicaAck::AllAlive)).await;
    let _guard = client.mutex("order").try_lock().await.unwrap();
    assert!(set.replicas[1].0.exists("order").await);
}

#[tokio::test]
async fn concurrent_acquires_share_a_wait_and_do_not_stall_a_release() {
    let set = Replicated::start(1).await;
    let client = connect(patient(&set.master.url()).replica_ack(ReplicaAck::OneIfAlive)).await;
    let guard = client.mutex("held").lock().await.unwrap();
    set.cut_off(0);
    let waits_before = set.master.calls("wait").await;

    let acquires: JoinSet<_> = (0..50)
        .map(|number| client.mutex(format!("order:{number}")).try_lock())
        .collect();
    eventually("a WAIT blocks", async || {
        set.master.info("clients").await["blocked_clients"] == "1"
    })
    .await;
    within(PROMPTLY, "the release passes the WAIT", guard.unlock())
        .await
        .unwrap();

    set.heal(0);
    assert!(acquires.join_all().await.iter().all(Result::is_ok));
    let waits = set.master.calls("wait").await - waits_before;
    assert!(waits <= 2, "50 acquires sent {waits} WAITs");
}

#[tokio::test]
async fn a_grant_that_is_resent_on_a_new_connection_still_needs_the_replica() {
    let set = Replicated::start(1).await;
    let relay = Relay::to(&set.master);
    let lock = connect(needing(&relay.url(), ReplicaAck::OneIfAlive))
        .await
        .mutex("order");
    set.cut_off(0);
    for (trigger, fault) in [
        (Trigger::script(), Fault::CutAfterRequest),
        (Trigger::command("WAIT"), Fault::CutBeforeRequest),
    ] {
        let trap = relay.once(trigger, fault);
        assert_unacknowledged(lock.try_lock_for(5 * SHORT_ACK).await);
        assert_eq!(trap.hits(), 1);
        no_keys_remain(&set.master).await;
    }
}

#[tokio::test]
async fn a_grant_whose_script_had_to_be_loaded_again_still_needs_the_replica() {
    let set = Replicated::start(1).await;
    let lock = connect(needing(&set.master.url(), ReplicaAck::OneIfAlive))
        .await
        .mutex("order");
    lock.lock().await.unwrap().unlock().await.unwrap();
    set.master.run(&["SCRIPT", "FLUSH"]).await;
    set.cut_off(0);
    assert_unacknowledged(lock.try_lock().await);
}

#[tokio::test]
async fn a_hand_over_still_needs_the_replica() {
    let set = Replicated::start(1).await;
    let lock = connect(needing(&set.master.url(), ReplicaAck::OneIfAlive))
        .await
        .mutex("order");
    let guard = lock.lock().await.unwrap();
    let successor = Waiter::asleep_on(&set.master, &lock).await;
    set.cut_off(0);

    let waits = set.master.calls("wait").await;
    guard.unlock().await.unwrap();
    eventually("the successor has asked twice", async || {
        assert!(
            successor.is_waiting(),
            "the replica cannot have acknowledged"
        );
        set.master.calls("wait").await >= waits + 2
    })
    .await;
    set.heal(0);
    successor.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_hand_over_whose_wait_is_refused_is_a_release() {
    let set = Replicated::start(1).await;
    let relay = Relay::to(&set.master);
    let client = connect(needing(&relay.url(), ReplicaAck::OneIfAlive)).await;
    let guard = client.mutex("order").lock().await.unwrap();
    let successor = Waiter::asleep_on(&set.master, &client.mutex("order")).await;

    let refusal = Fault::Error("NOPERM this user may not run 'wait'".into());
    let refused = relay.once(Trigger::command("WAIT"), refusal);
    guard.unlock().await.unwrap();
    refused.sprung().await;
    successor.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_hand_over_that_is_resent_needs_the_replica_too() {
    let set = Replicated::start(1).await;
    let relay = Relay::to(&set.master);
    let client = connect(needing(&relay.url(), ReplicaAck::OneIfAlive)).await;
    let guard = client.mutex("order").lock().await.unwrap();
    let successor = Waiter::asleep_on(&set.master, &client.mutex("order")).await;
    set.cut_off(0);

    // The server does not know the script yet, so the EVAL is the call that runs.
    let cut = relay.once(Trigger::command("EVAL"), Fault::CutAfterRequest);
    guard.unlock().await.unwrap();
    cut.sprung().await;
    throughout(SHORT_ACK * 2, "it waits", async || successor.is_waiting()).await;
    set.heal(0);
    successor.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_lease_that_only_the_master_has_is_not_relied_on_when_it_is_asked_for_again() {
    let set = Replicated::start(1).await;
    let relay = Relay::to(&set.master);
    let builder = needing(&relay.url(), ReplicaAck::OneIfAlive).response_timeout(WATCHDOG / 4);
    let guard = connect(builder)
        .await
        .mutex("order")
        .with_lease(2 * WATCHDOG)
        .lock()
        .await
        .unwrap();
    set.cut_off(0);
    assert_unacknowledged(guard.extend(NEVER).await);

    // The master's TTL is already longer than this, and the new connection has written nothing.
    relay.cut();
    let extended = guard.extend(NEVER / 2).await;
    assert!(
        matches!(extended, Err(Error::Redis { .. } | Error::Lost { .. })),
        "{extended:?}"
    );
    within(
        3 * WATCHDOG,
        "the hold ends with the lease that the replica has",
        guard.lost(),
    )
    .await;
}

#[tokio::test]
async fn a_client_leaves_a_demoted_server_for_the_master_that_its_address_now_leads_to() {
    for serves_stale_data in ["yes", "no"] {
        let (old, new) = tokio::join!(
            Redis::builder().local().start(),
            Redis::builder().local().start()
        );
        let (address, link) = (Relay::to(&old), Relay::to(&new));
        let lock = connect(patient(&address.url())).await.mutex("order");
        link.refuse();
        old.configure("replica-serve-stale-data", serves_stale_data)
            .await;
        old.run(&["REPLICAOF", "127.0.0.1", &link.port().to_string()])
            .await;
        address.retarget(&new);

        let _guard = lock.try_lock_for(PROMPTLY).await.unwrap();
        assert!(new.exists("order").await);
    }
}

#[tokio::test]
async fn close_outlasts_a_grant_that_waits_for_its_replica_and_undoes_it() {
    let servers = Replicated::start(1).await;
    let relay = Relay::to(&servers.master);
    let builder = needing(&relay.url(), ReplicaAck::AtLeast(1))
        .response_timeout(WATCHDOG / 2)
        .replica_ack_timeout(WATCHDOG * 2);
    let client = connect(builder).await;
    servers.cut_off(0);
    let _waiter = Waiter::start(&client.mutex("order"));
    eventually("it is written", async || {
        servers.master.exists("order").await
    })
    .await;
    // An undo that `close` did not wait for would still be on its way.
    relay.all().delay(Direction::Requests, SHORT_ACK / 3);
    client.close().await;
    assert!(!servers.master.exists("order").await);
}

#[tokio::test]
async fn a_caller_that_stops_polling_its_acquire_holds_up_no_other_write() {
    let set = Replicated::start(1).await;
    let client = connect(patient(&set.master.url()).replica_ack(ReplicaAck::AtLeast(1))).await;
    let (neglected, other) = (client.mutex("neglected"), client.mutex("other"));
    other.lock().await.unwrap().unlock().await.unwrap();

    let mut acquire = Box::pin(neglected.try_lock());
    assert!(acquire.as_mut().now_or_never().is_none());
    let _other = within(PROMPTLY, "the other is granted", other.try_lock())
        .await
        .unwrap();
    let _guard = within(PROMPTLY, "the first has its grant", acquire)
        .await
        .unwrap();
    assert!(set.replicas[0].0.exists("neglected").await);
}

#[tokio::test]
async fn an_acquire_that_ends_with_another_runtime_than_the_clients_is_withdrawn() {
    let set = Replicated::start(1).await;
    for ack in [ReplicaAck::AtLeast(1), ReplicaAck::Off] {
        let relay = Relay::to(&set.master);
        let client = connect(patient(&relay.url()).replica_ack(ack)).await;
        let lock = client.mutex("order").with_lease(NEVER);
        lock.lock().await.unwrap().unlock().await.unwrap();

        relay.all().hold(Direction::Replies);
        let (runtime, acquire) = (tokio::runtime::Runtime::new().unwrap(), lock.lock());
        runtime.spawn(acquire);
        let is_granted = async || set.master.exists("order").await;
        eventually("the server has granted it", is_granted).await;
        tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
        // The client's task that sees the request through must find it still unanswered.
        tokio::time::sleep(SHORT_ACK).await;
        relay.heal();
        no_keys_remain(&set.master).await;
    }
}
