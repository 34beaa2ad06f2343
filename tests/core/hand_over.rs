//! A release that passes the lock straight to the same client's next waiter.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use redisson_locks::{Client, Guard, Lock};
use testkit::{Fault, PATIENCE, throughout, within};
use tokio::task::{JoinSet, yield_now};

use crate::site::Site;
use crate::support::*;

/// A holder and a waiter on one relayed client.
struct Pair {
    client: Client,
    lock: Lock,
    guard: Guard,
    waiter: Waiter,
}

async fn pair(site: &Site) -> Pair {
    let (client, lock) = site.client_and_lock(site.relayed()).await;
    let guard = lock.lock().await.unwrap();
    let waiter = site.waiter(&lock).await;
    Pair {
        client,
        lock,
        guard,
        waiter,
    }
}

#[tokio::test]
async fn one_script_passes_the_lock_on_under_a_new_field_and_the_waiters_lease() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    let guard = lock.clone().with_lease(LONG).lock().await.unwrap();
    let waiter = site.waiter(&lock.with_lease(LONG / 6)).await;
    let (first_field, before) = (site.holder().await.0, site.scripts());

    guard.unlock().await.unwrap();
    let next = granted(waiter).await;
    assert_eq!(site.scripts(), before + 1);
    assert_ne!(site.holder().await.0, first_field);
    assert!(site.ttl().await <= LONG / 6);
    next.unlock().await.unwrap();
    assert!(!site.is_locked().await);
}

#[tokio::test]
async fn waiters_that_differ_in_lease_each_get_their_own() {
    let site = Site::new().await;
    let lock = site.lock().await;
    let mut guard = lock.lock().await.unwrap();
    let mut waiters = Vec::new();
    for lease in [LONG, LONG / 4, LONG * 4] {
        waiters.push((lease, enqueue(lock.clone().with_lease(lease).lock()).await));
    }
    for (lease, waiter) in waiters {
        guard.unlock().await.unwrap();
        guard = granted(waiter).await;
        assert!((lease * 2 / 3..=lease).contains(&site.ttl().await));
    }
}

#[tokio::test(start_paused = true)]
async fn the_next_waiter_is_served_although_a_lock_that_was_handed_over_is_never_released() {
    let site = Site::in_memory().await;
    let lock = site.lock().await.with_lease(ms(500));
    let guard = lock.lock().await.unwrap();
    let (second, third) = (enqueue(lock.lock()).await, enqueue(lock.lock()).await);
    guard.unlock().await.unwrap();

    let second = granted(second).await;
    let _third = granted(third).await;
    assert!(second.check().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_short_wait_behind_the_clients_own_slow_release_is_not_refused() {
    let site = Site::in_memory().await;
    let Pair {
        lock,
        guard,
        waiter,
        client: _client,
    } = pair(&site).await;
    guard.unlock().await.unwrap();
    let handed = granted(waiter).await;

    let slow = site.relay.once(release(), Fault::HoldRequest);
    drop(handed);
    let next = tokio::spawn(lock.try_lock_for(ms(5)));
    tokio::time::sleep(ms(50)).await;
    assert_eq!(slow.hits(), 1);
    slow.release();
    drop(next.await.unwrap().unwrap());
}

#[tokio::test]
async fn a_hand_over_that_is_resent_grants_once() {
    for fault in [
        Fault::CutBeforeRequest,
        Fault::CutAfterRequest,
        Fault::DropReply,
    ] {
        let site = Site::new().await;
        let Pair {
            client,
            guard,
            waiter,
            ..
        } = pair(&site).await;
        site.relay.once(hand_over(&client), fault);
        guard.unlock().await.unwrap();

        let next = granted(waiter).await;
        assert_eq!(site.relay.count(hand_over(&client)), 2);
        assert_eq!(site.count().await, 1);
        next.unlock().await.unwrap();
        assert!(!site.is_locked().await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hand_over_that_arrives_late_brings_no_hold_back() {
    let site = Site::in_memory().await;
    let Pair {
        client,
        guard,
        waiter,
        ..
    } = pair(&site).await;
    let late = site.relay.once(hand_over(&client), Fault::HoldRequest);
    guard.unlock().await.unwrap();
    granted(waiter).await.unlock().await.unwrap();

    assert_eq!(late.hits(), 1);
    late.release();
    throughout(ms(200), "the lock stays free", async || {
        !site.is_locked().await
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_hand_over_that_is_never_confirmed_is_undone_and_the_waiter_acquires_by_itself() {
    for fault in [Fault::CutBeforeRequest, Fault::CutAfterRequest] {
        let site = Site::in_memory().await;
        let Pair {
            client,
            guard,
            waiter,
            ..
        } = pair(&site).await;
        site.relay.always(hand_over(&client), fault);
        assert_fails!(guard.unlock().await, Redis);
        granted(waiter).await.unlock().await.unwrap();
        assert!(!site.is_locked().await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_redis_no_longer_has_is_not_handed_over() {
    let site = Site::in_memory().await;
    let Pair {
        client,
        guard,
        waiter,
        ..
    } = pair(&site).await;
    site.delete().await;
    let rival = site.lock().await.try_lock().await.unwrap();
    assert_fails!(guard.unlock().await, Lost);
    assert_eq!(site.relay.count(hand_over(&client)), 1);
    throughout(ms(100), "the waiter waits", async || !waiter.is_finished()).await;

    rival.unlock().await.unwrap();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_lock_handed_to_a_cancelled_waiter_goes_to_the_next_or_is_released() {
    for has_next in [true, false] {
        let site = Site::new().await;
        let Pair {
            client,
            lock,
            guard,
            waiter,
        } = pair(&site).await;
        let next = has_next.then(|| tokio::spawn(lock.lock()));
        let reply = site.relay.once(hand_over(&client), Fault::HoldReply);
        drop(guard);
        reply.sprung().await;
        waiter.abort();
        assert!(waiter.await.unwrap_err().is_cancelled());
        reply.release();

        if let Some(next) = next {
            granted(next).await.unlock().await.unwrap();
        }
        site.freed().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_clients_with_queues_that_never_empty_both_make_progress() {
    let site = Site::new().await;
    let (section, mut tasks) = (Section::default(), JoinSet::new());
    let (last_holder, changes) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    for client in 0..2 {
        let lock = site.lock().await;
        for _ in 0..4 {
            let (lock, section) = (lock.clone(), section.clone());
            let (last_holder, changes) = (last_holder.clone(), changes.clone());
            tasks.spawn(async move {
                while changes.load(Ordering::Relaxed) < 20 {
                    let guard = lock.lock().await.unwrap();
                    section.visit(yield_now()).await;
                    if last_holder.swap(client, Ordering::Relaxed) != client {
                        changes.fetch_add(1, Ordering::Relaxed);
                    }
                    guard.unlock().await.unwrap();
                }
            });
        }
    }
    // Waiters that only polled would take longer.
    within(
        PATIENCE,
        "the lock changes clients 20 times",
        tasks.join_all(),
    )
    .await;
    assert!(!site.is_locked().await);
}

#[tokio::test(start_paused = true)]
async fn a_lock_is_not_handed_over_during_its_minimum_hold() {
    let site = Site::in_memory().await;
    let lock = site.lock_on(site.relayed()).await;
    let guard = lock.clone().with_minimum_hold(LONG).lock().await.unwrap();
    let waiter = site.waiter(&lock).await;
    guard.unlock().await.unwrap();
    throughout(ms(300), "the waiter waits", async || !waiter.is_finished()).await;
    assert!(site.ttl().await > LONG * 2 / 3);
}
