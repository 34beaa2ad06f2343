//! Taking a MultiLock.

use std::time::Duration;

use redisson_locks::{Error, Lock, MultiLock, Owner};
use testkit::{Direction, Fault, PATIENCE, Trap, Trigger, throughout, within};
use tokio::task::{JoinSet, yield_now};

use crate::site::{Masters, Site};
use crate::support::*;

#[tokio::test]
async fn every_member_gets_the_lease_that_was_asked_for_whatever_the_wait() {
    let masters = Masters::new().await;
    let members = masters.members(Site::direct).await;
    let rivals = [
        masters.all(Site::direct).await,
        masters.majority(Site::direct).await,
    ];
    for wait in [Duration::ZERO, ms(2000), LONG, Duration::MAX] {
        for lease in [Some(ms(10_000)), None] {
            let leased = |lock: &Lock| lease.into_iter().fold(lock.clone(), Lock::with_lease);
            let multi = MultiLock::all(members.iter().map(leased)).unwrap();
            let guard = multi.try_lock_for(wait).await.unwrap();
            let expected = lease.unwrap_or(ms(30_000));
            for master in masters.iter() {
                assert!((expected - PROMPTLY..=expected).contains(&master.ttl().await));
            }
            for rival in &rivals {
                assert_fails!(rival.try_lock().await, Busy, &masters[0].name);
            }
            guard.unlock().await.unwrap();
            masters.await_locked([false; 3]).await;
        }
    }
}

#[tokio::test]
async fn a_zero_wait_succeeds_over_a_slow_network() {
    let masters = Masters::new().await;
    masters
        .iter()
        .for_each(|master| master.relay.delay(Direction::Both, ms(5)));
    let _guard = masters.all(Site::relayed).await.try_lock().await.unwrap();
    assert_eq!(masters.locked().await, [true; 3]);
}

#[tokio::test]
async fn members_are_asked_in_parallel() {
    let masters = Masters::new().await;
    let multi = masters.all(Site::relayed).await;
    masters
        .iter()
        .for_each(|master| master.relay.hold(Direction::Replies));
    let attempt = enqueue(multi.try_lock()).await;
    masters.await_locked([true; 3]).await;
    masters.iter().for_each(|master| master.relay.heal());
    granted(attempt).await.unlock().await.unwrap();
}

#[tokio::test]
async fn with_one_master_stopped_a_majority_is_granted_and_all_is_not() {
    let masters = Masters::private().await;
    let (all, majority) = (
        masters.all(Site::direct).await,
        masters.majority(Site::direct).await,
    );
    masters[2].server().kill().await;

    let refused = promptly("all fails", all.try_lock_for(ms(200))).await;
    assert_fails!(refused, Redis, &masters[2].server().address());
    masters[0].freed().await;
    masters[1].freed().await;
    let guard = promptly("a majority is granted", majority.try_lock_for(ms(200))).await;
    guard.unwrap().unlock().await.unwrap();

    masters[1].server().kill().await;
    assert_fails!(majority.try_lock().await, Redis);
    masters[0].freed().await;
}

#[tokio::test]
async fn a_silent_master_does_not_hold_up_a_majority() {
    let masters = Masters::new().await;
    let majority = masters
        .majority(|site| site.relayed().response_timeout(LONG))
        .await;
    masters[0].relay.hold(Direction::Replies);
    let guard = promptly("a majority is granted", majority.lock())
        .await
        .unwrap();
    promptly("unlock returns", guard.unlock()).await.unwrap();

    masters[0].relay.heal();
    masters.await_locked([false; 3]).await;
}

