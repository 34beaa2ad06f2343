//! Fencing tokens, alone and in a MultiLock.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redisson_locks::{Lock, MultiLock, Owner};
use testkit::{Fault, PATIENCE, Redis, Relay, Trigger, eventually, within};
use tokio::task::JoinSet;

use crate::support::{LONG, WATCHDOG, Waiter, assert_fails, builder, ms, steady, two_clients};

const COUNTER: &str = "redisson_lock_token:{x}";

async fn counter(redis: &Redis) -> Option<u64> {
    redis.query(&["GET", COUNTER]).await
}

async fn members(masters: &[Redis], watchdog_timeout: Duration) -> Vec<Lock> {
    let mut members = Vec::new();
    for master in masters {
        let options = builder(master.url()).watchdog_timeout(watchdog_timeout);
        members.push(options.connect().await.unwrap().fenced_mutex("x"));
    }
    members
}

#[tokio::test]
async fn tokens_rise_through_release_expiry_and_force_and_only_the_counter_stays() {
    let (redis, a, b) = two_clients().await;
    let first = a.fenced_mutex("x").lock().await.unwrap();
    assert_eq!(first.fencing_token(), Some(1));
    first.unlock().await.unwrap();
    let expired = b
        .fenced_mutex("x")
        .with_lease(ms(500))
        .lock()
        .await
        .unwrap();
    let forced = a.fenced_mutex("x").lock().await.unwrap();
    assert!(b.fenced_mutex("x").force_unlock().await.unwrap());
    let last = b.fenced_mutex("x").lock().await.unwrap();
    let tokens = [&expired, &forced, &last].map(|guard| guard.fencing_token().unwrap());
    assert!(
        tokens[0] > 1 && tokens.is_sorted_by(|a, b| a < b),
        "{tokens:?}"
    );
    last.unlock().await.unwrap();
    assert_eq!(redis.keys().await, [COUNTER]);
    assert_eq!(redis.pttl(COUNTER).await, -1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tokens_rise_with_every_holder_under_contention() {
    let (_redis, a, b) = two_clients().await;
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let mut tasks = JoinSet::new();
    for client in [&a, &a, &a, &b, &b, &b] {
        let (lock, tokens) = (client.fenced_mutex("x"), tokens.clone());
        tasks.spawn(async move {
            for _ in 0..50 {
                let guard = lock.lock().await.unwrap();
                tokens.lock().push(guard.fencing_token().unwrap());
            }
        });
    }
    tasks.join_all().await;
    let tokens = tokens.lock();
    assert!(
        tokens.len() == 300 && tokens.is_sorted_by(|a, b| a < b),
        "{tokens:?}"
    );
}

#[tokio::test]
async fn a_token_is_exact_over_63_bits_and_its_counter_stops_expiring() {
    let (redis, a, _) = two_clients().await;
    redis
        .run(&["SET", COUNTER, &(i64::MAX - 1).to_string(), "EX", "100"])
        .await;
    let guard = a.fenced_mutex("x").lock().await.unwrap();
    assert_eq!(guard.fencing_token(), Some(i64::MAX.unsigned_abs()));
    assert_eq!(redis.pttl(COUNTER).await, -1);
    guard.unlock().await.unwrap();

    assert_fails!(a.fenced_mutex("x").lock().await, Redis);
    assert!(!redis.exists("x").await);
}

#[tokio::test]
async fn a_counter_with_other_data_grants_nothing() {
    let (redis, a, _) = two_clients().await;
    for data in ["many", "-5", "1.5"] {
        redis.run(&["SET", COUNTER, data]).await;
        assert_fails!(a.fenced_mutex("x").lock().await, InvalidInput);
        assert_eq!(redis.query::<String>(&["GET", COUNTER]).await, data);
        assert!(!redis.exists("x").await);
    }
}

#[tokio::test]
async fn a_multi_lock_writes_the_largest_token_back_to_every_master() {
    let masters = Redis::start_many::<3>().await;
    masters[0].run(&["SET", COUNTER, "99"]).await;
    masters[1].run(&["SET", COUNTER, "8"]).await;
    let members = members(&masters, LONG).await;
    let guard = MultiLock::all(members.clone())
        .unwrap()
        .lock()
        .await
        .unwrap();
    assert_eq!(guard.fencing_token(), Some(100));
    for master in &masters {
        assert_eq!(counter(master).await, Some(100));
    }
    assert_eq!(guard.reenter().await.unwrap().fencing_token(), Some(100));
    guard.unlock().await.unwrap();

    masters[0].kill().await;
    let guard = MultiLock::majority(members).unwrap().lock().await.unwrap();
    assert!(guard.fencing_token() > Some(100));
}

#[tokio::test]
async fn a_master_that_comes_back_empty_gets_the_token_with_the_lock() {
    let masters = Redis::start_many::<3>().await;
    masters[0].run(&["SET", COUNTER, "41"]).await;
    let guard = MultiLock::all(members(&masters, WATCHDOG).await)
        .unwrap()
        .lock()
        .await
        .unwrap();
    let token = guard.fencing_token();
    masters[0].run(&["FLUSHALL"]).await;
    eventually("the token is written again", async || {
        counter(&masters[0]).await == token
    })
    .await;
    assert!(token > Some(41) && masters[0].exists("x").await);
    assert_eq!(guard.fencing_token(), token);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_multi_lock_is_fenced_in_all_its_members_or_in_none() {
    let redis = Redis::start().await;
    let client = steady(redis.url()).await;
    assert_fails!(
        MultiLock::all([client.fenced_mutex("x"), client.mutex("y")]),
        InvalidInput
    );
    let plain = MultiLock::all([client.fair_mutex("x"), client.mutex("y")]).unwrap();
    assert_eq!(plain.lock().await.unwrap().fencing_token(), None);
}

#[tokio::test]
async fn a_hand_over_that_is_resent_draws_one_token() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let lock = steady(relay.url()).await.fenced_mutex("x");
    let guard = lock.lock().await.unwrap();
    let waiter = Waiter::start(lock.lock());
    eventually("the waiter has attempted twice", async || {
        relay.count(Trigger::command("EVALSHA")) >= 3
    })
    .await;
    lock.inspect().await.unwrap();
    let is_hand_over = Trigger::when(|request| {
        request
            .words
            .iter()
            .filter(|word| word.matches('-').count() == 4)
            .count()
            == 2
    });
    let cut = relay.once(is_hand_over, Fault::CutAfterRequest);
    guard.unlock().await.unwrap();

    assert_eq!(waiter.wins_promptly().await.fencing_token(), Some(2));
    assert_eq!((cut.hits(), counter(&redis).await), (1, Some(2)));
}

#[tokio::test]
async fn writing_a_token_back_needs_the_hold_and_never_lowers_the_counter() {
    let masters = Redis::start_many::<2>().await;
    masters[0].run(&["SET", COUNTER, "9"]).await;
    let relay = Relay::to(&masters[1]);
    let members = [steady(masters[0].url()).await, steady(relay.url()).await];
    let multi = MultiLock::all(members.map(|client| client.fenced_mutex("x"))).unwrap();
    let guard = multi.lock().await.unwrap();
    let requests = relay.requests();
    let write_back = requests
        .iter()
        .rfind(|request| request.is_script())
        .unwrap();
    let write_back: Vec<_> = write_back.words.iter().map(String::as_str).collect();

    for (before, after) in [(9, 10), (11, 11), (100, 100)] {
        masters[1].run(&["SET", COUNTER, &before.to_string()]).await;
        masters[1].run(&write_back).await;
        assert_eq!(counter(&masters[1]).await, Some(after));
    }
    guard.unlock().await.unwrap();
    masters[1].run(&["SET", COUNTER, "1"]).await;
    masters[1].run(&write_back).await;
    assert_eq!(counter(&masters[1]).await, Some(1));
}

#[tokio::test]
async fn a_multi_lock_is_not_granted_unless_its_token_is_written_back() {
    let masters = Redis::start_many::<2>().await;
    masters[0].run(&["SET", COUNTER, "7776"]).await;
    let relay = Relay::to(&masters[1]);
    let members = [steady(masters[0].url()).await, steady(relay.url()).await];
    let multi = MultiLock::all(members.map(|client| client.fenced_mutex("x"))).unwrap();
    let write_back = Trigger::when(|request| request.words.iter().any(|word| word == "7777"));
    relay.always(write_back, Fault::Error("ERR not today".into()));
    assert_fails!(multi.try_lock().await, Redis);
    masters[0].run(&["SET", COUNTER, "7776"]).await;
    let outcome = within(PATIENCE, "the wait ends", multi.lock()).await;
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("not today"), "{error}");
}

#[tokio::test]
async fn a_majority_pauses_when_a_write_back_is_refused_while_another_master_is_down() {
    let masters = Redis::start_many::<3>().await;
    masters[0].run(&["SET", COUNTER, "7776000"]).await;
    let relays = masters.each_ref().map(|master| Relay::to(master));
    let mut members = Vec::new();
    for relay in &relays {
        members.push(steady(relay.url()).await.fenced_mutex("x"));
    }
    let multi = MultiLock::majority(members).unwrap();
    let is_token = |word: &String| word.len() == 7 && word.starts_with("7776");
    let write_back = Trigger::when(move |request| request.words.iter().any(is_token));
    let refusals = relays[1].always(write_back, Fault::Error("ERR not today".into()));
    relays[2].refuse();

    assert_fails!(multi.try_lock_for(ms(1500)).await, Redis);
    assert!((1..=2).contains(&refusals.hits()), "{}", refusals.hits());
    refusals.release();
    let granted = within(PATIENCE, "the wait ends", multi.lock()).await;
    assert!(granted.unwrap().fencing_token() > Some(7_776_000));
}

#[tokio::test]
async fn a_token_is_written_back_only_where_it_is_higher_and_is_then_that_members_own() {
    let masters = Redis::start_many::<2>().await;
    masters[0].run(&["SET", COUNTER, "40"]).await;
    let owner = Owner::new();
    let members = members(&masters, LONG).await;
    let members = Vec::from_iter(members.into_iter().map(|lock| lock.owned_by(&owner)));
    let _guard = MultiLock::all(members.clone())
        .unwrap()
        .lock()
        .await
        .unwrap();
    assert!(masters[0].script_calls().await < masters[1].script_calls().await);
    assert_eq!(members[1].lock().await.unwrap().fencing_token(), Some(41));
}
