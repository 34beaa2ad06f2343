//! Lends the terminal to the command. Only the foreground process group may read from it.

use std::fs::File;

use nix::unistd::{getpgrp, tcgetpgrp, tcsetpgrp};

use super::group::Group;

/// The controlling terminal. Without one, nobody has it and nothing is lent.
pub struct Terminal {
    device: Option<File>,
    borrower: Group,
}

impl Terminal {
    pub fn open(borrower: Group) -> Self {
        Self {
            device: File::open("/dev/tty").ok(),
            borrower,
        }
    }

    pub fn exists(&self) -> bool {
        self.device.is_some()
    }

    pub fn is_lent(&self) -> bool {
        self.foreground() == Some(self.borrower)
    }

    /// Does nothing while rlock is in the background.
    pub fn lend(&self) {
        if self.foreground() == Some(Group(getpgrp())) {
            self.give_to(self.borrower);
        }
    }

    /// The command may have passed it on to a group that has ended. Any other belongs to the shell.
    pub fn take_back(&self) {
        let is_ours = |group: Group| group == self.borrower || !group.has_members();
        if self.foreground().is_some_and(is_ours) {
            self.give_to(Group(getpgrp()));
        }
    }

    fn foreground(&self) -> Option<Group> {
        tcgetpgrp(self.device.as_ref()?).ok().map(Group)
    }

    fn give_to(&self, group: Group) {
        if let Some(device) = &self.device {
            // It fails only if the terminal has hung up or the group has ended.
            let _ = tcsetpgrp(device, group.0);
        }
    }
}
