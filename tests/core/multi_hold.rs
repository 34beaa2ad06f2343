//! Keeping, losing and releasing a MultiLock.

use std::thread;
use std::time::Instant;

use redisson_locks::{ClientBuilder, Error, MultiLock, Owner};
use testkit::{Direction, Fault, PATIENCE, Trigger, eventually, throughout};

use crate::site::{Masters, Site};
use crate::support::*;

fn watched(site: &Site) -> ClientBuilder {
    site.relayed().watchdog_timeout(WATCHDOG)
}

#[tokio::test]
async fn a_hold_outlives_one_master_and_is_lost_with_a_second_before_a_rival_is_granted() {
    let masters = Masters::new().await;
    let multi = masters.all(|site| site.relayed().watchdog_timeout(REAL_WATCHDOG));
    let guard = multi.await.lock().await.unwrap();
    let (rival, told) = (
        masters.majority(Site::direct).await,
        guard.cancellation_token(),
    );
    masters[0].relay.swallow(Direction::Both);
    throughout(REAL_WATCHDOG * 7 / 6, "two masters keep it", async || {
        matches!(rival.try_lock().await, Err(Error::Busy { .. })) && guard.check().is_ok()
    })
    .await;

    masters[1].relay.swallow(Direction::Both);
    let _rival = rival.try_lock_for(PATIENCE).await.unwrap();
    assert!(told.is_cancelled());
    assert_fails!(
        guard.check(),
        Lost,
        "too few of its masters",
        &masters[2].relay.socket().address()
    );
}

#[tokio::test(start_paused = true)]
async fn members_that_vanish_together_are_not_taken_again() {
    let masters = Masters::in_memory().await;
    let guard = masters.all(watched).await.lock().await.unwrap();
    tokio::join!(masters[0].delete(), masters[1].delete());
    promptly("the holder is told", guard.lost()).await;
    assert_eq!(masters.locked().await[..2], [false; 2]);
    assert_fails!(guard.unlock().await, Lost);
    masters.await_locked([false; 3]).await;
}

