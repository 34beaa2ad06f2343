//! Proxies that shard keys in their own way, fail for a moment, or read the scripts.

use redisson_locks::{Client, Error, Lock, ReplicaAck};
use testkit::{Fault, Quirk, Redis, Relay, Trigger, eventually, within};

use crate::support::*;

#[tokio::test]
async fn every_script_of_a_lock_has_the_locks_own_key_first() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    use_every_script(&relay.url(), "name").await;
    let scripts = relay.requests().into_iter().filter(|sent| sent.is_script());
    for script in scripts {
        let first = &script.words[3];
        assert!(first.starts_with("name"), "{:?}", &script.words[2..]);
    }
}

#[tokio::test]
async fn every_kind_works_where_a_script_may_use_only_the_keys_that_it_declares() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let checked = relay.imitate(Quirk::DeclaredKeysOnly);
    use_every_script(&relay.url(), "name").await;
    assert!(checked.hits() > 0);

    // Dragonfly runs nothing beside a script that has the flag, so only readers' scripts may have it.
    let flagged = || Trigger::script().containing("--!df");
    assert_eq!(relay.count(flagged()), 3);
    assert_eq!(relay.count(flagged().containing("nameread")), 3);
}

#[tokio::test]
async fn every_kind_works_behind_a_sharding_proxy() {
    let [first, second] = Redis::start_many().await;
    let relay = Relay::sharding(&[&first, &second]);
    for prefix in ["a", "b", "c", "d"] {
        use_every_script(&relay.url(), prefix).await;
    }
    assert!(first.script_calls().await > 0 && second.script_calls().await > 0);
}

#[tokio::test]
async fn a_second_reader_keeps_the_lock_where_keys_must_be_declared() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    relay.imitate(Quirk::DeclaredKeysOnly);
    let prices = connect(Client::builder(relay.url())).await.rw_lock("p");
    let first = prices.reader().try_lock().await.unwrap();
    let second = prices.reader().try_lock().await.unwrap();
    first.unlock().await.unwrap();
    assert_busy(prices.writer().try_lock().await);
    second.unlock().await.unwrap();
    no_keys_remain(&redis).await;
}

/// Four locks of each kind. Those with the hash tag share a slot, but not a proxy's shard.
fn many_rivals(client: &Client, rival: &Client) -> Vec<(Lock, Lock)> {
    ["a", "b", "{shop}a", "{shop}b"]
        .iter()
        .flat_map(|prefix| rivals_of_every_kind(client, rival, prefix))
        .collect()
}

#[tokio::test]
async fn locks_that_are_taken_together_are_each_held_on_their_own_shard() {
    let [first, second] = Redis::start_many().await;
    let relay = Relay::sharding(&[&first, &second]);
    let client = connect(patient(&relay.url()).watchdog_timeout(NEVER)).await;
    let pairs = many_rivals(&client, &connect(patient(&relay.url())).await);
    let guards = take_all(&pairs).await;
    for _ in 0..2 {
        for (_, theirs) in &pairs {
            assert_busy(theirs.try_lock().await);
            assert!(relay.shard_of(theirs.key()).exists(theirs.key()).await);
        }
        renew_all(&guards).await;
    }
    unlock_all(guards).await;
    for (_, theirs) in &pairs {
        theirs.try_lock().await.unwrap().unlock().await.unwrap();
    }
}

#[tokio::test]
async fn permits_that_are_taken_together_come_from_their_own_shard() {
    let [first, second] = Redis::start_many().await;
    let relay = Relay::sharding(&[&first, &second]);
    let client = connect(patient(&relay.url()).watchdog_timeout(NEVER)).await;
    let use_both_kinds = async |number| {
        let plain = client.semaphore(format!("plain{number}"));
        let leased = client.expirable_semaphore(format!("leased{number}"));
        plain.try_set_permits(1).await.unwrap();
        leased.set_permits(1).await.unwrap();
        let permits = tokio::try_join!(plain.try_acquire(1), leased.try_acquire(1)).unwrap();
        permits.1.extend(2 * NEVER).await.unwrap();
        for key in [plain.key(), leased.key()] {
            assert_eq!(relay.shard_of(key).query::<u32>(&["GET", key]).await, 0);
        }
        tokio::try_join!(permits.0.release(), permits.1.release()).unwrap();
    };
    futures_util::future::join_all((0..10).map(use_both_kinds)).await;
}

#[tokio::test]
async fn a_shared_call_of_any_kind_may_be_refused_before_or_after_it_runs() {
    let is_shared = |sent: &testkit::Request| {
        let tag = sent.words.last().and_then(|tag| tag.parse::<i64>().ok());
        sent.is_script() && tag.is_some_and(|tag| tag.rem_euclid(1024) / 2 > 1)
    };
    let refuse_with = async |fault: Fault, from_the_start: bool| {
        let redis = Redis::start().await;
        let relay = Relay::to(&redis);
        let builder = patient(&relay.url()).single_server(true);
        let client = connect(builder.watchdog_timeout(NEVER)).await;
        let pairs = many_rivals(&client, &client);
        let refuse = || relay.always(Trigger::when(is_shared), fault.clone());
        let early = from_the_start.then(refuse);
        let guards = take_all(&pairs).await;
        let trap = early.unwrap_or_else(refuse);
        renew_all(&guards).await;
        unlock_all(guards).await;
        assert!(trap.hits() > 0);
        let keys = redis.keys().await;
        assert!(keys.iter().all(|key| key.contains("token")), "{keys:?}");
    };
    for fault in [
        Fault::Error("ERR eval/evalsha command keys must be in same slot".into()),
        Fault::Error("WRONGTYPE or so the proxy says".into()),
        Fault::ErrorAfterRequest("ERR something went wrong".into()),
    ] {
        tokio::join!(refuse_with(fault.clone(), true), refuse_with(fault, false));
    }
}

