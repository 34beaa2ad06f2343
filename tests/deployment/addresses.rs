//! The ways to name one server.

use redisson_locks::Client;
use testkit::{Redis, Relay};

use crate::support::*;

#[tokio::test]
async fn a_unix_socket_ipv6_and_a_valkey_url_lead_to_the_same_locks() {
    let redis = Redis::builder()
        .password("pw")
        .unix_socket()
        .ipv6()
        .start()
        .await;
    let over_tcp = Client::connect(redis.url()).await.unwrap().mutex("order");
    for url in [
        format!(
            "redis+unix://:pw@localhost{}",
            redis.unix_socket().display()
        ),
        format!("redis://:pw@[::1]:{}", redis.port()),
        format!("valkey://:pw@{}", redis.address()),
    ] {
        use_every_operation(Client::builder(&url), &redis, "other").await;
        let guard = Client::connect(&url)
            .await
            .unwrap()
            .mutex("order")
            .try_lock()
            .await
            .unwrap();
        assert_busy(over_tcp.try_lock().await);
        guard.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn a_lock_stays_in_its_database_across_a_reconnect() {
    let redis = Redis::builder()
        .args(["--databases", "400"])
        .unix_socket()
        .start()
        .await;
    let relay = Relay::to(&redis);
    let client = Client::connect(format!("{}/300", relay.url()))
        .await
        .unwrap();
    let guard = client.mutex("order").try_lock().await.unwrap();
    relay.cut();
    guard.extend(NEVER).await.unwrap();
    assert!(redis.database(300).exists("order").await && !redis.exists("order").await);

    let socket = format!("redis+unix://{}?db=300", redis.unix_socket().display());
    assert_busy(
        Client::connect(socket)
            .await
            .unwrap()
            .mutex("order")
            .try_lock()
            .await,
    );
    assert_fails(
        Client::connect(format!("{}/400", redis.url())).await,
        "SELECT",
    );
}

#[tokio::test]
async fn a_replica_is_refused() {
    let (master, replica) = tokio::join!(
        Redis::builder().local().start(),
        Redis::builder().local().start()
    );
    replica.replicate(master.port()).await;
    assert_fails(Client::connect(replica.url()).await, "is a replica");
}

#[tokio::test]
async fn a_sentinel_and_a_master_are_not_taken_for_each_other() {
    let master = Redis::builder().local().start().await;
    let monitor = format!("sentinel monitor locks 127.0.0.1 {} 1\n", master.port());
    let sentinel = Redis::builder().sentinel(monitor).start().await;
    assert_fails(Client::connect(sentinel.url()).await, "is a sentinel");
    let url = sentinel_url("", std::slice::from_ref(&master));
    assert_fails(Client::connect(url).await, "is not a sentinel");
}

#[cfg(not(feature = "tls"))]
#[tokio::test]
async fn without_the_feature_a_tls_url_is_refused_and_nothing_is_sent() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    for (scheme, query) in [
        ("rediss", ""),
        ("valkeys", ""),
        ("rediss-cluster", ""),
        ("rediss-sentinel", "?sentinelServiceName=locks"),
    ] {
        let error = Client::connect(format!("{scheme}://{}{query}", relay.address()))
            .await
            .unwrap_err();
        assert!(
            matches!(error, redisson_locks::Error::InvalidInput { .. }),
            "{error}"
        );
        assert!(error.to_string().contains("feature `tls`"), "{error}");
    }
    assert_eq!(relay.connections_made(), 0);
}
