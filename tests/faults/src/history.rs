//! What the workers and the nemesis record.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::plan::Fault;

/// A reading of the machine's monotonic clock, which Java's `nanoTime` reads too.
pub type Time = Duration;

pub fn now() -> Time {
    let time = clock_gettime(ClockId::Monotonic);
    time.try_into().expect("the clock is past its origin")
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    Rust,
    Java,
}

/// One grant. Its times err towards a shorter hold, so an overlap in the record is a real one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hold {
    pub worker: usize,
    pub language: Language,
    /// Unique in its process. A long hold is reported as it goes, and its last report stands.
    pub serial: u64,
    pub subject: usize,
    /// Some subjects are a series of keys, which have nothing to do with one another.
    pub instance: u64,
    /// Holds conflict if they have one of these bits in common, unless both are `shared`.
    pub parts: u64,
    pub shared: bool,
    pub token: Option<u64>,
    pub asked: Time,
    pub granted: Time,
    /// Rust: its last successful `check`. Java: until when its field is known to have been in Redis.
    pub valid_until: Time,
    /// Until when it worked in the belief that it held the lock.
    pub ended: Time,
    /// The value of the guarded counter that it read and then replaced.
    pub replaced: Option<u64>,
}

impl Hold {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.instance == other.instance
            && self.parts & other.parts != 0
            && !(self.shared && other.shared)
    }

    /// Reads a line in the form that `Display` and the Java worker write.
    pub fn parse(line: &str, worker: usize, language: Language) -> Option<Self> {
        let numbers: Option<Vec<u64>> = line.split(' ').map(|word| word.parse().ok()).collect();
        let [
            serial,
            subject,
            instance,
            parts,
            shared,
            token,
            times @ ..,
            replaced,
        ]: [u64; 11] = numbers?.try_into().ok()?;
        let [asked, granted, valid_until, ended] = times.map(Time::from_nanos);
        Some(Self {
            worker,
            language,
            serial,
            subject: subject.try_into().ok()?,
            instance,
            parts,
            shared: shared != 0,
            token: Some(token).filter(|token| *token != 0),
            asked,
            granted,
            valid_until,
            ended,
            replaced: Some(replaced).filter(|value| *value != 0),
        })
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shared, token) = (u8::from(self.shared), self.token.unwrap_or(0));
        write!(f, "{} {} {} ", self.serial, self.subject, self.instance)?;
        write!(f, "{} {shared} {token}", self.parts)?;
        for time in [self.asked, self.granted, self.valid_until, self.ended] {
            write!(f, " {}", time.as_nanos())?;
        }
        write!(f, " {}", self.replaced.unwrap_or(0))
    }
}

/// One thing that a fault did.
#[derive(Debug, Clone)]
pub struct Incident {
    /// `None` for a failover that the servers began by themselves.
    pub fault: Option<Fault>,
    pub during: Range<Time>,
    pub harm: Harm,
}

#[derive(Debug, Clone)]
pub enum Harm {
    /// The worker could not run, or could not reach Redis in time.
    Hindered { worker: usize },
    /// The master of these subjects could not serve them in time.
    Unavailable { subjects: Vec<usize> },
    /// The master died `during` this, and a key written before was gone afterwards.
    Emptied { master: usize, subjects: Vec<usize> },
    /// The master came back empty, and served so until a replica with the data replaced it.
    EmptyUntilReplaced { subjects: Vec<usize> },
    /// The master was replaced by a replica that lacked writes made `during` this.
    Unreplicated { subjects: Vec<usize> },
}
