//! `rlock --config`.

use std::time::Duration;

use testkit::{JavaConfig, JavaPeer, Redis};

use crate::support::*;

/// A file that is named after the server, so that no two tests share one.
fn save(redis: &Redis, config: &JavaConfig) -> String {
    let directory = env!("CARGO_TARGET_TMPDIR");
    let path = format!("{directory}/redisson-{}.yaml", redis.port());
    std::fs::write(&path, config.to_yaml()).unwrap();
    path
}

#[tokio::test]
async fn javas_own_file_gives_rlock_the_server_database_password_and_watchdog_timeout() {
    let redis = Redis::builder().password("secret").start().await;
    let config = JavaConfig::single(&redis)
        .set_on_servers("database", 3)
        .watchdog_timeout(Duration::from_secs(600));
    let file = save(&redis, &config);
    let java = JavaPeer::shared().await.connect(&config).await;
    let lock = java.lock("job").await;

    // REDIS_URL leads to database 0.
    let mut job = run_job(&redis.url(), &["--config", &file], WAITS);
    job.printed_id().await;
    assert!(!lock.try_lock().await);
    assert!(redis.database(3).pttl("job").await > 500_000);
    let listed = json(&redis.url(), &["--config", &file, "list"]).await;
    assert_eq!(names(&listed), ["job"]);
    job.let_go().await;
    assert!(lock.try_lock().await);
}

#[tokio::test]
async fn a_file_that_cannot_be_read_or_honoured_runs_nothing() {
    let redis = Redis::start().await;
    let mapped = JavaConfig::single(&redis).set("nameMapper", "!<com.example.Prefix> {}");
    let file = save(&redis, &mapped);
    for (file, cause) in [(&*file, "nameMapper"), ("absent.yaml", "absent.yaml")] {
        let job = run_job(&redis.url(), &["--config", file], "echo ran");
        assert_eq!(job.fails(INVALID, cause).await.stdout, "");
    }
}
