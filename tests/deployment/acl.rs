//! The rules that docs/deployment.md gives are enough, and a user who has too few gets a clear error.

use redisson_locks::{Client, ReplicaAck};
use testkit::{Cluster, Redis, Sentinel, throughout, within};

use crate::support::*;

pub const LOCKING: &str =
    "~app:* ~*{app:* &*{app:* +@read +@write +@pubsub +@scripting +ping +select +time -@dangerous";
pub const ACKNOWLEDGEMENT: &str = "+wait";
const COUNTING_REPLICAS: &str = "+wait +role";
pub const CLUSTER: &str = "+wait +asking +cluster|nodes";
const SHARED_CALLS: &str = "+client|info";
pub const ON_SENTINELS: &str = "+ping +sentinel|master +sentinel|get-master-addr-by-name +sentinel|replicas +sentinel|sentinels +sentinel|myid";

/// Adds the user `app`, with the password `pw`, and returns its URL.
pub async fn add_user(server: &Redis, rules: &[&str]) -> String {
    let rules: Vec<_> = rules.iter().flat_map(|rules| rules.split(' ')).collect();
    server.add_user("app", "pw", &rules).await
}

#[test]
fn the_manual_gives_the_rules_that_are_tested() {
    let manual = include_str!("../../docs/deployment.md").replace("\\|", "|");
    for rules in [
        LOCKING,
        ACKNOWLEDGEMENT,
        COUNTING_REPLICAS,
        CLUSTER,
        SHARED_CALLS,
        ON_SENTINELS,
    ] {
        assert!(manual.contains(rules), "{rules}");
    }
}

#[tokio::test]
async fn a_user_limited_to_a_prefix_has_every_operation_on_one_server() {
    let redis = Redis::builder().password("admin").start().await;
    let url = add_user(&redis, &[LOCKING]).await;
    use_every_operation(Client::builder(format!("{url}/2")), &redis, "app:order").await;
    use_every_script(&url, "app:kind").await;
}

#[tokio::test]
async fn locks_share_calls_only_under_the_rule_that_the_manual_gives_for_it() {
    let redis = Redis::builder().local().password("admin").start().await;
    for (rules, shares) in [(&[LOCKING][..], false), (&[LOCKING, SHARED_CALLS], true)] {
        let client = connect(Client::builder(add_user(&redis, rules).await)).await;
        let lock = |number| client.mutex(format!("app:{number}"));
        let pairs = Vec::from_iter((0..40).map(|number| (lock(number), lock(number))));
        unlock_all(take_all(&pairs).await).await;
        let before = redis.script_calls().await;
        unlock_all(take_all(&pairs).await).await;
        assert_eq!(redis.script_calls().await - before < 80, shares);
    }
}

#[tokio::test]
async fn a_name_outside_the_prefix_fails_and_costs_no_other_lock() {
    let redis = Redis::start().await;
    let url = add_user(&redis, &[LOCKING]).await;
    let client = connect(Client::builder(url).watchdog_timeout(WATCHDOG)).await;
    let [kept, foreign, revoked] =
        ["app:kept", "billing:1", "app:revoked"].map(|name| client.mutex(name));

    let (kept, foreign, revoked) = tokio::join!(kept.lock(), foreign.lock(), revoked.lock());
    assert_fails(foreign, "NOPERM");
    let (kept, revoked) = (kept.unwrap(), revoked.unwrap());

    redis
        .run(&["ACL", "SETUSER", "app", "resetkeys", "~app:kept"])
        .await;
    within(2 * WATCHDOG, "the holder is told", revoked.lost()).await;
    throughout(WATCHDOG / 2, "the other lock is renewed", async || {
        kept.check().is_ok()
    })
    .await;
    kept.unlock().await.unwrap();
}

#[tokio::test]
async fn acknowledgement_by_all_replicas_of_one_server_needs_role() {
    let (master, replica) = tokio::join!(
        Redis::builder().local().start(),
        Redis::builder().local().start()
    );
    replica.replicate(master.port()).await;
    let url = add_user(&master, &[LOCKING, ACKNOWLEDGEMENT]).await;
    let builder = patient(&url).replica_ack(ReplicaAck::AllAlive);
    assert_fails(
        connect(builder.clone()).await.mutex("app:a").lock().await,
        "ROLE",
    );

    add_user(&master, &[LOCKING, COUNTING_REPLICAS]).await;
    use_every_operation(builder, &master, "app:order").await;
}

#[tokio::test]
async fn sentinels_and_servers_each_admit_a_limited_user_of_their_own() {
    let deployment = Sentinel::builder()
        .down_after(NEVER)
        .password("data")
        .sentinel_password("watch")
        .start()
        .await;
    let master = deployment.master().await;
    add_user(master, &[LOCKING, COUNTING_REPLICAS]).await;
    for sentinel in deployment.sentinels() {
        sentinel
            .add_user(
                "finder",
                "s3cret",
                &ON_SENTINELS.split(' ').collect::<Vec<_>>(),
            )
            .await;
    }
    let url = sentinel_url("app:pw@", deployment.sentinels());
    let limited = format!("{url}&sentinelUsername=finder&sentinelPassword=s3cret");
    use_every_operation(patient(&limited), master, "app:order").await;
    assert!(master.calls("wait").await > 0);
    Client::connect(format!("{url}&sentinelPassword=watch"))
        .await
        .unwrap();

    for (url, reply, hint) in [
        (url, "NOAUTH", "sentinelPassword"),
        (
            limited.replace("s3cret", "guess"),
            "WRONGPASS",
            "sentinelPassword",
        ),
        (
            limited.replace(Sentinel::MASTER_NAME, "other"),
            "No such master",
            "does not know \"other\"",
        ),
    ] {
        let outcome = Client::connect(url).await;
        assert_fails(outcome.clone(), reply);
        assert_fails(outcome, hint);
    }
    assert_fails(
        Client::connect(limited.replace("app:pw", "app:guess")).await,
        "WRONGPASS",
    );
}

#[tokio::test]
async fn a_user_limited_to_a_prefix_has_every_operation_on_a_cluster() {
    let cluster = Cluster::builder()
        .replicated()
        .password("admin")
        .node_timeout(NEVER / 60)
        .start()
        .await;
    let url = cluster_url("app:pw@", &cluster);
    for node in cluster.nodes() {
        add_user(node, &[LOCKING, "-cluster"]).await;
    }
    assert_fails(Client::connect(&url).await, "CLUSTER NODES");

    for node in cluster.nodes() {
        add_user(node, &[LOCKING, CLUSTER]).await;
    }
    use_every_operation(patient(&url), cluster.owner("app:order").await, "app:order").await;
    use_every_script(&url, "app:kind").await;
    let (source, target) = (
        cluster.owner("app:moving").await,
        cluster.other_master("app:moving").await,
    );
    let _migration = cluster.begin_migration("app:moving", target).await;
    use_every_operation(patient(&url), source, "app:moving").await;
    assert!(target.calls("asking").await > 0);
}
