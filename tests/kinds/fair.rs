//! The fair lock's queue.

use std::time::Duration;

use redisson_locks::{Client, Guard};
use testkit::{Fault, Redis, Relay, Trigger, eventually, settled, throughout};
use tokio::time::{Instant, sleep};

use crate::backend::{Master, Route, Url};
use crate::support::{LONG, WATCHDOG, Waiter, assert_fails, builder, ms, steady, two_clients};

const QUEUE: &str = "redisson_lock_queue:{x}";
const DEADLINES: &str = "redisson_lock_timeout:{x}";
const ALLOWANCE: Duration = ms(700);

async fn impatient(url: impl Into<Url>) -> Client {
    let options = builder(url).watchdog_timeout(WATCHDOG);
    options
        .fair_wait_timeout(ALLOWANCE)
        .connect()
        .await
        .unwrap()
}

async fn queue(redis: &Master) -> Vec<String> {
    redis.query(&["LRANGE", QUEUE, "0", "-1"]).await
}

async fn join_queue(redis: &Master, client: &Client) -> Waiter<Guard> {
    let ahead = queue(redis).await.len();
    let waiter = Waiter::start(client.fair_mutex("x").lock());
    eventually("the waiter has queued", async || {
        queue(redis).await.len() > ahead
    })
    .await;
    waiter
}

