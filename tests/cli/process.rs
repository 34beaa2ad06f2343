//! `rlock run` and its command's processes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use testkit::{Redis, eventually};

use crate::support::*;

/// Longer than any test waits, so that only rlock can have ended it.
const SLEEP: &str = "sleep 90";

#[tokio::test]
async fn arguments_reach_the_command_byte_for_byte() {
    let redis = Redis::start().await;
    let script = r#"printf '%s\n' "$1" "$2" "$3"; printf %s "$4" | od -An -tx1"#;
    let arguments = [
        "run", "job", "--", "sh", "-c", script, "sh", "$HOME; *", "--help", "",
    ];
    let mut arguments = arguments.map(OsStr::new).to_vec();
    arguments.push(OsStr::from_bytes(b"\xff\xfe"));
    let finished = rlock(&redis.url(), &arguments).exits(0).await;
    assert_eq!(finished.stdout, "$HOME; *\n--help\n\n ff fe\n");
}

#[tokio::test]
async fn a_command_that_cannot_start_has_the_shells_status_and_frees_the_lock() {
    let redis = Redis::start().await;
    for (program, status) in [("echo no shell", 127), ("/dev/null", 126)] {
        let job = rlock(&redis.url(), &["run", "job", "--", program]);
        job.fails(status, program).await;
        assert!(!redis.exists("job").await);
    }
}

#[tokio::test]
async fn a_command_that_a_signal_kills_gives_128_plus_that_signal() {
    let redis = Redis::start().await;
    // KILL, PIPE, which Rust programs ignore, TERM, which rlock blocks, and a real-time signal.
    for signal in [9, 13, 15, 40] {
        let job = run_job(&redis.url(), &[], &format!("kill -{signal} $$"));
        job.exits(128 + signal).await;
        assert!(!redis.exists("job").await);
    }
}

#[tokio::test]
async fn the_command_inherits_no_blocked_signal() {
    let redis = Redis::start().await;
    let arguments = ["run", "job", "--", "grep", "SigBlk", "/proc/self/status"];
    let finished = rlock(&redis.url(), &arguments).exits(0).await;
    assert_eq!(finished.stdout, "SigBlk:\t0000000000000000\n");
}

#[tokio::test]
async fn after_a_forwarded_signal_the_lock_is_held_until_the_command_has_exited() {
    let redis = Redis::start().await;
    for name in ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM"] {
        let script = format!(
            "trap 'echo cleaning; read _; exit 7' {name}; echo $$; while :; do sleep 0.05 & wait; done"
        );
        let mut job = run_job(&redis.url(), &[], &script);
        job.printed_id().await;
        job.signal(format!("SIG{name}").parse().unwrap());
        assert_eq!(job.line().await, "cleaning");
        run_job(&redis.url(), &["-w0"], "true").exits(BUSY).await;

        job.send("\n").await;
        job.exits(7).await;
        assert!(!redis.exists("job").await);
    }
}

#[tokio::test]
async fn an_interrupt_that_kills_the_command_kills_rlock_after_the_release() {
    let redis = Redis::start().await;
    let mut job = run_job(&redis.url(), &[], WAITS);
    job.printed_id().await;
    job.signal(Signal::SIGINT);
    assert_eq!(job.finish().await.status.signal(), Some(2));
    assert!(!redis.exists("job").await);
}

#[tokio::test]
async fn a_lost_lock_sends_the_whole_group_term_and_after_the_grace_kill() {
    let redis = Redis::start().await;
    let script = format!(
        "sh -c 'trap \"echo term\" TERM; echo $$; for _ in 1 2; do {SLEEP} & wait; done' & wait"
    );
    let options = ["--watchdog-timeout", "3s", "--grace", "2s"];
    let mut job = run_job(&redis.url(), &options, &script);
    let stubborn = job.printed_id().await;

    let deleted = Instant::now();
    redis.run(&["DEL", "job"]).await;
    assert_eq!(job.line().await, "term");
    job.fails(LOST, "was lost").await;
    assert!(deleted.elapsed() >= Duration::from_secs(2));
    assert!(!is_alive(stubborn));
}

#[tokio::test]
async fn a_command_that_is_cut_off_from_redis_is_ended_and_cannot_report_success() {
    let redis = Redis::start().await;
    let script = format!("trap 'exit 0' TERM; echo $$; {SLEEP} & wait");
    let mut job = run_job(&redis.url(), &["--watchdog-timeout", "3s"], &script);
    let command = job.printed_id().await;
    redis.freeze().await;
    dies(command).await;
    redis.thaw().await;
    job.fails(LOST, "was lost").await;
}

#[tokio::test]
async fn children_left_in_the_group_are_ended_before_the_release() {
    let redis = Redis::start().await;
    let script = r#"exec 3<&0; trap 'exit 5' USR1
        sh -c 'trap "echo term; read _ <&3; exit" TERM
            echo $$; kill -USR1 $PPID; while :; do sleep 0.05; done' & wait"#;
    let mut job = run_job(&redis.url(), &["--grace", "1m"], script);
    let child = job.printed_id().await;
    assert_eq!(job.line().await, "term");
    run_job(&redis.url(), &["-w0"], "true").exits(BUSY).await;

    job.send("\n").await;
    job.exits(5).await;
    assert!(!is_alive(child) && !redis.exists("job").await);
}

#[tokio::test]
async fn the_whole_group_dies_when_rlocks_group_is_killed() {
    let redis = Redis::start().await;
    let script = format!("trap '' TERM HUP; {SLEEP} & echo $!; echo $$; wait");
    // `timeout` begins a process group, unless it leads one already.
    let arguments = ["run", "job", "--", "timeout", "90", "sh", "-c", &script];
    let mut job = rlock(&redis.url(), &arguments);
    let processes = [job.printed_id().await, job.printed_id().await];
    killpg(job.id(), Signal::SIGKILL).unwrap();
    for process in processes {
        dies(process).await;
    }
}

#[tokio::test]
async fn the_command_dies_even_if_the_undertaker_is_killed_first() {
    let redis = Redis::start().await;
    let mut job = run_job(&redis.url(), &[], WAITS);
    let command = job.printed_id().await;
    let mut others = children(job.id());
    others.retain(|child| *child != command);
    let [undertaker] = others[..] else {
        panic!("beside the command, rlock has started {others:?}");
    };
    kill(undertaker, Signal::SIGKILL).unwrap();
    dies(undertaker).await;
    job.signal(Signal::SIGKILL);
    dies(command).await;
}

#[tokio::test]
async fn a_suspended_job_stays_still_and_is_ended_if_it_wakes_without_the_lock() {
    let redis = Redis::start().await;
    let script = "trap '' TSTP; echo $$; read _; echo worked";
    let mut job = run_job(&redis.url(), &["--watchdog-timeout", "3s"], script);
    let command = job.printed_id().await;
    job.signal(Signal::SIGTSTP);
    stops(command).await;
    stops(job.id()).await;

    job.send("\n").await;
    eventually("the lock expires", async || !redis.exists("job").await).await;
    job.signal(Signal::SIGCONT);
    assert_eq!(job.fails(LOST, "was lost").await.stdout, "");
}
