//! Two more roles of this program, which see to it that the command never outlives rlock.
//!
//! The *starter* leads a new process group, stops itself, and becomes the command when it is
//! continued. Meanwhile rlock starts the *undertaker*, which kills that group if rlock's end of a
//! pipe closes without a word. So the command is never unguarded, and it leads its group, which
//! keeps `timeout` and the like from moving to one of their own.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Child, Command, Stdio};

use nix::sys::signal::{SigSet, Signal, raise};
use nix::unistd::Pid;

use super::group::Group;
use super::signals;
use crate::failure::{Failure, status};

// Not subcommands, since clap's completions offer even hidden ones.
const STARTER: &str = "--as-starter";
const UNDERTAKER: &str = "--as-undertaker";
const TOKEN_VARIABLE: &str = "RLOCK_FENCING_TOKEN";

/// Plays the role that the arguments ask for, if they ask for one.
pub fn as_helper(arguments: &[OsString]) -> Option<Result<u8, Failure>> {
    let [_, role, id, command @ ..] = arguments else {
        return None;
    };
    let id: i32 = id.to_str()?.parse().ok()?;
    match (role.to_str()?, command) {
        (STARTER, [program, arguments @ ..]) => Some(become_command(id, program, arguments)),
        // To `kill`, smaller numbers mean more than one group.
        (UNDERTAKER, []) if id > 1 => Some(keep_watch(Group(Pid::from_raw(id)))),
        _ => None,
    }
}

/// The group of a starter that is about to stop.
pub fn spawn_starter(command: &[OsString], token: Option<u64>) -> io::Result<Group> {
    let mut starter = helper(STARTER)?;
    starter.arg(process::id().to_string()).args(command);
    match token {
        Some(token) => starter.env(TOKEN_VARIABLE, token.to_string()),
        // An outer rlock's token is not this lock's.
        None => starter.env_remove(TOKEN_VARIABLE),
    };
    let id = starter.spawn()?.id();
    Ok(Group(Pid::from_raw(id.cast_signed())))
}

/// Dropping it kills the group.
pub struct Undertaker(Child);

impl Undertaker {
    pub fn spawn(group: Group) -> io::Result<Self> {
        let mut undertaker = helper(UNDERTAKER)?;
        undertaker
            .arg(group.0.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        undertaker.spawn().map(Self)
    }

    /// For when the group has ended, and its id may become another's.
    pub fn dismiss(mut self) {
        // Both fail only if it is gone already.
        let _ = self.0.stdin.take().map(|mut pipe| pipe.write_all(b"."));
        let _ = self.0.wait();
    }
}

/// In a group of its own, which a signal to rlock's group does not reach.
fn helper(role: &str) -> io::Result<Command> {
    let mut helper = Command::new(match cfg!(target_os = "linux") {
        // This still leads to the program if an upgrade has replaced its file during the wait.
        true => "/proc/self/exe".into(),
        false => std::env::current_exe()?,
    });
    helper.arg0("rlock").arg(role).process_group(0);
    Ok(helper)
}

fn become_command(rlock: i32, program: &OsString, arguments: &[OsString]) -> Result<u8, Failure> {
    // This holds even if the undertaker is killed together with rlock.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)
        .map_err(Failure::system("tie the command to rlock"))?;
    let is_orphan = || parent_id().cast_signed() != rlock;
    if is_orphan() || raise(Signal::SIGSTOP).is_err() || is_orphan() {
        return Ok(status::SYSTEM);
    }
    signals::caught()
        .thread_unblock()
        .map_err(Failure::system("unblock signals"))?;

    let error = Command::new(program).args(arguments).exec();
    Err(Failure {
        status: match error.kind() {
            ErrorKind::NotFound => status::NOT_FOUND,
            _ => status::CANNOT_RUN,
        },
        message: format!("cannot run {program:?}: {error}"),
    })
}

fn keep_watch(group: Group) -> Result<u8, Failure> {
    // A service manager sends TERM to every process, and may have to kill rlock later.
    let _ = SigSet::all().thread_block();
    if io::stdin().read_exact(&mut [0]).is_err() {
        group.send(Signal::SIGKILL);
    }
    Ok(status::SUCCESS)
}
