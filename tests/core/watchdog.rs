//! Renewal: when it runs, and what it survives.

use futures_util::future::join_all;
use redisson_locks::{Client, Error, Guard, Owner};
use testkit::{Fault, PATIENCE, Redis, Trigger, throughout, within};

use crate::logs::recorded;
use crate::site::Site;
use crate::support::*;

/// Has a rival try all the while, then releases.
async fn assert_stays_held(site: &Site, guard: Guard) {
    let rival = site.lock().await;
    throughout(WATCHDOG * 3, "the lock stays held", async || {
        matches!(rival.try_lock().await, Err(Error::Busy { .. })) && guard.check().is_ok()
    })
    .await;
    assert!(site.ttl().await <= WATCHDOG);
    guard.unlock().await.unwrap();
    assert!(!site.is_locked().await);
}

#[tokio::test(start_paused = true)]
async fn a_fresh_clients_only_hold_is_renewed_every_third_of_the_timeout() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().watchdog_timeout(WATCHDOG))
        .await;
    let guard = lock.lock().await.unwrap();
    drop(lock);
    assert_stays_held(&site, guard).await;
    // The acquire, the renewals of three timeouts, and the release.
    assert!((10..=12).contains(&site.scripts()), "{}", site.scripts());
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_is_swallowed_is_retried() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().watchdog_timeout(WATCHDOG * 2))
        .await;
    let guard = lock.lock().await.unwrap();
    let renewal = site.relay.once(Trigger::script(), Fault::DropRequest);

    let rival = site.lock().await;
    throughout(WATCHDOG * 3, "the rival is refused", async || {
        matches!(rival.try_lock().await, Err(Error::Busy { .. }))
    })
    .await;
    assert_eq!(renewal.hits(), 1);
    guard.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_late_end_of_one_owners_hold_does_not_stop_the_renewal_of_the_next() {
    let site = Site::in_memory().await;
    let client = site
        .relayed()
        .watchdog_timeout(WATCHDOG)
        .response_timeout(RESPONSE);
    let lock = site.lock_on(client).await;
    let first = lock.clone().owned_by(&Owner::new()).lock().await.unwrap();
    let reply = site.relay.once(release(), Fault::HoldReply);
    let unlock = tokio::spawn(first.unlock());
    reply.sprung().await;

    let second = promptly(
        "the second owner acquires",
        lock.owned_by(&Owner::new()).lock(),
    )
    .await;
    reply.release();
    unlock.await.unwrap().unwrap();
    assert_stays_held(&site, second.unwrap()).await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_follows_a_lost_one_is_renewed() {
    let site = Site::in_memory().await;
    let lock = site.lock_on(site.direct().watchdog_timeout(WATCHDOG)).await;
    let lost = lock.lock().await.unwrap();
    site.delete().await;
    promptly("a renewal finds the key gone", lost.lost()).await;

    let guard = lock.try_lock().await.unwrap();
    drop(lost);
    assert_stays_held(&site, guard).await;
}

#[tokio::test(start_paused = true)]
async fn a_renewal_never_shortens_a_longer_lease() {
    let site = Site::in_memory().await;
    let lock = site
        .lock_on(site.relayed().watchdog_timeout(WATCHDOG))
        .await;
    let guard = lock.lock().await.unwrap();
    guard.extend(LONG).await.unwrap();
    let renewal = site.relay.once(Trigger::script(), Fault::HoldReply);
    renewal.sprung().await;
    assert!(site.ttl().await > LONG / 2);
}

#[tokio::test(start_paused = true)]
async fn renewals_share_calls_and_a_bad_key_costs_the_others_nothing() {
    let site = Site::in_memory().await;
    let client = site
        .relayed()
        .single_server(true)
        .watchdog_timeout(WATCHDOG)
        .connect()
        .await
        .unwrap();
    let locks = (0..100).map(|index| client.mutex(format!("item:{index}")).lock());
    let mut guards = Vec::from_iter(join_all(locks).await.into_iter().map(Result::unwrap));
    let (overwritten, deleted) = (guards.remove(50), guards.remove(10));
    site.run(&["SET", "item:50", "text"]).await;
    site.run(&["DEL", "item:10"]).await;

    let before = site.scripts();
    throughout(WATCHDOG * 3 / 2, "the others stay held", async || {
        guards.iter().all(|guard| guard.check().is_ok())
    })
    .await;
    assert!(site.scripts() - before < 50, "{}", site.scripts() - before);
    assert_fails!(overwritten.check(), Lost);
    assert_fails!(deleted.check(), Lost);
    for unlocked in join_all(guards.into_iter().map(Guard::unlock)).await {
        unlocked.unwrap();
    }
    assert_eq!(site.keys().await, ["item:50"]);
}

#[tokio::test]
async fn a_key_that_becomes_forbidden_costs_the_others_no_renewal() {
    let redis = Redis::start().await;
    let url = redis
        .add_user("app", "secret", &["~*", "&*", "+@all"])
        .await;
    let client = Client::builder(url)
        .watchdog_timeout(REAL_WATCHDOG)
        .connect()
        .await
        .unwrap();
    let guards = tokio::try_join!(
        client.mutex("allowed").lock(),
        client.mutex("forbidden").lock()
    );
    let (allowed, forbidden) = guards.unwrap();
    redis
        .run(&["ACL", "SETUSER", "app", "resetkeys", "~allowed"])
        .await;

    within(PATIENCE, "the forbidden lock is lost", forbidden.lost()).await;
    assert_fails!(forbidden.check(), Lost, "NOPERM");
    allowed.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn renewals_that_fail_are_retried_at_a_steady_pace_and_reported_once() {
    let site = Site::in_memory().await;
    let client = site
        .relayed()
        .watchdog_timeout(WATCHDOG * 2)
        .renewal_cap(LONG);
    let ((guard, renewals), log) = recorded(async {
        let guard = site.lock_on(client).await.lock().await.unwrap();
        let renewals = site
            .relay
            .always(Trigger::script(), Fault::Error("ERR not today".into()));
        promptly("the holder is told", guard.lost()).await;
        (guard, renewals)
    })
    .await;

    // One every twentieth of the timeout, from a third of it on.
    assert!((4..=16).contains(&renewals.hits()), "{}", renewals.hits());
    assert_eq!(log.matches("a renewal failed").count(), 1, "{log}");
    assert_fails!(guard.check(), Lost, "no renewal was confirmed", "not today");
}
