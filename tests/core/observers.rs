//! `wait_until_free`, which must cost those who want the lock nothing.

use std::time::Duration;

use futures_util::future::join_all;
use redisson_locks::{Lock, Result};
use testkit::{Direction, Redis};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::site::Site;
use crate::support::*;

async fn await_marks(site: &Site, count: usize) {
    let channel = format!("{}:observers", site.channel());
    soon("that many clients only observe", async || {
        site.subscribers(&channel).await == count
    })
    .await;
}

fn observe(lock: &Lock) -> JoinHandle<Result<()>> {
    tokio::spawn(lock.wait_until_free())
}

#[tokio::test]
async fn many_observers_are_quiet_write_nothing_and_all_wake_on_the_release() {
    let site = Site::new().await;
    let guard = site.lock().await.lock().await.unwrap();
    let (holder, lock) = (site.holder().await, site.lock_on(site.relayed()).await);
    assert_fails!(lock.try_wait_until_free_for(ms(0)).await, Busy);

    let first = observe(&lock);
    await_marks(&site, 1).await;
    let before = site.scripts();
    let others = Vec::from_iter((0..50).map(|_| observe(&lock)));
    assert_fails!(lock.try_wait_until_free_for(ms(300)).await, Busy);
    assert!(site.scripts() <= before + 2, "only the first one asks");
    assert_eq!(site.holder().await, holder);

    guard.unlock().await.unwrap();
    let all = join_all(others.into_iter().chain([first]));
    for outcome in promptly("the observers wake", all).await {
        outcome.unwrap().unwrap();
    }
    assert_eq!(site.keys().await, [""; 0]);
    site.await_subscribers(0).await;
    await_marks(&site, 0).await;
}

#[tokio::test]
async fn an_observer_that_came_first_takes_neither_a_waiters_wake_up_nor_its_hand_over() {
    let site = Site::new().await;
    let theirs = site.lock().await.lock().await.unwrap();
    let (client, lock) = site.client_and_lock(site.relayed()).await;
    let observer = observe(&lock);
    await_marks(&site, 1).await;
    let first = enqueue(lock.lock()).await;
    theirs.unlock().await.unwrap();
    let first = granted(first).await;

    let observers = [observer, observe(&lock)];
    assert_fails!(lock.try_wait_until_free_for(ms(10)).await, Busy);
    let second = enqueue(lock.lock()).await;
    first.unlock().await.unwrap();
    granted(second).await.unlock().await.unwrap();
    assert_eq!(site.relay.count(hand_over(&client)), 1);
    for observer in observers {
        promptly("it is free", observer).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn the_holders_own_observer_is_told_where_the_lock_was_taken() {
    let site = Site::new().await;
    let client = site.direct().connect().await.unwrap();
    let prices = client.rw_lock(&site.name);
    let (_reading, line) = (prices.reader().lock().await.unwrap(), line!());
    let readers = prices.reader().try_wait_until_free_for(ms(10)).await;
    assert_fails!(readers, Busy, &format!("{}:{line}:", file!()));
    let writers = prices.writer().try_wait_until_free_for(ms(0)).await;
    writers.expect("each side has its own holders");
}

#[tokio::test]
async fn a_wait_ends_on_foreign_data_a_bad_name_and_close() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.direct()).await;
    site.run(&["HSET", "user", "name", "Ada"]).await;
    site.run(&["SET", "text", "Ada"]).await;
    for name in ["user", "text", ""] {
        let outcome = promptly("it fails", client.mutex(name).wait_until_free()).await;
        assert_fails!(outcome, InvalidInput);
    }

    let _guard = site.lock().await.lock().await.unwrap();
    let observer = observe(&lock);
    await_marks(&site, 1).await;
    client.close().await;
    assert_fails!(promptly("it ends", observer).await.unwrap(), Closed);
}

/// What a release's script says of the clients that want a turn.
async fn rivals_on_release(site: &Site) -> i64 {
    let script = concat!(
        include_str!("../../lua/shared/prelude.lua"),
        "return wake_rivals(ARGV[1])"
    );
    site.query(&["EVAL", script, "0", &site.channel(), "0"])
        .await
}

#[tokio::test]
async fn a_release_counts_a_client_as_a_rival_only_while_it_has_a_waiter() {
    let site = Site::new().await;
    let _guard = site.lock().await.lock().await.unwrap();
    let locks = [site.lock().await, site.lock().await];
    let _observers = locks.each_ref().map(observe);
    await_marks(&site, 2).await;
    assert_eq!(rivals_on_release(&site).await, 0);

    let waiter = enqueue(locks[0].lock()).await;
    soon("the waiter's client counts", async || {
        rivals_on_release(&site).await == 1
    })
    .await;
    waiter.abort();
    soon("it only observes again", async || {
        rivals_on_release(&site).await == 0
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_locks_again_does_not_pause_for_observers() {
    let site = Site::in_memory().await;
    let lock = site.lock().await;
    let mut guard = lock.lock().await.unwrap();
    for _ in 0..5 {
        let observed = site.lock().await;
        tokio::spawn(async move {
            while observed.wait_until_free().await.is_ok() {
                sleep(ms(1)).await;
            }
        });
    }
    await_marks(&site, 5).await;
    for _ in 0..10 {
        sleep(ms(100)).await;
        let released = Instant::now();
        guard.unlock().await.unwrap();
        guard = lock.lock().await.unwrap();
        assert_eq!(released.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_with_an_observer_of_its_own_still_gives_a_rival_its_turn() {
    let site = Site::in_memory().await;
    let (lock, rival) = (site.lock().await, site.lock_on(site.relayed()).await);
    let guard = lock.lock().await.unwrap();
    let _observer = observe(&lock);
    await_marks(&site, 1).await;
    let waiter = enqueue(rival.lock()).await;
    site.await_subscribers(2).await;
    sleep(ms(10)).await;

    // Left to a race, the rival would lose.
    site.relay.delay(Direction::Requests, ms(1));
    guard.unlock().await.unwrap();
    assert_fails!(lock.try_lock_for(ms(100)).await, Busy);
    drop(granted(waiter).await);
}

#[tokio::test]
async fn a_user_who_may_not_count_observers_still_releases_and_wakes_them() {
    let redis = Redis::start().await;
    let rules = ["~*", "&*", "+@all", "-pubsub"];
    let url = redis.add_user("app", "secret", &rules).await;
    let lock = redisson_locks::Client::connect(url)
        .await
        .unwrap()
        .mutex("job");
    let (guard, observer) = (lock.lock().await.unwrap(), observe(&lock));
    soon("it observes", async || redis.channels().await.len() == 2).await;
    guard.unlock().await.unwrap();
    promptly("it is free", observer).await.unwrap().unwrap();
}
