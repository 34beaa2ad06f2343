//! Services that refuse commands, enforce slots behind one address, or move that address.

use redisson_locks::{Client, Guard, ReplicaAck};
use testkit::{Fault, Redis, Relay, Request, Trigger, eventually_within, within};

use crate::acl::add_user;
use crate::support::*;

const EVERYTHING: &str = "~* &* +@all";

fn refuse(relay: &Relay, command: &str) {
    let error = format!("ERR unknown command '{command}'");
    relay.always(Trigger::command(command), Fault::Error(error));
}

/// Takes 20 names of different slots at once, and sees them renewed past their first lease.
async fn hold_names_of_many_slots(url: &str) {
    let client = connect(
        Client::builder(url)
            .single_server(true)
            .watchdog_timeout(WATCHDOG),
    )
    .await;
    let locking = (0..20).map(|number| client.mutex(format!("order:{number}")).try_lock());
    let guards = locking
        .collect::<tokio::task::JoinSet<_>>()
        .join_all()
        .await;
    let guards: Vec<Guard> = guards.into_iter().map(Result::unwrap).collect();
    outlast_a_lease(&guards).await;
    for guard in guards {
        guard.unlock().await.unwrap();
    }
}

fn has_several_keys(request: &Request) -> bool {
    request.is_script() && request.words[2] != "1"
}

#[tokio::test]
async fn without_wait_a_lock_works_unless_acknowledgement_is_required() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    refuse(&relay, "WAIT");
    use_every_operation(
        patient(&relay.url()).replica_ack(ReplicaAck::Off),
        &redis,
        "order",
    )
    .await;

    let client = connect(patient(&relay.url()).replica_ack(ReplicaAck::AtLeast(1))).await;
    assert_fails(
        within(PROMPTLY, "the acquire fails", client.mutex("order").lock()).await,
        "WAIT",
    );
    no_keys_remain(&redis).await;
}

#[tokio::test]
async fn a_proxy_may_refuse_every_command_that_describes_the_server() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    for command in ["HELLO", "INFO", "CLIENT", "ROLE", "CONFIG", "SCRIPT"] {
        refuse(&relay, command);
    }
    use_every_operation(patient(&relay.url()), &redis, "order").await;
}

#[tokio::test]
async fn without_script_a_lock_works_and_without_eval_it_fails_at_once() {
    let redis = Redis::start().await;
    let url = add_user(&redis, &[EVERYTHING, "-script"]).await;
    use_every_operation(patient(&url), &redis, "order").await;

    add_user(&redis, &[EVERYTHING, "-@scripting"]).await;
    let lock = connect(patient(&url)).await.mutex("order");
    assert_fails(
        within(PROMPTLY, "the acquire fails", lock.lock()).await,
        "EVALSHA",
    );
}

#[tokio::test]
async fn a_waiter_that_may_not_subscribe_polls() {
    let redis = Redis::start().await;
    for rules in [format!("{EVERYTHING} -subscribe"), "~* +@all".into()] {
        let url = add_user(&redis, &[&rules]).await;
        let guard = connect(patient(&url))
            .await
            .mutex("order")
            .lock()
            .await
            .unwrap();
        let calls = redis.script_calls().await;
        let waiter = Waiter::start(&connect(patient(&url)).await.mutex("order"));
        let has_polled = async || redis.script_calls().await > calls + 6;
        eventually_within(PROMPTLY, "the waiter polls", has_polled).await;
        waiter.succeeds(guard).await.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn a_cluster_node_behind_a_plain_url_gets_no_script_that_mixes_slots() {
    let node = lone_cluster_node().start().await;
    assign_all_slots(&node).await;
    let relay = Relay::to(&node);
    hold_names_of_many_slots(&relay.url()).await;
    assert_eq!(relay.count(Trigger::when(has_several_keys)), 0);
}

#[tokio::test]
async fn a_proxy_that_enforces_slots_while_it_claims_to_stand_alone_costs_no_lock() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let refusal = Fault::Error("CROSSSLOT Keys in request don't hash to the same slot".into());
    let trap = relay.always(Trigger::when(has_several_keys), refusal);
    hold_names_of_many_slots(&relay.url()).await;
    assert!(
        (1..=4).contains(&trap.hits()),
        "{} calls mixed slots",
        trap.hits()
    );
}

#[tokio::test]
async fn a_hold_follows_an_address_that_is_moved_to_the_promoted_replica() {
    let (old, new) = tokio::join!(
        Redis::builder().local().start(),
        Redis::builder().local().start()
    );
    new.replicate(old.port()).await;
    let address = Relay::to(&old);
    let client = connect(patient(&address.url()).replica_ack(ReplicaAck::OneIfAlive)).await;
    let guard = client.mutex("order").lock().await.unwrap();

    new.promote().await;
    old.replicate(new.port()).await;
    address.retarget(&new);
    within(
        PROMPTLY,
        "the holder finds the new master",
        guard.extend(NEVER),
    )
    .await
    .unwrap();
    guard.unlock().await.unwrap();
    assert!(!new.exists("order").await);
}
