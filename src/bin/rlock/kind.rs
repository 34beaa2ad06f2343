//! The kinds of lock that `--kind` names.

use redisson_locks::{Access, Client, Lock};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    #[default]
    Reentrant,
    Fair,
    Fenced,
    Spin,
    NonReentrant,
    NonReentrantFair,
    Read,
    Write,
    SetNx,
}

impl Kind {
    pub fn lock(self, client: &Client, name: &str) -> Lock {
        match self {
            Self::Reentrant => client.mutex(name),
            Self::Fair => client.fair_mutex(name),
            Self::Fenced => client.fenced_mutex(name),
            Self::Spin => client.spin_mutex(name),
            Self::NonReentrant => client.non_reentrant_mutex(name),
            Self::NonReentrantFair => client.non_reentrant_fair_mutex(name),
            Self::Read => client.rw_lock(name).reader(),
            Self::Write => client.rw_lock(name).writer(),
            Self::SetNx => client.set_nx_mutex(name),
        }
    }

    pub fn access(self) -> Access {
        match self {
            Self::Read => Access::Read,
            Self::Write => Access::Write,
            _ => Access::Exclusive,
        }
    }
}
