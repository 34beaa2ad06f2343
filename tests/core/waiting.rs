//! Waiters wake on the release message, are otherwise quiet, and take turns.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use redisson_locks::{Lock, Owner};
use testkit::{Direction, Fault, PATIENCE, Trigger, eventually, throughout, within};
use tokio::time::Instant;

use crate::logs::recorded;
use crate::site::Site;
use crate::support::*;

#[tokio::test]
async fn a_clients_waiters_are_quiet_until_the_release_and_then_go_in_order() {
    let site = Site::new().await;
    let held = site.lock().await.lock().await.unwrap();
    let lock = site.lock_on(site.relayed()).await;
    let mut waiters = vec![site.waiter(&lock).await];
    let before = site.scripts();
    for _ in 0..20 {
        waiters.push(enqueue(lock.lock()).await);
    }
    throughout(ms(1200), "no script is sent", async || {
        site.scripts() == before
    })
    .await;
    assert_eq!(site.relay.count(Trigger::command("SUBSCRIBE")), 1);

    held.unlock().await.unwrap();
    for waiter in waiters {
        granted(waiter).await.unlock().await.unwrap();
    }
    site.await_subscribers(0).await;
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_busy_at_its_time_wherever_it_is_in_the_queue() {
    let site = Site::in_memory().await;
    let _held = site.lock().await.lock().await.unwrap();
    let lock = site.lock().await;
    let waits = [300, 100, 400].map(async |wait| {
        let started = Instant::now();
        assert_fails!(lock.try_lock_for(ms(wait)).await, Busy);
        assert!(started.elapsed() >= ms(wait));
    });
    promptly("the waits end", join_all(waits)).await;
}

#[tokio::test(start_paused = true)]
async fn a_zero_wait_is_one_attempt_and_the_longest_has_no_end() {
    let site = Site::in_memory().await;
    let held = site.lock().await.lock().await.unwrap();
    let lock = site.lock_on(site.relayed()).await;
    assert_fails!(lock.try_lock_for(Duration::ZERO).await, Busy);
    throughout(ms(200), "it neither undoes nor subscribes", async || {
        (site.scripts(), site.relay.connections_made()) == (1, 1)
    })
    .await;

    let waiter = enqueue(lock.try_lock_for(Duration::MAX)).await;
    site.await_subscribers(1).await;
    held.unlock().await.unwrap();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_waiter_that_gives_up_leaves_its_turn_to_the_next() {
    let site = Site::new().await;
    let held = site.lock().await.lock().await.unwrap();
    let lock = site.lock_on(site.relayed()).await;
    let head = site.waiter(&lock).await;
    let (second, third) = (enqueue(lock.lock()).await, enqueue(lock.lock()).await);
    second.abort();

    // The head goes after it has heard the message, and has won.
    let reply = site.relay.once(Trigger::script(), Fault::HoldReply);
    held.unlock().await.unwrap();
    reply.sprung().await;
    head.abort();
    assert!(head.await.unwrap_err().is_cancelled());
    reply.release();
    granted(third).await.unlock().await.unwrap();
    assert!(!site.is_locked().await);
}

#[tokio::test]
async fn try_lock_and_reentry_pass_the_queue() {
    let site = Site::new().await;
    let _held = site.lock().await.lock().await.unwrap();
    let lock = site.lock_on(site.relayed()).await;
    let waiter = site.waiter(&lock).await;
    site.delete().await;

    let lock = lock.owned_by(&Owner::new());
    let outer = lock.try_lock().await.unwrap();
    let inner = promptly("the owner re-enters", lock.lock()).await.unwrap();
    drop((outer, inner));
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test]
async fn when_an_owner_is_granted_its_other_waiters_leave_the_queue() {
    let site = Site::new().await;
    let held = site.lock().await.lock().await.unwrap();
    let lock = site.lock().await;
    let owned = lock.clone().owned_by(&Owner::new());
    let first = enqueue(owned.lock()).await;
    let stranger = enqueue(lock.lock()).await;
    let second = enqueue(owned.lock()).await;
    held.unlock().await.unwrap();

    let guards = (granted(first).await, granted(second).await);
    assert_eq!(site.count().await, 2);
    drop(guards);
    granted(stranger).await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_release_before_the_subscription_is_not_missed() {
    let site = Site::new().await;
    let held = site.lock().await.lock().await.unwrap();
    let lock = site.lock_on(site.relayed()).await;
    let subscription = site
        .relay
        .once(Trigger::command("SUBSCRIBE"), Fault::HoldRequest);
    let waiter = enqueue(lock.lock()).await;
    subscription.sprung().await;
    held.unlock().await.unwrap();
    subscription.release();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_lost_message_delays_a_waiter_until_the_holders_ttl_or_the_fallback_poll() {
    let waits = [(ms(1000), PROMPTLY), (LONG, PROMPTLY * 3)].map(async |(lease, limit)| {
        let site = Site::in_memory().await;
        site.relay.drop_publications();
        let lock = site.lock_on(site.relayed()).await;
        let held = site.lock().await.with_lease(lease).lock().await.unwrap();
        let waiter = site.waiter(&lock).await;
        drop(held);
        let guard = within(limit, "the waiter looks by itself", waiter).await;
        guard.unwrap().unwrap().unlock().await.unwrap();
    });
    join_all(waits).await;
}

#[tokio::test]
async fn a_reconnect_wakes_a_waiter_that_missed_the_message() {
    let site = Site::new().await;
    let held = site.lock().await.lock().await.unwrap();
    let waiter = site.waiter(&site.lock_on(site.relayed()).await).await;
    site.relay.refuse();
    held.unlock().await.unwrap();
    site.relay.heal();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_waiter_subscribes_again_after_its_connection_is_cut() {
    let site = Site::new().await;
    let held = site.lock().await.lock().await.unwrap();
    let waiter = site.waiter(&site.lock_on(site.relayed()).await).await;
    site.relay.cut();
    soon("it subscribes again", async || {
        site.relay.count(Trigger::command("SUBSCRIBE")) == 2
    })
    .await;
    site.await_subscribers(1).await;
    held.unlock().await.unwrap();
    granted(waiter).await.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_key_without_a_ttl_does_not_make_a_waiter_spin() {
    let site = Site::in_memory().await;
    site.run(&["HSET", &site.name, "stranger:1", "1"]).await;
    let lock = site.lock_on(site.relayed()).await;
    assert_fails!(lock.try_lock_for(ms(400)).await, Busy);
    assert!(site.scripts() <= 2, "{}", site.scripts());
}

#[tokio::test]
async fn a_subscription_that_times_out_spoils_no_later_wait_and_leaves_no_channel() {
    let site = Site::new().await;
    let names = ["a", "b"].map(|suffix| format!("{}:{suffix}", site.name));
    let holder = site.direct().connect().await.unwrap();
    let held = join_all(names.iter().map(|name| holder.mutex(name).lock())).await;
    let client = site.relayed().connect().await.unwrap();
    let locks = names.map(|name| client.mutex(name));
    let channels = async || {
        let ours = format!("{{{}:", site.name);
        site.channels()
            .await
            .iter()
            .filter(|channel| channel.contains(&ours))
            .count()
    };

    let reply = site
        .relay
        .once(Trigger::command("SUBSCRIBE"), Fault::HoldReply);
    for result in join_all(
        locks
            .iter()
            .map(|lock| lock.try_lock_for(DEFAULT_RESPONSE * 7 / 6)),
    )
    .await
    {
        assert_fails!(result, Busy);
    }
    assert_eq!(reply.hits(), 1);
    site.relay.heal();

    let waiters = join_all(locks.iter().map(|lock| enqueue(lock.lock()))).await;
    soon("both channels are subscribed", async || {
        channels().await == 2
    })
    .await;
    drop(held);
    for waiter in waiters {
        granted(waiter).await.unlock().await.unwrap();
    }
    soon("no channel is subscribed", async || channels().await == 0).await;
}

#[tokio::test]
async fn waiters_on_hundreds_of_names_share_one_connection_and_all_wake() {
    let site = Site::new().await;
    let names = Vec::from_iter((0..300).map(|index| format!("{}:{index}", site.name)));
    let (holder, client) =
        tokio::try_join!(site.direct().connect(), site.relayed().connect()).unwrap();
    let held = join_all(names.iter().map(|name| holder.mutex(name).lock())).await;
    let waiters = Vec::from_iter(
        names
            .iter()
            .map(|name| tokio::spawn(client.mutex(name).lock())),
    );
    eventually("every name is subscribed", async || {
        site.relay.count(Trigger::command("SUBSCRIBE")) == names.len()
    })
    .await;
    drop(held);
    assert_eq!(
        join_all(waiters.into_iter().map(granted)).await.len(),
        names.len()
    );
    let requests = site.relay.requests().into_iter();
    let subscriptions = requests.filter(|request| request.is("SUBSCRIBE"));
    let connections = BTreeSet::from_iter(subscriptions.map(|request| request.connection));
    assert_eq!(connections.len(), 1);
}

/// Waits twice on each lock, so that one wait is behind the other in the queue.
async fn short_waits_fail(locks: [Lock; 2], limit: Duration) {
    let waits = locks
        .iter()
        .chain(&locks)
        .map(|lock| lock.try_lock_for(ms(200)));
    for result in within(limit, "the waits fail", join_all(waits)).await {
        assert_fails!(result, Redis);
    }
}

#[tokio::test]
async fn a_short_wait_on_a_stopped_or_silent_server_fails() {
    let (stopped, silent) = tokio::join!(Site::private(), Site::new());
    let locks = [stopped.lock().await, silent.lock_on(silent.relayed()).await];
    stopped.server().kill().await;
    silent.relay.swallow(Direction::Both);
    short_waits_fail(locks, PATIENCE).await;
}

#[tokio::test(start_paused = true)]
async fn a_short_wait_fails_within_the_wait_and_one_timeout() {
    let (stopped, silent) = tokio::join!(Site::in_memory(), Site::in_memory());
    let locks = tokio::join!(
        stopped.lock_on(stopped.relayed()),
        silent.lock_on(silent.relayed())
    );
    stopped.relay.refuse();
    silent.relay.swallow(Direction::Both);
    // Timers are rounded up to a millisecond.
    short_waits_fail(locks.into(), ms(200) + DEFAULT_RESPONSE + ms(2)).await;
}

#[tokio::test]
async fn lock_keeps_trying_while_the_server_is_unreachable() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    site.relay.refuse();
    let waiter = tokio::spawn(lock.lock());
    let dials = eventually("it dials again and again", async || {
        site.relay.connections_made() > 5
    });
    let ((), log) = recorded(dials).await;
    assert_eq!(log.matches("an acquire failed").count(), 1, "{log}");
    site.relay.heal();
    granted(waiter).await.unlock().await.unwrap();
}
