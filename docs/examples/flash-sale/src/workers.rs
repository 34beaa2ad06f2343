//! The shop's processes, seen from the program that starts them.
//!
//! A worker, Rust or Java, reads requests from its standard input and ends when that closes:
//!
//! | Request           | Answer, in any order                              |
//! |-------------------|---------------------------------------------------|
//! | `open <strategy>` | `ready`                                           |
//! | `click <user>`    | `ordered`, `refused <reason>` or `failed <cause>` |

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::select_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::strategy::Strategy;

pub enum Answer {
    Ordered,
    Refused(String),
}

pub struct Worker {
    name: String,
    process: Child,
    requests: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    pub fn start(command: impl Into<Command>, name: String, args: &[OsString]) -> Result<Self> {
        let mut process = command
            .into()
            .arg(&name)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Self {
            name,
            requests: process.stdin.take().context("no standard input")?,
            answers: BufReader::new(process.stdout.take().context("no standard output")?).lines(),
            process,
        })
    }

    pub async fn open(&mut self, strategy: Strategy) -> Result<()> {
        self.send(format!("open {strategy}\n")).await?;
        let line = self.receive().await?;
        ensure!(line == "ready", "{}: {line}", self.name);
        Ok(())
    }

    pub async fn click(&mut self, user: u32) -> Result<()> {
        self.send(format!("click {user}\n")).await
    }

    pub async fn stop(mut self) -> Result<()> {
        drop(self.requests);
        let status = self.process.wait().await?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    /// Cancel safe, as `next_answer` needs.
    async fn answer(&mut self) -> Result<Answer> {
        let line = self.receive().await?;
        match line.strip_prefix("refused ") {
            Some(reason) => Ok(Answer::Refused(reason.to_owned())),
            None if line == "ordered" => Ok(Answer::Ordered),
            None => bail!("{}: {line}", self.name),
        }
    }

    async fn send(&mut self, request: String) -> Result<()> {
        let sent = self.requests.write_all(request.as_bytes()).await;
        sent.with_context(|| format!("{} ended early", self.name))
    }

    async fn receive(&mut self) -> Result<String> {
        let line = self.answers.next_line().await?;
        line.with_context(|| format!("{} ended early", self.name))
    }
}

/// The next answer from any of `workers`. A failed click is an error.
pub async fn next_answer(workers: &mut [Worker]) -> Result<Answer> {
    select_all(workers.iter_mut().map(|worker| Box::pin(worker.answer())))
        .await
        .0
}
