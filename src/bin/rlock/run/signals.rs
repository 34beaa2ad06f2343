//! The signals that would end or stop rlock, and leave its command running without a watchdog.
//!
//! They are blocked and waited for. A handler would undo what rlock's caller has set to be ignored,
//! as `nohup` does, for the command too.

use nix::sys::signal::{SigSet, Signal, killpg, raise};
use nix::unistd::getpgrp;
use tokio::sync::mpsc;

use crate::failure::Failure;

const FATAL: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];
const STOPPING: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

pub struct Signals(mpsc::UnboundedReceiver<Signal>);

impl Signals {
    /// Must come before any other thread is started, so that they all inherit the mask.
    pub fn catch() -> Result<Self, Failure> {
        let caught = caught();
        caught
            .thread_block()
            .map_err(Failure::system("block signals"))?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let listen = move || {
            while caught
                .wait()
                .is_ok_and(|signal| sender.send(signal).is_ok())
            {}
        };
        std::thread::Builder::new()
            .spawn(listen)
            .map_err(Failure::system("start a thread"))?;
        Ok(Self(receiver))
    }

    pub async fn next(&mut self) -> Signal {
        match self.0.recv().await {
            Some(signal) => signal,
            None => std::future::pending().await,
        }
    }

    /// Lets the signals that only stop a process do so meanwhile.
    pub async fn next_fatal(&mut self) -> Signal {
        loop {
            match self.next().await {
                signal if FATAL.contains(&signal) => return signal,
                signal => suffer(signal),
            }
        }
    }
}

pub fn caught() -> SigSet {
    FATAL.into_iter().chain(STOPPING).collect()
}

/// Lets `signal` do to rlock what it would have done uncaught: end it, stop it or nothing.
pub fn suffer(signal: Signal) {
    let only = SigSet::from(signal);
    // These fail only for a signal that does not exist.
    let _ = (raise(signal), only.thread_unblock(), only.thread_block());
}

/// Passes on what the terminal would have sent to rlock's script or pipeline, had it not been lent.
pub fn send_to_own_group(signal: Signal) {
    let _ = killpg(getpgrp(), signal);
}
