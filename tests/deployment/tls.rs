//! Encrypted connections.

use std::fs::read;

use redisson_locks::{Client, ClientBuilder, Error};
use testkit::{Certificates, PATIENCE, Redis, Relay, within};

use crate::support::*;

fn trusting(url: &str, authority: &Certificates) -> ClientBuilder {
    Client::builder(url).tls_ca(read(authority.authority()).unwrap())
}

fn identified(builder: ClientBuilder, own: &Certificates) -> ClientBuilder {
    builder.tls_identity(
        read(own.client_certificate()).unwrap(),
        read(own.client_key()).unwrap(),
    )
}

fn tls_address(server: &Redis) -> String {
    format!("127.0.0.1:{}", server.tls_port())
}

#[tokio::test]
async fn a_private_authority_is_enough_where_clients_need_no_certificate() {
    let ours = Certificates::generate().await;
    let redis = Redis::builder()
        .password("pw")
        .tls(&ours)
        .args(["--tls-auth-clients", "no"])
        .start()
        .await;
    let url = format!("valkeys://:pw@{}/1", tls_address(&redis));
    use_every_operation(trusting(&url, &ours), &redis, "order").await;
}

#[tokio::test]
async fn each_side_must_have_a_certificate_that_the_other_trusts() {
    let (ours, foreign) = tokio::join!(Certificates::generate(), Certificates::generate());
    let redis = Redis::builder().tls(&ours).start().await;
    let url = format!("rediss://{}", tls_address(&redis));
    use_every_operation(identified(trusting(&url, &ours), &ours), &redis, "order").await;

    let distrustful = identified(trusting(&url, &foreign), &ours);
    assert_fails(distrustful.clone().connect().await, "certificate");
    let wait = distrustful.connect_lazily().unwrap().mutex("order").lock();
    assert_fails(within(PATIENCE, "the wait ends", wait).await, "certificate");
    assert_fails(
        identified(Client::builder(&url), &ours).connect().await,
        "UnknownIssuer",
    );
    let other_name = url.replace("127.0.0.1", "localhost");
    assert_fails(
        identified(trusting(&other_name, &ours), &ours)
            .connect()
            .await,
        "certificate",
    );
    assert_fails(trusting(&url, &ours).connect().await, "cannot connect");
    assert_fails(
        identified(trusting(&url, &ours), &foreign).connect().await,
        "cannot connect",
    );
}

#[tokio::test]
async fn a_tls_url_never_falls_back_to_plain_text() {
    let (ours, redis) = tokio::join!(
        Certificates::generate(),
        Redis::builder().password("pw").start()
    );
    let url = format!("rediss://:pw@{}", redis.address());
    let client = trusting(&url, &ours)
        .response_timeout(SHORT_ACK)
        .connect_lazily()
        .unwrap();
    assert_fails(
        client.mutex("order").try_lock_for(4 * SHORT_ACK).await,
        "cannot connect",
    );
    assert_eq!(
        (redis.calls("hello").await, redis.script_calls().await),
        (0, 0)
    );
}

#[tokio::test]
async fn certificates_that_would_go_unused_or_cannot_be_read_are_refused() {
    let (ours, foreign, redis) = tokio::join!(
        Certificates::generate(),
        Certificates::generate(),
        Redis::start()
    );
    let relay = Relay::to(&redis);
    let encrypted = || trusting(&format!("rediss://{}", relay.address()), &ours);
    let certificate = read(ours.client_certificate()).unwrap();
    for (builder, cause) in [
        (trusting(&relay.url(), &ours), "use rediss://"),
        (encrypted().tls_ca("ca.pem"), "holds no PEM certificate"),
        (
            encrypted().tls_identity(certificate.clone(), "key.pem"),
            "client key",
        ),
        (
            encrypted().tls_identity(certificate, read(foreign.client_key()).unwrap()),
            "not usable",
        ),
    ] {
        let error = builder.connect().await.unwrap_err();
        assert!(
            matches!(error, Error::InvalidInput { .. }) && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert_eq!(relay.connections_made(), 0);
}

#[tokio::test]
async fn a_cluster_is_reached_over_tls() {
    let ours = Certificates::generate().await;
    let node = lone_cluster_node()
        .tls(&ours)
        .args(["--tls-cluster", "yes"])
        .start()
        .await;
    assign_all_slots(&node).await;
    let url = format!("rediss-cluster://{}", tls_address(&node));
    use_every_operation(identified(trusting(&url, &ours), &ours), &node, "order").await;
}

#[tokio::test]
async fn a_sentinel_and_its_master_are_reached_over_tls() {
    let ours = Certificates::generate().await;
    let master = Redis::builder().tls(&ours).start().await;
    let sentinel = Redis::builder()
        .sentinel(format!(
            "sentinel monitor locks 127.0.0.1 {} 1\n",
            master.tls_port()
        ))
        .tls(&ours)
        .args(["--tls-replication", "yes"])
        .start()
        .await;
    let url = format!(
        "rediss-sentinel://{}?sentinelServiceName=locks",
        tls_address(&sentinel)
    );
    use_every_operation(identified(trusting(&url, &ours), &ours), &master, "order").await;
}
