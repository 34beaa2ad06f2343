//! Bad input gets a clear error and changes nothing. Odd names are not bad input.

use std::time::Duration;

use redisson_locks::{Client, Error, MultiLock, Owner};
use testkit::{Direction, Fault, Redis, Trigger};

use crate::site::{Masters, Site};
use crate::support::*;

#[tokio::test]
async fn a_url_that_cannot_be_used_is_refused_without_a_connection() {
    let site = Site::new().await;
    let address = site.relay.socket().address();
    for (url, cause) in [
        (String::new(), "scheme"),
        (address.clone(), "scheme"),
        (format!("http://{address}"), "unknown URL scheme `http`"),
        ("redis://".into(), "no host"),
        ("redis://127.0.0.1:99999".into(), "port"),
        (format!("redis://{address}/first"), "database"),
        (format!("redis://{address}?timeout=1"), "unknown parameter"),
    ] {
        assert_fails!(Client::connect(url).await, InvalidInput, cause);
    }
    assert_eq!(site.relay.connections_made(), 0);
}

#[tokio::test]
async fn a_setting_out_of_range_is_refused_without_a_connection() {
    let site = Site::new().await;
    for timeout in [Duration::ZERO, ms(29), Duration::MAX] {
        let client = site.relayed().watchdog_timeout(timeout).connect().await;
        assert_fails!(client, InvalidInput, "watchdog timeout");
    }
    for timeout in [Duration::ZERO, Duration::MAX] {
        let client = site.relayed().response_timeout(timeout).connect().await;
        assert_fails!(client, InvalidInput, "response timeout");
    }
    let builder = site.relayed();
    let outside = std::thread::spawn(|| builder.connect_lazily())
        .join()
        .unwrap();
    assert_fails!(outside, InvalidInput, "tokio runtime");
    assert_eq!(site.relay.connections_made(), 0);
}

#[tokio::test]
async fn a_server_that_is_stopped_or_silent_is_named() {
    let site = Site::private().await;
    site.relay.swallow(Direction::Both);
    let silent = promptly(
        "connect fails",
        site.relayed().response_timeout(RESPONSE).connect(),
    )
    .await;
    assert_fails!(
        silent,
        Redis,
        &site.relay.socket().address(),
        "cannot connect"
    );
    site.server().kill().await;
    assert_fails!(
        site.direct().connect().await,
        Redis,
        &site.server().address(),
        "refused"
    );
}

#[tokio::test]
async fn a_wrong_password_or_database_is_refused_at_once() {
    let redis = Redis::builder().password("p@ss/w:rd#?%").start().await;
    let wrong = format!("redis://:wrong@{}", redis.address());
    assert_fails!(
        Client::connect(&wrong).await,
        Redis,
        "WRONGPASS",
        &redis.address()
    );
    assert_fails!(
        Client::connect(format!("redis://{}", redis.address())).await,
        Redis,
        "NOAUTH"
    );
    assert_fails!(
        Client::connect(format!("{}/99", redis.url())).await,
        Redis,
        "out of range"
    );
    let lazy = Client::builder(wrong).connect_lazily().unwrap();
    assert_fails!(
        promptly("lock gives up", lazy.mutex("job").lock()).await,
        Redis,
        "WRONGPASS"
    );
    assert!(redis.keys().await.is_empty());

    let client = Client::connect(redis.url()).await.unwrap();
    client
        .mutex("job")
        .try_lock()
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
}

#[tokio::test]
async fn an_empty_or_overlong_name_is_refused_before_anything_is_sent() {
    let site = Site::new().await;
    let client = site.relayed().connect().await.unwrap();
    for (name, cause) in [(String::new(), "empty"), ("é".repeat(2049), "4096")] {
        let lock = client.mutex(name);
        assert_fails!(lock.lock().await, InvalidInput, cause);
        assert_fails!(lock.inspect().await, InvalidInput, cause);
        assert_fails!(lock.force_unlock().await, InvalidInput, cause);
        assert!(lock.try_lock().await.unwrap_err().to_string().len() < 300);
        let multi = MultiLock::all([client.mutex("sound"), lock]).unwrap();
        assert_fails!(multi.lock().await, InvalidInput, cause);
    }
    assert_eq!(site.scripts(), 0);
}

