//! `rlock show`, `list` and `unlock`.

use redisson_locks::Client;
use serde_json::json;
use testkit::{Cluster, PATIENCE, Redis};

use crate::support::*;

/// Stores what could be mistaken for locks, and returns their keys.
async fn store_other_data(redis: &Redis) -> Vec<&'static str> {
    let other_owner = format!("{OWNER}1");
    let prefixed = format!("user:{OWNER}");
    let writer = format!("{OWNER}:write");
    let data: [(_, _, &[&str]); 12] = [
        ("SET", "string", &[OWNER, "EX", "600"]),
        ("RPUSH", "list", &[OWNER]),
        ("HSET", "counter", &["visits", "3"]),
        ("HSET", "pair", &["user:7", "1"]),
        ("HSET", "prefixed", &[&prefixed, "1"]),
        ("HSET", "text", &[OWNER, "paid"]),
        ("HSET", "zero", &[OWNER, "0"]),
        ("HSET", "two owners", &[OWNER, "1", &other_owner, "1"]),
        ("HSET", "only mode", &["mode", "read"]),
        ("HSET", "file", &["mode", "write", "size", "12"]),
        ("HSET", "extra", &["mode", "read", OWNER, "1", "size", "1"]),
        ("HSET", "wrong mode", &["mode", "read", &writer, "1"]),
    ];
    for (command, key, values) in data {
        redis.run(&[&[command, key], values].concat()).await;
    }
    data.map(|(_, key, _)| key).into()
}

#[tokio::test]
async fn show_has_a_table_for_people_and_json_for_programs() {
    let redis = Redis::start().await;
    redis.run(&["HSET", "注文", OWNER, "2"]).await;
    let table = async |name| rlock(&redis.url(), &["show", name]).exits(0).await.stdout;
    assert_eq!(
        table("注文").await,
        format!(
            "NAME  STATE      OWNER{:33}  COUNT  TIME LEFT\n\
             注文  exclusive  {OWNER}  2      no expiry\n",
            ""
        )
    );
    assert_eq!(
        table("idle").await,
        "NAME  STATE  OWNER  COUNT  TIME LEFT\nidle  free   -      -      -\n"
    );
    assert_eq!(
        json(&redis.url(), &["show", "注文"]).await,
        json!([{
            "server": redis.address(), "name": "注文", "locked": true, "ttl_ms": null,
            "holders": [{ "access": "exclusive", "owner": OWNER, "count": 2 }],
        }])
    );
    assert_eq!(
        json(&redis.url(), &["show", "idle"]).await[0]["locked"],
        false
    );
    redis.run(&["EXPIRE", "注文", "7199"]).await;
    assert!(table("注文").await.contains("  1h 59m"));
}

#[tokio::test]
async fn without_a_kind_other_data_is_neither_listed_nor_shown_nor_deleted() {
    let redis = Redis::start().await;
    let keys = store_other_data(&redis).await;
    let before = redis.keys().await;
    assert_eq!(json(&redis.url(), &["list"]).await, json!([]));
    for key in keys {
        for arguments in [&["show", key][..], &["unlock", "--force", key]] {
            let refused = rlock(&redis.url(), arguments).fails(INVALID, key).await;
            assert_eq!(refused.stdout, "");
        }
    }
    assert_eq!(redis.keys().await, before);
}

#[tokio::test]
async fn a_set_nx_lock_is_shown_and_freed_by_its_kind_but_never_listed() {
    let redis = Redis::start().await;
    let url = redis.url();
    redis.run(&["SET", "job", "token", "EX", "600"]).await;
    let shown = json(&url, &["show", "--kind", "set-nx", "job"]).await;
    assert_eq!(
        shown[0]["holders"],
        json!([{ "access": "exclusive", "owner": "token", "count": null }])
    );
    let list = rlock(&url, &["list", "--kind", "set-nx"]);
    list.fails(INVALID, "cannot be listed").await;

    for freed in [true, false] {
        assert_eq!(
            json(&url, &["unlock", "--force", "--kind", "set-nx", "job"]).await,
            json!([{ "server": redis.address(), "name": "job", "freed": freed }])
        );
    }
}

#[tokio::test]
async fn unlock_needs_force() {
    let redis = Redis::start().await;
    redis.run(&["HSET", "job", OWNER, "1"]).await;
    let unforced = rlock(&redis.url(), &["unlock", "job"]);
    unforced.fails(INVALID, "--force").await;
    assert!(redis.exists("job").await);
}