#[tokio::test(start_paused = true)]
async fn a_member_is_not_taken_again_until_half_have_confirmed() {
    let masters = Masters::in_memory().await;
    let guard = masters.all(watched).await.lock().await.unwrap();
    guard.extend(LONG).await.unwrap();
    masters[1]
        .relay
        .always(Trigger::script(), Fault::Error("ERR not today".into()));
    masters[0].delete().await;
    throughout(WATCHDOG, "the member stays vacant", async || {
        !masters[0].is_locked().await
    })
    .await;

    masters[1].relay.heal();
    masters.await_locked([true; 3]).await;
    guard.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_taken_again_does_not_count_until_a_later_round() {
    let masters = Masters::in_memory().await;
    let guard = masters.all(watched).await.lock().await.unwrap();
    let first_field = masters[0].holder().await.0;
    let retake =
        Trigger::when(move |request| request.is_script() && !request.contains(&first_field));
    let retake = masters[0].relay.once(retake, Fault::HoldRequest);
    masters[0].delete().await;
    retake.sprung().await;

    // With two masters vacant at once, a rival's whole hold fits in before the re-take arrives.
    masters[1].delete().await;
    retake.release();
    promptly("the holder is told", guard.lost()).await;
}

#[tokio::test(start_paused = true)]
async fn a_majority_takes_its_missing_member_when_that_comes_free() {
    let masters = Masters::in_memory().await;
    let other = masters[1].lock().await.lock().await.unwrap();
    let guard = masters.majority(watched).await.lock().await.unwrap();
    other.unlock().await.unwrap();
    masters.await_locked([true; 3]).await;
    guard.unlock().await.unwrap();
    masters.await_locked([false; 3]).await;
}

#[tokio::test]
async fn a_multi_lock_over_several_names_is_lost_with_any_of_them() {
    let site = Site::new().await;
    let client = watched(&site).connect().await.unwrap();
    let multi = MultiLock::all(["a", "b", "c"].map(|name| client.mutex(name))).unwrap();
    let guard = multi.lock().await.unwrap();
    site.run(&["DEL", "b"]).await;
    let work = guard.run_until_lost(std::future::pending::<()>());
    assert_fails!(promptly("the work is stopped", work).await, Lost, "a, b, c");
    assert_fails!(guard.unlock().await, Lost);
    soon("no key is left", async || site.keys().await.is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn a_fixed_lease_ends_for_the_whole_unless_it_is_extended() {
    let masters = Masters::in_memory().await;
    let members = masters.members(Site::direct).await;
    let multi = MultiLock::all(members.into_iter().map(|lock| lock.with_lease(ms(600)))).unwrap();
    let expired = multi.lock().await.unwrap();
    let guard = granted(enqueue(multi.lock()).await).await;
    assert_fails!(expired.check(), Lost, ": its lease ended");

    guard.extend(LONG).await.unwrap();
    guard.leave_to_expire();
    for master in masters.iter() {
        soon("it is extended", async || master.ttl().await > LONG / 2).await;
    }
    assert_fails!(multi.try_lock().await, Busy);
}

#[tokio::test]
async fn reentry_counts_on_every_member() {
    let masters = Masters::new().await;
    let owner = Owner::new();
    let mut members = masters.members(Site::direct).await;
    let mut reversed = || {
        members.reverse();
        MultiLock::all(members.iter().map(|lock| lock.clone().owned_by(&owner))).unwrap()
    };
    let await_counts = async |count| {
        for master in masters.iter() {
            soon("the member has the count", async || {
                master.count().await == count
            })
            .await;
        }
    };
    let first = reversed().lock().await.unwrap();
    let second = reversed().try_lock().await.unwrap();
    let third = second.reenter().await.unwrap();
    await_counts(3).await;

    first.unlock().await.unwrap();
    drop(third);
    await_counts(1).await;
    second.check().unwrap();
    drop(second);
    masters.await_locked([false; 3]).await;
}

#[tokio::test(start_paused = true)]
async fn guards_that_reenter_share_the_member_that_is_taken_again() {
    let masters = Masters::in_memory().await;
    let outer = masters.all(watched).await.lock().await.unwrap();
    let inner = outer.reenter().await.unwrap();
    masters[0].delete().await;
    masters.await_locked([true; 3]).await;
    soon("both guards have it", async || {
        masters[0].count().await == 2
    })
    .await;
    outer.unlock().await.unwrap();
    inner.unlock().await.unwrap();
    masters.await_locked([false; 3]).await;
}

#[tokio::test]
async fn a_release_goes_to_every_member_whatever_the_others_answer() {
    let masters = Masters::new().await;
    let guard = masters.all(Site::relayed).await.lock().await.unwrap();
    for master in &masters[..2] {
        master
            .relay
            .always(release(), Fault::Error("ERR not today".into()));
    }
    assert_fails!(guard.unlock().await, Redis, "not today");
    assert_eq!(masters.locked().await, [true, true, false]);

    masters.iter().for_each(|master| master.relay.heal());
    masters.await_locked([false; 3]).await;
}

#[tokio::test]
async fn closing_one_members_client_ends_the_hold_and_the_wait() {
    let masters = Masters::new().await;
    let (client, first) = masters[0].client_and_lock(masters[0].direct()).await;
    let multi = MultiLock::all([first, masters[1].lock().await, masters[2].lock().await]).unwrap();
    let guard = multi.lock().await.unwrap();
    let waiter = enqueue(multi.lock()).await;
    soon("the waiter subscribes", async || {
        let subscribers = masters
            .iter()
            .map(|master| async { master.subscribers(&master.channel()).await });
        futures_util::future::join_all(subscribers)
            .await
            .contains(&1)
    })
    .await;
    client.close().await;

    promptly("the holder is told", guard.lost()).await;
    assert_fails!(outcome(waiter).await, Closed);
    drop(guard);
    masters.await_locked([false; 3]).await;
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_taken_again_is_renewed_no_longer_than_the_others() {
    let masters = Masters::in_memory().await;
    let cap = WATCHDOG * 5;
    let multi = masters.all(|site| watched(site).renewal_cap(cap)).await;
    let guard = multi.lock().await.unwrap();
    // Two are taken again late, and with caps of their own would keep the lock.
    for master in &masters[..2] {
        throughout(WATCHDOG, "it is held", async || guard.check().is_ok()).await;
        master.delete().await;
        masters.await_locked([true; 3]).await;
    }
    let first_end = async || !masters[2].is_locked().await;
    eventually("the cap ends the first member", first_end).await;
    throughout(WATCHDOG * 2 / 3, "it is not taken again", first_end).await;
    assert_fails!(guard.check(), Lost);
}

#[tokio::test(start_paused = true)]
async fn the_members_of_a_lost_multi_lock_are_no_longer_renewed() {
    let masters = Masters::in_memory().await;
    let guard = masters.all(watched).await.lock().await.unwrap();
    tokio::join!(masters[0].delete(), masters[1].delete());
    promptly("the holder is told", guard.lost()).await;
    masters.await_locked([false; 3]).await;
    assert_fails!(guard.check(), Lost, "too few of its masters");
}

#[tokio::test]
async fn an_owner_reenters_while_a_member_is_out_of_reach() {
    let masters = Masters::new().await;
    let (owner, members) = (Owner::new(), masters.members(Site::relayed).await);
    let multi = MultiLock::all(members.into_iter().map(|lock| lock.owned_by(&owner))).unwrap();
    let outer = multi.lock().await.unwrap();
    masters[0].relay.refuse();
    // The first must not take the outer hold along when it goes.
    for _ in 0..2 {
        drop(multi.try_lock().await.unwrap());
    }
    outer.check().unwrap();
}

#[tokio::test]
async fn an_owner_gets_a_new_hold_if_the_one_that_it_reenters_is_released_meanwhile() {
    let masters = Masters::new().await;
    let (owner, members) = (Owner::new(), masters.members(Site::relayed).await);
    let multi = MultiLock::all(members.into_iter().map(|lock| lock.owned_by(&owner))).unwrap();
    let first = multi.lock().await.unwrap();
    let second = begun(multi.lock());
    drop(first);

    let second = promptly("the owner is granted", second).await.unwrap();
    for master in masters.iter() {
        soon("the member counts one guard", async || {
            master.count().await == 1
        })
        .await;
    }
    second.unlock().await.unwrap();
    masters.await_locked([false; 3]).await;
}

#[tokio::test(start_paused = true)]
async fn trying_for_a_missing_member_does_not_keep_a_hold_past_the_cap() {
    let masters = Masters::in_memory().await;
    let _other = masters[1].lock().await.lock().await.unwrap();
    let majority = masters
        .majority(|site| watched(site).renewal_cap(WATCHDOG))
        .await;
    let guard = majority.lock().await.unwrap();
    promptly("the cap ends the hold", guard.lost()).await;
}

#[tokio::test]
async fn the_token_is_cancelled_while_the_runtime_is_stalled() {
    let masters = Masters::new().await;
    let members = masters.members(Site::direct).await;
    let members = members.into_iter().map(|lock| lock.with_lease(ms(1000)));
    let guard = MultiLock::all(members).unwrap().lock().await.unwrap();
    let (told, began) = (guard.cancellation_token(), Instant::now());
    while !told.is_cancelled() {
        assert!(began.elapsed() < PATIENCE, "the holder was not told");
        thread::sleep(ms(20));
    }
}
