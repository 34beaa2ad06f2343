//! What a client says of its own holds: in a list, in `Busy` and in warnings.

use std::panic::Location;
use std::time::Duration;

use futures_util::FutureExt;
use redisson_locks::test_util::Server;
use redisson_locks::{Error, Guard, Lock, LossCause, MultiLock, Owner, Result};
use testkit::{PATIENCE, within};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::logs::recorded;
use crate::site::{Masters, Site};
use crate::support::*;

const WARNING: &str = "a lock that this same client holds";

/// The line of this file that `place` is.
fn line(place: &Location<'_>) -> u32 {
    assert_eq!(place.file(), file!());
    place.line()
}

/// The line at which the error says that this client took the lock.
fn blamed(refused: Result<Guard>) -> Option<u32> {
    let error = refused.unwrap_err();
    let Error::Busy { taken_at, .. } = error else {
        panic!("expected Busy, got {error}");
    };
    let ending = taken_at.map_or("is busy".into(), |place| format!("took it at {place}"));
    assert!(error.to_string().ends_with(&ending), "{error}");
    taken_at.map(line)
}

#[tokio::test]
async fn held_lists_each_live_hold_with_its_age_and_the_call_that_took_it() {
    let site = Site::new().await;
    let client = site.direct().connect().await.unwrap();
    let (writer, seats) = (
        client.rw_lock("b").writer(),
        client.expirable_semaphore("d"),
    );
    let multi = MultiLock::all([client.fair_mutex("c")]).unwrap();
    seats.try_set_permits(1).await.unwrap();

    let (before, first) = (Instant::now(), line!() + 1);
    let a = client.mutex("a").lock().await.unwrap();
    let b = writer.try_lock().await.unwrap();
    let c = multi.try_lock_for(LONG).await.unwrap();
    let d = seats.acquire(1).await.unwrap();
    let (again, after) = (a.reenter().await.unwrap(), Instant::now());
    let owner = writer.inspect().await.unwrap().holders.remove(0).owner;

    let (least, held, most) = (after.elapsed(), client.held(), before.elapsed());
    let rows = held.iter();
    let rows = rows.map(|held| {
        (
            &*held.key,
            held.kind,
            held.count,
            line(held.taken_at) - first,
        )
    });
    let expected = [
        ("a", "mutex", 2, 0),
        ("b", "writer", 1, 1),
        ("c", "fair_mutex", 1, 2),
        ("d", "expirable_semaphore", 1, 3),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert!(held.iter().all(|held| (least..=most).contains(&held.age)));
    assert_eq!(held[1].owner, owner);

    a.unlock().await.unwrap();
    drop(c);
    b.leave_to_expire();
    site.run(&["FLUSHDB"]).await;
    assert_fails!(d.extend(LONG).await, Lost);
    assert!(matches!(&client.held()[..], [a] if a.key == "a" && a.count == 1));
    drop(again);
    assert_eq!(client.held(), []);
}

#[tokio::test]
async fn held_misses_no_hold_that_is_being_renewed() {
    let site = Site::new().await;
    let builder = site.direct().watchdog_timeout(WATCHDOG * 3);
    let client = builder.connect().await.unwrap();
    let locks = (0..300).map(|number| client.mutex(number.to_string()).lock());
    let guards = futures_util::future::try_join_all(locks).await.unwrap();

    let renewed = Instant::now() + WATCHDOG + ms(100);
    while Instant::now() < renewed {
        let listed = client.held().len();
        let live = guards.iter().filter(|guard| guard.check().is_ok());
        assert!(listed >= live.count());
    }
}

#[tokio::test]
async fn busy_says_where_this_client_took_the_lock_and_blames_no_other_hold() {
    let site = Site::new().await;
    let (client, other) = (site.direct().connect(), site.direct().connect());
    let (client, other) = (client.await.unwrap(), other.await.unwrap());
    type PairOf = fn(&redisson_locks::Client) -> (Lock, Lock);
    let kinds: [PairOf; 7] = [
        |client| (client.mutex("a"), client.mutex("a")),
        |client| (client.fair_mutex("b"), client.fair_mutex("b")),
        |client| (client.fenced_mutex("c"), client.mutex("c")),
        |client| (client.set_nx_mutex("d"), client.set_nx_mutex("d")),
        |client| (client.rw_lock("e").reader(), client.rw_lock("e").writer()),
        |client| (client.rw_lock("f").writer(), client.rw_lock("f").reader()),
        |client| {
            (
                client.group_mutex("g", ["1"]),
                client.group_mutex("g", ["1"]),
            )
        },
    ];
    let _unrelated = client.group_mutex("g", ["2"]).lock().await.unwrap();
    for kind in kinds {
        let (held, wanted) = kind(&client);
        let multi = MultiLock::all([wanted.clone()]).unwrap();
        let (guard, line) = (held.lock().await.unwrap(), line!());
        assert_eq!(blamed(wanted.try_lock().await), Some(line), "{held:?}");
        assert_eq!(blamed(wanted.try_lock_for(ms(20)).await), Some(line));
        assert_eq!(blamed(multi.try_lock().await), Some(line));
        guard.unlock().await.unwrap();

        let _theirs = promptly("it is free", kind(&other).0.lock()).await.unwrap();
        assert_eq!(blamed(wanted.try_lock().await), None, "{held:?}");
    }
}

#[tokio::test]
async fn busy_names_the_first_entry_of_the_hold_that_a_hand_over_made() {
    let site = Site::new().await;
    let lock = site.lock().await;
    let owned = lock.clone().owned_by(&Owner::new());
    let first = lock.lock().await.unwrap();
    let (waiter, line) = (enqueue(owned.lock()).await, line!());
    first.unlock().await.unwrap();
    let _guards = (granted(waiter).await, owned.lock().await.unwrap());
    assert_eq!(blamed(lock.try_lock().await), Some(line));
}

async fn a_long_wait_behind_the_same_client_is_warned_of_once(site: Site, wait: Duration) {
    let (client, lock) = site.client_and_lock(site.direct()).await;
    let rival = site.lock().await;
    let (line, log) = recorded(async {
        let (_guard, line) = (lock.lock().await.unwrap(), line!());
        let locks = [lock.clone(), client.spin_mutex(&site.name), rival];
        let waits = locks.map(|lock| lock.try_lock_for(wait));
        futures_util::future::join_all(waits).await;
        line
    })
    .await;
    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains(WARNING)));
    assert_eq!(warnings.len(), 1, "{log}");
    let place = format!("taken_at={}:{line}:", file!());
    for word in ["WARN", "`Owner`", "reenter", &place, &site.name] {
        assert!(warnings[0].contains(word), "{word}: {warnings:?}");
    }
}

