//! A server at `maxmemory`, with `noeviction`, refuses new grants and nothing else.

use std::time::Duration;

use redisson_locks::{Client, Error};
use testkit::{Redis, eventually};

use crate::support::*;

async fn fill(redis: &Redis) {
    redis.configure("maxmemory", "1").await;
    let refusal = redis.try_query::<()>(&["SET", "more", "data"]).await;
    assert_eq!(refusal.unwrap_err().code(), Some("OOM"));
}

async fn server_and_client() -> (Redis, Client) {
    let redis = Redis::start().await;
    let client = connect(Client::builder(redis.url())).await;
    (redis, client)
}

#[tokio::test]
async fn every_kind_of_hold_is_renewed_reentered_left_and_released() {
    let redis = Redis::start().await;
    let client = connect(Client::builder(redis.url()).watchdog_timeout(WATCHDOG)).await;
    let guards = take_all(&rivals_of_every_kind(&client, &client, "kind")).await;
    let seats = client.expirable_semaphore("seats");
    seats.set_permits(3).await.unwrap();
    let seat = seats.try_acquire(2).await.unwrap();
    let mut entries = Vec::new();
    for guard in &guards {
        match guard.reenter().await {
            Ok(entry) => entries.push((guard, entry)),
            Err(error) => assert!(error.to_string().contains("reentrant"), "{error}"),
        }
    }

    fill(&redis).await;
    outlast_a_lease(&guards).await;
    for (guard, entry) in entries {
        entry.unlock().await.unwrap();
        guard.reenter().await.unwrap().unlock().await.unwrap();
    }
    for guard in &guards {
        guard.extend(NEVER).await.unwrap();
    }
    seat.extend(NEVER).await.unwrap();
    unlock_all(guards).await;
    seat.release().await.unwrap();
    assert_eq!(seats.available_permits().await.unwrap(), 3);
    assert_eq!(redis.keys().await, ["redisson_lock_token:{kind2}", "seats"]);
}

#[tokio::test]
async fn a_release_may_linger_hand_over_or_be_forced() {
    let (redis, client) = server_and_client().await;
    let minimum = Duration::from_secs(300);
    let mut lingering = Vec::new();
    for lock in [
        client.mutex("plain"),
        client.fair_mutex("fair"),
        client.set_nx_mutex("set-nx"),
    ] {
        lingering.push(lock.with_minimum_hold(minimum).try_lock().await.unwrap());
    }
    let mut queues = Vec::new();
    for lock in [client.mutex("queue"), client.fenced_mutex("fenced")] {
        let guard = lock.try_lock().await.unwrap();
        let waiter = Waiter::start(&lock);
        tokio::task::yield_now().await;
        queues.push((guard, waiter));
    }
    let pairs = rivals_of_every_kind(&client, &client, "kind");
    let _forced = take_all(&pairs).await;

    fill(&redis).await;
    unlock_all(lingering).await;
    for name in ["plain", "fair", "set-nx"] {
        assert!(redis.pttl(name).await > 200_000, "{name}");
    }
    for (guard, waiter) in queues {
        waiter.succeeds(guard).await.unlock().await.unwrap();
    }
    for (lock, _) in pairs {
        assert!(lock.force_unlock().await.unwrap());
    }
}

#[tokio::test]
async fn permits_come_back_and_a_latch_counts_down() {
    let (redis, client) = server_and_client().await;
    let (seats, latch) = (client.semaphore("seats"), client.count_down_latch("latch"));
    seats.try_set_permits(3).await.unwrap();
    latch.try_set_count(2).await.unwrap();
    let permit = seats.try_acquire(2).await.unwrap();

    fill(&redis).await;
    permit.release().await.unwrap();
    assert_eq!(seats.available_permits().await.unwrap(), 3);
    assert_eq!(latch.count_down().await.unwrap(), 1);
    assert_eq!(latch.count_down().await.unwrap(), 0);
}

#[tokio::test]
async fn a_new_grant_names_the_limit_and_writes_nothing() {
    let (redis, client) = server_and_client().await;
    let (plain, leased) = (client.semaphore("a"), client.expirable_semaphore("b"));
    plain.try_set_permits(1).await.unwrap();
    leased.set_permits(1).await.unwrap();
    let changes = async || {
        let mut persistence = redis.info("persistence").await;
        persistence.remove("rdb_changes_since_last_save").unwrap()
    };
    let before = changes().await;

    fill(&redis).await;
    let pairs = rivals_of_every_kind(&client, &client, "kind");
    for (lock, _) in &pairs {
        assert_fails(lock.try_lock().await, "maxmemory");
    }
    assert_fails(plain.try_acquire(1).await, "maxmemory");
    assert_fails(leased.try_acquire(1).await, "maxmemory");
    assert_eq!(changes().await, before);

    redis.configure("maxmemory", "0").await;
    unlock_all(take_all(&pairs).await).await;
}

#[tokio::test]
async fn a_waiter_whose_turn_comes_at_the_limit_leaves_no_place_behind() {
    let (redis, client) = server_and_client().await;
    let rival = connect(Client::builder(redis.url())).await;
    let guards = vec![
        client.fair_mutex("fair").try_lock().await.unwrap(),
        client.rw_lock("rw").reader().try_lock().await.unwrap(),
    ];
    let waits = [rival.fair_mutex("fair"), rival.rw_lock("rw").writer()];
    let waits = waits.map(|lock| tokio::spawn(lock.lock()));
    eventually("both waiters are on record", async || {
        redis.exists("redisson_lock_queue:{fair}").await
            && redis.exists("{rw}:rwlock_writer_waiting").await
    })
    .await;

    fill(&redis).await;
    unlock_all(guards).await;
    for wait in waits {
        let outcome = wait.await.unwrap();
        assert!(matches!(outcome, Err(Error::Redis { .. })), "{outcome:?}");
    }
    no_keys_remain(&redis).await;
}
