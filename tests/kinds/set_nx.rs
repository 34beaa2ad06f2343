//! The SET NX lock against redis-py's.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use testkit::{Process, Redis, throughout, tools};
use tokio::task::block_in_place;

use crate::support::{
    PAST_A_LEASE, Waiter, assert_fails, brisk, two_clients, two_clients_in_memory,
};

const REDIS_PY: &str = "redis==8.2.1";

/// A Python process with a redis-py `Lock` on `x`.
struct Python {
    process: Process,
    outcomes: BufReader<ChildStdout>,
}

impl Python {
    fn start(redis: &Redis) -> Self {
        let mut command = block_in_place(|| tools::python_with(REDIS_PY))
            .unwrap()
            .command();
        command.args(["-c", include_str!("redis_py_lock.py"), &redis.url(), "x"]);
        let mut process =
            Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())).unwrap();
        let outcomes = BufReader::new(process.child().stdout.take().unwrap());
        Self { process, outcomes }
    }

    fn begin(&mut self, command: &str) {
        writeln!(self.process.child().stdin.as_mut().unwrap(), "{command}").unwrap();
    }

    fn outcome(&mut self) -> String {
        let mut line = String::new();
        block_in_place(|| self.outcomes.read_line(&mut line)).unwrap();
        line.trim().into()
    }

    fn run(&mut self, command: &str) -> String {
        self.begin(command);
        self.outcome()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn redis_py_waits_for_our_renewed_hold() {
    let redis = Redis::start().await;
    let mut python = Python::start(&redis);
    assert_eq!(python.run("owned"), "False");
    let lock = brisk(redis.url()).await.set_nx_mutex("x");
    let guard = lock.lock().await.unwrap();
    assert_eq!(python.run("try"), "False");
    python.begin("acquire");
    throughout(PAST_A_LEASE, "the hold lasts", async || {
        guard.check().is_ok()
    })
    .await;
    guard.unlock().await.unwrap();
    assert_eq!(python.outcome(), "True");
    assert_fails!(lock.try_lock().await, Busy);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn we_wait_for_a_hold_of_redis_py() {
    let (redis, a, _) = two_clients().await;
    let mut python = Python::start(&redis);
    assert_eq!(python.run("try"), "True");
    let token: String = redis.query(&["GET", "x"]).await;
    assert_eq!(
        a.set_nx_mutex("x").inspect().await.unwrap().holders[0].owner,
        token
    );
    let waiter = Waiter::blocked(a.set_nx_mutex("x").lock()).await;
    assert_eq!(python.run("extend"), "True");
    assert_eq!(python.run("release"), "None");
    waiter.wins_promptly().await.unlock().await.unwrap();
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stale_release_on_either_side_spares_the_others_hold() {
    let (redis, a, _) = two_clients().await;
    let (mut python, lock) = (Python::start(&redis), a.set_nx_mutex("x"));
    let stale = lock.lock().await.unwrap();
    redis.run(&["DEL", "x"]).await;
    assert_eq!(python.run("try"), "True");
    assert_fails!(stale.unlock().await, Lost);
    assert_eq!(python.run("owned"), "True");

    assert!(lock.force_unlock().await.unwrap());
    let guard = lock.try_lock().await.unwrap();
    assert_eq!(python.run("release"), "LockNotOwnedError");
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn the_prefix_of_another_library_hides_no_empty_name() {
    let (_, client, _) = two_clients_in_memory().await;
    for lock in [
        client.shedlock_mutex(""),
        client.spring_registry_mutex("shop", ""),
    ] {
        assert_fails!(lock.try_lock().await, InvalidInput);
    }
}
