//! What a seed decides before the run starts.

use std::time::Duration;

use fastrand::Rng;

use crate::ms;

/// The permits of a semaphore, and the count of a latch.
pub const COUNT: u32 = 3;

#[derive(Debug)]
pub struct Plan {
    pub servers: usize,
    pub processes: usize,
    /// Of each process.
    pub workers: usize,
    /// Of each worker.
    pub turns: usize,
    pub names: Vec<Name>,
    /// `None` leaves every setting at its default.
    pub timeouts: Option<Timeouts>,
    /// The longest that a packet takes when nothing is wrong.
    pub latency: Duration,
    pub features: Features,
    pub faults: Faults,
}

#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    pub watchdog: Duration,
    pub response: Duration,
    pub fair_wait: Duration,
}

#[derive(Debug)]
pub struct Name {
    pub key: &'static str,
    pub kind: Kind,
    /// `None` is a name on every server, which only a MultiLock takes.
    pub server: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Mutex,
    Fair,
    Fenced,
    Spin,
    NonReentrant,
    NonReentrantFair,
    SetNx,
    Group,
    ReadWrite,
    ExpirableSemaphore,
    Semaphore,
    Latch,
}

/// A run leaves out many of these, so that the rest meet each other more often.
#[derive(Debug)]
pub struct Features {
    pub owners: bool,
    pub fixed_leases: bool,
    pub minimum_holds: bool,
    pub long_holds: bool,
    pub leaving: bool,
    pub drops: bool,
    pub closes: bool,
    pub slow_polls: bool,
    /// What the workers do most, and the only call that a close interrupts. Otherwise most closes
    /// would come before anything is held.
    pub focus: Option<Action>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Take,
    Reenter,
    TakeAgain,
    Extend,
    Work,
    Unlock,
    /// A request that takes nothing.
    Ask,
}

#[derive(Debug)]
pub struct Faults {
    pub last_for: Duration,
    /// One packet in this many is late, is lost or breaks its connection.
    pub bad_packets: Option<u32>,
    /// Whether a bad packet that is a script call is refused instead.
    pub refusals: bool,
    pub cuts: usize,
    pub restarts: usize,
}

impl Kind {
    pub const ALL: [Self; 12] = [
        Self::Mutex,
        Self::Fair,
        Self::Fenced,
        Self::Spin,
        Self::NonReentrant,
        Self::NonReentrantFair,
        Self::SetNx,
        Self::Group,
        Self::ReadWrite,
        Self::ExpirableSemaphore,
        Self::Semaphore,
        Self::Latch,
    ];

    pub fn is_lock(self) -> bool {
        !matches!(
            self,
            Self::ExpirableSemaphore | Self::Semaphore | Self::Latch
        )
    }

    pub fn is_reentrant(self) -> bool {
        self.is_lock() && !matches!(self, Self::NonReentrant | Self::NonReentrantFair)
    }

    pub fn has_minimum_hold(self) -> bool {
        self.is_lock() && !matches!(self, Self::Group | Self::ReadWrite)
    }
}

impl Plan {
    pub fn draw(rng: &mut Rng) -> Self {
        let servers = pick(rng, [1, 1, 1, 1, 2, 2, 3, 3, 3, 3, 5]);
        let names = ["x", "y"][..pick(rng, [1, 1, 2])].iter().map(|key| {
            let kind = match rng.u8(..4) {
                0 => pick(rng, [Kind::Mutex, Kind::Fenced]),
                _ => pick(rng, Kind::ALL),
            };
            let is_everywhere = kind.is_lock() && servers > 1 && rng.u8(..5) > 0;
            let server = (!is_everywhere).then(|| rng.usize(..servers));
            Name { key, kind, server }
        });
        let names = names.collect();
        let timeouts = (rng.u8(..6) > 0).then(|| Timeouts {
            watchdog: ms(pick(rng, [600, 1500, 4000])),
            response: ms(pick(rng, [200, 500, 1000])),
            fair_wait: ms(pick(rng, [1000, 6000])),
        });
        let has_faults = rng.bool();
        let faults = Faults {
            last_for: ms(pick(rng, [100, 400, 2000, 6000])),
            bad_packets: (has_faults && rng.u8(..3) > 0).then(|| pick(rng, [8, 25, 80])),
            refusals: rng.u8(..4) == 0,
            cuts: usize::from(has_faults) * pick(rng, [0, 0, 1, 3]),
            restarts: usize::from(has_faults) * pick(rng, [0, 0, 0, 1, 1, 3]),
        };
        Self {
            servers,
            processes: rng.usize(2..=3),
            workers: rng.usize(1..=if servers > 2 { 2 } else { 3 }),
            turns: rng.usize(1..=if servers > 2 { 2 } else { 3 }),
            names,
            timeouts,
            latency: ms(pick(rng, [1, 1, 3, 10])),
            features: Features {
                owners: rng.bool(),
                fixed_leases: rng.u8(..3) == 0,
                minimum_holds: rng.u8(..5) == 0,
                long_holds: rng.u8(..3) == 0,
                leaving: rng.u8(..10) == 0,
                drops: rng.u8(..3) > 0,
                closes: rng.bool(),
                slow_polls: rng.bool(),
                focus: rng.bool().then(|| {
                    use Action::*;
                    pick(rng, [Reenter, TakeAgain, Extend, Unlock, Ask])
                }),
            },
            faults,
        }
    }

    pub fn watchdog(&self) -> Duration {
        self.timeouts
            .map_or(ms(30_000), |timeouts| timeouts.watchdog)
    }

    pub fn response_timeout(&self) -> Duration {
        self.timeouts.map_or(ms(3000), |timeouts| timeouts.response)
    }

    /// No fixed lease, extension or minimum hold is longer.
    pub fn longest_lease(&self) -> Duration {
        self.watchdog() * 2
    }

    /// No packet that arrives takes longer.
    pub fn longest_delay(&self) -> Duration {
        self.response_timeout() * 3
    }

    /// Time for whatever is under way to end, when nothing is wrong.
    pub fn settling(&self) -> Duration {
        self.latency * 20 + ms(100)
    }

    /// Time for every turn to wait out a lease and a dead waiter that each other turn has left.
    pub fn patience(&self) -> Duration {
        let turn = self.longest_lease() * 3 + self.fair_wait() + self.longest_delay() + ms(5000);
        turn * (self.processes * self.workers * self.turns) as u32
    }

    pub fn has_bad_network(&self) -> bool {
        self.faults.bad_packets.is_some() || self.faults.cuts > 0
    }

    /// Whether every request is answered in good time, so that the library has no excuse.
    pub fn is_calm(&self) -> bool {
        !self.has_bad_network() && self.faults.restarts == 0
    }

    pub fn fair_wait(&self) -> Duration {
        self.timeouts
            .map_or(ms(300_000), |timeouts| timeouts.fair_wait)
    }

    /// Whether nothing should ever have to expire.
    pub fn is_tidy(&self) -> bool {
        self.is_calm() && !self.features.leaving && !self.features.minimum_holds
    }
}

pub fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

/// A whole number of milliseconds, as the paused clock has them.
pub fn up_to(rng: &mut Rng, longest: Duration) -> Duration {
    ms(rng.u64(..=longest.as_millis() as u64))
}
