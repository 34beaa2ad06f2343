//! How many replicas a write waits for: those that had the last one, and any that has just connected.

use std::time::Duration;

use tokio::time::Instant;

use super::Acks;

/// How often a write waits a moment for the replicas that have fallen behind.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(in crate::transport) struct Pace {
    last: Acks,
    /// How many were connected then, or listed where ROLE is refused.
    reachable: usize,
    probed: Option<Instant>,
    /// When a replica last went missing. From the master, a promotion looks just the same.
    missed: Option<Instant>,
}

impl Pace {
    /// How many acknowledgements a write asks for at first, when `listed` replicas are on the roster.
    pub(in crate::transport) fn first_wait(&mut self, listed: usize, now: Instant) -> usize {
        match self.probed {
            Some(probed) if now < probed + PROBE_INTERVAL => self.last.count,
            probed => {
                self.probed = Some(now);
                probed.map_or(listed, |_| self.reachable)
            }
        }
    }

    /// How many are worth waiting for until the timeout.
    pub(in crate::transport) fn due(&self, acks: &Acks, listed: usize) -> usize {
        let reachable = acks.connected.as_ref().map_or(listed, Vec::len);
        reachable.min(self.last.count + reachable.saturating_sub(self.reachable))
    }

    /// Takes in how a write has fared. Returns since when the members must have been asked, if that
    /// write is to rely on the tenure.
    pub(in crate::transport) fn record(
        &mut self,
        acks: &Acks,
        listed: usize,
        now: Instant,
    ) -> Instant {
        let is_missed = match self.last.names().zip(acks.names()) {
            Some((before, after)) => before.iter().any(|replica| !after.contains(replica)),
            None => acks.count < self.last.count,
        };
        self.last = acks.clone();
        self.reachable = acks.connected.as_ref().map_or(listed, Vec::len);
        *self
            .missed
            .insert(self.missed.filter(|_| !is_missed).unwrap_or(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_has_fallen_behind_is_waited_for_again_at_each_probe() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        assert_eq!(pace.first_wait(3, start), 3);
        let two_of_three = Acks {
            count: 2,
            connected: None,
        };
        pace.record(&two_of_three, 3, start);
        let wanted = [1, 2, 3, 4].map(|half| pace.first_wait(3, start + PROBE_INTERVAL * half / 2));
        assert_eq!(wanted, [2, 3, 2, 3]);
    }
}
