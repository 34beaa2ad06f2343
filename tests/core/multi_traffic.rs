//! What a MultiLock asks of each master, and for which of them it waits.

use std::sync::Arc;

use parking_lot::Mutex;
use redisson_locks::{MultiLock, Owner};
use testkit::{Direction, Fault, Trigger, settled, throughout};
use tokio::time::sleep;

use crate::site::{Masters, Site};
use crate::support::*;

/// Longer than the others are waited for once a round is decided.
const SLOW: std::time::Duration = ms(400);

fn scripts(masters: &Masters) -> Vec<usize> {
    masters.iter().map(Site::scripts).collect()
}

#[tokio::test(start_paused = true)]
async fn a_hold_without_a_rival_costs_each_master_one_script_however_slow_it_is() {
    let masters = Masters::in_memory().await;
    let multi = masters
        .all(|site| site.relayed().watchdog_timeout(ms(15_000)))
        .await;
    masters[1].relay.delay(Direction::Replies, SLOW);
    let _guard = multi.lock().await.unwrap();
    throughout(ms(700), "nothing more is asked", async || {
        scripts(&masters) == [1; 3]
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_last_attempt_waits_for_the_slow_master_that_can_make_a_majority() {
    let masters = Masters::in_memory().await;
    let _rival = masters[0].lock().await.lock().await.unwrap();
    let majority = masters.majority(Site::relayed).await;
    masters[2].relay.delay(Direction::Replies, SLOW);
    let _guard = majority.try_lock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn only_the_rival_with_the_first_member_keeps_its_part_while_it_asks_for_the_rest() {
    for (contested, stays) in [(2, true), (0, false)] {
        let masters = Masters::in_memory().await;
        let _rival = masters[contested].lock().await.lock().await.unwrap();
        let members = masters.members(Site::relayed).await;
        let multi = MultiLock::all(members.clone()).unwrap();
        // Whether each script is a release, in the order in which the two relays saw them.
        let order = Arc::new(Mutex::new(Vec::new()));
        for (master, is_release) in [(contested, false), (1, true)] {
            let order = order.clone();
            let note = Trigger::when(move |request| {
                if request.is_script() && crate::support::is_release(request) == is_release {
                    order.lock().push(is_release);
                }
                false
            });
            masters[master].relay.always(note, Fault::DropRequest);
        }
        // The refusal comes last, or the round would not wait for the others.
        let refusal = masters[contested]
            .relay
            .once(Trigger::script(), Fault::HoldReply);
        let _waiter = enqueue(multi.lock()).await;
        masters.await_locked([true; 3]).await;
        for member in (0..3).filter(|member| *member != contested) {
            members[member].inspect().await.unwrap();
        }
        refusal.release();
        soon("it gives its part back", async || {
            order.lock().contains(&true)
        })
        .await;
        assert_eq!(order.lock()[..2], [false, !stays]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_waiter_of_a_client_takes_part_and_asks_nothing_more_when_it_gives_up() {
    let masters = Masters::in_memory().await;
    let _rival = masters[0].lock().await.lock().await.unwrap();
    let members = masters.members(Site::relayed).await;
    let of_a_new_owner = || {
        let owner = Owner::new();
        MultiLock::all(members.iter().map(|lock| lock.clone().owned_by(&owner))).unwrap()
    };
    // Each round is an acquire and a release.
    let the_rest_have_had = async |count| {
        let has_had = async || scripts(&masters)[1..] == [count; 2];
        soon("they have had that many scripts", has_had).await;
        throughout(ms(300), "they get no more", has_had).await;
    };
    assert_fails!(of_a_new_owner().try_lock_for(ms(500)).await, Busy);
    the_rest_have_had(2).await;

    let _first = enqueue(of_a_new_owner().lock()).await;
    let _second = enqueue(of_a_new_owner().lock()).await;
    the_rest_have_had(4).await;
}

#[tokio::test(start_paused = true)]
async fn a_gate_that_is_won_as_the_wait_ends_is_followed_by_the_rest() {
    let masters = Masters::in_memory().await;
    let rival = masters[0].lock().await.lock().await.unwrap();
    let multi = masters
        .all(|site| site.relayed().response_timeout(LONG))
        .await;
    let waiter = enqueue(multi.try_lock_for(PROMPTLY)).await;
    let wait_ends = sleep(PROMPTLY);
    masters[0].await_subscribers(1).await;
    settled("the waiter falls quiet", async || scripts(&masters)).await;

    let reply = masters[0].relay.once(Trigger::script(), Fault::HoldReply);
    rival.unlock().await.unwrap();
    reply.sprung().await;
    wait_ends.await;
    reply.release();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_silent_master_does_not_hold_up_a_release() {
    let masters = Masters::new().await;
    let multi = masters
        .all(|site| site.relayed().response_timeout(LONG))
        .await;
    let guard = multi.lock().await.unwrap();
    masters[0].relay.hold(Direction::Replies);
    promptly("unlock returns", guard.unlock()).await.unwrap();
}

#[tokio::test]
async fn a_missing_member_is_taken_and_confirmed_long_before_a_renewal_is_due() {
    let masters = Masters::new().await;
    let other = masters[1].lock().await.lock().await.unwrap();
    let majority = masters
        .majority(|site| site.relayed().watchdog_timeout(LONG))
        .await;
    let _guard = majority.lock().await.unwrap();
    other.unlock().await.unwrap();
    masters.await_locked([true; 3]).await;
    // Until then, each round that confirms the first has also tried the missing one.
    soon("a later round confirms the others", async || {
        masters[0].scripts() > masters[1].scripts()
    })
    .await;
}
