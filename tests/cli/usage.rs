//! Help, completions, bad input and output that goes nowhere.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use testkit::Redis;

use crate::support::*;

#[tokio::test]
async fn no_help_or_error_shows_a_password() {
    let redis = Redis::builder().password("hunter2-right").start().await;
    let right = redis.url();
    let wrong = format!("redis://:hunter2@{}", redis.address());
    let malformed = format!("redis://:hunter2#@{}", redis.address());
    let attached = format!("--kind={wrong}");
    for (arguments, status) in [
        (&["--help"][..], 0),
        (&["run", "--help"], 0),
        (&["show", "job", "--json"], 0),
        (&["unlock", "--force", "job"], 0),
        (&["list", "--url", &wrong], REDIS_FAILED),
        (&["list", "--url", &malformed], INVALID),
        (
            &["run", "--url", &right, "--url", &right, "job", "--", "true"],
            INVALID,
        ),
        (&[&wrong, "list"], INVALID),
        (&["show", "job", &wrong], INVALID),
        (&["list", &attached], INVALID),
        (&["list", "--config", &wrong], INVALID),
    ] {
        let Finished { stdout, stderr, .. } = rlock(&right, arguments).exits(status).await;
        let text = stdout + &stderr;
        assert!(!text.is_empty() && !text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn bad_input_is_named_and_runs_nothing() {
    let redis = Redis::start().await;
    let url = redis.url();
    for (options, cause) in [
        (&["--wait", "soon"][..], "--wait"),
        (&["--wait=-1"], "--wait"),
        (&["--wait", ""], "--wait"),
        (&["--wait", "18446744073709551615s1000000000ns"], "--wait"),
        (&["--grace", "1e400"], "--grace"),
        (&["--kind", "mutex"], "reentrant"),
        (&["--watchdog-timeout", "1ms"], "too short"),
        (&["--hold-at-least", "100years"], "too long"),
        (&["--kind", "read", "--hold-at-least", "1s"], "minimum hold"),
        (&["--url", &url, "--config", "redisson.yaml"], "--config"),
    ] {
        let job = run_job(&url, options, "echo ran");
        assert_eq!(job.fails(INVALID, cause).await.stdout, "");
    }
    rlock(&url, &["run", "job"]).fails(INVALID, "COMMAND").await;
    rlock(&url, &["show", ""]).fails(INVALID, "empty").await;
    let binary_name = [OsStr::new("show"), OsStr::from_bytes(b"\xff")];
    rlock(&url, &binary_name).fails(INVALID, "UTF-8").await;
    assert!(redis.keys().await.is_empty());
}

#[tokio::test]
async fn the_longest_durations_overflow_nothing() {
    let redis = Redis::start().await;
    let options = ["--wait", "1e19", "--grace", "1e19"];
    run_job(&redis.url(), &options, "true").exits(0).await;
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure_but_a_full_disk_is() {
    let redis = Redis::start().await;
    for arguments in [&["show", "job"][..], &["completions", "bash"], &["--help"]] {
        let mut rlock = command(&redis.url());
        rlock.arg(RLOCK).args(arguments);

        let (_, closed) = std::io::pipe().unwrap();
        let output = rlock
            .stdout(closed)
            .spawn()
            .unwrap()
            .wait_with_output()
            .await
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );

        let full = std::fs::File::create("/dev/full").unwrap();
        let output = rlock
            .stdout(full)
            .spawn()
            .unwrap()
            .wait_with_output()
            .await
            .unwrap();
        assert_eq!(output.status.code(), Some(71), "{output:?}");
    }
}

#[tokio::test]
async fn bash_completes_an_option() {
    let redis = Redis::start().await;
    let script = r#"eval "$("$0" completions bash)"
        COMP_WORDS=(rlock run --hold) COMP_CWORD=2; _rlock rlock --hold run; echo "${COMPREPLY[@]}""#;
    let bash = Running::start(command(&redis.url()).args(["bash", "-c", script, RLOCK]));
    assert_eq!(bash.exits(0).await.stdout, "--hold-at-least\n");
}
