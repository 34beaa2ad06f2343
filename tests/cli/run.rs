//! `rlock run` and its lock.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use testkit::{Redis, eventually, throughout};

use crate::support::*;

#[tokio::test]
async fn the_lock_is_renewed_until_the_command_exits_and_its_status_is_passed_on() {
    let redis = Redis::start().await;
    let options = ["--watchdog-timeout", "3s"];
    let mut job = run_job(&redis.url(), &options, "echo $$; read status; exit $status");
    job.printed_id().await;
    assert!(redis.pttl("job").await <= 3000);
    let is_held = async || redis.exists("job").await;
    throughout(Duration::from_millis(3500), "it is held", is_held).await;

    job.send("42\n").await;
    assert_eq!(job.exits(42).await.stderr, "");
    assert!(redis.keys().await.is_empty());
}

#[tokio::test]
async fn rivals_of_every_exclusive_kind_take_turns() {
    let redis = Redis::start().await;
    for kind in [
        "reentrant",
        "fair",
        "fenced",
        "spin",
        "non-reentrant",
        "non-reentrant-fair",
        "write",
        "set-nx",
    ] {
        let mut first = run_job(&redis.url(), &["--kind", kind], WAITS);
        first.printed_id().await;
        let second = run_job(&redis.url(), &["--kind", kind], "echo second");
        let refused = run_job(&redis.url(), &["--kind", kind, "--wait", "0"], "echo ran");
        assert_eq!(refused.fails(BUSY, "is busy").await.stdout, "", "{kind}");

        first.let_go().await;
        assert_eq!(second.exits(0).await.stdout, "second\n", "{kind}");
    }
}

#[tokio::test]
async fn readers_share_and_keep_a_writer_out() {
    let redis = Redis::start().await;
    let mut reader = run_job(&redis.url(), &["--kind", "read"], WAITS);
    reader.printed_id().await;
    let attempt = |kind| run_job(&redis.url(), &["--kind", kind, "-w", "0"], "true");
    attempt("read").exits(0).await;
    attempt("write").exits(BUSY).await;
}

#[tokio::test]
async fn a_bounded_wait_ends_with_the_busy_status() {
    let redis = Redis::start().await;
    redis.run(&["HSET", "job", OWNER, "1"]).await;
    for wait in ["0.3", "300ms"] {
        let started = Instant::now();
        let job = run_job(&redis.url(), &["--wait", wait], "echo ran");
        assert_eq!(job.fails(BUSY, "is busy").await.stdout, "");
        assert!(started.elapsed() >= Duration::from_millis(300));
    }
    let with_status = |status| run_job(&redis.url(), &["-w0", "--busy-status", status], "exit 1");
    with_status("9").fails(9, "is busy").await;
    assert_eq!(with_status("0").exits(0).await.stderr, "");
}

#[tokio::test]
async fn a_minimum_hold_outlives_the_process_and_later_ticks_do_not_wait() {
    let redis = Redis::start().await;
    let tick = || run_job(&redis.url(), &["--hold-at-least", "1h"], "echo ran");
    assert_eq!(tick().exits(0).await.stdout, "ran\n");
    assert!((3_500_000..=3_600_000).contains(&redis.pttl("job").await));
    assert_eq!(tick().exits(BUSY).await.stdout, "");

    let options = ["--hold-at-least", "1h", "--wait", "1m"];
    let patient = run_job(&redis.url(), &options, "echo ran");
    eventually("it waits", async || {
        redis.subscribers(&channel("job")).await == 1
    })
    .await;
    json(&redis.url(), &["unlock", "--force", "job"]).await;
    assert_eq!(patient.exits(0).await.stdout, "ran\n");
}

