//! The semaphore whose permits have no lease.

use std::sync::Arc;

use futures_util::future::join_all;
use redisson_locks::{Client, ReplicaAck, Semaphore};
use testkit::{Fault, PATIENCE, Redis, Relay, Trigger, eventually, throughout};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::{
    PAST_A_LEASE, Waiter, assert_fails, brisk, builder, cluster_url, falls_quiet, ms,
    shared_cluster, steady, two_clients,
};

async fn free(redis: &Redis) -> i64 {
    redis.query(&["GET", "x"]).await
}

/// A semaphore behind a relay, with its scripts loaded so that each request is one command.
async fn relayed(permits: u32) -> (Redis, Relay, Semaphore) {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let semaphore = brisk(relay.url()).await.semaphore("x");
    semaphore.try_set_permits(permits).await.unwrap();
    semaphore.acquire(1).await.unwrap().release().await.unwrap();
    (redis, relay, semaphore)
}

async fn never_grants_more_than_it_has(clients: [Client; 2], name: &str) {
    assert!(clients[0].semaphore(name).try_set_permits(3).await.unwrap());
    let room = Arc::new(tokio::sync::Semaphore::new(3));
    let mut tasks = JoinSet::new();
    for client in &clients {
        for count in [1, 1, 2, 3] {
            let (semaphore, room) = (client.semaphore(name), room.clone());
            tasks.spawn(async move {
                for _ in 0..15 {
                    let permit = semaphore.try_acquire_for(count, PATIENCE).await.unwrap();
                    let inside = room.try_acquire_many(count).expect("there is room");
                    sleep(ms(1)).await;
                    drop(inside);
                    permit.release().await.unwrap();
                }
            });
        }
    }
    tasks.join_all().await;
    assert_eq!(
        clients[0]
            .semaphore(name)
            .available_permits()
            .await
            .unwrap(),
        3
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_server_never_grants_more_permits_than_there_are() {
    let (_redis, a, b) = two_clients().await;
    never_grants_more_than_it_has([a, b], "x").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cluster_never_grants_more_permits_than_there_are() {
    let cluster = shared_cluster().await;
    let url = cluster_url(&cluster);
    never_grants_more_than_it_has([steady(&url).await, steady(&url).await], "semaphore").await;
}

#[tokio::test]
async fn a_waiter_for_two_permits_wakes_when_both_come_back() {
    let (_redis, a, b) = two_clients().await;
    a.semaphore("x").try_set_permits(2).await.unwrap();
    let both = a.semaphore("x").acquire(2).await.unwrap();
    let waiter = Waiter::blocked(b.semaphore("x").try_acquire_for(2, PATIENCE)).await;
    drop(both);
    assert_eq!(waiter.wins_promptly().await.num_permits(), 2);
}

#[tokio::test]
async fn setting_or_adding_permits_wakes_waiters() {
    let (_redis, a, b) = two_clients().await;
    let waiter = Waiter::blocked(b.semaphore("x").acquire(1)).await;
    assert!(a.semaphore("x").try_set_permits(1).await.unwrap());
    waiter.wins_promptly().await.forget();
    let waiter = Waiter::blocked(b.semaphore("x").acquire(1)).await;
    a.semaphore("x").add_permits(1).await.unwrap();
    waiter.wins_promptly().await.release().await.unwrap();
}

#[tokio::test]
async fn permits_can_be_removed_into_debt_drained_and_deleted() {
    let (redis, a, _) = two_clients().await;
    let semaphore = a.semaphore("x");
    assert!(semaphore.try_set_permits(3).await.unwrap());
    assert!(!semaphore.try_set_permits(9).await.unwrap());
    let permit = semaphore.acquire(3).await.unwrap();
    semaphore.remove_permits(1).await.unwrap();
    assert_eq!(semaphore.drain_permits().await.unwrap(), 0);
    assert_eq!(semaphore.available_permits().await.unwrap(), -1);
    drop(permit);
    assert_eq!(semaphore.drain_permits().await.unwrap(), 2);
    assert_fails!(semaphore.try_acquire(1).await, Busy);
    assert!(semaphore.delete().await.unwrap());
    assert!(!semaphore.delete().await.unwrap());
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test]
async fn bad_counts_change_nothing() {
    let (redis, a, _) = two_clients().await;
    let (semaphore, limit) = (a.semaphore("x"), i32::MAX.unsigned_abs());
    for count in [0, limit + 1, u32::MAX] {
        assert_fails!(semaphore.try_set_permits(count).await, InvalidInput);
        assert_fails!(semaphore.add_permits(count).await, InvalidInput);
        assert_fails!(semaphore.remove_permits(count).await, InvalidInput);
        assert_fails!(semaphore.acquire(count).await, InvalidInput);
    }
    assert!(!redis.exists("x").await);
    semaphore.try_set_permits(limit).await.unwrap();
    assert_fails!(semaphore.add_permits(1).await, InvalidInput);
    assert_eq!(free(&redis).await, limit.into());
}

#[tokio::test]
async fn a_key_with_other_data_is_refused_and_kept() {
    let (redis, a, _) = two_clients().await;
    let semaphore = a.semaphore("x");
    redis.run(&["SET", "x", "1.5"]).await;
    assert_fails!(semaphore.acquire(1).await, InvalidInput);
    assert_fails!(semaphore.try_set_permits(1).await, InvalidInput);
    assert_fails!(semaphore.add_permits(1).await, InvalidInput);
    assert_fails!(semaphore.drain_permits().await, InvalidInput);
    assert_fails!(semaphore.delete().await, InvalidInput);
    assert_eq!(redis.query::<String>(&["GET", "x"]).await, "1.5");
}

#[tokio::test]
async fn a_release_whose_reply_is_lost_is_never_resent() {
    let (redis, relay, semaphore) = relayed(1).await;
    let permit = semaphore.acquire(1).await.unwrap();
    relay.once(Trigger::script(), Fault::CutAfterRequest);
    assert_fails!(permit.release().await, OutcomeUnknown);
    throughout(ms(600), "one permit is free", async || {
        free(&redis).await == 1
    })
    .await;
}

#[tokio::test]
async fn a_release_that_could_not_be_sent_is_delivered_later() {
    let (redis, relay, semaphore) = relayed(1).await;
    for error in ["LOADING not yet", "CLUSTERDOWN The cluster is down"] {
        let permit = semaphore.acquire(1).await.unwrap();
        let refusal = relay.always(Trigger::script(), Fault::Error(error.into()));
        drop(permit);
        eventually("the release is retried", async || refusal.hits() > 1).await;
        relay.heal();
        assert_eq!(semaphore.available_permits().await.unwrap(), 1);
        assert_eq!(free(&redis).await, 1);
    }
}

#[tokio::test]
async fn an_acquire_or_a_change_whose_reply_is_lost_runs_once_and_says_so() {
    let (redis, relay, semaphore) = relayed(5).await;
    relay.once(Trigger::script(), Fault::CutAfterRequest);
    assert_fails!(semaphore.acquire(2).await, OutcomeUnknown);
    assert_eq!(free(&redis).await, 3);
    eventually("the client is back", async || {
        semaphore.available_permits().await.is_ok()
    })
    .await;
    relay.once(Trigger::script(), Fault::CutAfterRequest);
    assert_fails!(semaphore.add_permits(10).await, OutcomeUnknown);
    throughout(ms(300), "they were added once", async || {
        free(&redis).await == 13
    })
    .await;
}

#[tokio::test]
async fn permits_that_were_on_their_way_to_a_cancelled_acquire_come_back() {
    let (redis, relay, semaphore) = relayed(2).await;
    let grant = relay.once(Trigger::script(), Fault::HoldReply);
    let taker = Waiter::start(semaphore.acquire(2));
    grant.sprung().await;
    taker.cancel().await;
    assert_eq!(free(&redis).await, 0);
    grant.release();
    eventually("the permits are back", async || free(&redis).await == 2).await;
}

#[tokio::test]
async fn an_acquire_that_no_replica_acknowledges_gives_back_just_what_it_took() {
    let redis = Redis::start().await;
    let options = builder(redis.url()).replica_ack(ReplicaAck::AtLeast(1));
    let client = options.replica_ack_timeout(ms(20)).connect().await.unwrap();
    redis.run(&["SET", "x", "3"]).await;
    assert_fails!(
        client.semaphore("x").try_acquire_for(2, ms(200)).await,
        Redis
    );
    assert_fails!(client.semaphore("x").try_acquire(4).await, Busy);
    assert!(redis.calls("decrby").await > 0);
    assert_eq!(free(&redis).await, 3);

    assert_fails!(
        client
            .expirable_semaphore("x")
            .try_acquire_for(2, ms(200))
            .await,
        Redis
    );
    client.close().await;
    assert_eq!(
        (free(&redis).await, redis.keys().await),
        (3, vec!["x".into()])
    );
}

#[tokio::test]
async fn the_permit_of_a_holder_that_dies_is_lost() {
    let (redis, relay, semaphore) = relayed(1).await;
    let _permit = semaphore.acquire(1).await.unwrap();
    relay.refuse();
    let survivor = steady(redis.url()).await.semaphore("x");
    assert_fails!(survivor.try_acquire(1).await, Busy);
    // Nothing is left that could expire, or say whose the permit was.
    assert_eq!(redis.keys().await, ["x"]);
    assert_eq!(redis.pttl("x").await, -1);
}

#[tokio::test]
async fn waiters_listen_and_go_in_turn_while_a_single_attempt_passes_them() {
    let (redis, a, _) = two_clients().await;
    let semaphore = a.semaphore("x");
    semaphore.try_set_permits(1).await.unwrap();
    let for_two = Waiter::start(semaphore.acquire(2));
    falls_quiet(&redis).await;
    let for_one = Waiter::blocked(semaphore.acquire(1)).await;
    semaphore
        .try_acquire(1)
        .await
        .unwrap()
        .release()
        .await
        .unwrap();

    semaphore.add_permits(2).await.unwrap();
    let _permits = (for_two.wins_promptly().await, for_one.wins_promptly().await);
}

#[tokio::test]
async fn an_acquire_that_did_not_run_is_tried_again() {
    let (_redis, relay, semaphore) = relayed(1).await;
    let refusal = relay.once(Trigger::script(), Fault::Error("LOADING not yet".into()));
    let _permit = semaphore.acquire(1).await.unwrap();
    assert_eq!(refusal.hits(), 1);
}

#[tokio::test]
async fn a_release_is_retried_in_the_background_until_one_may_have_run() {
    let (redis, relay, semaphore) = relayed(1).await;
    let permit = semaphore.acquire(1).await.unwrap();
    // An error that will not pass ends the caller's own tries at once.
    for _ in 0..3 {
        relay.once(Trigger::script(), Fault::Error("OOM no room".into()));
    }
    let cut = relay.once(Trigger::script(), Fault::CutAfterRequest);
    assert_fails!(permit.release().await, Redis);
    cut.sprung().await;
    throughout(PAST_A_LEASE, "it came back once", async || {
        free(&redis).await == 1
    })
    .await;
}

#[tokio::test]
async fn one_message_serves_as_many_of_a_clients_waiters_as_there_are_permits() {
    let (redis, a, b) = two_clients().await;
    assert_fails!(b.semaphore("x").try_acquire(1).await, Busy);
    let waiters = [(); 3].map(|()| Waiter::start(b.semaphore("x").acquire(1)));
    falls_quiet(&redis).await;
    a.semaphore("x").try_set_permits(3).await.unwrap();
    let _permits = join_all(waiters.map(Waiter::wins_promptly)).await;
}
