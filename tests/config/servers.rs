//! Each server section and each honoured key, in Java and in Rust.

use std::time::Duration;

use redisson_locks::{Client, Error};
use testkit::{Cluster, JavaClient, PATIENCE, Redis, Sentinel, eventually, throughout};

use crate::support::*;

/// What Java writes out has every key that its release knows.
async fn assert_javas_own_dump_loads(java: &JavaClient) {
    let dump: String = java.get("getConfig", &[]).await.call("toYAML", &[]).await;
    assert_exclusion(&rust(&dump).await, java).await;
}

#[tokio::test]
async fn a_single_server_is_shared_in_the_layouts_of_3_and_4() {
    let redis = protected_server().await;
    for name in ["single-3x.yaml", "single-4x.yaml"] {
        let (rust, java) = assert_both_load_and_exclude(&sample(name, &[&redis])).await;
        assert_javas_own_dump_loads(&java).await;
        let _guard = rust.mutex(name).lock().await.unwrap();
        let lease = redis.database(3).pttl(name).await;
        assert!((40_000..=70_000).contains(&lease), "{lease}");
    }
}

#[tokio::test]
async fn sentinels_get_their_own_password_or_the_masters_or_none_as_in_java() {
    let check = async |required: Option<&str>, configured: &str| {
        let mut deployment = Sentinel::builder().down_after(PATIENCE).password(PASSWORD);
        if let Some(password) = required {
            deployment = deployment.sentinel_password(password);
        }
        let deployment = deployment.start().await;
        let yaml = sample("sentinel.yaml", &[&deployment.sentinels()[0]]);
        let (_, java) =
            assert_both_load_and_exclude(&yaml.replace("${SENTINEL_PASSWORD}", configured)).await;
        assert_javas_own_dump_loads(&java).await;
    };
    tokio::join!(
        check(Some("watch"), "watch"),
        check(Some(PASSWORD), "null"),
        // An open sentinel would refuse this login.
        check(None, "unused\n  sentinelUsername: unknown")
    );
}

#[tokio::test]
async fn a_cluster_is_shared() {
    let cluster = Cluster::builder().node_timeout(PATIENCE / 2);
    let cluster = cluster.password(PASSWORD).start().await;
    let seed = cluster.other_master("order").await;
    let (_, java) = assert_both_load_and_exclude(&sample("cluster.yaml", &[seed])).await;
    assert_javas_own_dump_loads(&java).await;
}

#[tokio::test]
async fn a_fixed_master_needs_its_slave_unless_the_check_is_off() {
    let [master, slave] = Redis::start_many().await;
    slave.replicate(master.port()).await;
    let yaml = sample("master-slave.yaml", &[&master, &slave]);
    let (_, java) = assert_both_load_and_exclude(&yaml).await;
    assert_javas_own_dump_loads(&java).await;

    slave.kill().await;
    let checked = rust(&format!("{yaml}slavesSyncTimeout: 77")).await;
    let error = checked.mutex("a").try_lock().await.unwrap_err().to_string();
    assert!(
        error.contains("replicas acknowledged the write within 77 ms"),
        "{error}"
    );
    let unchecked = rust(&format!("{yaml}checkLockSyncedSlaves: false")).await;
    drop(unchecked.mutex("b").try_lock().await.unwrap());
}

#[tokio::test]
async fn credentials_and_addresses_mean_what_they_mean_to_java() {
    let redis = Redis::builder().password(PASSWORD).ipv6().start().await;
    redis.add_user("app", "007", &["~*", "&*", "+@all"]).await;
    let port = redis.port();
    for (address, rest) in [
        ("redis://hunter2+%231@127.0.0.1:PORT", "password: wrong"),
        ("redis://app:007@127.0.0.1:PORT/5", ""),
        ("redis://:007@127.0.0.1:PORT", "  username: app"),
        (
            "redis://::1:PORT",
            "  password: wrong\npassword: 007\nusername: app",
        ),
        (
            "'redis://[::1]:PORT'",
            "  <<: {username: app, password: '007', timeout: 1}",
        ),
    ] {
        assert_both_load_and_exclude(&single(&address.replace("PORT", &port.to_string()), rest))
            .await;
    }
}

#[tokio::test]
async fn a_unix_socket_leads_to_the_same_locks() {
    let redis = Redis::builder().unix_socket().start().await;
    let socket = format!("redis+uds://{}", redis.unix_socket().display());
    // Java reaches a socket only through a native library of Netty's.
    let java = java(&single(&redis.url(), "")).await;
    assert_exclusion(&rust(&single(&socket, "")).await, &java).await;
}

