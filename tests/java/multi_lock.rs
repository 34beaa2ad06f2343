//! One name on three masters, against Redisson's multi-lock and red lock.

use crate::support::{BEFORE_THE_POLL, Pair, asleep, contend, is_busy};
use redisson_locks::{Lock, MultiLock};
use std::time::Duration;
use testkit::{JavaLock, eventually, within};

const NAME: &str = "stock";
const SHORT_WAIT: Duration = Duration::from_millis(300);

struct Masters([Pair; 3]);

impl Masters {
    async fn start() -> Self {
        Self(tokio::join!(Pair::start(), Pair::start(), Pair::start()).into())
    }

    fn rust_members(&self) -> Vec<Lock> {
        self.0
            .iter()
            .map(|master| master.rust.mutex(NAME))
            .collect()
    }

    async fn java_members(&self, order: [usize; 3]) -> Vec<JavaLock> {
        let mut members = Vec::new();
        for index in order {
            members.push(self.0[index].java.lock(NAME).await);
        }
        members
    }

    fn rust_all(&self) -> MultiLock {
        MultiLock::all(self.rust_members()).unwrap()
    }

    async fn java_all(&self, order: [usize; 3]) -> JavaLock {
        self.0[0]
            .java
            .multi_lock(&self.java_members(order).await)
            .await
    }

    async fn java_majority(&self, order: [usize; 3]) -> JavaLock {
        self.0[0]
            .java
            .red_lock(&self.java_members(order).await)
            .await
    }

    /// A release does not wait long for the last master, so that one may still have the lock.
    async fn await_held(&self, expected: [bool; 3]) {
        let held = |index: usize| self.0[index].redis.exists(NAME);
        eventually(
            &format!("the masters that have it are {expected:?}"),
            async || tokio::join!(held(0), held(1), held(2)) == expected.into(),
        )
        .await;
    }
}

#[tokio::test]
async fn a_rust_multi_lock_excludes_java_and_then_wakes_it() {
    let masters = Masters::start().await;
    let java = masters.java_all([0, 1, 2]).await;
    let guard = masters.rust_all().lock().await.unwrap();
    assert!(!java.try_lock().await);
    assert!(!masters.java_majority([0, 1, 2]).await.try_lock().await);

    let waiter = java.try_lock_for(Duration::from_secs(60));
    asleep(&masters.0[0].java_relay, NAME).await;
    guard.unlock().await.unwrap();
    assert!(waiter.await);
    java.unlock().await;
    masters.await_held([false; 3]).await;
}

#[tokio::test]
async fn a_java_multi_lock_excludes_rust_and_then_wakes_it() {
    let masters = Masters::start().await;
    let java = masters.java_all([0, 1, 2]).await;
    java.lock().await;
    assert!(is_busy(masters.rust_all().try_lock().await));
    assert!(is_busy(
        MultiLock::majority(masters.rust_members())
            .unwrap()
            .try_lock()
            .await
    ));

    let waiter = tokio::spawn(masters.rust_all().lock());
    eventually("Rust has subscribed", async || {
        masters
            .0
            .iter()
            .any(|master| master.rust_relay.count("SUBSCRIBE") > 0)
    })
    .await;
    java.unlock().await;
    let guard = within(BEFORE_THE_POLL, "the message wakes Rust", waiter).await;
    guard.unwrap().unwrap().unlock().await.unwrap();
    masters.await_held([false; 3]).await;
}

#[tokio::test]
async fn one_member_held_by_java_stops_all_but_not_a_majority() {
    let masters = Masters::start().await;
    let java = masters.0[1].java.lock(NAME).await;
    java.lock().await;
    assert!(is_busy(masters.rust_all().try_lock_for(SHORT_WAIT).await));
    masters.await_held([false, true, false]).await;

    let guard = MultiLock::majority(masters.rust_members())
        .unwrap()
        .try_lock()
        .await;
    guard.unwrap().unlock().await.unwrap();
    assert!(java.is_held().await);
}

#[tokio::test]
async fn one_member_held_by_rust_stops_a_java_multi_lock_but_not_a_red_lock() {
    let masters = Masters::start().await;
    let guard = masters.0[1].rust.mutex(NAME).lock().await.unwrap();
    assert!(
        !masters
            .java_all([0, 1, 2])
            .await
            .try_lock_for(SHORT_WAIT)
            .await
    );
    masters.await_held([false, true, false]).await;

    assert!(masters.java_majority([0, 1, 2]).await.try_lock().await);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn java_stays_out_while_every_master_in_turn_comes_back_empty() {
    let start = || Pair::with_watchdog(Duration::from_secs(6));
    let masters = Masters(tokio::join!(start(), start(), start()).into());
    let java = masters.java_majority([0, 1, 2]).await;
    let guard = masters.rust_all().lock().await.unwrap();
    for master in &masters.0 {
        master.redis.run(&["FLUSHALL"]).await;
        assert!(!java.try_lock().await);
        eventually("Rust re-takes the member", async || {
            master.redis.exists(NAME).await
        })
        .await;
        // The member counts again once a later round has confirmed the others, so await the one after.
        let sent = master.rust_relay.count(NAME);
        eventually("two more renewals", async || {
            master.rust_relay.count(NAME) >= sent + 2
        })
        .await;
    }
    guard.check().unwrap();
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn rivals_with_the_same_member_order_take_turns() {
    let masters = Masters::start().await;
    let (rust, java) = (masters.rust_all(), masters.java_all([0, 1, 2]).await);
    contend(&masters.0[0], &java, async || rust.lock().await, 20).await;
    masters.await_held([false; 3]).await;
}

#[tokio::test]
async fn rivals_with_opposite_member_orders_take_turns() {
    let masters = Masters::start().await;
    let (rust, java) = (masters.rust_all(), masters.java_all([2, 1, 0]).await);
    contend(&masters.0[0], &java, async || rust.lock().await, 20).await;
    masters.await_held([false; 3]).await;
}

#[tokio::test]
async fn a_majority_and_a_red_lock_take_turns() {
    let masters = Masters::start().await;
    let rust = MultiLock::majority(masters.rust_members()).unwrap();
    let java = masters.java_majority([2, 1, 0]).await;
    contend(&masters.0[0], &java, async || rust.lock().await, 20).await;
}
