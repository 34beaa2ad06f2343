//! What a guard offers beyond its release.

use std::future::pending;

use futures_util::FutureExt;
use redisson_locks::Owner;
use testkit::throughout;
use tokio::sync::oneshot;

use crate::site::Site;
use crate::support::*;

#[tokio::test]
async fn work_that_finishes_returns_its_output() {
    let site = Site::new().await;
    let guard = site.lock().await.lock().await.unwrap();
    assert_eq!(guard.run_until_lost(site.count()).await.unwrap(), 1);
    assert_eq!(guard.fencing_token(), None);
}

#[tokio::test(start_paused = true)]
async fn work_is_dropped_at_a_loss_and_never_begun_after_one() {
    let site = Site::in_memory().await;
    let guard = site.lock().await.with_lease(ms(400)).lock().await.unwrap();
    let (alive, dropped) = oneshot::channel::<()>();
    let work = guard.run_until_lost(async move {
        let _alive = alive;
        pending::<()>().await;
    });
    assert_fails!(promptly("the work is stopped", work).await, Lost);
    assert!(dropped.now_or_never().unwrap().is_err());

    let mut begun = false;
    assert_fails!(guard.run_until_lost(async { begun = true }).await, Lost);
    assert!(!begun);
}

#[tokio::test(start_paused = true)]
async fn work_that_finishes_past_the_deadline_keeps_its_output_and_unlock_reports_the_loss() {
    let site = Site::in_memory().await;
    let guard = site.lock().await.with_lease(ms(400)).lock().await.unwrap();
    let work = guard.run_until_lost(async {
        // One poll moves the clock, and gives the watchdog no turn.
        tokio::time::advance(ms(400)).now_or_never();
        "receipt"
    });
    assert_eq!(work.await.unwrap(), "receipt");
    assert_fails!(guard.unlock().await, Lost);
}

#[tokio::test]
async fn cancelling_a_guards_token_touches_neither_the_lock_nor_other_tokens() {
    let site = Site::new().await;
    let guard = site.lock().await.lock().await.unwrap();
    guard.cancellation_token().cancel();
    assert!(!guard.cancellation_token().is_cancelled());
    assert!(guard.lost().now_or_never().is_none());
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn the_loss_signals_also_fire_once_the_last_guard_has_gone() {
    let site = Site::new().await;
    let outer = site.lock().await.lock().await.unwrap();
    let inner = outer.reenter().await.unwrap();
    let (lost, token) = (tokio::spawn(outer.lost()), outer.cancellation_token());
    outer.unlock().await.unwrap();
    assert!(!token.is_cancelled() && !lost.is_finished());

    drop(inner);
    assert!(token.is_cancelled());
    promptly("the future completes", lost).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn extend_lengthens_a_hold_and_never_shortens_it() {
    let site = Site::in_memory().await;
    let guard = site.lock().await.with_lease(ms(500)).lock().await.unwrap();
    guard.extend(LONG).await.unwrap();
    guard.extend(ms(10)).await.unwrap();
    assert!((LONG / 2..=LONG).contains(&site.ttl().await));
    throughout(ms(600), "it outlasts its first lease", async || {
        guard.check().is_ok()
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_extension_that_is_not_confirmed_leaves_the_old_deadline() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().response_timeout(RESPONSE))
        .await;
    let guard = lock.with_lease(ms(1500)).lock().await.unwrap();
    site.relay.refuse();
    assert_fails!(guard.extend(LONG).await, Redis);
    promptly("the first lease ends", guard.lost()).await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_left_to_expire_is_not_released_renewed_or_reentered() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().watchdog_timeout(WATCHDOG))
        .await;
    let lock = lock.owned_by(&Owner::new());
    lock.lock().await.unwrap().leave_to_expire();
    assert_fails!(lock.try_lock().await, Busy);
    site.freed().await;
    assert_eq!(site.scripts(), 2);
}

#[tokio::test]
async fn a_guard_left_to_expire_keeps_its_count_past_the_other_guards() {
    let site = Site::new().await;
    let outer = site.lock().await.lock().await.unwrap();
    outer.reenter().await.unwrap().leave_to_expire();
    outer.unlock().await.unwrap();
    assert_eq!(site.count().await, 1);
}
