//! What to make of the sentinels' reports: which server is the master, and how many of its replicas
//! may be alive.

use super::{ALL_SLOTS, Shard};
use crate::transport::Address;

/// What one sentinel knows.
#[derive(Debug, Clone)]
pub(super) struct Report {
    pub(super) sentinel_id: String,
    pub(super) epoch: i64,
    pub(super) master: Address,
    pub(super) replicas: Vec<Replica>,
    pub(super) peers: Vec<Address>,
    pub(super) quorum: usize,
}

/// A replica, as one sentinel lists it.
#[derive(Debug, Clone)]
pub(super) struct Replica {
    pub(super) address: Address,
    pub(super) is_down: bool,
    /// A switch lists the old master as a replica at once, although it is dead or still a master.
    pub(super) was_seen_replicating: bool,
}

/// The configuration that is being followed.
pub(super) struct Verdict {
    configured_sentinels: usize,
    epoch: i64,
    master: Option<Address>,
    deposed: Option<Address>,
    live_replicas: usize,
}

impl Verdict {
    pub(super) fn new(configured_sentinels: usize) -> Self {
        Self {
            configured_sentinels,
            epoch: i64::MIN,
            master: None,
            deposed: None,
            live_replicas: 1,
        }
    }

    /// Takes in the reports that are current. There is no shard until a master has been named.
    pub(super) fn weigh(&mut self, reports: &[&Report]) -> Option<Shard> {
        // That no replica is alive holds only while a quorum keeps saying so: one may come back and
        // be promoted while this client is cut off.
        self.live_replicas = self.live_replicas.max(1);
        let newest = reports
            .iter()
            .max_by_key(|report| (report.epoch, &report.sentinel_id));
        if let Some(newest) = newest {
            self.follow(newest, reports);
        }
        Some(Shard {
            master: self.master.clone()?,
            slots: vec![ALL_SLOTS],
            live_replicas: Some(self.live_replicas),
        })
    }

    fn follow(&mut self, newest: &Report, reports: &[&Report]) {
        let agreeing: Vec<_> = reports
            .iter()
            .filter(|report| report.epoch == newest.epoch && report.master == newest.master)
            .collect();
        // A minority may be cut off together with a deposed master.
        let sentinels = reports
            .iter()
            .map(|report| report.peers.len() + 1)
            .fold(self.configured_sentinels, usize::max);
        let quorum = (sentinels / 2 + 1).max(newest.quorum.min(sentinels));
        let has_quorum = agreeing.len() >= quorum;
        if newest.epoch < self.epoch && !has_quorum {
            return;
        }
        self.epoch = newest.epoch;
        if self.master.as_ref() != Some(&newest.master) {
            self.deposed = self.master.replace(newest.master.clone());
        }

        let listings = || agreeing.iter().flat_map(|report| &report.replicas);
        let mut replicas: Vec<_> = listings().map(|replica| &replica.address).collect();
        replicas.sort();
        replicas.dedup();
        let is_alive = |address: &Address| {
            let opinions = || listings().filter(|replica| replica.address == *address);
            let has_yet_to_rejoin = self.deposed.as_ref() == Some(address)
                && !opinions().any(|replica| replica.was_seen_replicating);
            !has_yet_to_rejoin && opinions().filter(|replica| replica.is_down).count() < quorum
        };
        // While a failover is under way, the new master is still listed as a replica of the old one.
        let is_failing_over = replicas.contains(&&newest.master);
        let alive = replicas
            .iter()
            .filter(|replica| ***replica != newest.master && is_alive(replica))
            .count();
        self.live_replicas = match has_quorum && !is_failing_over {
            true => alive,
            false => alive.max(1),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Seen {
        Up,
        Down,
        Never,
    }
    use Seen::{Down, Never, Up};

    fn at(port: u16) -> Address {
        Address::tcp("127.0.0.1", port)
    }

    /// The view of one of three sentinels.
    fn report(id: &str, epoch: i64, master: u16, replicas: &[(u16, Seen)]) -> Report {
        let replicas = replicas.iter().map(|(port, seen)| Replica {
            address: at(*port),
            is_down: *seen == Down,
            was_seen_replicating: *seen != Never,
        });
        Report {
            sentinel_id: id.into(),
            epoch,
            master: at(master),
            replicas: replicas.collect(),
            peers: vec![at(8), at(9)],
            quorum: 1,
        }
    }

    fn weigh(verdict: &mut Verdict, reports: &[Report]) -> (Address, usize) {
        let shard = verdict.weigh(&reports.iter().collect::<Vec<_>>()).unwrap();
        (shard.master, shard.live_replicas.unwrap())
    }

    #[test]
    fn one_sentinel_leads_to_a_newer_epoch_and_only_a_majority_leads_back() {
        let verdict = &mut Verdict::new(1);
        let stale = |id| report(id, 1, 1, &[(2, Up)]);
        let reports = [stale("a"), report("b", 2, 2, &[(1, Down)]), stale("c")];
        assert_eq!(weigh(verdict, &reports), (at(2), 1));
        assert_eq!(weigh(verdict, &[stale("a")]), (at(2), 1));
        assert_eq!(weigh(verdict, &[stale("a"), stale("c")]), (at(1), 1));
    }

    #[test]
    fn the_last_replica_is_dead_only_while_a_majority_says_so() {
        let verdict = &mut Verdict::new(1);
        let down = |id| report(id, 1, 1, &[(2, Down)]);
        let up = |id| report(id, 1, 1, &[(2, Up)]);
        assert_eq!(weigh(verdict, &[down("a")]).1, 1);
        assert_eq!(weigh(verdict, &[report("a", 1, 1, &[])]).1, 1);
        assert_eq!(weigh(verdict, &[down("a"), up("b"), up("c")]).1, 1);
        assert_eq!(weigh(verdict, &[down("a"), down("b"), up("c")]).1, 0);
        assert_eq!(weigh(verdict, &[]).1, 1);
    }

    #[test]
    fn a_deposed_master_counts_as_a_replica_once_any_sentinel_has_seen_it_rejoin() {
        let verdict = &mut Verdict::new(1);
        weigh(verdict, &[report("a", 1, 1, &[(2, Up)])]);
        let switched = |id, seen| report(id, 2, 2, &[(1, seen)]);
        assert_eq!(weigh(verdict, &[switched("a", Never)]), (at(2), 1));
        assert_eq!(
            weigh(verdict, &[switched("a", Never), switched("b", Never)]).1,
            0
        );
        assert_eq!(
            weigh(verdict, &[switched("a", Never), switched("b", Up)]).1,
            1
        );

        // Just after a switch, the sentinels have yet to hear from the other replicas too.
        let fresh = |id| report(id, 2, 2, &[(1, Never), (3, Never)]);
        assert_eq!(weigh(verdict, &[fresh("a"), fresh("b")]).1, 1);
    }
}
