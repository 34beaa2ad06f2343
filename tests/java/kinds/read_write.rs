//! Readers of both languages under one lock.

use crate::site::{Site, keeps_waiting, woken};
use crate::support::{LONG_LEASE, Pair, is_busy};
use redisson_locks::{Owner, RwLock};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use testkit::{Fault, JavaLock, Trigger, eventually, throughout};

const WATCHDOG: Duration = Duration::from_secs(4);

/// Our lock, Java's reader, and Java's writer on the same thread.
async fn locks(site: &Site) -> (RwLock, JavaLock, JavaLock) {
    let (java, name) = (&site.java, &site.name);
    (
        site.rust.rw_lock(name),
        java.read_lock(name).await,
        java.write_lock(name).await,
    )
}

#[tokio::test]
async fn a_rust_reader_outlasts_a_java_readers_release() {
    Site::each(async |site| {
        let (rust, reader, writer) = locks(&site).await;
        assert!(reader.try_lock().await);
        let outer = rust.reader().try_lock().await.unwrap();
        let inner = outer.reenter().await.unwrap();
        // Out of order, so that what remains is not the first entry.
        outer.unlock().await.unwrap();
        let writer = writer.on_thread(&site.name);
        let waiter = site.java_asleep(writer.lock()).await;

        reader.unlock().await;
        keeps_waiting(|| waiter.is_finished()).await;
        inner.unlock().await.unwrap();
        waiter.await;
        writer.unlock().await;
    })
    .await;
}

