//! The command line's grammar.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use redisson_locks::ReplicaAck;

use crate::failure::{Failure, status};
use crate::kind::Kind;

const RUN_NOTES: &str = "\
A DURATION is a number of seconds, or has units: 0.5, 500ms, 90s, 1h30m.
With --kind fenced, the command finds its token in RLOCK_FENCING_TOKEN.

Exit status: the command's, or 128 plus the signal that killed it. Otherwise:
   64  invalid input
   69  Redis failed
   71  the operating system failed
   75  the lock is busy
   76  the lock was lost
  126  the command cannot be run
  127  the command was not found";

const DOCTOR_NOTES: &str = "\
Exit status: 0, also with warnings. Otherwise:
   64  invalid input
   69  locks cannot be taken
   78  locks can be evicted, or a failover can give one a second holder";

/// Runs commands under Redis locks that are shared with Java Redisson, and inspects those locks
#[derive(Parser)]
#[command(name = "rlock", version)]
pub struct Cli {
    #[command(flatten)]
    pub target: Target,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Hold a lock while a command runs
    #[command(after_help = RUN_NOTES)]
    Run(Run),
    /// Show a lock's holders, their counts and the time left
    Show {
        /// The lock's name
        name: String,
        #[command(flatten)]
        options: ShowOptions,
    },
    /// List the locks that are held
    List {
        /// A Redis glob, such as 'order:*'
        #[arg(default_value = "*")]
        pattern: String,
        #[command(flatten)]
        options: ShowOptions,
    },
    /// Free a lock whoever holds it, and wake its waiters
    Unlock {
        /// The lock's name
        name: String,
        /// Accept that the holder may go on working without the lock
        #[arg(long, required = true)]
        force: bool,
        #[command(flatten)]
        options: AdminOptions,
    },
    /// Check a deployment, and say what to change
    #[command(after_help = DOCTOR_NOTES)]
    Doctor(Doctor),
    /// Print a completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Run {
    /// The lock's name
    pub name: String,
    /// The program and its arguments, which no shell reads
    #[arg(last = true, required = true, value_hint = ValueHint::CommandName)]
    pub command: Vec<OsString>,
    /// Give up after this long; 0 is one attempt [default: no limit]
    #[arg(short, long, value_name = "DURATION", value_parser = duration)]
    pub wait: Option<Duration>,
    /// Keep the lock this long after its grant, even if the command ends sooner; implies --wait 0
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub hold_at_least: Option<Duration>,
    /// The time between TERM and KILL, when the command's process group has to end
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5s")]
    pub grace: Duration,
    /// How long the lock outlives an rlock that is killed or cut off [default: 30s, or --config's]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub watchdog_timeout: Option<Duration>,
    /// The exit status for a busy lock; with 0, nothing is printed either
    #[arg(short = 'E', long, value_name = "STATUS", default_value_t = status::BUSY)]
    pub busy_status: u8,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct ShowOptions {
    /// Add the holders' names and the waiters to the table
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub admin: AdminOptions,
}

#[derive(Args)]
pub struct Doctor {
    /// Begin the doctor's own lock names with this, for a user whose ACL rules allow only a prefix
    #[arg(long, value_name = "TEXT")]
    pub prefix: Option<String>,
    /// The services' `replica_ack` [default: auto under Sentinel and Cluster, or --config's]
    #[arg(long, value_name = "RULE")]
    pub replica_ack: Option<AckRule>,
    /// The services' `cluster_node_timeout`, where CONFIG GET is refused
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub cluster_node_timeout: Option<Duration>,
    #[command(flatten)]
    pub admin: AdminOptions,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum AckRule {
    Auto,
    Off,
}

impl From<AckRule> for ReplicaAck {
    fn from(rule: AckRule) -> Self {
        match rule {
            AckRule::Auto => Self::Auto,
            AckRule::Off => Self::Off,
        }
    }
}

#[derive(Args)]
pub struct AdminOptions {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub target: Target,
}

// Not `global`: clap would let a --url after the subcommand hide one before it, and a MultiLock
// would silently lose a master.
#[derive(Args)]
pub struct Target {
    /// The Redis deployment; several make a MultiLock [default: REDIS_URL, then localhost:6379]
    #[arg(long = "url", value_name = "URL", value_hint = ValueHint::Url)]
    pub urls: Vec<String>,
    /// Redisson's YAML, or a Spring Boot file or folder, in place of --url; several make a MultiLock
    #[arg(long = "config", value_name = "FILE")]
    pub configs: Vec<PathBuf>,
    /// The Spring profiles of --config, with commas [default: SPRING_PROFILES_ACTIVE, then the file's]
    #[arg(long, value_name = "NAMES")]
    pub profiles: Option<String>,
    /// The ACL user, in place of the URL's or the config's
    #[arg(long, value_name = "NAME")]
    pub username: Option<String>,
    /// A file that holds the password, in place of the URL's or the config's
    #[arg(long, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    /// The kind of lock [default: reentrant for run, and otherwise whatever the key shows]
    #[arg(long)]
    pub kind: Option<Kind>,
}

impl Target {
    /// Joins the options before the subcommand with those after it.
    pub fn and(mut self, later: &Self) -> Result<Self, Failure> {
        self.urls.extend_from_slice(&later.urls);
        self.configs.extend_from_slice(&later.configs);
        if !self.urls.is_empty() && !self.configs.is_empty() {
            return Err(Failure::invalid("--url cannot be used with --config"));
        }
        self.profiles = once("--profiles", self.profiles, &later.profiles)?;
        if self.profiles.is_some() && self.configs.is_empty() {
            return Err(Failure::invalid("--profiles needs --config"));
        }
        self.username = once("--username", self.username, &later.username)?;
        self.password_file = once("--password-file", self.password_file, &later.password_file)?;
        self.kind = once("--kind", self.kind, &later.kind)?;
        Ok(self)
    }
}

fn once<T: Clone>(
    option: &str,
    earlier: Option<T>,
    later: &Option<T>,
) -> Result<Option<T>, Failure> {
    match (earlier, later) {
        (Some(_), Some(_)) => Err(Failure::invalid(format!("{option} cannot be given twice"))),
        (earlier, later) => Ok(earlier.or_else(|| later.clone())),
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => sum_of_terms(text),
    };
    duration.ok_or_else(|| "expected seconds, or a time such as 500ms, 90s or 1h30m".into())
}

/// The parser panics on a sum of exactly 2^64 seconds, so it gets one number and unit at a time.
fn sum_of_terms(text: &str) -> Option<Duration> {
    let is_one_term = |a: &u8, b: &u8| matches!(a, b'0'..=b'9' | b'.') || !b.is_ascii_digit();
    let terms = text.trim().as_bytes().chunk_by(is_one_term);
    let times = terms.map(|term| humantime::parse_duration(str::from_utf8(term).ok()?).ok());
    times.reduce(|sum, time| sum?.checked_add(time?))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_terms_of_a_duration_add_up() {
        for text in ["1h30m", " 1 hour 30 min ", "1.25h 900s", "90m0µs"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
    }
}
