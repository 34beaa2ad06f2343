//! A process group.

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// Named by the id of the process that began it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Group(pub Pid);

impl Group {
    /// A group that has ended, or whose processes are all another user's, is left as it is.
    pub fn send(self, signal: Signal) {
        let _ = killpg(self.0, signal);
    }

    pub fn has_members(self) -> bool {
        killpg(self.0, None) != Err(Errno::ESRCH)
    }
}
