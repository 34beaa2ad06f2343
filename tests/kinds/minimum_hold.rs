//! The corners of a minimum hold. The contract has the rest.

use std::time::Duration;

use redisson_locks::{MultiLock, Owner};
use testkit::eventually;

use crate::backend::Master;
use crate::support::{LONG, assert_fails, brisk, ms, two_clients, two_clients_in_memory};

#[tokio::test(start_paused = true)]
async fn a_hold_that_has_outlasted_its_minimum_is_released_at_once() {
    let (redis, a, _) = two_clients_in_memory().await;
    let guard = a
        .mutex("job")
        .with_minimum_hold(ms(50))
        .lock()
        .await
        .unwrap();
    let granted = tokio::time::Instant::now();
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

#[tokio::test(start_paused = true)]
async fn a_member_that_was_taken_again_keeps_the_minimum() {
    let masters = [Master::in_memory(), Master::in_memory()];
    let mut members = Vec::new();
    for master in &masters {
        let client = brisk(master.url()).await;
        members.push(client.mutex("job").with_minimum_hold(LONG));
    }
    let guard = MultiLock::all(members).unwrap().lock().await.unwrap();
    masters[0].run(&["DEL", "job"]).await;
    eventually("the member is taken again", async || {
        masters[0].exists("job").await
    })
    .await;
    guard.unlock().await.unwrap();
    assert!(masters[0].pttl("job").await > 60_000);
}
