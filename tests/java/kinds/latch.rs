//! The count-down latch.

use crate::site::{Site, woken};
use crate::support::is_busy;
use std::time::Duration;

#[tokio::test]
async fn the_last_count_down_in_rust_wakes_java() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.count_down_latch(&site.name),
            site.java.latch(&site.name).await,
        );
        assert!(java.try_set_count(2).await);
        assert!(!rust.try_set_count(5).await.unwrap());
        java.count_down().await;
        let waiter = site.java_asleep(java.on_thread(&site.name).wait()).await;

        assert_eq!(rust.count_down().await.unwrap(), 0);
        waiter.await;
    })
    .await;
}

#[tokio::test]
async fn the_last_count_down_in_java_wakes_rust() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.count_down_latch(&site.name),
            site.java.latch(&site.name).await,
        );
        assert!(rust.try_set_count(2).await.unwrap());
        assert!(!java.try_set_count(5).await);
        java.count_down().await;
        assert!(is_busy(rust.try_wait_for(Duration::ZERO).await));
        let waiter = site.rust_asleep(rust.wait()).await;

        java.count_down().await;
        woken(waiter).await;
    })
    .await;
}

#[tokio::test]
async fn a_deletion_in_rust_wakes_java() {
    Site::each(async |site| {
        let java = site.java.latch(&site.name).await;
        assert!(java.try_set_count(2).await);
        let waiter = site.java_asleep(java.on_thread(&site.name).wait()).await;
        assert!(
            site.rust
                .count_down_latch(&site.name)
                .delete()
                .await
                .unwrap()
        );
        waiter.await;
    })
    .await;
}

#[tokio::test]
async fn a_deletion_in_java_wakes_rust() {
    Site::each(async |site| {
        let rust = site.rust.count_down_latch(&site.name);
        assert!(rust.try_set_count(2).await.unwrap());
        let waiter = site.rust_asleep(rust.wait()).await;
        assert!(site.java.latch(&site.name).await.delete().await);
        woken(waiter).await;
    })
    .await;
}
