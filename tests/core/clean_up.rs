//! Nothing is left behind.

use futures_util::future::join_all;
use testkit::{Direction, Fault, Trigger, throughout};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::site::Site;
use crate::support::*;

#[tokio::test]
async fn a_dropped_guard_is_released_in_the_background() {
    let site = Site::new().await;
    drop(site.lock().await.lock().await.unwrap());
    site.freed().await;
}

#[tokio::test]
async fn an_attempt_right_after_a_drop_finds_the_lock_free() {
    let site = Site::new().await;
    let lock = site.lock().await;
    for _ in 0..50 {
        drop(lock.try_lock().await.unwrap());
    }
}

#[tokio::test]
async fn a_task_that_panics_releases_its_lock() {
    let site = Site::new().await;
    let guard = site.lock().await.lock().await.unwrap();
    let task = tokio::spawn(async move {
        let _guard = guard;
        std::panic::resume_unwind(Box::new("the work failed"));
    });
    assert!(task.await.unwrap_err().is_panic());
    site.freed().await;
}

#[tokio::test]
async fn an_unlock_that_is_dropped_before_or_after_sending_still_releases() {
    let site = Site::new().await;
    let (lock, rival) = (site.lock_on(site.relayed()).await, site.lock().await);
    drop(lock.lock().await.unwrap().unlock());
    granted(enqueue(rival.lock()).await)
        .await
        .unlock()
        .await
        .unwrap();

    drop(begun(lock.lock().await.unwrap().unlock()));
    granted(enqueue(rival.lock()).await)
        .await
        .unlock()
        .await
        .unwrap();

    // Here only a resend can release, after the caller has gone.
    let guard = lock.lock().await.unwrap();
    let request = site.relay.once(release(), Fault::HoldRequest);
    cancel_at(request.sprung(), guard.unlock()).await;
    assert!(site.is_locked().await);
    site.relay.cut();
    granted(enqueue(rival.lock()).await)
        .await
        .unlock()
        .await
        .unwrap();
}

#[tokio::test]
async fn a_winning_acquire_that_is_cancelled_before_its_reply_is_undone() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    let reply = site.relay.once(Trigger::script(), Fault::HoldReply);
    cancel_at(reply.sprung(), lock.lock()).await;
    assert!(site.is_locked().await);

    reply.release();
    site.freed().await;
    assert_eq!(site.scripts(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_undo_waits_for_the_request_that_it_undoes() {
    let site = Site::in_memory().await;
    let lock = site.lock_on(site.relayed()).await;
    let request = site.relay.once(Trigger::script(), Fault::HoldRequest);
    cancel_at(request.sprung(), lock.lock()).await;
    throughout(ms(100), "no undo is sent", async || site.scripts() == 1).await;

    request.release();
    soon("the undo is sent", async || {
        site.relay.count(release()) == 1
    })
    .await;
    site.freed().await;
}

#[tokio::test(start_paused = true)]
async fn an_acquire_that_times_out_is_undone() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().response_timeout(RESPONSE))
        .await;
    let reply = site.relay.once(Trigger::script(), Fault::DropReply);
    assert_fails!(lock.try_lock().await, Redis, "timed out");
    assert_eq!(reply.hits(), 1);
    site.freed().await;
}

#[tokio::test(start_paused = true)]
async fn a_release_that_failed_is_retried_once_the_network_heals() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().response_timeout(RESPONSE))
        .await;
    let guard = lock.lock().await.unwrap();
    site.relay.refuse();
    assert_fails!(guard.unlock().await, Redis, &site.name);
    assert!(site.is_locked().await);

    site.relay.heal();
    site.freed().await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_cannot_be_released_is_not_renewed_and_expires() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().watchdog_timeout(WATCHDOG))
        .await;
    let guard = lock.lock().await.unwrap();
    site.relay
        .always(release(), Fault::Error("ERR not today".into()));
    assert_fails!(guard.unlock().await, Redis, "not today");

    let others = || site.scripts() - site.relay.count(release());
    site.freed().await;
    assert_eq!(others(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn cancelling_at_random_moments_leaves_no_key_and_no_traffic() {
    let site = Site::new().await;
    site.relay.delay(Direction::Replies, ms(1));
    let lock = site
        .lock_on(site.relayed().watchdog_timeout(REAL_WATCHDOG))
        .await;
    let fixed = site.lock_on(site.relayed()).await.with_lease(LONG);
    let section = Section::default();
    let tasks = (0..6).map(|seed| {
        let lock = if seed % 2 == 0 { &lock } else { &fixed }.clone();
        let (section, mut random) = (section.clone(), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            for _ in 0..80 {
                let round = async {
                    let guard = lock.lock().await.unwrap();
                    let inner = guard.reenter().await.unwrap();
                    section.visit(yield_now()).await;
                    drop(guard);
                    inner.unlock().await.unwrap();
                };
                let _ = timeout(ms(random.u64(0..20)), round).await;
            }
        })
    });
    for task in join_all(tasks).await {
        task.unwrap();
    }
    // An acquire comes after its own client's pending releases.
    for lock in [&lock, &fixed] {
        granted(tokio::spawn(lock.lock()))
            .await
            .unlock()
            .await
            .unwrap();
    }
    site.await_subscribers(0).await;

    let before = site.scripts();
    sleep(REAL_WATCHDOG / 2).await;
    assert_eq!(site.scripts(), before);
    assert!(site.keys().await.is_empty());
}

#[tokio::test]
async fn an_attempt_waits_for_every_release_that_began_before_it() {
    let site = Site::new().await;
    let lock = site.lock().await;
    for _ in 0..10 {
        let outer = lock.try_lock().await.unwrap();
        drop((outer.reenter().await.unwrap(), outer));
    }
}

#[tokio::test]
async fn an_undo_that_failed_is_retried_once_the_network_heals() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    let reply = site.relay.once(Trigger::script(), Fault::HoldReply);
    let undo = site
        .relay
        .always(release(), Fault::Error("ERR not today".into()));
    cancel_at(reply.sprung(), lock.lock()).await;
    reply.release();
    undo.sprung().await;
    assert!(site.is_locked().await);

    site.relay.heal();
    site.freed().await;
}

#[tokio::test(start_paused = true)]
async fn the_release_of_a_lost_hold_is_retried_since_a_renewal_may_have_reached_redis() {
    let site = Site::in_memory().await;
    let lock = site.lock_on(site.relayed()).await.with_lease(ms(600));
    let guard = lock.lock().await.unwrap();
    site.run(&["PERSIST", &site.name]).await;
    promptly("the deadline passes", guard.lost()).await;
    site.relay
        .once(release(), Fault::Error("ERR not today".into()));
    assert_fails!(guard.unlock().await, Lost);
    site.freed().await;
}
