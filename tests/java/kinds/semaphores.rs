//! The plain semaphore, and the one whose permits expire.

use crate::site::{Site, keeps_waiting, woken};
use crate::support::{LONG_LEASE, is_busy};
use redisson_locks::{Error, ExpirableSemaphore};
use std::time::Duration;
use testkit::{JavaExpirableSemaphore, PATIENCE};

const NO_WAIT: Duration = Duration::ZERO;
const SHORT_LEASE: Duration = Duration::from_millis(300);

async fn expirable(site: &Site, permits: u32) -> (ExpirableSemaphore, JavaExpirableSemaphore) {
    let rust = site.rust.expirable_semaphore(&site.name);
    assert!(rust.try_set_permits(permits).await.unwrap());
    (rust, site.java.expirable_semaphore(&site.name).await)
}

#[tokio::test]
async fn plain_permits_in_rust_exclude_and_wake_java() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.semaphore(&site.name),
            site.java.semaphore(&site.name).await,
        );
        assert!(java.try_set_permits(3).await);
        let (two, one) = (
            rust.acquire(2).await.unwrap(),
            rust.acquire(1).await.unwrap(),
        );
        assert!(!java.try_acquire(1, NO_WAIT).await);
        let waiter = site
            .java_asleep(java.on_thread(&site.name).acquire(2))
            .await;

        one.release().await.unwrap();
        keeps_waiting(|| waiter.is_finished()).await;
        drop(two);
        waiter.await;
        assert_eq!(rust.available_permits().await.unwrap(), 1);
    })
    .await;
}

#[tokio::test]
async fn plain_permits_in_java_exclude_and_wake_rust() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.semaphore(&site.name),
            site.java.semaphore(&site.name).await,
        );
        assert!(rust.try_set_permits(3).await.unwrap());
        java.acquire(3).await;
        assert!(is_busy(rust.try_acquire(1).await));
        let waiter = site.rust_asleep(rust.acquire(2)).await;

        java.release(1).await;
        keeps_waiting(|| waiter.is_finished()).await;
        java.release(2).await;
        let _permit = woken(waiter).await;
        assert_eq!(java.available_permits().await, 1);
    })
    .await;
}

#[tokio::test]
async fn expirable_permits_in_rust_exclude_and_wake_java() {
    Site::each(async |site| {
        let (rust, java) = expirable(&site, 2).await;
        let permit = rust.acquire(2).await.unwrap();
        assert_eq!(java.try_acquire(NO_WAIT, None).await, None);
        assert_eq!(java.acquired_permits().await, 2);
        let waiter = site
            .java_asleep(java.on_thread(&site.name).acquire(None))
            .await;

        permit.release().await.unwrap();
        waiter.await;
        assert_eq!(rust.available_permits().await.unwrap(), 1);
    })
    .await;
}

#[tokio::test]
async fn expirable_permits_in_java_exclude_and_wake_rust() {
    Site::each(async |site| {
        let (rust, java) = expirable(&site, 2).await;
        let endless = java.acquire(None).await;
        java.acquire(Some(LONG_LEASE)).await;
        assert!(is_busy(rust.try_acquire(1).await));
        assert_eq!(rust.acquired_permits().await.unwrap(), 2);
        let waiter = site.rust_asleep(rust.acquire(1)).await;

        assert!(java.try_release(&endless).await);
        woken(waiter).await.release().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn each_language_releases_the_others_permits_by_id() {
    Site::each(async |site| {
        let (rust, java) = expirable(&site, 3).await;
        let theirs = java.acquire(Some(LONG_LEASE)).await;
        let ours = rust.acquire(2).await.unwrap();

        assert!(rust.force_release(&theirs).await.unwrap());
        assert!(!java.try_release(&theirs).await);
        for id in ours.ids() {
            assert!(java.try_release(&id).await);
        }
        assert!(matches!(ours.release().await, Err(Error::Lost { .. })));
        assert_eq!(java.available_permits().await, 3);
    })
    .await;
}

#[tokio::test]
async fn each_language_reclaims_the_others_expired_permit() {
    Site::each(async |site| {
        let (rust, java) = expirable(&site, 1).await;
        let abandoned = java.acquire(Some(SHORT_LEASE)).await;
        let permit = rust.try_acquire_for(1, PATIENCE).await.unwrap();
        assert!(!java.try_release(&abandoned).await);
        permit.release().await.unwrap();

        let leased = rust.clone().with_lease(10 * SHORT_LEASE);
        let permit = leased.acquire(1).await.unwrap();
        java.acquire(None).await;
        assert!(
            permit.check().is_err(),
            "Java took a permit that Rust still relied on"
        );
        assert!(permit.release().await.is_err());
        assert_eq!(rust.available_permits().await.unwrap(), 0);
    })
    .await;
}

#[tokio::test]
async fn only_javas_drain_forgives_a_debt() {
    let site = Site::one_server().await;
    let (rust, java) = (
        site.rust.semaphore(&site.name),
        site.java.semaphore(&site.name).await,
    );
    java.add_permits(-2).await;
    assert_eq!(rust.drain_permits().await.unwrap(), 0);
    assert_eq!(java.drain_permits().await, -2);
    assert_eq!(rust.available_permits().await.unwrap(), 0);
}
