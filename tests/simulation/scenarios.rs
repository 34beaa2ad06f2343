//! Faults that take one exact order of events, or that no rule of a random run would see.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use futures_util::FutureExt;
use redisson_locks::MultiLock;
use redisson_locks::test_util::{Fate, Server};
use tokio::time::{Instant, sleep, timeout};

use crate::ms;
use crate::route::Route;

/// Lets each task that is ready be polled once. `yield_now` would also wait for those that they wake.
async fn go_to_the_back() {
    let mut has_gone = false;
    poll_fn(|context| match std::mem::replace(&mut has_gone, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn two_looping_tasks_of_one_client_do_not_starve_another_client() {
    for offset in 0..30 {
        let route = Route::to(&Server::new(), ms(2));
        let (busy, other) = (route.client().await, route.client().await);
        let holds = Arc::new(AtomicUsize::new(0));
        let tasks = [(); 2].map(|()| {
            let (lock, holds) = (busy.mutex("hot"), holds.clone());
            tokio::spawn(async move {
                loop {
                    let guard = lock.lock().await.unwrap();
                    holds.fetch_add(1, Ordering::Relaxed);
                    sleep(ms(15)).await;
                    guard.unlock().await.unwrap();
                    sleep(ms(10)).await;
                }
            })
        });
        sleep(ms(100 + offset)).await;
        holds.store(0, Ordering::Relaxed);
        let guard = timeout(ms(1000), other.mutex("hot").lock()).await;
        let holds = holds.load(Ordering::Relaxed);
        assert!(
            matches!(guard, Ok(Ok(_))) && holds <= 10,
            "{guard:?} after {holds} holds"
        );
        tasks.iter().for_each(|task| task.abort());
    }
}

#[tokio::test(start_paused = true)]
async fn a_majority_is_won_in_a_few_round_trips_from_far_members_when_the_near_one_is_taken() {
    // Round trips, with the distances taken as both ways and as one way.
    let distances = [[2, 50, 150], [2, 100, 300]];
    for (near, round_trips) in (0..3).flat_map(|near| distances.map(|trips| (near, trips))) {
        let servers = [1, 2, 3].map(Server::numbered);
        let rival = servers[near].builder().connect().await.unwrap();
        let _taken = rival.mutex("stock").lock().await.unwrap();
        let mut members = Vec::new();
        for (step, round_trip) in round_trips.into_iter().enumerate() {
            let route = Route::to(&servers[(near + step) % 3], ms(round_trip));
            members.push(route.client().await.mutex("stock"));
        }
        // Each script costs a further round trip the first time that a server runs it.
        let guard = timeout(
            ms(round_trips[2]) * 8,
            MultiLock::majority(members).unwrap().lock(),
        )
        .await;
        assert!(matches!(guard, Ok(Ok(_))), "{guard:?} at {round_trips:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fair_waiter_whose_grant_was_confirmed_too_late_is_woken_at_its_turn() {
    let server = Server::new();
    let rival = Route::to(&server, ms(2)).client().await.fair_mutex("desk");
    let route = Route::to(&server, ms(2));
    let lock = route.client().await.fair_mutex("desk").with_lease(ms(200));

    let first = rival.lock().await.unwrap();
    let waiter = tokio::spawn(lock.lock());
    sleep(ms(100)).await;
    route.next_reply(false, Fate::Arrives(ms(500)));
    first.unlock().await.unwrap();
    sleep(ms(20)).await;
    // It is granted when the waiter's lease ends, before the waiter has heard of that lease.
    let second = rival.lock().await.unwrap();
    sleep(ms(1000)).await;
    assert!(!waiter.is_finished());

    second.unlock().await.unwrap();
    let released = Instant::now();
    waiter.await.unwrap().unwrap().unlock().await.unwrap();
    assert!(released.elapsed() < ms(50), "{:?}", released.elapsed());
}

#[tokio::test(start_paused = true)]
async fn close_accounts_for_an_extend_in_flight() {
    let route = Route::to(&Server::new(), ms(20));
    let client = route.client().await;
    let guard = client.mutex("job").lock().await.unwrap();
    guard.extend(ms(1000)).await.unwrap();
    let (extended, ()) = tokio::join!(guard.extend(ms(100_000)), async {
        sleep(ms(5)).await;
        route.assert_close_is_final(&client).await;
    });
    assert!(extended.is_err(), "the hold ends with its client");
}

#[tokio::test(start_paused = true)]
async fn close_ends_a_dial_that_has_begun() {
    // In a task, which takes its turn among the client's.
    let scenario = async |turns| {
        let server = Server::new();
        let rival = server.builder().connect().await.unwrap();
        let _taken = rival.mutex("job").lock().await.unwrap();
        let route = Route::to(&server, ms(2));
        let client = route.client().await;

        // Its first refusal makes the waiter dial, for a subscription.
        let mut wait = Box::pin(client.mutex("job").lock());
        assert!((&mut wait).now_or_never().is_none());
        sleep(ms(10)).await;
        assert!((&mut wait).now_or_never().is_none());
        drop(wait);
        for _ in 0..turns {
            go_to_the_back().await;
        }
        route.assert_close_is_final(&client).await;
    };
    for turns in 0..4 {
        tokio::spawn(scenario(turns)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn close_ends_a_renewal_on_a_connection_that_has_been_replaced() {
    let route = Route::to(&Server::new(), ms(2));
    let client = route.client().await;
    let guard = client.mutex("job").lock().await.unwrap();
    // An inspection times out and retires the connection, with the first renewal waiting behind it.
    sleep(ms(8000)).await;
    route.next_reply(true, Fate::Arrives(ms(3300)));
    client.mutex("job").inspect().await.unwrap_err();
    guard.unlock().await.unwrap();
    route.assert_close_is_final(&client).await;
}

#[tokio::test(start_paused = true)]
async fn close_ends_a_query_whose_script_the_server_did_not_know() {
    let scenario = async |turns| {
        let route = Route::to(&Server::new(), ms(2));
        let client = route.client().await;
        let lock = client.mutex("job");
        // A task sends the second, and is about to hear NOSCRIPT.
        let mut queries = Box::pin(futures_util::future::join(lock.inspect(), lock.inspect()));
        assert!((&mut queries).now_or_never().is_none());
        sleep(ms(2)).await;
        for _ in 0..turns {
            go_to_the_back().await;
        }
        route.assert_close_is_final(&client).await;
    };
    for turns in 0..4 {
        tokio::spawn(scenario(turns)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn close_ends_a_query_that_is_still_queued() {
    let scenario = async |turns| {
        let route = Route::to(&Server::new(), ms(2));
        let client = route.client().await;
        let lock = client.mutex("job");
        // The first goes at once, and the second waits for a flush. Nobody polls them after that.
        let mut queries = Box::pin(futures_util::future::join(lock.inspect(), lock.inspect()));
        assert!((&mut queries).now_or_never().is_none());
        for _ in 0..turns {
            go_to_the_back().await;
        }
        route.assert_close_is_final(&client).await;
    };
    for turns in 0..3 {
        tokio::spawn(scenario(turns)).await.unwrap();
    }
}
