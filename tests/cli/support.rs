//! Starts `rlock`, and watches it and the processes under it.

use std::ffi::OsStr;
use std::process::{ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use testkit::{PATIENCE, eventually, within};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

pub const RLOCK: &str = env!("CARGO_BIN_EXE_rlock");
pub const OWNER: &str = "0c3f3d52-7a53-4b0e-9d0c-5a1f6e2b8c41:7";
pub const BUSY: i32 = 75;
pub const LOST: i32 = 76;
pub const INVALID: i32 = 64;
pub const REDIS_FAILED: i32 = 69;

/// Prints its process id, and then runs until its input has a line.
pub const WAITS: &str = "echo $$; read _";

/// A command whose `REDIS_URL` is `url`, and which ignores no signal just because the tests do.
pub fn command(url: &str) -> Command {
    let mut command = Command::new("env");
    command
        .arg("--default-signal")
        .env("REDIS_URL", url)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    command
}

pub fn rlock(url: &str, arguments: &[impl AsRef<OsStr>]) -> Running {
    Running::start(command(url).arg(RLOCK).args(arguments))
}

/// `rlock run OPTIONS job -- sh -c SCRIPT`.
pub fn run_job(url: &str, options: &[&str], script: &str) -> Running {
    let arguments = [&["run"], options, &["job", "--", "sh", "-c", script]];
    rlock(url, &arguments.concat())
}

/// What a successful `rlock ARGUMENTS --json` prints.
pub async fn json(url: &str, arguments: &[&str]) -> Value {
    let finished = rlock(url, &[arguments, &["--json"]].concat());
    serde_json::from_str(&finished.exits(0).await.stdout).unwrap()
}

pub fn names(locks: &Value) -> Vec<&str> {
    let locks = locks.as_array().unwrap().iter();
    locks.map(|lock| lock["name"].as_str().unwrap()).collect()
}

pub fn channel(name: &str) -> String {
    format!("redisson_lock__channel:{{{name}}}")
}

pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { child, stdout }
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.id(), signal).unwrap();
    }

    pub async fn send(&mut self, input: &str) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(input.as_bytes()).await.unwrap();
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        let read = within(PATIENCE, "a line", self.stdout.read_line(&mut line)).await;
        assert_ne!(read.unwrap(), 0, "the output has ended");
        line.trim_end().into()
    }

    pub async fn printed_id(&mut self) -> Pid {
        Pid::from_raw(self.line().await.parse().unwrap())
    }

    /// Waits for the exit, and until nothing has the output open. The input stays open meanwhile.
    pub async fn finish(mut self) -> Finished {
        let _stdin = self.child.stdin.take();
        let mut stdout = String::new();
        let (read, output) = within(PATIENCE, "rlock ends", async {
            let read = self.stdout.read_to_string(&mut stdout);
            tokio::join!(read, self.child.wait_with_output())
        })
        .await;
        read.unwrap();
        let output = output.unwrap();
        Finished {
            status: output.status,
            stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub async fn exits(self, code: i32) -> Finished {
        let finished = self.finish().await;
        assert_eq!(finished.status.code(), Some(code), "{finished:?}");
        finished
    }

    /// Expects a failure whose message names `cause`.
    pub async fn fails(self, code: i32, cause: &str) -> Finished {
        let finished = self.exits(code).await;
        assert!(finished.stderr.contains(cause), "{finished:?}");
        finished
    }

    /// Lets a command that [`WAITS`] end.
    pub async fn let_go(mut self) {
        self.send("\n").await;
        self.exits(0).await;
    }
}

fn state(process: Pid) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

pub fn is_alive(process: Pid) -> bool {
    !matches!(state(process), None | Some('Z' | 'X'))
}

pub async fn dies(process: Pid) {
    eventually("the process dies", async || !is_alive(process)).await;
}

pub async fn stops(process: Pid) {
    eventually("the process stops", async || state(process) == Some('T')).await;
}

pub fn children(parent: Pid) -> Vec<Pid> {
    let is_child = |id: &i32| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status"));
        status.is_ok_and(|status| status.contains(&format!("\nPPid:\t{parent}\n")))
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(is_child).map(Pid::from_raw).collect()
}