#[tokio::test]
async fn list_scans_a_large_keyspace_and_filters_by_pattern_and_kind() {
    let redis = Redis::start().await;
    let url = redis.url();
    let fill = "for i = 1, 5000 do redis.call('hset', 'user:' .. i, 'visits', i) end
        for i = 1, 300 do redis.call('hset', 'order:' .. i, ARGV[1], 1) end
        redis.call('hset', 'binary\\255', 'visits', 1)";
    redis.run(&["EVAL", fill, "0", OWNER]).await;
    let client = Client::connect(&url).await.unwrap();
    let _reading = client.rw_lock("prices").reader().lock().await.unwrap();

    let mut expected: Vec<_> = (1..=300).map(|number| format!("order:{number}")).collect();
    expected.push("prices".into());
    expected.sort();
    assert_eq!(names(&json(&url, &["list"]).await), expected);
    assert!(redis.calls("scan").await > 1);
    assert_eq!(redis.calls("keys").await, 0);

    let some = json(&url, &["list", "order:[12]00"]).await;
    assert_eq!(names(&some), ["order:100", "order:200"]);
    let read = json(&url, &["list", "--kind", "read"]).await;
    assert_eq!(names(&read), ["prices"]);
}

#[tokio::test]
async fn on_a_cluster_every_master_is_listed_and_a_dead_one_is_a_failure() {
    let cluster = Cluster::builder().node_timeout(PATIENCE / 2).start().await;
    let url = format!("redis-cluster://{}", cluster.nodes()[0].address());
    let (mut expected, mut jobs) = (Vec::new(), Vec::new());
    for master in cluster.masters().await {
        let name = cluster.name_on(master, "job").await;
        let mut job = rlock(&url, &["run", &name, "--", "sh", "-c", WAITS]);
        job.printed_id().await;
        expected.push(name);
        jobs.push(job);
    }
    expected.sort();
    assert_eq!(names(&json(&url, &["list"]).await), expected);

    for name in &expected {
        assert_eq!(json(&url, &["show", name]).await[0]["locked"], true);
        assert_eq!(
            json(&url, &["unlock", "--force", name]).await[0]["freed"],
            true
        );
    }
    assert_eq!(json(&url, &["list"]).await, json!([]));

    let dead = &cluster.nodes()[2];
    dead.kill().await;
    let list = rlock(&url, &["list"]);
    list.fails(REDIS_FAILED, &dead.address()).await;
}

#[tokio::test]
async fn a_master_that_is_down_is_reported_and_the_others_are_still_served() {
    let [down, up] = Redis::start_many().await;
    down.kill().await;
    up.run(&["HSET", "job", OWNER, "1"]).await;
    let (down_url, up_url) = (down.url(), up.url());
    for (action, outcome) in [
        (&["show"][..], format!("{}  job   exclusive", up.address())),
        (
            &["unlock", "--force"],
            format!("job on {}: freed", up.address()),
        ),
    ] {
        let arguments = [action, &["job", "--url", &down_url, "--url", &up_url]].concat();
        let asked = rlock(&up_url, &arguments);
        let finished = asked.fails(REDIS_FAILED, &down.address()).await;
        assert!(finished.stdout.contains(&outcome), "{finished:?}");
    }
    assert!(!up.exists("job").await);
}

#[tokio::test]
async fn control_characters_never_reach_the_terminal() {
    let redis = Redis::start().await;
    let name = "a\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}z";
    let is_clean = |text: &str| text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n'));
    redis.run(&["HSET", name, OWNER, "1"]).await;
    redis.run(&["SET", "string", name]).await;
    assert_eq!(names(&json(&redis.url(), &["list"]).await), [name]);

    for arguments in [
        &["list"][..],
        &["list", "--json"],
        &["show", name],
        &["show", "--kind", "set-nx", "string"],
        &["run", "-w0", name, "--", "true"],
        &["run", "job", "--", name],
        &["show", "job", name],
        &["unlock", "--force", name],
    ] {
        let Finished { stdout, stderr, .. } = rlock(&redis.url(), arguments).finish().await;
        let text = stdout + &stderr;
        assert!(
            is_clean(&text) && text.contains("\\r"),
            "{arguments:?}: {text:?}"
        );
    }
    let table = rlock(&redis.url(), &["show", name]).exits(0).await.stdout;
    assert_eq!(table.lines().count(), 2);
}