#[tokio::test]
async fn a_lease_out_of_range_is_refused_before_anything_is_sent() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await.owned_by(&Owner::new());
    let guard = lock.lock().await.unwrap();
    for (lease, cause) in [
        (Duration::ZERO, "drift"),
        (ms(2), "drift"),
        (Duration::MAX, "too long"),
    ] {
        assert_fails!(
            lock.clone().with_lease(lease).lock().await,
            InvalidInput,
            cause
        );
        assert_fails!(guard.extend(lease).await, InvalidInput, cause);
    }
    assert_eq!(site.scripts(), 1);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_key_of_another_type_is_reported_and_left_as_it_is() {
    let site = Site::new().await;
    let client = site.direct().connect().await.unwrap();
    for command in ["SET", "RPUSH", "SADD"] {
        site.run(&[command, command, "data"]).await;
        let before: Vec<u8> = site.query(&["DUMP", command]).await;
        let lock = client.mutex(command);
        assert_fails!(
            promptly("lock gives up", lock.lock()).await,
            InvalidInput,
            "another type"
        );
        assert_fails!(lock.inspect().await, InvalidInput, "another type");
        assert_fails!(lock.force_unlock().await, InvalidInput, "another type");
        let multi = MultiLock::all([client.mutex("sound"), lock]).unwrap();
        assert_fails!(
            promptly("lock gives up", multi.lock()).await,
            InvalidInput,
            "another type"
        );

        assert_eq!(site.query::<Vec<u8>>(&["DUMP", command]).await, before);
        assert_eq!(site.pttl(command).await, -1);
    }
    soon("the sound member is released", async || {
        !site.exists("sound").await
    })
    .await;
}

#[tokio::test]
async fn a_hash_that_is_not_a_lock_is_never_taken() {
    let site = Site::new().await;
    site.run(&["HSET", &site.name, "colour", "red"]).await;
    let lock = site.lock().await;
    assert_fails!(lock.try_lock().await, Busy);
    assert_fails!(lock.inspect().await, InvalidInput, "another type");
    assert_eq!(
        (
            site.hash(&site.name).await.len(),
            site.pttl(&site.name).await
        ),
        (1, -1)
    );
}

#[tokio::test]
async fn members_that_cannot_form_a_multi_lock_are_refused() {
    let masters = Masters::new().await;
    let [a, b, _] = <[_; 3]>::try_from(masters.members(Site::direct).await).unwrap();
    let same_address = masters[0].lock().await;
    let other_name = masters[1].direct().connect().await.unwrap().mutex("other");
    let owned = |lock: &redisson_locks::Lock| lock.clone().owned_by(&Owner::new());
    for (members, cause) in [
        (vec![], "at least one"),
        (vec![a.clone(), b.clone(), a.clone()], "twice"),
        (vec![a.clone(), same_address], "twice"),
        (vec![a.clone(), b.clone().with_lease(LONG)], "lease"),
        (vec![a.clone(), owned(&b)], "owner"),
        (vec![owned(&a), owned(&b)], "owner"),
    ] {
        assert_fails!(MultiLock::all(members.clone()), InvalidInput, cause);
        assert_fails!(MultiLock::majority(members), InvalidInput, cause);
    }
    assert_fails!(
        MultiLock::majority([a, other_name]),
        InvalidInput,
        "same name"
    );
}

#[tokio::test]
async fn any_other_name_is_locked_waited_for_and_released_as_it_is() {
    let site = Site::new().await;
    let (holder, rival) =
        tokio::try_join!(site.direct().connect(), site.relayed().connect()).unwrap();
    let longest = "é".repeat(2048);
    for (name, is_tagged) in [
        (" ", false),
        ("007", false),
        ("line\r\nbreak\0nul", false),
        ("\"quoted\" 'text' \\ ]] --", false),
        ("glob*[a-z]?", false),
        ("订单:🔒", false),
        ("-WRONGTYPE message", false),
        ("a}b", false),
        ("a{b", true),
        ("a{}b", true),
        ("{a}b", true),
        (&longest, false),
    ] {
        let channel = match is_tagged {
            true => format!("redisson_lock__channel:{name}"),
            false => format!("redisson_lock__channel:{{{name}}}"),
        };
        let guard = holder.mutex(name).lock().await.unwrap();
        assert_eq!(site.keys().await, [name]);
        let busy = rival.mutex(name).try_lock().await.unwrap_err();
        assert!(!busy.to_string().contains(char::is_control), "{busy:?}");

        let waiter = enqueue(rival.mutex(name).lock()).await;
        soon("the rival subscribes", async || {
            site.subscribers(&channel).await == 1
        })
        .await;
        guard.unlock().await.unwrap();
        granted(waiter).await.unlock().await.unwrap();
        assert!(site.keys().await.is_empty());
    }
}

#[tokio::test]
async fn an_error_says_whether_its_cause_may_pass() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    let is_transient = |error| match error {
        Error::Redis { is_transient, .. } => is_transient,
        other => panic!("{other}"),
    };
    for (reply, passes) in [("LOADING not yet", true), ("NOPERM never", false)] {
        site.relay
            .once(Trigger::script(), Fault::Error(reply.into()));
        assert_eq!(is_transient(lock.try_lock().await.unwrap_err()), passes);
        site.relay
            .once(Trigger::command("SELECT"), Fault::Error(reply.into()));
        assert_eq!(
            is_transient(site.relayed().connect().await.unwrap_err()),
            passes
        );
    }
}
