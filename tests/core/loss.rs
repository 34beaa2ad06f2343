//! A holder is told before its lease can run out.

use std::thread;

use testkit::{Direction, Fault, Trigger};
use tokio::time::{pause, resume, sleep, timeout};

use crate::site::Site;
use crate::support::*;

#[tokio::test]
async fn a_holder_that_is_cut_off_is_told_before_a_rival_is_granted() {
    for silenced in [Direction::Requests, Direction::Replies] {
        let site = Site::new().await;
        let lock = site
            .lock_on(site.relayed().watchdog_timeout(WATCHDOG))
            .await;
        let guard = lock.lock().await.unwrap();
        let told = guard.cancellation_token();
        site.relay.swallow(silenced);

        let _rival = granted(enqueue(site.lock().await.lock()).await).await;
        assert!(told.is_cancelled());
        assert_fails!(guard.check(), Lost, "no renewal was confirmed", &site.name);
    }
}

#[tokio::test(start_paused = true)]
async fn the_holder_of_a_fixed_lease_is_told_before_a_rival_is_granted() {
    let site = Site::in_memory().await;
    let lock = site.lock_on(site.relayed().watchdog_timeout(ms(150))).await;
    let guard = lock.with_lease(ms(600)).lock().await.unwrap();
    let told = guard.cancellation_token();

    let rival = granted(enqueue(site.lock().await.lock()).await).await;
    assert!(told.is_cancelled());
    assert_eq!(site.scripts(), 1, "a fixed lease is never renewed");
    assert_fails!(guard.unlock().await, Lost, ": its lease ended");
    rival.unlock().await.unwrap();
}

#[tokio::test]
async fn the_token_is_cancelled_while_the_clients_own_thread_lags() {
    let site = Site::new().await;
    let guard = site.lock().await.with_lease(LONG).lock().await.unwrap();
    let told = guard.cancellation_token();
    // Only this runtime's clock leaps ahead.
    pause();
    timeout(LONG, told.cancelled()).await.unwrap();
    resume();
}

#[tokio::test]
async fn check_sees_the_deadline_while_the_runtime_is_stalled() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed().watchdog_timeout(ms(400))).await;
    let guard = lock.lock().await.unwrap();
    site.relay.refuse();
    thread::sleep(ms(400));
    assert_fails!(guard.check(), Lost);
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_finds_the_hold_gone_ends_it_at_once() {
    let site = Site::in_memory().await;
    let lock = site.lock_on(site.direct().watchdog_timeout(WATCHDOG)).await;
    let guard = lock.lock().await.unwrap();
    guard.extend(LONG).await.unwrap();
    site.delete().await;
    let rival = site.lock().await.try_lock().await.unwrap();

    promptly("the holder is told", guard.lost()).await;
    assert_fails!(guard.unlock().await, Lost, "no longer has the hold");
    rival.unlock().await.unwrap();
}

#[tokio::test]
async fn a_key_that_is_overwritten_with_another_type_is_a_loss() {
    let site = Site::new().await;
    let client = site
        .direct()
        .watchdog_timeout(REAL_WATCHDOG)
        .connect()
        .await
        .unwrap();
    let renewed = client.mutex("renewed").lock().await.unwrap();
    renewed.extend(LONG).await.unwrap();
    let fixed = client.mutex("fixed").with_lease(LONG).lock().await.unwrap();
    site.run(&["MSET", "renewed", "text", "fixed", "text"])
        .await;

    assert_fails!(fixed.extend(LONG).await, Lost, "no longer has the hold");
    promptly("the holder is told", renewed.lost()).await;
    assert_fails!(renewed.unlock().await, Lost, "no longer has the hold");
    assert_eq!(site.query::<String>(&["GET", "renewed"]).await, "text");
}

#[tokio::test]
async fn under_a_fixed_lease_a_deleted_key_shows_at_extend_and_at_unlock() {
    let site = Site::new().await;
    let lock = site.lock().await.with_lease(LONG);
    let guard = lock.lock().await.unwrap();
    site.delete().await;
    guard.check().unwrap();
    assert_fails!(guard.extend(LONG).await, Lost);
    assert_fails!(guard.check(), Lost);
    assert!(!site.is_locked().await);

    let guard = lock.lock().await.unwrap();
    site.delete().await;
    assert_fails!(guard.unlock().await, Lost);
}

#[tokio::test(start_paused = true)]
async fn a_loss_is_final_and_the_lost_hold_is_still_released() {
    let site = Site::in_memory().await;
    let lock = site.lock_on(site.relayed()).await.with_lease(ms(600));
    let guard = lock.lock().await.unwrap();
    let reply = site.relay.once(Trigger::script(), Fault::HoldReply);
    let (extended, ()) = tokio::join!(guard.extend(LONG), async {
        reply.sprung().await;
        promptly("the old deadline passes", guard.lost()).await;
        reply.release();
    });
    assert_fails!(extended, Lost);

    assert!(site.ttl().await > LONG / 2);
    assert_fails!(guard.unlock().await, Lost);
    assert!(!site.is_locked().await);
}

#[tokio::test(start_paused = true)]
async fn renewal_stops_at_the_cap_and_the_holder_is_told() {
    let site = Site::in_memory().await;
    let capped = site
        .direct()
        .watchdog_timeout(WATCHDOG)
        .renewal_cap(WATCHDOG * 2);
    let guard = site.lock_on(capped).await.lock().await.unwrap();
    let waiter = enqueue(site.lock().await.lock()).await;
    sleep(WATCHDOG * 2).await;
    guard.check().unwrap();

    sleep(WATCHDOG).await;
    assert_fails!(guard.check(), Lost, "cap on renewal");
    granted(waiter).await.unlock().await.unwrap();
}
