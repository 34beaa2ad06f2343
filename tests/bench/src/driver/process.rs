use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use testkit::{MavenProject, Process};

use super::Options;
use crate::kind::Kind;

/// Who can take part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Contender {
    Ours,
    Redisson,
    Rslock,
    /// The floor's commands, sent through fred.
    Fred,
    Floor,
    /// No lock, which must fail the check of exclusion.
    #[value(hide = true)]
    Unlocked,
}

impl Contender {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Ours => "redisson-locks",
            Self::Redisson => "Redisson",
            Self::Rslock => "rslock",
            Self::Fred => "Bare fred",
            Self::Floor => "Floor",
            Self::Unlocked => "No lock",
        }
    }

    /// A floor only sends what holders would.
    pub(super) fn is_floor(self) -> bool {
        matches!(self, Self::Fred | Self::Floor)
    }

    pub(super) fn has(self, kind: Kind) -> bool {
        self != Self::Rslock || matches!(kind, Kind::Mutex | Kind::Multi | Kind::Apart)
    }

    pub(super) fn time_to_warm_up(self, options: &Options) -> Duration {
        match self {
            Self::Redisson => options.round() * 16,
            _ => options.round() / 4,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Speed,
    Memory,
}

/// A worker process.
pub(super) struct Worker {
    contender: Contender,
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
    _process: Process,
}

impl Worker {
    pub(super) fn start(
        contender: Contender,
        purpose: Purpose,
        lease: Duration,
        urls: &[String],
    ) -> Result<Self> {
        let driver = std::env::current_exe()?;
        let mut command = match (contender, purpose) {
            (Contender::Redisson, _) => {
                MavenProject::build("tests/bench/java", &[])?.java_at_full_speed("bench.Worker")
            }
            (_, Purpose::Speed) => Command::new(driver),
            (_, Purpose::Memory) => Command::new(driver.with_file_name("counting-worker")),
        };
        if contender != Contender::Redisson {
            command
                .args(matches!(purpose, Purpose::Speed).then_some("worker"))
                .arg(format!("{contender:?}").to_lowercase());
        }
        command
            .arg(lease.as_millis().to_string())
            .args(urls)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command)?;
        let commands = process.child().stdin.take().context("no standard input")?;
        let answers = BufReader::new(
            process
                .child()
                .stdout
                .take()
                .context("no standard output")?,
        );
        Ok(Self {
            contender,
            commands,
            answers,
            _process: process,
        })
    }

    pub(super) fn has_holders(&self) -> bool {
        !self.contender.is_floor()
    }

    pub(super) fn send(&mut self, command: &str) -> Result<()> {
        Ok(self.commands.write_all(format!("{command}\n").as_bytes())?)
    }

    /// The first `N` numbers of the next answer.
    pub(super) fn answer<const N: usize>(&mut self) -> Result<[f64; N]> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "a worker has ended");
        let numbers = line
            .split_whitespace()
            .take(N)
            .map(str::parse)
            .collect::<Result<Vec<f64>, _>>()?;
        numbers
            .try_into()
            .ok()
            .with_context(|| format!("a worker answered {line:?}"))
    }

    pub(super) fn ask<const N: usize>(&mut self, command: &str) -> Result<[f64; N]> {
        self.send(command)?;
        self.answer()
    }
}
