use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use redisson_locks::test_util::{Content, Fate, Server, Value};
use redisson_locks::{Client, Error, Lock, LossCause, Owner};
use tokio::runtime::Builder;
use tokio::time::{sleep, timeout};

use super::{WATCHDOG, ttl};
use crate::ms;
use crate::route::Route;

#[tokio::test(start_paused = true)]
async fn a_hold_whose_release_is_still_owed_cannot_be_reentered() {
    let route = Route::to(&Server::new(), ms(2));
    let guard = route.client().await.mutex("job").lock().await.unwrap();
    let reentry = guard.reenter();
    route.refuse_scripts_for(ms(1));
    guard.unlock().await.unwrap_err();
    // Redis still has the field, and the release that is retried would take it from the new guard.
    let error = reentry.await.unwrap_err();
    assert_eq!(error.loss_cause(), Some(LossCause::Released));
}

#[tokio::test(start_paused = true)]
async fn short_extensions_do_not_put_off_the_renewal() {
    let client = Route::to(&Server::new(), ms(2)).client().await;
    let guard = client.mutex("job").lock().await.unwrap();
    for _ in 0..8 {
        sleep(ms(5000)).await;
        guard.extend(ms(1000)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_watchdog_timeout_outlasts_an_outage_of_most_of_it() {
    let route = Route::to(&Server::new(), ms(2));
    let builder = route.builder().watchdog_timeout(ms(600));
    let client = builder.connect().await.unwrap();
    let guard = client.mutex("job").lock().await.unwrap();
    route.refuse_scripts_for(ms(500));
    assert!(timeout(ms(2000), guard.lost()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_has_lost_its_lock_is_told_so_when_it_reads() {
    let client = Route::to(&Server::new(), ms(2)).client().await;
    let (lock, owner) = (client.rw_lock("prices"), Owner::new());
    let writer = lock.writer().owned_by(&owner).with_lease(ms(100));
    let _lost = writer.lock().await.unwrap();
    sleep(ms(200)).await;
    let read = lock.reader().owned_by(&owner).try_lock().await;
    assert_eq!(read.unwrap_err().loss_cause(), Some(LossCause::LeaseEnded));
}

#[tokio::test(start_paused = true)]
async fn the_reply_to_another_call_grants_nothing() {
    // A reply is one number only if that says all, which for a fenced lock it does not.
    let kinds: [fn(&Client, &str) -> Lock; _] = [
        |client, name| client.mutex(name),
        |client, name| client.fenced_mutex(name),
    ];
    for kind in kinds {
        let server = Server::new();
        let rival = server.builder().connect().await.unwrap();
        let _taken = kind(&rival, "taken").lock().await.unwrap();
        let route = Route::to(&server, ms(2));
        let client = route.client().await;
        let mut replies = Vec::new();
        route.except(move |content| match content {
            Content::Reply([name, ..], reply) if name == "EVALSHA" => {
                replies.push((*reply).clone());
                (replies.len() == 2).then(|| Fate::Answered(ms(1), replies[0].clone()))
            }
            _ => None,
        });
        let _free = kind(&client, "free").try_lock().await.unwrap();
        let error = kind(&client, "taken").try_lock().await.unwrap_err();
        assert!(error.to_string().contains("does not belong"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_ends_later_does_not_put_off_another_holds_renewal() {
    let client = Route::to(&Server::new(), ms(2)).client().await;
    let long = |name| client.mutex(name).with_lease(WATCHDOG * 10).lock();
    let _before = long("before").await.unwrap();
    let guard = client.mutex("job").lock().await.unwrap();
    let _after = long("after").await.unwrap();
    assert!(timeout(WATCHDOG * 2, guard.lost()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_long_read_lease_is_set_again_after_java_has_cut_it_back() {
    let server = Server::new();
    let client = Route::to(&server, ms(2)).client().await;
    let reader = client.rw_lock("prices").reader().with_lease(WATCHDOG * 4);
    let guard = reader.lock().await.unwrap();
    server.command(["PEXPIRE", "prices", "30000"]);
    assert!(timeout(WATCHDOG * 2, guard.lost()).await.is_err());
    assert!(ttl(&server, "prices") > WATCHDOG * 3 / 2);
}

#[tokio::test(start_paused = true)]
async fn a_long_read_lease_is_trusted_for_one_watchdog_timeout_at_a_time() {
    let server = Server::new();
    let client = server.builder().connect().await.unwrap();
    let reader = client.rw_lock("prices").reader().with_lease(WATCHDOG * 4);
    let guard = reader.lock().await.unwrap();
    server.cut_off(&client);
    timeout(WATCHDOG, guard.lost()).await.unwrap();
    let cause = guard.check().unwrap_err().loss_cause();
    assert_eq!(cause, Some(LossCause::RenewalFailed));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_has_become_other_data_is_lost_at_the_next_renewal() {
    let server = Server::new();
    let client = Route::to(&server, ms(2)).client().await;
    let guard = client.mutex("job").lock().await.unwrap();
    server.command(["SET", "job", "other data"]);
    timeout(WATCHDOG / 2, guard.lost()).await.unwrap();
    let cause = guard.check().unwrap_err().loss_cause();
    assert_eq!(cause, Some(LossCause::Gone));
}

#[tokio::test(start_paused = true)]
async fn unlock_tells_of_a_loss_that_nothing_else_has_shown() {
    for interference in [&["DEL", "job"][..], &["SET", "job", "other data"]] {
        let server = Server::new();
        let client = Route::to(&server, ms(2)).client().await;
        let guard = client.mutex("job").lock().await.unwrap();
        server.command(interference);
        let cause = guard.unlock().await.unwrap_err().loss_cause();
        assert_eq!(cause, Some(LossCause::Gone), "{interference:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_outlives_its_guard_is_told_to_stop() {
    let client = Route::to(&Server::new(), ms(2)).client().await;
    let guard = client.mutex("job").lock().await.unwrap();
    let token = guard.cancellation_token();
    drop(guard);
    assert!(token.is_cancelled());
}

#[test]
fn a_hold_is_lost_with_the_runtime_that_renews_it() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let guard = runtime.block_on(async {
        let client = Server::new().builder().connect().await.unwrap();
        client.mutex("job").lock().await.unwrap()
    });
    let token = guard.cancellation_token();
    drop(runtime);
    assert!(token.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_restart_has_a_fixed_lease_confirmed_again() {
    let server = Server::new();
    let client = Route::to(&server, ms(2)).client().await;
    let lock = client.mutex("job").with_lease(WATCHDOG * 10);
    let guard = lock.lock().await.unwrap();
    server.restart_empty();
    sleep(ms(10)).await;
    assert!(!lock.inspect().await.unwrap().is_locked());
    timeout(ms(100), guard.lost()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_has_lost_its_lock_is_told_so_when_it_locks_again() {
    let client = Route::to(&Server::new(), ms(2)).client().await;
    let lock = client.mutex("job").owned_by(&Owner::new());
    let _lost = lock.clone().with_lease(ms(100)).lock().await.unwrap();
    sleep(ms(200)).await;
    let cause = lock.try_lock().await.unwrap_err().loss_cause();
    assert_eq!(cause, Some(LossCause::LeaseEnded));
}

#[tokio::test(start_paused = true)]
async fn a_minimum_hold_is_in_redis_from_the_reentry_that_asks_for_it() {
    let server = Server::new();
    let client = Route::to(&server, ms(2)).client().await;
    let lock = client.mutex("job").owned_by(&Owner::new());
    let _outer = lock.lock().await.unwrap();
    let _inner = lock.with_minimum_hold(WATCHDOG * 3).lock().await.unwrap();
    assert!(ttl(&server, "job") > WATCHDOG * 2);
}

#[tokio::test(start_paused = true)]
async fn a_minimum_hold_keeps_out_a_waiter_of_the_same_client() {
    let client = Route::to(&Server::new(), ms(2)).client().await;
    let lock = client.mutex("job");
    let guard = lock.clone().with_minimum_hold(ms(2000)).lock().await;
    let waiter = tokio::spawn(lock.try_lock_for(ms(1000)));
    sleep(ms(100)).await;
    guard.unwrap().unlock().await.unwrap();
    assert!(matches!(waiter.await.unwrap(), Err(Error::Busy { .. })));
}

#[tokio::test(start_paused = true)]
async fn the_release_of_a_grant_that_came_too_late_spares_the_next_attempt() {
    let route = Route::to(&Server::new(), ms(2));
    let builder = route.builder().watchdog_timeout(ms(1000));
    let lock = builder.connect().await.unwrap().rw_lock("prices");
    // The grant comes after the part of a read lease that is trusted, and its release must be retried.
    let (mut is_granted, mut refusal) = (false, Some(Fate::refused(ms(1), "OOM")));
    route.except(move |content| match content {
        Content::Request([name, ..]) if is_granted && name == "EVALSHA" => refusal.take(),
        Content::Reply(_, Value::Error(_)) => None,
        Content::Reply([name, ..], _) if !is_granted && name.starts_with(b"EVAL") => {
            is_granted = true;
            Some(Fate::Arrives(ms(1200)))
        }
        _ => None,
    });
    let guard = lock.reader().with_lease(WATCHDOG).lock().await.unwrap();
    assert!(timeout(ms(2000), guard.lost()).await.is_err());
    let write = lock.writer().try_lock().await;
    assert!(matches!(write, Err(Error::Busy { .. })), "{write:?}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_out_of_reach_is_given_up_only_once_its_name_has_moved() {
    let (server, port) = (Server::new(), Arc::new(AtomicU16::new(7000)));
    let answer = port.clone();
    let builder = server.builder_for("redis://db.test").resolver(move |_, _| {
        let socket = (Ipv4Addr::LOCALHOST, answer.load(Ordering::Relaxed)).into();
        async move {
            sleep(ms(10)).await;
            Ok(vec![socket])
        }
    });
    let builder = builder.dns_monitoring_interval(Some(ms(1000)));
    let client = builder.connect().await.unwrap();
    let lock = client.mutex("job").with_lease(WATCHDOG * 10);
    let guard = lock.lock().await.unwrap();
    server.cut_off(&client);
    assert!(timeout(WATCHDOG, guard.lost()).await.is_err());

    // Rivals may reach the new server, although this client cannot.
    port.store(7001, Ordering::Relaxed);
    timeout(ms(6000), guard.lost()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_hold_is_renewed_by_a_server_that_has_since_stopped_taking_connections() {
    let route = Route::to(&Server::new(), ms(2));
    let guard = route.client().await.mutex("job").lock().await.unwrap();
    sleep(ms(4000)).await;
    route.except(|content| {
        let is_greeting = matches!(content, Content::Request([name, ..]) if name == "HELLO");
        is_greeting.then_some(Fate::Breaks(ms(1)))
    });
    assert!(timeout(WATCHDOG, guard.lost()).await.is_err());
}
