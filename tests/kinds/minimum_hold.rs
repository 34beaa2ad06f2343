//! The corners of a minimum hold. The contract has the rest.

use std::time::Duration;

use redisson_locks::Owner;
use testkit::eventually;

use crate::support::{LONG, assert_fails, ms, two_clients};

#[tokio::test]
async fn a_hold_that_has_outlasted_its_minimum_is_released_at_once() {
    let (redis, a, _) = two_clients().await;
    let guard = a
        .mutex("job")
        .with_minimum_hold(ms(50))
        .lock()
        .await
        .unwrap();
    let granted = std::time::Instant::now();
    eventually("the minimum has passed", async || {
        granted.elapsed() > ms(50)
    })
    .await;
    guard.unlock().await.unwrap();
    assert!(!redis.exists("job").await);
}

#[tokio::test]
async fn the_minimum_of_a_reentry_is_in_the_ttl_from_its_grant() {
    let (redis, a, _) = two_clients().await;
    let job = a.mutex("job").owned_by(&Owner::new()).with_lease(LONG / 10);
    let _outer = job.lock().await.unwrap();
    let _inner = job.with_minimum_hold(LONG).lock().await.unwrap();
    assert!(redis.pttl("job").await > 60_000);
}

#[tokio::test]
async fn a_minimum_past_the_longest_lease_is_refused() {
    let (redis, a, _) = two_clients().await;
    assert_fails!(
        a.mutex("job").with_minimum_hold(Duration::MAX).lock().await,
        InvalidInput
    );
    assert!(!redis.exists("job").await);
}
