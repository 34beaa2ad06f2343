//! The command and its process group, from their start until the last of them has ended.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::time::Duration;

use nix::sys::signal::Signal;
use redisson_locks::Guard;
use rustix::process::{WaitOptions, WaitStatus, wait};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::group::Group;
use super::helpers::{self, Undertaker};
use super::signals::{self, Signals};
use super::terminal::Terminal;
use crate::failure::{Failure, status};
use crate::output;

const REPORT_HEAD_START: Duration = Duration::from_millis(100);

/// No signal says that a group has ended.
const GROUP_POLL: Duration = Duration::from_millis(10);
/// What outlasts this after KILL is another user's, or stuck in the kernel.
const KILL_PATIENCE: Duration = Duration::from_secs(5);
/// An orphaned rlock cannot be suspended, so its command would ask for the terminal at full speed.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(100);

/// How the command ended.
pub struct Ending {
    pub status: u8,
    pub signal: Option<i32>,
    /// Whether it died of a Ctrl-C that rlock's caller has missed, because the terminal was lent.
    pub interrupts_caller: bool,
}

pub struct Job {
    group: Group,
    terminal: Terminal,
    /// Whether the command gets the terminal whenever rlock has it.
    is_interactive: bool,
    was_sent_interrupt: bool,
    signals: Signals,
    children: unix::Signal,
    undertaker: Undertaker,
}

impl Job {
    /// Everything but the command's start.
    pub fn prepare(
        command: &[OsString],
        token: Option<u64>,
        signals: Signals,
    ) -> Result<Self, Failure> {
        let prepare = || -> io::Result<Self> {
            // A process that nobody reaps stays in its group, and a container's init may never do it.
            #[cfg(target_os = "linux")]
            nix::sys::prctl::set_child_subreaper(true)?;
            let children = unix::signal(SignalKind::child())?;
            let group = helpers::spawn_starter(command, token)?;
            Ok(Self {
                undertaker: Undertaker::spawn(group)?,
                group,
                terminal: Terminal::open(group),
                // In a pipeline, a pager may need the terminal more. The command can still ask.
                is_interactive: io::stdin().is_terminal() && io::stdout().is_terminal(),
                was_sent_interrupt: false,
                signals,
                children,
            })
        };
        prepare().map_err(Failure::system("start the command"))
    }

    /// `None` if the lock was lost, which has then been reported.
    pub async fn run(mut self, guard: &Guard, grace: Duration) -> Option<Ending> {
        let ending = guard.run_until_lost(self.supervise(guard)).await;
        let ending = ending.and_then(|ending| ending);
        let mut report = ending
            .as_ref()
            .err()
            .cloned()
            .map(|loss| tokio::task::spawn_blocking(|| output::warn(loss)));
        // The cause should come before whatever the command prints as it ends, but a standard error
        // that is stalled must not keep the command running.
        if let Some(writing) = &mut report
            && tokio::time::timeout(REPORT_HEAD_START, writing)
                .await
                .is_ok()
        {
            report = None;
        }
        self.end_group(grace).await;
        self.terminal.take_back();
        self.undertaker.dismiss();
        if let Some(writing) = report {
            let _ = writing.await;
        }
        ending.ok()
    }

    async fn supervise(&mut self, guard: &Guard) -> redisson_locks::Result<Ending> {
        // The first stop is the starter's.
        let mut change = next_change(self.group, &mut self.children).await;
        if change.stopped() {
            self.resume(guard)?;
        }
        while change.stopped() {
            tokio::select! {
                signal = self.signals.next() => self.on_signal(signal, guard)?,
                next = next_change(self.group, &mut self.children) => {
                    change = next;
                    if let Some(signal) = change.stopping_signal() {
                        self.on_stop(signal).await;
                    }
                }
            }
        }
        let signal = change.terminating_signal();
        let code = change.exit_status().and_then(|code| code.try_into().ok());
        Ok(Ending {
            status: signal
                .map(status::killed_by)
                .or(code)
                .unwrap_or(status::SYSTEM),
            signal,
            interrupts_caller: signal == Some(Signal::SIGINT as i32)
                && !self.was_sent_interrupt
                && self.terminal.is_lent(),
        })
    }

    fn on_signal(&mut self, signal: Signal, guard: &Guard) -> redisson_locks::Result<()> {
        match signal {
            Signal::SIGTSTP => {
                // Nothing renews the lock while rlock is stopped, so nothing may go on working.
                self.group.send(Signal::SIGSTOP);
                self.terminal.take_back();
                signals::suffer(signal);
                return self.resume(guard);
            }
            // Another process of rlock's pipeline wants the terminal.
            Signal::SIGTTIN | Signal::SIGTTOU => {
                if self.terminal.is_lent() {
                    self.terminal.take_back();
                    signals::send_to_own_group(Signal::SIGCONT);
                }
            }
            _ => {
                self.was_sent_interrupt |= signal == Signal::SIGINT;
                self.group.send(signal);
            }
        }
        Ok(())
    }

    /// A stop that has nothing to do with the terminal, such as a debugger's, changes nothing.
    async fn on_stop(&mut self, signal: i32) {
        let wants_terminal = self.terminal.exists()
            && matches!(signal.try_into(), Ok(Signal::SIGTTIN | Signal::SIGTTOU));
        if wants_terminal {
            self.is_interactive = true;
            self.terminal.lend();
            if self.terminal.is_lent() {
                return self.group.send(Signal::SIGCONT);
            }
            sleep(BACKGROUND_PAUSE).await;
        }
        if wants_terminal || self.terminal.is_lent() {
            // The shell watches rlock's group, which includes rlock: `on_signal` does the rest.
            signals::send_to_own_group(Signal::SIGTSTP);
        }
    }

    fn resume(&self, guard: &Guard) -> redisson_locks::Result<()> {
        guard.check()?;
        if self.is_interactive {
            self.terminal.lend();
        }
        self.group.send(Signal::SIGCONT);
        Ok(())
    }

    /// Leaves nothing that could go on working without the lock.
    async fn end_group(&self, grace: Duration) {
        let ended = async || {
            loop {
                reap(self.group);
                if !self.group.has_members() {
                    return;
                }
                sleep(GROUP_POLL).await;
            }
        };
        self.group.send(Signal::SIGTERM);
        self.group.send(Signal::SIGCONT);
        if timeout(grace, ended()).await.is_ok() {
            return;
        }
        self.group.send(Signal::SIGKILL);
        if timeout(KILL_PATIENCE, ended()).await.is_err() {
            output::warn(format_args!("process group {} survived KILL", self.group.0));
        }
    }
}

/// Waits until the group's leader stops or ends.
async fn next_change(group: Group, children: &mut unix::Signal) -> WaitStatus {
    loop {
        if let Some(change) = reap(group) {
            return change;
        }
        children.recv().await;
    }
}

/// Collects every child that has news, adopted ones included, and returns the leader's latest.
fn reap(group: Group) -> Option<WaitStatus> {
    let changes = std::iter::from_fn(|| wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()?);
    changes
        .filter(|(child, _)| child.as_raw_nonzero().get() == group.0.as_raw())
        .last()
        .map(|(_, change)| change)
}