#[tokio::test]
async fn a_proxy_that_fails_for_a_moment_costs_no_hold_no_wait_and_no_release() {
    for quirk in [Quirk::UpstreamDown, Quirk::UpstreamSlow] {
        let redis = Redis::start().await;
        let relay = Relay::to(&redis);
        let builder = Client::builder(relay.url()).watchdog_timeout(3 * WATCHDOG);
        let (client, rival) = (connect(builder.clone()).await, connect(builder).await);
        let [kept, released, free] =
            ["kept", "released", "free"].map(|name| rivals_of_every_kind(&client, &rival, name));
        let (guards, leaving) = (take_all(&kept).await, take_all(&released).await);

        let failing = relay.imitate(quirk);
        let [behind_kept, waiters] = [kept, [released, free].concat()]
            .map(|pairs| Vec::from_iter(pairs.iter().map(|(_, theirs)| Waiter::start(theirs))));
        drop(leaving);
        let renewals = || {
            relay.count(
                Trigger::script()
                    .containing(client.id())
                    .containing("kept0"),
            )
        };
        let before = renewals();
        eventually("a renewal fails and is tried again", async || {
            renewals() >= before + 2
        })
        .await;
        assert!(behind_kept.iter().all(Waiter::is_waiting), "{quirk:?}");
        failing.release();

        for waiter in waiters {
            drop(waiter.wins().await);
        }
        for (waiter, guard) in behind_kept.into_iter().zip(guards) {
            guard.extend(NEVER).await.unwrap();
            guard.unlock().await.unwrap();
            drop(waiter.wins().await);
        }
    }
}

#[tokio::test]
async fn a_check_for_literal_keys_is_answered_with_the_setting_that_lifts_it() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let check = relay.imitate(Quirk::LiteralKeysOnly);
    let client = connect(patient(&relay.url())).await;
    for (lock, _) in rivals_of_every_kind(&client, &client, "kind") {
        let outcome = within(PROMPTLY, "the acquire fails", lock.lock()).await;
        assert_fails(outcome, "script_check_enable");
    }
    check.release();
    use_every_script(&relay.url(), "kind").await;
}

#[tokio::test]
async fn a_dragonfly_that_ignores_a_scripts_flags_is_answered_with_the_servers() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let reader = connect(patient(&relay.url())).await.rw_lock("p").reader();
    let guard = reader.try_lock().await.unwrap();
    let refusal = "ERR Error running script (call to f): @user_script:9: script tried accessing undeclared key, key: {p}:a:1:rwlock_timeout:1";
    relay.always("--!df", Fault::Error(refusal.into()));
    let outcome = within(PROMPTLY, "the release fails", guard.unlock()).await;
    assert_fails(outcome, "allow-undeclared-keys");
}

#[tokio::test]
async fn twemproxy_is_named_when_it_closes_the_connection() {
    let redis = Redis::builder().password("hunter2").start().await;
    let relay = Relay::to(&redis);
    relay.imitate(Quirk::ClosesOnUnknownCommands);
    assert_explains(
        Client::connect(relay.url()).await,
        &[&relay.address(), "CLIENT ID", "twemproxy"],
    );
}

#[tokio::test]
async fn a_service_without_wait_is_answered_with_the_setting_and_its_price() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    relay.imitate(Quirk::NoWait);
    let client = connect(patient(&relay.url()).replica_ack(ReplicaAck::AtLeast(1))).await;
    for (lock, _) in rivals_of_every_kind(&client, &client, "kind") {
        let outcome = within(PROMPTLY, "the acquire fails", lock.lock()).await;
        assert_explains(outcome, &["WAIT", "ReplicaAck::Off", "failover"]);
    }
}

#[tokio::test]
async fn a_search_behind_a_proxy_without_a_usable_scan_names_that_cause() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let client = connect(patient(&relay.url())).await;
    let page = "$1\r\n0\r\n*0\r\n";
    for answer in [
        Fault::Error("ERR unknown command 'SCAN', with args beginning with: 0".into()),
        Fault::Error("invalid request".into()),
        Fault::Reply(format!("*4\r\n{page}{page}")),
    ] {
        relay.once(Trigger::command("SCAN"), answer);
        let parts = ["SCAN", "a proxy", "each server behind it"];
        assert_explains(client.find_locks("*").await, &parts);
    }
}

#[tokio::test]
async fn a_name_in_an_error_does_not_decide_whether_it_passes() {
    let redis = &Redis::start().await;
    let errors = [
        ("ERR key 'it's timeout' is refused", false),
        ("ERR refused (first-key=\"a BUSY day\")", false),
        ("ERR refused: `a WRONGTYPE b", false),
        ("ERR refused, key: connection:7", false),
        (
            "ERR ACL failure in script: User backend has no permissions to run the 'hset' command",
            false,
        ),
        ("ERR 'unsupported OOM job' timed out", true),
        ("ERR can't reach the backend, it's away", true),
    ];
    let attempts = errors.map(|(error, passes)| async move {
        let relay = Relay::to(redis);
        let client = connect(Client::builder(relay.url())).await;
        let _trap = relay.always(Trigger::script(), Fault::Error(error.into()));
        let outcome = client.mutex("order").try_lock().await;
        assert!(
            matches!(outcome, Err(Error::Redis { is_transient, .. }) if is_transient == passes),
            "{error}: {outcome:?}"
        );
    });
    futures_util::future::join_all(attempts).await;
}
