//! The locks that the workers contend for, and their timing.

use std::time::Duration;

use clap::ValueEnum;

/// The watchdog timeout of both languages, and every fixed lease.
pub const LEASE: Duration = Duration::from_millis(750);
pub const WORKERS: usize = 3;
/// The independent masters under a MultiLock.
pub const MASTERS: usize = 3;
pub const CROWD_NAMES: u64 = 128;
pub const PERMITS: u32 = 2;
pub const GROUP_VALUES: u32 = 3;
/// Nothing gives a plain semaphore's leaked permits back, so workers move to a new one this often.
pub const GENERATION: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Topology {
    Single,
    Sentinel,
    Cluster,
    Masters,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Mutex,
    Fair,
    Fenced,
    Spin,
    NonReentrant,
    NonReentrantFair,
    ReadWrite,
    Group,
    SetNx,
    ExpirableSemaphore,
    Semaphore,
    Latch,
    All,
    Majority,
    FencedAll,
    FencedMajority,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Tempo {
    /// Held for a moment, under heavy contention.
    Brief,
    /// Held across renewals, so that every fault finds a holder.
    Long,
    /// A series of names that many tasks take at the same moment, so that requests share calls.
    Crowd,
}

#[derive(Debug, Clone, Copy)]
pub struct Subject {
    pub kind: Kind,
    pub tempo: Tempo,
}

impl Topology {
    /// A history refers to a subject by its place in this list.
    pub fn subjects(self) -> Vec<Subject> {
        let kinds = Kind::value_variants().iter().copied();
        let crowd = Subject {
            kind: Kind::Mutex,
            tempo: Tempo::Crowd,
        };
        kinds
            .filter(|kind| kind.is_multi() == (self == Self::Masters))
            .flat_map(|kind| [Tempo::Brief, Tempo::Long].map(|tempo| Subject { kind, tempo }))
            .chain((self != Self::Masters).then_some(crowd))
            .collect()
    }

    pub fn is_replicated(self) -> bool {
        matches!(self, Self::Sentinel | Self::Cluster)
    }
}

impl Kind {
    pub fn is_multi(self) -> bool {
        self.needs_every_master() || matches!(self, Self::Majority | Self::FencedMajority)
    }

    pub fn needs_every_master(self) -> bool {
        matches!(self, Self::All | Self::FencedAll)
    }

    /// How many conflicting holds may be valid at once.
    pub fn capacity(self) -> usize {
        match self {
            Self::Semaphore | Self::ExpirableSemaphore => PERMITS as usize,
            _ => 1,
        }
    }

    /// Without a lease there is no renewal, at which a holder would learn of a loss.
    pub fn has_lease(self) -> bool {
        !matches!(self, Self::Semaphore | Self::Latch)
    }

    /// Redisson has no SET NX lock. Its changes to a plain count have no owner, so a history could
    /// not tell one that Redisson repeated from one that Rust did.
    pub fn runs_in_java(self) -> bool {
        self.has_lease() && self != Self::SetNx
    }
}

impl Subject {
    pub fn name(self) -> String {
        format!("{}:{}", spelled(self.kind), spelled(self.tempo))
    }

    /// One of a series, all of which are in the subject's cluster slot.
    pub fn instance_name(self, instance: u64) -> String {
        format!("{{{}}}:{instance}", self.name())
    }
}

/// As on the command line.
pub fn spelled(value: impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no variant is skipped");
    value.get_name().into()
}

/// Servers accept any password, so this one only tells the relays whose connection it is.
pub fn password(worker: usize) -> String {
    format!("worker-{worker}")
}