#[tokio::test]
async fn of_two_server_sections_both_sides_use_the_same() {
    let [used, unused] = Redis::start_many().await;
    let first = format!(
        "replicatedServersConfig:\n  nodeAddresses: ['{}']\n",
        unused.url()
    );
    assert_both_load_and_exclude(&(first + &single(&used.url(), ""))).await;
    assert_eq!(unused.script_calls().await, 0);
}

#[tokio::test]
async fn a_variable_of_the_environment_beats_its_default() {
    let redis = Redis::start().await;
    // Cargo sets this one, and the JVM inherits it.
    redis
        .add_user("app", env!("CARGO_PKG_NAME"), &["~*", "&*", "+@all"])
        .await;
    let login = "username: app\npassword: ${CARGO_PKG_NAME:-wrong}";
    assert_both_load_and_exclude(&single(&redis.url(), login)).await;
}

#[tokio::test]
async fn a_fair_waiter_keeps_its_place_no_longer_than_the_file_says() {
    let redis = Redis::start().await;
    let client = rust(&single(&redis.url(), "fairLockWaitTimeout: 9000")).await;
    let lock = client.fair_mutex("order");
    let _guard = lock
        .clone()
        .with_lease(Duration::from_secs(100))
        .lock()
        .await
        .unwrap();
    let _waiter = tokio::spawn(lock.lock());
    let deadlines = "redisson_lock_timeout:{order}";
    eventually("the waiter is queued", async || {
        redis.exists(deadlines).await
    })
    .await;

    let (_, deadline): (String, f64) = redis
        .query(&["ZRANGE", deadlines, "0", "0", "WITHSCORES"])
        .await;
    let (now, _): (f64, i64) = redis.query(&["TIME"]).await;
    assert!(deadline - now * 1000.0 <= 111_000.0, "{deadline} at {now}");
}

#[tokio::test]
async fn a_group_lock_works_only_under_the_codec_that_it_shares_with_java() {
    let redis = Redis::start().await;
    let yaml = single(
        &redis.url(),
        "codec: !<org.redisson.client.codec.StringCodec> {}",
    );
    let _guard = rust(&yaml)
        .await
        .group_mutex("seats", ["7"])
        .lock()
        .await
        .unwrap();
    let theirs = java(&yaml).await.faster_multi_lock("seats", &["7"]).await;
    assert!(!theirs.try_lock().await);

    let under_kryo = rust(&single(&redis.url(), "")).await;
    assert_refused(
        under_kryo.group_mutex("seats", ["8"]).try_lock().await,
        &["`codec`"],
    );
}

#[tokio::test]
async fn a_name_mapper_is_refused_until_the_builder_has_one() {
    let redis = Redis::start().await;
    let theirs = java(&single(&redis.url(), ""))
        .await
        .lock("tenant:order")
        .await;
    for indent in ["", "  "] {
        let yaml = single(
            &redis.url(),
            &format!("{indent}nameMapper: !<com.example.Prefix> {{}}"),
        );
        assert_refused(builder(&yaml).connect().await, &["nameMapper`", "line 5"]);
        assert_refused(builder(&yaml).connect_lazily(), &["nameMapper`"]);
        let mapped = builder(&yaml).name_mapper(|name| format!("tenant:{name}"));
        let guard = mapped
            .connect()
            .await
            .unwrap()
            .mutex("order")
            .lock()
            .await
            .unwrap();
        assert!(!theirs.try_lock().await);
        guard.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn a_wrong_password_is_not_shown() {
    let redis = Redis::builder().password("other").start().await;
    let settings = builder(&sample("single-3x.yaml", &[&redis]));
    assert!(!format!("{settings:?}").contains("hunter2"));
    let error = settings.connect().await.unwrap_err();
    assert!(
        matches!(error, Error::Redis { .. }) && !error.to_string().contains("hunter2"),
        "{error}"
    );
}

#[tokio::test]
async fn a_request_is_given_up_after_the_files_timeout() {
    let redis = Redis::start().await;
    redis.freeze().await;
    let yaml = single(&redis.url(), "").replace("10000", "3600000");
    let connecting = tokio::spawn(builder(&yaml).connect());
    // By now a client with the default of 3 s has given up.
    assert!(Client::connect(redis.url()).await.is_err());
    throughout(Duration::from_millis(300), "it still waits", async || {
        !connecting.is_finished()
    })
    .await;
    redis.thaw().await;
    connecting.await.unwrap().unwrap();
}