#[tokio::test]
async fn a_java_reader_outlasts_a_rust_readers_release() {
    Site::each(async |site| {
        let (rust, reader, _) = locks(&site).await;
        let guard = rust.reader().try_lock().await.unwrap();
        assert!(reader.try_lock().await && reader.try_lock().await);
        guard.unlock().await.unwrap();
        reader.unlock().await;
        assert!(is_busy(rust.writer().try_lock().await));
        reader.unlock().await;
        rust.writer()
            .try_lock()
            .await
            .unwrap()
            .unlock()
            .await
            .unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_rust_reader_outlasts_a_java_readers_renewals() {
    Site::each(async |site| {
        let site = site.with_watchdogs(WATCHDOG).await;
        let (rust, reader, writer) = locks(&site).await;
        let guard = rust.reader().lock().await.unwrap();
        reader.lock().await;
        throughout(WATCHDOG * 3 / 2, "Rust reads", async || {
            guard.check().is_ok()
        })
        .await;

        // This evicts every reader whose hold key has lapsed.
        reader.unlock().await;
        assert!(!writer.try_lock().await);
        guard.unlock().await.unwrap();
        assert!(writer.try_lock().await);
        writer.unlock().await;
    })
    .await;
}

#[tokio::test]
async fn a_rust_downgrade_wakes_java_readers_and_keeps_writers_out() {
    Site::each(async |site| {
        let ((rust, reader, writer), owner) = (locks(&site).await, Owner::new());
        let writing = rust.writer().owned_by(&owner).lock().await.unwrap();
        let reading = rust.reader().owned_by(&owner).try_lock().await.unwrap();
        let waiter = site.java_asleep(reader.lock()).await;

        writing.unlock().await.unwrap();
        waiter.await;
        reader.unlock().await;
        assert!(!writer.try_lock().await);
        reading.unlock().await.unwrap();
        assert!(writer.try_lock().await);
        writer.unlock().await;
    })
    .await;
}

/// Runs `end` after the server has refused a Java reader for the last time, and before it hears of that.
async fn wakes_a_java_reader_that_has_yet_to_park(pair: &Pair, end: impl Future<Output = ()>) {
    let has_subscribed = AtomicBool::new(false);
    let last_attempt = Trigger::when(move |request| {
        has_subscribed.fetch_or(request.is("SUBSCRIBE"), Ordering::Relaxed) && request.is_script()
    });
    let refusal = pair.java_relay.once(last_attempt, Fault::HoldReply);
    let waiter = pair.java.read_lock("prices").await.lock();
    refusal.sprung().await;

    end.await;
    keeps_waiting(|| waiter.is_finished()).await;
    refusal.release();
    waiter.await;
}

#[tokio::test]
async fn a_rust_writers_release_wakes_a_java_reader_that_has_yet_to_park() {
    let pair = Pair::start().await;
    let guard = pair.rust.rw_lock("prices").writer().lock().await.unwrap();
    let release = async { guard.unlock().await.unwrap() };
    wakes_a_java_reader_that_has_yet_to_park(&pair, release).await;
}

#[tokio::test]
async fn forcing_a_writer_out_wakes_a_java_reader_that_has_yet_to_park() {
    let pair = Pair::start().await;
    let writer = pair.rust.rw_lock("prices").writer();
    writer.lock().await.unwrap().leave_to_expire();
    let force = async { assert!(writer.force_unlock().await.unwrap()) };
    wakes_a_java_reader_that_has_yet_to_park(&pair, force).await;
}

#[tokio::test]
async fn forcing_a_writer_out_by_key_wakes_a_java_reader_that_has_yet_to_park() {
    let pair = Pair::start().await;
    let writer = pair.rust.rw_lock("prices").writer();
    writer.lock().await.unwrap().leave_to_expire();
    let force = async { assert!(pair.rust.force_unlock_key("prices").await.unwrap()) };
    wakes_a_java_reader_that_has_yet_to_park(&pair, force).await;
}

#[tokio::test]
async fn a_java_downgrade_admits_rust_readers_and_keeps_writers_out() {
    Site::each(async |site| {
        let (rust, reader, writer) = locks(&site).await;
        writer.lock().await;
        reader.lock().await;
        assert!(is_busy(rust.reader().try_lock().await));

        writer.unlock().await;
        rust.reader()
            .try_lock()
            .await
            .unwrap()
            .unlock()
            .await
            .unwrap();
        assert!(is_busy(rust.writer().try_lock().await));
        reader.unlock().await;
        rust.writer()
            .try_lock()
            .await
            .unwrap()
            .unlock()
            .await
            .unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_waiting_rust_writer_holds_back_new_rust_readers_but_not_javas() {
    Site::each(async |site| {
        let (rust, reader, _) = locks(&site).await;
        let newcomer = site.other_rust().await.rw_lock(&site.name).reader();
        reader.lock().await;
        let waiter = site.rust_asleep(rust.writer().lock()).await;
        eventually("Rust readers are held back", async || {
            is_busy(newcomer.try_lock().await)
        })
        .await;
        let java_newcomer = reader.on_thread(&site.name);
        assert!(java_newcomer.try_lock().await);

        java_newcomer.unlock().await;
        reader.unlock().await;
        woken(waiter).await.unlock().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_plain_lock_keeps_out_rust_readers_but_not_javas() {
    let site = Site::one_server().await;
    let (rust, reader, _) = locks(&site).await;
    let _guard = site.rust.mutex(&site.name).lock().await.unwrap();
    assert!(is_busy(rust.reader().try_lock().await));
    assert!(reader.try_lock().await);
    reader.unlock().await;
}

#[tokio::test]
async fn a_java_readers_renewal_cuts_the_ttl_below_a_longer_rust_lease() {
    let site = Site::one_server().await.with_watchdogs(WATCHDOG).await;
    let (rust, reader, _) = locks(&site).await;
    let _guard = rust.reader().with_lease(LONG_LEASE).lock().await.unwrap();
    reader.lock().await;
    let (master, cut) = (site.master().await, 1..=WATCHDOG.as_millis() as i64);
    eventually("Java renews", async || {
        cut.contains(&master.pttl(&site.name).await)
    })
    .await;
    reader.unlock().await;
}
