//! One queue for the waiters of both languages.

use crate::kind::Kind;
use crate::site::{Site, keeps_waiting, woken};
use crate::support::is_busy;
use std::time::Duration;
use testkit::eventually;

async fn queue_reaches(site: &Site, length: usize) {
    let (master, queue) = (
        site.master().await,
        format!("redisson_lock_queue:{{{}}}", site.name),
    );
    eventually(&format!("{queue} has {length} waiters"), async || {
        master.query::<usize>(&["LLEN", &queue]).await == length
    })
    .await;
}

async fn served_in_order_of_arrival(site: Site, kind: Kind) {
    if kind.is_missing_from(&site.java).await {
        return;
    }
    let (rust, java) = (
        kind.rust(&site.rust, &site.name),
        kind.java(&site.java, &site.name).await,
    );
    let mut guard = rust.lock().await.unwrap();
    let mut waiters = Vec::new();
    for round in 0..3 {
        let thread = java.on_thread(&format!("{} {round}", site.name));
        let java_waiter = thread.lock();
        queue_reaches(&site, 2 * round + 1).await;
        let rust_waiter = tokio::spawn(rust.lock());
        queue_reaches(&site, 2 * round + 2).await;
        waiters.push((thread, java_waiter, rust_waiter));
    }

    // A waiter that was served out of turn would keep the lock, and the rightful one would time out.
    for (thread, java_waiter, rust_waiter) in waiters {
        assert!(!java_waiter.is_finished());
        guard.unlock().await.unwrap();
        java_waiter.await;
        assert!(!rust_waiter.is_finished());
        thread.unlock().await;
        guard = woken(rust_waiter).await;
    }
    guard.unlock().await.unwrap();
    let left: Vec<String> = site
        .master()
        .await
        .query(&["KEYS", &format!("redisson_lock_*{}*", site.name)])
        .await;
    assert_eq!(left, [""; 0]);
}

#[tokio::test]
async fn waiters_are_served_in_order_of_arrival() {
    Site::each(async |site| served_in_order_of_arrival(site, Kind::Fair).await).await;
}

#[tokio::test]
async fn non_reentrant_waiters_are_served_in_order_of_arrival() {
    Site::each(async |site| served_in_order_of_arrival(site, Kind::NonReentrantFair).await).await;
}

#[tokio::test]
async fn a_cancelled_rust_waiter_does_not_hold_up_java() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.fair_mutex(&site.name),
            site.java.fair_lock(&site.name).await,
        );
        let guard = rust.lock().await.unwrap();
        let cancelled = tokio::spawn(rust.lock());
        queue_reaches(&site, 1).await;
        let waiter = java.lock();
        queue_reaches(&site, 2).await;

        cancelled.abort();
        queue_reaches(&site, 1).await;
        keeps_waiting(|| waiter.is_finished()).await;
        guard.unlock().await.unwrap();
        assert!(
            is_busy(rust.try_lock().await),
            "Rust passed Java in the queue"
        );
        waiter.await;
        java.unlock().await;
    })
    .await;
}

#[tokio::test]
async fn a_java_waiter_that_gives_up_does_not_hold_up_rust() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.fair_mutex(&site.name),
            site.java.fair_lock(&site.name).await,
        );
        java.lock().await;
        let impatient = java
            .on_thread(&site.name)
            .try_lock_for(Duration::from_secs(2));
        queue_reaches(&site, 1).await;
        let waiter = tokio::spawn(rust.lock());
        assert!(!impatient.await);
        queue_reaches(&site, 1).await;

        java.unlock().await;
        assert!(!java.try_lock().await, "Java passed Rust in the queue");
        woken(waiter).await.unlock().await.unwrap();
    })
    .await;
}