#[tokio::test]
async fn a_refused_attempt_gives_back_the_members_that_it_won() {
    let masters = Masters::new().await;
    let _second = masters[1].lock().await.lock().await.unwrap();
    assert_fails!(masters.all(Site::direct).await.try_lock().await, Busy);
    masters.await_locked([false, true, false]).await;

    let majority = masters.majority(Site::direct).await;
    majority.try_lock().await.unwrap().unlock().await.unwrap();
    let _third = masters[2].lock().await.lock().await.unwrap();
    assert_fails!(majority.try_lock_for(ms(100)).await, Busy);
    masters.await_locked([false, true, true]).await;
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_is_spent_quietly_and_holding_nothing() {
    let masters = Masters::in_memory().await;
    let held = masters[2].lock().await.lock().await.unwrap();
    let waiter = enqueue(masters.all(Site::relayed).await.lock()).await;
    masters[2].await_subscribers(1).await;
    masters.await_locked([false, false, true]).await;

    let scripts = || masters.iter().map(Site::scripts).sum::<usize>();
    let before = scripts();
    throughout(ms(500), "the other members stay free", async || {
        masters.locked().await == [false, false, true]
    })
    .await;
    assert!(scripts() <= before + 2);
    held.unlock().await.unwrap();
    let _guard = granted(waiter).await;
    assert_eq!(masters.locked().await, [true; 3]);
}

#[tokio::test]
async fn a_member_that_vanishes_during_a_wait_is_not_counted() {
    let masters = Masters::new().await;
    let multi = masters.all(Site::relayed).await;
    let held = masters[2].lock().await.lock().await.unwrap();
    let waiter = enqueue(multi.lock()).await;
    masters[2].await_subscribers(1).await;
    masters.await_locked([false, false, true]).await;

    // The waiter wins the third, and loses it again while the first has yet to answer.
    let reply = masters[0].relay.once(Trigger::script(), Fault::HoldReply);
    held.unlock().await.unwrap();
    reply.sprung().await;
    masters[2].delete().await;
    reply.release();
    let _guard = granted(waiter).await;
    assert_eq!(masters.locked().await, [true; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_time_spent_on_a_slow_member_counts_against_the_others_leases() {
    let masters = Masters::in_memory().await;
    let members = masters.members(Site::relayed).await;
    let multi = MultiLock::all(members.into_iter().map(|lock| lock.with_lease(ms(400)))).unwrap();
    let request = masters[0].relay.once(Trigger::script(), Fault::HoldRequest);
    let attempt = enqueue(multi.try_lock()).await;
    masters.await_locked([false, true, true]).await;
    masters.await_locked([false; 3]).await;
    request.release();
    assert_fails!(outcome(attempt).await, Redis, "lease");
}

#[tokio::test]
async fn a_cancelled_acquire_releases_every_member() {
    let masters = Masters::new().await;
    let multi = masters.all(Site::relayed).await;
    let reply = masters[1].relay.once(Trigger::script(), Fault::HoldReply);
    cancel_at(masters.await_locked([true; 3]), multi.lock()).await;
    reply.release();
    masters.await_locked([false; 3]).await;
}

#[tokio::test]
async fn a_master_that_refuses_for_good_ends_an_endless_wait() {
    let masters = Masters::new().await;
    let multi = masters.all(Site::relayed).await;
    masters[1]
        .relay
        .always(Trigger::script(), Fault::Error("NOPERM no access".into()));
    assert_fails!(
        promptly("lock gives up", multi.lock()).await,
        Redis,
        "NOPERM"
    );
    masters.await_locked([false; 3]).await;
}

#[tokio::test(start_paused = true)]
async fn a_master_that_is_slow_to_refuse_for_good_ends_an_endless_wait() {
    for has_rival in [false, true] {
        let masters = Masters::in_memory().await;
        let multi = masters.all(Site::relayed).await;
        let rival = masters[2].lock().await.lock().await.unwrap();
        if !has_rival {
            rival.unlock().await.unwrap();
        }
        // Of the members that a waiter lacks, it waits at the first.
        let relay = &masters[0].relay;
        let refusals = relay.always(Trigger::script(), Fault::Error("NOPERM never".into()));
        // Longer than a round waits for a member that it can do without.
        relay.delay(Direction::Replies, ms(1000));
        let refused = within(PATIENCE, "lock gives up", multi.lock()).await;
        assert_fails!(refused, Redis, "NOPERM");
        assert!(has_rival || refusals.hits() <= 2, "it was asked again");
        masters.await_locked([false, false, has_rival]).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn rivals_in_any_order_and_under_either_rule_all_get_their_turns() {
    let masters = Masters::new().await;
    let (section, mut tasks) = (Section::default(), JoinSet::new());
    for rival in 0..6 {
        // Members are sorted by address, so those behind the relays come in an order of their own.
        let mut members = masters
            .members([Site::direct, Site::relayed][rival % 2])
            .await;
        members.rotate_left(rival % 3);
        let multi = if rival < 4 {
            MultiLock::all(members)
        } else {
            MultiLock::majority(members)
        };
        let (multi, section) = (multi.unwrap(), section.clone());
        tasks.spawn(async move {
            for _ in 0..5 {
                let guard = multi.lock().await.unwrap();
                section.visit(yield_now()).await;
                guard.unlock().await.unwrap();
            }
        });
    }
    within(PATIENCE, "all have had their turns", tasks.join_all()).await;
    assert_eq!(section.visits().await, 30);
}

#[tokio::test]
async fn a_rival_that_takes_members_one_by_one_in_the_opposite_order_causes_no_deadlock() {
    let masters = Masters::new().await;
    let multi = masters.all(Site::relayed).await;
    let (members, section) = (masters.members(Site::direct).await, Section::default());
    let together = async {
        for _ in 0..5 {
            let _guard = multi.lock().await.unwrap();
            section.visit(yield_now()).await;
        }
    };
    let one_by_one = async {
        for _ in 0..5 {
            let mut guards = Vec::new();
            for member in members.iter().rev() {
                guards.push(member.lock().await.unwrap());
            }
            section.visit(yield_now()).await;
        }
    };
    within(PATIENCE, "both finish", async {
        tokio::join!(together, one_by_one)
    })
    .await;
    assert_eq!(section.visits().await, 10);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn transfers_between_overlapping_names_on_one_client_exclude_each_other() {
    let site = Site::new().await;
    let client = site.direct().connect().await.unwrap();
    let (accounts, mut tasks) = (<[Section; 3]>::default(), JoinSet::new());
    for (from, to) in [(0, 1), (1, 0), (1, 2), (2, 1), (2, 0), (0, 2)] {
        let locks = [from, to].map(|account| client.mutex(format!("{}:{account}", site.name)));
        let (multi, accounts) = (MultiLock::all(locks).unwrap(), accounts.clone());
        tasks.spawn(async move {
            for _ in 0..5 {
                let guard = multi.lock().await.unwrap();
                accounts[from].visit(accounts[to].visit(yield_now())).await;
                guard.unlock().await.unwrap();
            }
        });
    }
    within(PATIENCE, "every transfer is made", tasks.join_all()).await;
    assert_eq!(accounts[0].visits().await, 20);
    soon("no key is left", async || site.keys().await.is_empty()).await;
}

#[tokio::test]
async fn a_majority_does_not_queue_behind_a_waiter_that_needs_a_dead_master() {
    let masters = Masters::private().await;
    let members = masters.members(Site::direct).await;
    masters[2].server().kill().await;
    let _needs_all = enqueue(MultiLock::all(members.clone()).unwrap().lock()).await;
    let majority = MultiLock::majority(members).unwrap();
    within(PATIENCE, "a majority is granted", majority.lock())
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
}

#[tokio::test]
async fn one_member_with_other_data_fails_even_a_majority() {
    let masters = Masters::new().await;
    masters[1].run(&["SET", &masters[1].name, "other"]).await;
    let _rival = masters[2].lock().await.lock().await.unwrap();
    let wait = masters.majority(Site::direct).await.lock();
    assert_fails!(promptly("the wait ends", wait).await, InvalidInput);
}

#[tokio::test]
async fn an_owner_that_has_a_member_does_not_queue_behind_a_waiter_that_needs_it() {
    let site = Site::new().await;
    let client = site.direct().connect().await.unwrap();
    let (owner, members) = (Owner::new(), ["a", "b"].map(|name| client.mutex(name)));
    let _member = members[0].clone().owned_by(&owner).lock().await.unwrap();
    let _waiter = enqueue(MultiLock::all(members.clone()).unwrap().lock()).await;

    let both = MultiLock::all(members.map(|lock| lock.owned_by(&owner))).unwrap();
    let _both = promptly("the owner passes", both.lock()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_master_that_is_out_of_reach_is_waited_for_and_is_the_cause_even_beside_a_rival() {
    let masters = Masters::in_memory().await;
    let multi = masters.all(Site::relayed).await;
    let rival = masters[0].lock().await.lock().await.unwrap();
    masters[1].relay.refuse();
    // A refusal that comes first ends the round before the failure is known.
    soon("the failure is reported", async || {
        matches!(multi.try_lock().await, Err(Error::Redis { .. }))
    })
    .await;

    rival.unlock().await.unwrap();
    let waiter = enqueue(multi.lock()).await;
    throughout(ms(500), "it waits", async || !waiter.is_finished()).await;
    masters[1].relay.heal();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_failure_may_pass_unless_the_masters_that_refuse_for_good_are_too_many() {
    let masters = Masters::in_memory().await;
    let (all, majority) = (
        masters.all(Site::relayed).await,
        masters.majority(Site::relayed).await,
    );
    let fail = |master: usize, reply: &str| {
        masters[master]
            .relay
            .always(Trigger::script(), Fault::Error(reply.into()))
    };
    for (passing, lasting) in [(0, 1), (1, 0)] {
        let traps = [
            fail(passing, "LOADING not yet"),
            fail(lasting, "NOPERM never"),
        ];
        assert_fails!(promptly("lock gives up", all.lock()).await, Redis, "NOPERM");
        assert_fails!(majority.try_lock_for(ms(100)).await, Redis, "LOADING");
        traps.iter().for_each(Trap::release);
    }
}

/// A majority that waits while its last master is out of reach, and its first refuses for good.
async fn waiting_on_a_dead_and_a_refusing_master(masters: &Masters) -> Waiter {
    let majority = masters.majority(Site::relayed).await;
    masters[2].relay.refuse();
    let refusal = Fault::Error("OOM no memory".into());
    let refusals = masters[0].relay.always(Trigger::script(), refusal);
    let waiter = enqueue(majority.lock()).await;
    soon("it is refused at its gate too", async || {
        refusals.hits() >= 3
    })
    .await;
    waiter
}

#[tokio::test(start_paused = true)]
async fn a_majority_asks_a_master_that_refused_again_while_another_stays_down() {
    let masters = Masters::in_memory().await;
    let waiter = waiting_on_a_dead_and_a_refusing_master(&masters).await;
    masters[0].relay.heal();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_majority_gives_up_once_too_many_refuse_while_another_stays_down() {
    let masters = Masters::in_memory().await;
    let waiter = waiting_on_a_dead_and_a_refusing_master(&masters).await;
    masters[1]
        .relay
        .always(Trigger::script(), Fault::Error("OOM no memory".into()));
    assert_fails!(outcome(waiter).await, Redis, "OOM");
}