#[tokio::test]
async fn waiters_are_served_in_the_order_in_which_they_came() {
    let (redis, a, b) = two_clients().await;
    let mut guard = a.fair_mutex("x").lock().await.unwrap();
    let mut waiters = Vec::new();
    for client in [&b, &a, &a, &b, &a, &b] {
        waiters.push(join_queue(&Master::from(&*redis), client).await);
    }
    for waiter in waiters {
        guard.unlock().await.unwrap();
        assert_fails!(a.fair_mutex("x").try_lock().await, Busy);
        guard = waiter.wins_promptly().await;
    }
    guard.unlock().await.unwrap();
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test]
async fn a_cancelled_waiter_leaves_the_queue_and_the_others_keep_their_order() {
    let (redis, a, b) = two_clients().await;
    let guard = a.fair_mutex("x").lock().await.unwrap();
    let first = join_queue(&Master::from(&*redis), &b).await;
    let second = join_queue(&Master::from(&*redis), &b).await;
    let third = join_queue(&Master::from(&*redis), &b).await;
    let mut expected = queue(&Master::from(&*redis)).await;
    expected.remove(1);
    second.cancel().await;
    eventually("only it has left", async || {
        queue(&Master::from(&*redis)).await == expected
    })
    .await;
    assert_eq!(
        redis
            .query::<Vec<String>>(&["ZRANGE", DEADLINES, "0", "-1"])
            .await,
        expected
    );

    guard.unlock().await.unwrap();
    first.wins_promptly().await.unlock().await.unwrap();
    third.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_head_that_leaves_after_its_turn_has_come_wakes_the_next() {
    let (redis, a, b) = two_clients().await;
    let relay = Relay::to(&redis);
    relay.drop_publications();
    let deaf = builder(relay.url()).connect().await.unwrap();
    let guard = a.fair_mutex("x").lock().await.unwrap();
    let head = join_queue(&Master::from(&*redis), &deaf).await;
    let next = join_queue(&Master::from(&*redis), &b).await;
    next.keeps_waiting().await;
    guard.unlock().await.unwrap();
    head.cancel().await;
    next.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn closing_a_client_takes_its_waiters_out_of_the_queue() {
    let (redis, a, b) = two_clients().await;
    let _guard = a.fair_mutex("x").lock().await.unwrap();
    let _waiter = join_queue(&Master::from(&*redis), &b).await;
    b.close().await;
    assert_eq!(redis.keys().await, ["x"]);
}

#[tokio::test(start_paused = true)]
async fn the_waiters_of_a_dead_process_together_cost_one_allowance() {
    const DEFAULT_LEASE_AND_ALLOWANCE: Duration = ms(330_000);
    for is_interleaved in [false, true] {
        let redis = Master::in_memory();
        let relay = Route::to(&redis);
        let [doomed, survivor] =
            [relay.url(), redis.url()].map(|url| url.builder().connect_lazily().unwrap());
        let _guard = doomed.fair_mutex("x").lock().await.unwrap();
        let (mut dead, mut living) = (Vec::new(), Vec::new());
        for number in 1..=20 {
            dead.push(join_queue(&redis, &doomed).await);
            if is_interleaved || number == 20 {
                living.push(join_queue(&redis, &survivor).await);
            }
        }
        // To Redis, this is a process that was killed.
        relay.refuse();
        let end = Instant::now() + DEFAULT_LEASE_AND_ALLOWANCE + ms(1000);
        for waiter in dead {
            waiter.cancel().await;
        }

        for waiter in living {
            let guard = waiter.wins_within(end - Instant::now()).await;
            guard.unlock().await.unwrap();
        }
        assert_eq!(redis.keys().await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn dead_waiters_do_not_keep_a_long_lease_that_has_ended_early() {
    const DAY: Duration = Duration::from_secs(86_400);
    const DEFAULT_LEASE_AND_ALLOWANCE: Duration = ms(330_000);
    for is_released_by_java in [false, true] {
        let redis = Master::in_memory();
        let relay = Route::to(&redis);
        let [doomed, survivor] =
            [relay.url(), redis.url()].map(|url| url.builder().connect_lazily().unwrap());
        let guard = survivor.fair_mutex("x").with_lease(DAY).lock().await;
        let dead = crowd(&redis, &doomed, 20).await;
        let living = join_queue(&redis, &survivor).await;
        relay.refuse();
        let end = Instant::now() + DEFAULT_LEASE_AND_ALLOWANCE + ms(1000);
        for waiter in dead {
            waiter.cancel().await;
        }

        if is_released_by_java {
            redis.run(&["DEL", "x"]).await;
        } else {
            guard.unwrap().unlock().await.unwrap();
            // The deadlines are all that Java's waiters go by.
            let (seconds, _): (f64, u64) = redis.query(&["TIME"]).await;
            let latest = ["ZRANGE", DEADLINES, "-1", "-1", "WITHSCORES"];
            let (_, deadline): (String, f64) = redis.query(&latest).await;
            assert!(deadline / 1000.0 < seconds + 332.0, "{deadline}, {seconds}");
        }
        sleep(ms(290_000)).await;
        assert_eq!(queue(&redis).await.len(), 21, "each has its allowance");
        let guard = living.wins_within(end - Instant::now()).await;
        guard.unlock().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn deadlines_stay_bounded_in_a_queue_that_never_empties() {
    /// The queue's length, and how far its last deadline lies past the end of the lease.
    const SAMPLE: &str = "
        local time = redis.call('time')
        local free_at = time[1] * 1000 + time[2] / 1000 + redis.call('pttl', KEYS[1])
        local last = redis.call('zrange', KEYS[2], -1, -1, 'withscores')[2] or free_at
        return {redis.call('zcard', KEYS[2]), last - free_at}";
    let redis = Master::in_memory();
    let client = impatient(redis.url()).await;
    let _guard = client
        .fair_mutex("x")
        .with_lease(LONG)
        .lock()
        .await
        .unwrap();
    for wait in [110, 170, 230] {
        let lock = client.fair_mutex("x");
        tokio::spawn(async move {
            loop {
                assert_fails!(lock.try_lock_for(ms(wait)).await, Busy);
            }
        });
    }
    let mut longest_queue = 0;
    throughout(ms(1500), "the deadlines are bounded", async || {
        let (length, excess): (i64, i64) =
            redis.query(&["EVAL", SAMPLE, "2", "x", DEADLINES]).await;
        longest_queue = longest_queue.max(length);
        // The two scripts read the clock and the TTL a moment apart.
        excess <= length * 230 + 200
    })
    .await;
    assert_eq!(longest_queue, 3);
}

#[tokio::test(start_paused = true)]
async fn live_waiters_keep_their_places_for_many_allowances() {
    let redis = Master::in_memory();
    let (a, b) = (impatient(redis.url()).await, impatient(redis.url()).await);
    let guard = a.fair_mutex("x").lock().await.unwrap();
    let first = join_queue(&redis, &b).await;
    let second = join_queue(&redis, &a).await;
    let third = join_queue(&redis, &b).await;
    let places = queue(&redis).await;
    throughout(
        WATCHDOG + ALLOWANCE * 3,
        "all keep their places",
        async || {
            assert_fails!(b.fair_mutex("x").try_lock().await, Busy);
            queue(&redis).await == places
        },
    )
    .await;
    guard.unlock().await.unwrap();
    first.wins_promptly().await.unlock().await.unwrap();
    second.wins_promptly().await.unlock().await.unwrap();
    third.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_dead_head_keeps_the_next_from_a_free_lock_only_until_its_deadline() {
    let (redis, a, _) = two_clients().await;
    let (seconds, _): (u64, u64) = redis.query(&["TIME"]).await;
    let deadline = (seconds * 1000 + 1500).to_string();
    redis.run(&["RPUSH", QUEUE, "dead:1"]).await;
    redis.run(&["ZADD", DEADLINES, &deadline, "dead:1"]).await;
    let _guard = Waiter::start(a.fair_mutex("x").lock())
        .wins_promptly()
        .await;
    let (now, micros): (u64, u64) = redis.query(&["TIME"]).await;
    assert!(now * 1000 + micros / 1000 >= seconds * 1000 + 1500);
}

/// Queues `count` waiters, each of which releases the lock as soon as it has it.
async fn crowd(redis: &Master, client: &Client, count: usize) -> Vec<Waiter<()>> {
    let take_turn = |_| {
        let lock = client.fair_mutex("x");
        Waiter::start(async move { lock.lock().await?.unlock().await })
    };
    let waiters = (0..count).map(take_turn).collect();
    eventually("all have queued", async || {
        redis.query::<usize>(&["LLEN", QUEUE]).await == count
    })
    .await;
    waiters
}

#[tokio::test]
async fn a_grant_costs_no_more_commands_in_a_long_queue() {
    let (redis, a, b) = two_clients().await;
    let commands = async || {
        let statistics = redis.info("stats").await;
        statistics["total_commands_processed"]
            .parse::<usize>()
            .unwrap()
    };
    let mut costs = Vec::new();
    for count in [20, 500] {
        let guard = a.fair_mutex("x").lock().await.unwrap();
        let before = commands().await;
        let waiters = crowd(&Master::from(&*redis), &b, count).await;
        guard.unlock().await.unwrap();
        for waiter in waiters {
            waiter.wins_within(LONG).await;
        }
        costs.push((commands().await - before) / count);
    }
    assert!(costs[1] < costs[0] * 2, "{costs:?}");
    // These are single commands, but go through the list.
    assert_eq!(redis.calls("lpos").await + redis.calls("lrange").await, 0);
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn one_waiter_of_a_client_looks_for_all_and_each_keeps_its_own_place() {
    let redis = Master::in_memory();
    let relay = Route::to(&redis);
    let client = steady(relay.url()).await;
    let _guard = steady(redis.url()).await.fair_mutex("x").lock().await;
    let _waiters = crowd(&redis, &client, 50).await;
    sleep(ms(1000)).await;

    let before = relay.count(Trigger::script());
    sleep(ms(60_000)).await;
    assert_eq!(relay.count(Trigger::script()) - before, 12);

    sleep(ms(600_000)).await;
    let (seconds, _): (f64, u64) = redis.query(&["TIME"]).await;
    let earliest = ["ZRANGE", DEADLINES, "0", "0", "WITHSCORES"];
    let (_, deadline): (String, f64) = redis.query(&earliest).await;
    assert!(deadline / 1000.0 > seconds + 100.0, "{deadline}, {seconds}");
}

#[tokio::test(start_paused = true)]
async fn a_lost_message_delays_a_waiter_by_one_look_whichever_waiter_looks() {
    let redis = Master::in_memory();
    let relay = Route::to(&redis);
    let (holder, deaf) = (steady(redis.url()).await, steady(relay.url()).await);
    let guard = holder.fair_mutex("x").lock().await.unwrap();
    relay.drop_publications();
    // The older waiter, which is the one to look, gets into the queue second.
    let refusal = relay.always(
        Trigger::script().containing(&format!("{}:1", deaf.id())),
        Fault::Error("LOADING not yet".into()),
    );
    let older = Waiter::blocked(deaf.fair_mutex("x").lock()).await;
    let younger = join_queue(&redis, &deaf).await;
    refusal.release();
    eventually("both have queued", async || queue(&redis).await.len() == 2).await;
    sleep(ms(1000)).await;

    guard.unlock().await.unwrap();
    for waiter in [younger, older] {
        waiter.wins_within(ms(5100)).await.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn a_crowd_of_dead_waiters_is_dropped_in_short_calls() {
    const PLANT: &str = "for number = 1, 10000 do
        redis.call('rpush', KEYS[1], 'dead:' .. number)
        redis.call('zadd', KEYS[2], 1, 'dead:' .. number)
    end";
    let (redis, client, _) = two_clients().await;
    redis.run(&["EVAL", PLANT, "2", QUEUE, DEADLINES]).await;
    assert_fails!(client.fair_mutex("x").try_lock().await, Busy);
    assert_eq!(redis.query::<usize>(&["LLEN", QUEUE]).await, 9_800);

    let waiter = Waiter::start(client.fair_mutex("x").lock());
    waiter.wins_within(ms(30_000)).await.unlock().await.unwrap();
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test]
async fn a_crowd_that_gives_up_leaves_in_short_calls() {
    let redis = Redis::start().await;
    let (holder, client) = (steady(redis.url()).await, steady(redis.url()).await);
    let _guard = holder.fair_mutex("x").lock().await.unwrap();
    let _waiters = crowd(&Master::from(&*redis), &client, 400).await;
    settled("all sleep", async || redis.script_calls().await).await;
    let before = redis.script_calls().await;
    client.close().await;
    assert_eq!(redis.keys().await, ["x"]);
    assert!(redis.script_calls().await - before >= 400 / 4);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_ends_early_leaves_each_waiter_its_allowance_behind_javas() {
    let redis = Master::in_memory();
    let client = builder(redis.url()).fair_wait_timeout(ALLOWANCE);
    let client = client.connect().await.unwrap();
    let guard = client.fair_mutex("x").lock().await.unwrap();
    let (seconds, _): (u64, u64) = redis.query(&["TIME"]).await;
    let javas = seconds * 1000 + 300_000;
    redis.run(&["RPUSH", QUEUE, "java:1"]).await;
    redis
        .run(&["ZADD", DEADLINES, &javas.to_string(), "java:1"])
        .await;

    let _came_during_the_lease = join_queue(&redis, &client).await;
    guard.unlock().await.unwrap();
    sleep(ms(6000)).await;
    let _came_after_it = join_queue(&redis, &client).await;
    for waiter in &queue(&redis).await[1..] {
        let deadline: u64 = redis.query(&["ZSCORE", DEADLINES, waiter]).await;
        assert!(ms(deadline) >= ms(javas) + ALLOWANCE, "{deadline}, {javas}");
    }
}
