//! A request that is resent or arrives late never counts twice or frees another's hold.

use std::collections::HashSet;

use redisson_locks::Owner;
use testkit::{Fault, Trigger, throughout};
use tokio::time::sleep;

use crate::site::Site;
use crate::support::*;

#[tokio::test]
async fn an_acquire_a_reentry_and_their_releases_count_once_when_resent() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    let lose_next_reply = || site.relay.once(Trigger::script(), Fault::CutAfterRequest);

    lose_next_reply();
    let outer = promptly("the resend finds its own grant", lock.lock())
        .await
        .unwrap();
    assert_eq!(site.count().await, 1);
    lose_next_reply();
    let inner = outer.reenter().await.unwrap();
    assert_eq!(site.count().await, 2);
    lose_next_reply();
    inner.unlock().await.unwrap();
    assert_eq!(site.count().await, 1);
    lose_next_reply();
    outer.unlock().await.unwrap();
    assert!(!site.is_locked().await);
    assert_eq!(site.scripts(), 8);
}

#[tokio::test]
async fn an_acquire_that_spans_a_pause_of_the_server_counts_once() {
    let site = Site::private().await;
    let lock = site.lock().await.owned_by(&Owner::new());
    lock.lock().await.unwrap().unlock().await.unwrap();
    site.server().freeze().await;
    let acquire = enqueue(lock.lock()).await;
    sleep(DEFAULT_RESPONSE * 7 / 6).await;
    site.server().thaw().await;

    let guard = granted(acquire).await;
    assert_eq!(site.count().await, 1);
    guard.unlock().await.unwrap();
    site.lock()
        .await
        .try_lock()
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
}

#[tokio::test]
async fn a_resent_release_leaves_the_next_holder_alone() {
    let site = Site::new().await;
    let guard = site.lock_on(site.relayed()).await.lock().await.unwrap();
    let reply = site.relay.once(release(), Fault::HoldReply);
    let unlock = tokio::spawn(guard.unlock());
    reply.sprung().await;
    let rival = site.lock().await.try_lock().await.unwrap();
    site.relay.cut();

    unlock.await.unwrap().unwrap();
    assert_eq!(site.relay.count(release()), 2);
    rival.unlock().await.unwrap();
}

#[tokio::test]
async fn a_release_that_arrives_late_leaves_the_same_owners_next_hold_alone() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    let lock = lock.owned_by(&Owner::new());
    let first = lock.lock().await.unwrap();
    let late = site.relay.once(release(), Fault::HoldRequest);
    first.unlock().await.unwrap();
    let second = lock.try_lock().await.unwrap();

    assert_eq!(late.hits(), 1);
    late.release();
    throughout(ms(200), "the hold stays", async || site.is_locked().await).await;
    second.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_acquire_that_arrives_after_its_undo_is_never_renewed_or_reentered() {
    let site = Site::in_memory().await;
    let client = site
        .relayed()
        .response_timeout(RESPONSE)
        .watchdog_timeout(WATCHDOG);
    let lock = site.lock_on(client).await.owned_by(&Owner::new());
    let late = site.relay.once(Trigger::script(), Fault::HoldRequest);
    assert_fails!(lock.try_lock().await, Redis);
    lock.try_lock().await.unwrap().unlock().await.unwrap();

    late.release();
    soon("the late request runs", async || site.is_locked().await).await;
    assert_fails!(lock.try_lock().await, Busy);
    site.freed().await;
}

#[tokio::test]
async fn each_hold_of_one_owner_has_a_field_of_its_own() {
    let site = Site::new().await;
    let lock = site.lock().await.owned_by(&Owner::new());
    let mut fields = HashSet::new();
    for _ in 0..5 {
        let _guard = lock.lock().await.unwrap();
        assert!(fields.insert(site.holder().await.0));
    }
}

#[tokio::test]
async fn a_forced_unlock_is_never_resent() {
    let site = Site::new().await;
    let _held = site.lock().await.lock().await.unwrap();
    let lock = site.lock_on(site.relayed()).await;
    site.relay.once(Trigger::script(), Fault::CutAfterRequest);
    assert_fails!(lock.force_unlock().await, OutcomeUnknown, &site.name);
    assert!(!site.is_locked().await);
    assert_eq!(site.scripts(), 1);
}

#[tokio::test]
async fn a_client_goes_on_after_its_server_restarts_without_the_scripts() {
    let site = Site::private().await;
    let lock = site.lock().await;
    let guard = lock.lock().await.unwrap();
    site.server().restart_empty().await;
    assert_fails!(guard.extend(LONG).await, Lost);
    lock.try_lock().await.unwrap().unlock().await.unwrap();
}
