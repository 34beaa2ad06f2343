//! One queue for both versions. Only today's waiters have a note in `{name}:fair_waiters`, and only
//! the released ones shift the deadlines behind them as they leave.

use std::collections::VecDeque;
use std::time::Duration;

use testkit::{Redis, eventually};

use crate::party::Kind::Fair;
use crate::party::Version::{self, Released, Today};
use crate::party::{BOTH_WAYS, Party};
use crate::waiter::{Waiter, all_asleep};

const NAME: &str = "job";

async fn queue(redis: &Redis) -> Vec<String> {
    let command = ["LRANGE", "redisson_lock_queue:{job}", "0", "-1"];
    redis.query(&command).await
}

async fn queue_reaches(redis: &Redis, length: usize) {
    eventually("the queue has its length", async || {
        queue(redis).await.len() == length
    })
    .await;
}

struct Place {
    version: Version,
    field: String,
    waiter: Waiter,
}

async fn assert_queue_is(redis: &Redis, places: &VecDeque<Place>) {
    let fields = places.iter().map(|place| place.field.clone());
    assert_eq!(queue(redis).await, Vec::from_iter(fields));
    let notes = redis.hash("{job}:fair_waiters").await;
    let todays = Vec::from_iter(places.iter().filter(|place| place.version == Today));
    assert_eq!(notes.len(), todays.len(), "{notes:?}");
    assert!(todays.iter().all(|place| notes.contains_key(&place.field)));
}

async fn serve_a_mixed_queue(redis: &[Redis; 1], [first, second]: [Version; 2]) {
    let (one, other) = (first.on(redis).await, second.on(redis).await);
    let party = |version| if version == first { &one } else { &other };
    let mut hold = one.take_free(Fair, NAME).await;

    let mut places = VecDeque::new();
    for version in [second, first, second, first, first, second, second, first] {
        // One waiter that took the long allowance off a short one would have it dropped as dead.
        let wait = Duration::from_secs(if version == first { 290 } else { 100 });
        let waiter = Waiter::without_timers(party(version).take(Fair, NAME, wait));
        queue_reaches(&redis[0], places.len() + 1).await;
        let field = queue(&redis[0]).await.pop().unwrap();
        let channel = format!("redisson_lock__channel:{{job}}:{field}");
        eventually("the waiter listens", async || {
            redis[0].subscribers(&channel).await > 0
        })
        .await;
        assert!(field.starts_with(party(version).id()));
        places.push_back(Place {
            version,
            field,
            waiter,
        });
    }
    assert_queue_is(&redis[0], &places).await;

    // One of each version gives up.
    for _ in 0..2 {
        places.remove(1).unwrap().waiter.give_up();
        queue_reaches(&redis[0], places.len()).await;
        assert_queue_is(&redis[0], &places).await;
    }

    all_asleep(redis).await;
    while let Some(next) = places.pop_front() {
        assert!(next.waiter.is_waiting());
        hold.release().await;
        hold = next.waiter.wins("the next in line is woken").await;
        assert_queue_is(&redis[0], &places).await;
    }
    hold.release().await;
    assert_eq!(redis[0].keys().await, [""; 0]);
}

#[tokio::test]
async fn a_mixed_queue_is_woken_in_order_and_leaves_nothing() {
    let redis = [Redis::start().await];
    for versions in BOTH_WAYS {
        serve_a_mixed_queue(&redis, versions).await;
    }
}

/// A wait that is no longer polled neither takes its turn, shows that it is alive, nor leaves.
async fn queue_and_stop(redis: &Redis, party: &dyn Party) -> impl Sized + use<> {
    let mut wait = party.take(Fair, NAME, Duration::MAX);
    tokio::select! {
        _ = &mut wait => panic!("the lock is held"),
        () = queue_reaches(redis, 1) => wait,
    }
}

#[tokio::test]
async fn a_free_lock_is_kept_for_a_waiter_of_the_other_version() {
    let redis = [Redis::start().await];
    for [first, second] in BOTH_WAYS {
        let (slow, hasty) = (first.on(&redis).await, second.on(&redis).await);
        let hold = hasty.take_free(Fair, NAME).await;
        let wait = queue_and_stop(&redis[0], &*slow).await;
        hold.release().await;
        assert!(hasty.try_take(Fair, NAME).await.is_none(), "{second:?}");
        drop(wait);
        eventually("nothing is left", async || redis[0].keys().await.is_empty()).await;
    }
}

#[tokio::test]
async fn a_dead_waiter_is_dropped_by_the_other_version() {
    let redis = Redis::start().await;
    let (urls, timeout) = ([redis.url()], Some(Duration::from_secs(1)));
    for [first, second] in BOTH_WAYS {
        let dying = first.connect(&urls, timeout).await;
        let living = second.connect(&urls, timeout).await;
        // With no lease, so that it lasts on a loaded machine, and adds nothing to the deadlines.
        redis.run(&["HSET", NAME, "someone:1", "1"]).await;

        let _dead = queue_and_stop(&redis, &*dying).await;
        let waiter = Waiter::start(living.take(Fair, NAME, Duration::MAX));
        eventually("the living waiter queues", async || {
            queue(&redis)
                .await
                .iter()
                .any(|it| it.starts_with(living.id()))
        })
        .await;
        redis.run(&["DEL", NAME]).await;
        drop(waiter.wins("the dead waiter is dropped").await);
        eventually(
            "nothing is left, the dead waiter's note included",
            async || redis.keys().await.is_empty(),
        )
        .await;
    }
}

#[tokio::test]
async fn inspect_shows_released_waiters_beside_todays() {
    let redis = [Redis::start().await];
    let parties: [Box<dyn Party>; 2] = [Released.on(&redis).await, Today.on(&redis).await];
    let _hold = parties[0].take_free(Fair, NAME).await;
    let mut waiters = Vec::new();
    for party in &parties {
        waiters.push(Waiter::start(party.take(Fair, NAME, Duration::MAX)));
        queue_reaches(&redis[0], waiters.len()).await;
    }

    let client = redisson_locks::Client::connect(redis[0].url()).await;
    let status = client.unwrap().fair_mutex(NAME).inspect().await.unwrap();
    let shown = status.waiters.unwrap().queue;
    let owners = Vec::from_iter(shown.iter().map(|waiter| waiter.owner.clone()));
    assert_eq!(owners, queue(&redis[0]).await);
    // Neither is near the end of its five minutes.
    assert!(
        shown.iter().all(|it| it.time_left.as_secs() > 200),
        "{shown:?}"
    );
    assert!(shown[0].client_name.is_none() && shown[1].client_name.is_some());
}