#[tokio::test]
async fn a_task_that_waits_for_itself_is_warned() {
    a_long_wait_behind_the_same_client_is_warned_of_once(Site::new().await, ms(11_500)).await;
}

#[tokio::test(start_paused = true)]
async fn the_warning_is_not_repeated() {
    a_long_wait_behind_the_same_client_is_warned_of_once(Site::in_memory().await, LONG).await;
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_moves_or_another_clients_hold_brings_no_warning() {
    let site = Site::in_memory().await;
    // Each waiter for a fair lock asks for itself, through all the holds before its own.
    let fair = async || site.direct().connect().await.unwrap().fair_mutex("job");
    let (lock, rival) = (fair().await, fair().await);
    let hold = async |lock: &Lock, time| lock.lock().await.map(|guard| (guard, sleep(time)));
    let ((), log) = recorded(async {
        let (theirs, time) = hold(&rival, LONG).await.unwrap();
        let turns = (0..5).map(|_| async {
            let (_guard, time) = hold(&lock, ms(8_000)).await.unwrap();
            time.await;
        });
        tokio::join!(futures_util::future::join_all(turns), async {
            time.await;
            drop(theirs);
        });
    })
    .await;
    assert!(log.contains("waiting") && !log.contains(WARNING), "{log}");
}

#[tokio::test]
async fn the_warning_of_a_loss_has_the_span_and_the_call_that_took_the_lock() {
    let site = Site::new().await;
    let (line, log) = recorded(async {
        let lock = site.lock_on(site.direct().watchdog_timeout(WATCHDOG)).await;
        let multi = MultiLock::all([lock.clone()]).unwrap();
        let (acquires, line) = ([lock.lock().boxed(), multi.lock().boxed()], line!());
        for (order, acquire) in acquires.into_iter().enumerate() {
            let span = tracing::info_span!("checkout", order);
            let guard = acquire.instrument(span).await.unwrap();
            site.delete().await;
            promptly("the holder is told", guard.lost()).await;
            let _ = guard.unlock().await;
        }
        line
    })
    .await;
    let place = format!("taken_at={}:{line}:", file!());
    for (order, warning) in [
        (0, "lost a lock"),
        (1, "lost a lock"),
        (1, "lost a MultiLock"),
    ] {
        let words = [warning, &format!("checkout{{order={order}}}"), &place];
        let has_them = |line: &str| words.iter().all(|word| line.contains(word));
        assert!(log.lines().any(has_them), "no line has {words:?}:\n{log}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_guard_can_be_logged_before_its_loss_has_been_noticed() {
    let server = Server::new();
    let ((), log) = recorded(async {
        let client = server.builder().connect().await.unwrap();
        let lock = client.mutex("order").with_lease(ms(100));
        let multi = MultiLock::all([lock.clone()]).unwrap();
        for acquire in [lock.lock().boxed(), multi.lock().boxed()] {
            let span = tracing::info_span!("checkout");
            let guard = acquire.instrument(span).await.unwrap();
            tracing::info!(?guard);
            // One poll moves the clock, and gives the watchdog no turn.
            tokio::time::advance(ms(100)).now_or_never();
            tracing::info!(?guard);
            assert!(guard.unlock().await.is_err());
        }
    })
    .await;
    for words in ["held: true", "held: false", "lost a lock"] {
        assert_eq!(log.matches(words).count(), 2, "{words}:\n{log}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_callers_own_debug_may_notice_a_loss_in_the_middle_of_a_log_call() {
    struct Checked<'a>(&'a Guard, &'a redisson_locks::Client);
    impl std::fmt::Debug for Checked<'_> {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            let (holds, is_lost) = (self.1.held().len(), self.0.check().is_err());
            write!(f, "{holds} holds, lost: {is_lost}")
        }
    }
    let server = Server::new();
    let ((), log) = recorded(async {
        let client = server.builder().connect().await.unwrap();
        let lock = client.mutex("order").with_lease(ms(100));
        let multi = MultiLock::all([lock.clone()]).unwrap();
        for acquire in [lock.lock().boxed(), multi.lock().boxed()] {
            let span = tracing::info_span!("checkout");
            let guard = acquire.instrument(span).await.unwrap();
            tokio::time::advance(ms(100)).now_or_never();
            tracing::info!(order = ?Checked(&guard, &client));
            assert!(guard.unlock().await.is_err());
        }
    })
    .await;
    for (words, count) in [
        ("0 holds, lost: true", 2),
        ("lost a lock", 2),
        ("lost a MultiLock", 1),
    ] {
        assert_eq!(log.matches(words).count(), count, "{words}:\n{log}");
    }
}

async fn cause_of_loss(guard: &Guard) -> Option<LossCause> {
    within(PATIENCE, "the holder is told", guard.lost()).await;
    guard.check().unwrap_err().loss_cause()
}

#[tokio::test]
async fn a_loss_gives_its_cause_as_a_value() {
    let site = Site::new().await;
    let builder = site.relayed().watchdog_timeout(REAL_WATCHDOG);
    let (client, lock) = site.client_and_lock(builder.clone()).await;
    let capped = builder.renewal_cap(ms(1)).connect().await.unwrap();

    let fixed = client.mutex("fixed").with_lease(WATCHDOG).lock().await;
    let capped = capped.mutex("capped").lock().await;
    let deleted = lock.lock().await.unwrap();
    assert_eq!(lock.try_lock().await.unwrap_err().loss_cause(), None);
    site.delete().await;
    for (guard, cause) in [
        (deleted, LossCause::Gone),
        (fixed.unwrap(), LossCause::LeaseEnded),
        (capped.unwrap(), LossCause::RenewalCapped),
    ] {
        assert_eq!(cause_of_loss(&guard).await, Some(cause));
    }

    let late = lock.lock().await.unwrap().reenter();
    let cause = late.await.unwrap_err().loss_cause();
    assert_eq!(cause, Some(LossCause::Released));

    let cut_off = lock.lock().await.unwrap();
    site.relay.refuse();
    let cause = cause_of_loss(&cut_off).await;
    assert_eq!(cause, Some(LossCause::RenewalFailed));
}

#[tokio::test(start_paused = true)]
async fn a_multi_lock_gives_the_cause_of_its_members() {
    let masters = Masters::in_memory().await;
    let mut members = masters.members(Site::direct).await;
    let fixed = members.iter().map(|lock| lock.clone().with_lease(WATCHDOG));
    let guard = MultiLock::all(fixed).unwrap().lock().await.unwrap();
    assert_eq!(cause_of_loss(&guard).await, Some(LossCause::LeaseEnded));
    drop(guard);

    let (client, lock) = masters[2].client_and_lock(masters[2].direct()).await;
    members[2] = lock;
    let guard = MultiLock::all(members).unwrap().lock().await.unwrap();
    client.close().await;
    assert_eq!(cause_of_loss(&guard).await, Some(LossCause::Closed));
}
