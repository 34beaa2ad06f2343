//! Renewal, and what happens when it stops.

use crate::support::{Pair, asleep, is_busy};
use redisson_locks::Client;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, future};
use testkit::{JavaConfig, JavaPeer, PATIENCE, Process, Redis, throughout, within};

const WATCHDOG: Duration = Duration::from_secs(3);

#[tokio::test]
async fn a_renewed_rust_hold_keeps_java_out() {
    let pair = Pair::with_watchdog(WATCHDOG).await;
    let guard = pair.rust.mutex("order").lock().await.unwrap();
    let waiter = pair.java.lock("order").await.lock();
    throughout(2 * WATCHDOG, "Java waits", async || !waiter.is_finished()).await;
    guard.unlock().await.unwrap();
    waiter.await;
}

#[tokio::test]
async fn a_renewed_java_hold_keeps_rust_out() {
    let pair = Pair::with_watchdog(WATCHDOG).await;
    let java = pair.java.lock("order").await;
    java.lock().await;
    assert!(is_busy(
        pair.rust.mutex("order").try_lock_for(2 * WATCHDOG).await
    ));
    java.unlock().await;
}

#[tokio::test]
async fn rust_takes_over_from_a_killed_jvm() {
    let (redis, peer) = tokio::join!(Redis::start(), JavaPeer::start());
    let config = JavaConfig::single(&redis).watchdog_timeout(WATCHDOG);
    let java = peer.connect(&config).await.lock("order").await;
    let rust = Client::connect(redis.url()).await.unwrap().mutex("order");
    java.lock().await;
    peer.kill();

    assert!(is_busy(rust.try_lock().await));
    rust.try_lock_for(PATIENCE)
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
}

/// The holder is this same test, run again in a child process that is given the server's URL.
#[tokio::test]
async fn java_takes_over_from_a_killed_rust_process() {
    const HOLDER_URL: &str = "HOLDER_URL";
    const HOLDING: &str = "holding the lock";
    if let Ok(url) = env::var(HOLDER_URL) {
        let client = Client::builder(url)
            .watchdog_timeout(WATCHDOG)
            .connect()
            .await
            .unwrap();
        let _guard = client.mutex("order").lock().await.unwrap();
        println!("{HOLDING}");
        return future::pending().await;
    }

    let pair = Pair::start().await;
    let mut holder = Process::spawn(
        Command::new(env::current_exe().unwrap())
            .args([
                "--exact",
                "--nocapture",
                std::thread::current().name().unwrap(),
            ])
            .env(HOLDER_URL, pair.redis.url())
            .stdout(Stdio::piped()),
    )
    .unwrap();
    let mut output = BufReader::new(holder.child().stdout.take().unwrap()).lines();
    assert!(output.any(|line| line.unwrap().contains(HOLDING)));
    let waiter = pair.java.lock("order").await.lock();
    asleep(&pair.java_relay, "order").await;
    assert!(!waiter.is_finished());

    drop(holder);
    waiter.await;
}

#[tokio::test]
async fn a_rust_holder_that_is_cut_off_is_told_before_java_gets_the_lock() {
    let pair = Pair::with_watchdog(WATCHDOG).await;
    let guard = pair.rust.mutex("order").lock().await.unwrap();
    pair.rust_relay.refuse();
    pair.java.lock("order").await.lock().await;
    assert!(guard.check().is_err());
}

#[tokio::test]
async fn a_rust_holder_that_java_ousts_is_told_and_leaves_the_new_hold_alone() {
    let pair = Pair::with_watchdog(WATCHDOG).await;
    let guard = pair.rust.mutex("order").lock().await.unwrap();
    let java = pair.java.lock("order").await;
    assert!(java.force_unlock().await);
    java.lock().await;

    within(PATIENCE, "Rust is told", guard.lost()).await;
    assert!(guard.unlock().await.is_err());
    java.unlock().await;
}