#[tokio::test]
async fn only_a_fenced_lock_gives_the_command_a_token() {
    let redis = Redis::start().await;
    let print = "echo ${RLOCK_FENCING_TOKEN-none}";
    for token in ["1\n", "2\n"] {
        let job = run_job(&redis.url(), &["--kind", "fenced"], print);
        assert_eq!(job.exits(0).await.stdout, token);
    }
    let outer = ["run", "--kind", "fenced", "outer", "--", RLOCK];
    let inner = ["run", "inner", "--", "sh", "-c", print];
    let nested = rlock(&redis.url(), &[outer, inner].concat());
    assert_eq!(nested.exits(0).await.stdout, "none\n");
}

#[tokio::test]
async fn urls_before_and_after_the_subcommand_make_one_multi_lock() {
    let [a, b, c, unused] = Redis::start_many().await;
    let urls = [a.url(), b.url(), c.url()];
    let [first, second, third] = urls.each_ref().map(String::as_str);
    let servers = ["--url", first, "run", "--url", second, "--url", third];
    let arguments = [&servers[..], &["-w0", "job", "--", "sh", "-c", WAITS]].concat();

    let mut job = rlock(&unused.url(), &arguments);
    job.printed_id().await;
    for master in [&a, &b, &c] {
        assert!(master.exists("job").await);
    }
    assert_eq!(unused.script_calls().await, 0);
    job.let_go().await;

    b.run(&["HSET", "job", OWNER, "1"]).await;
    rlock(&unused.url(), &arguments).exits(BUSY).await;
    assert!(!a.exists("job").await && !c.exists("job").await);
}

#[tokio::test]
async fn a_signal_during_the_wait_ends_rlock_and_gives_up_its_place() {
    let redis = Redis::start().await;
    let queue = "redisson_lock_queue:{job}";
    redis.run(&["HSET", "job", OWNER, "1"]).await;
    redis.run(&["EXPIRE", "job", "600"]).await;
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let job = run_job(&redis.url(), &["--kind", "fair"], "echo ran");
        eventually("it queues", async || redis.exists(queue).await).await;
        job.signal(signal);
        let finished = job.finish().await;
        assert_eq!(finished.status.signal(), Some(signal as i32));
        assert_eq!(finished.stdout, "");
        assert_eq!(redis.keys().await, ["job"]);
    }
}

#[tokio::test]
async fn under_nohup_a_hangup_ends_neither_the_wait_nor_the_command() {
    let redis = Redis::start().await;
    let mut holder = run_job(&redis.url(), &[], WAITS);
    holder.printed_id().await;
    let script = "kill -HUP $$; echo survived";
    let arguments = ["nohup", RLOCK, "run", "job", "--", "sh", "-c", script];
    let job = Running::start(command(&redis.url()).args(arguments));
    eventually("it waits", async || {
        redis.subscribers(&channel("job")).await == 1
    })
    .await;

    job.signal(Signal::SIGHUP);
    holder.let_go().await;
    assert_eq!(job.exits(0).await.stdout, "survived\n");
}

#[tokio::test]
async fn a_loss_that_only_the_release_notices_still_fails() {
    let redis = Redis::start().await;
    let mut job = run_job(&redis.url(), &["--watchdog-timeout", "1h"], WAITS);
    job.printed_id().await;
    redis.run(&["DEL", "job"]).await;
    job.send("\n").await;
    job.fails(LOST, "was lost").await;
}

#[tokio::test]
async fn a_release_that_fails_leaves_the_commands_status_standing() {
    let redis = Redis::start().await;
    let mut job = run_job(&redis.url(), &[], "echo $$; read _; exit 3");
    job.printed_id().await;
    redis.run(&["ACL", "SETUSER", "default", "resetkeys"]).await;
    job.send("\n").await;
    job.fails(3, "left to expire").await;
}

#[tokio::test]
async fn the_command_does_not_run_without_redis() {
    let redis = Redis::start().await;
    redis.kill().await;
    let job = run_job(&redis.url(), &[], "echo ran");
    assert_eq!(job.fails(REDIS_FAILED, &redis.address()).await.stdout, "");
}
