//! Until when a hold can be relied on, by what Redis has confirmed.

use std::time::Duration;

use tokio::time::Instant;

use super::{Grant, lease};
use crate::transport::Backing;

pub(super) struct Validity {
    /// The end of the longest lease.
    lease_end: Instant,
    /// The same, for the parts of the leases that others cannot cut short, if that is sooner.
    reliable_end: Option<Box<Instant>>,
    /// The best confirmation that outlasts a failover.
    firm: Option<Proof>,
    /// A better one that holds only while the master is sure to stay the master.
    provisional: Option<Box<Proof>>,
}

struct Proof {
    lease_deadline: Instant,
    backing: Backing,
}

impl Validity {
    /// Others cannot cut the lease shorter than `reliable`.
    pub(super) fn new(reliable: Duration, grant: Grant) -> Self {
        let mut validity = Self {
            lease_end: grant.sent,
            reliable_end: None,
            firm: None,
            provisional: None,
        };
        validity.add(grant.sent, grant.lease, reliable, grant.backing);
        validity
    }

    /// Takes in Redis's word that the hold has `lease` from `sent`. One with a shorter lease vouches for nothing beyond that lease,
    /// since it may come from a new master.
    pub(super) fn add(
        &mut self,
        sent: Instant,
        lease: Duration,
        reliable: Duration,
        backing: Backing,
    ) {
        let reliable_end = self.reliable_end().max(sent + reliable);
        self.lease_end = self.lease_end.max(sent + lease);
        self.reliable_end = (reliable_end < self.lease_end).then(|| reliable_end.into());
        let lease_deadline = lease::deadline(sent, reliable);
        let is_outdone = |proof: &mut Proof| proof.lease_deadline <= lease_deadline;
        let is_provisional = backing.is_provisional();
        self.provisional
            .take_if(|provisional| is_outdone(provisional));
        self.firm
            .take_if(|firm| is_outdone(firm) && (!is_provisional || firm.backing.is_in_doubt()));
        let proof = Proof {
            lease_deadline,
            backing,
        };
        match &mut self.firm {
            Some(firm) if firm.lease_deadline >= lease_deadline => {}
            _ if is_provisional => drop(self.provisional.get_or_insert_with(|| proof.into())),
            firm => *firm = Some(proof),
        }
    }

    pub(super) fn deadline(&self) -> Instant {
        let deadlines = self
            .proofs()
            .map(|proof| proof.backing.limit(proof.lease_deadline));
        deadlines.max().unwrap_or(self.reliable_end())
    }

    /// Whether the deadline comes before the lease's own, because the master may be replaced.
    pub(super) fn is_cut_short(&self) -> bool {
        let deadline = self.deadline();
        self.proofs().any(|proof| deadline < proof.lease_deadline)
    }

    pub(super) fn lease_end(&self) -> Instant {
        self.lease_end
    }

    /// Whether the lease is longer than can be relied on.
    pub(super) fn is_partial(&self) -> bool {
        self.lease_end > self.reliable_end() + lease::MIN_LEASE
    }

    /// Whether the hold must be confirmed again at once.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.proofs().any(|proof| proof.backing.is_in_doubt())
    }

    /// Whether the lease, even a fixed one, must be asserted again to be sure to last to its end.
    pub(super) fn needs_asserting(&self) -> bool {
        self.is_partial() || self.provisional.is_some() || self.is_in_doubt()
    }

    fn reliable_end(&self) -> Instant {
        *self.reliable_end.as_deref().unwrap_or(&self.lease_end)
    }

    fn proofs(&self) -> impl Iterator<Item = &Proof> {
        self.firm.iter().chain(self.provisional.as_deref())
    }
}
