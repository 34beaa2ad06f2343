//! What to make of the sentinels' reports: which server is the master, and how many of its replicas
//! may be alive.

use super::report::{Contact, Report};
use crate::transport::Address;
use crate::transport::topology::Shard;

/// The previous master, for as long as it does not count as a replica.
struct Deposed {
    address: Address,
    /// One that failed counts as soon as it answers: it may be empty, and whatever felled it may fell
    /// its successor. One that was replaced on purpose answers all along, and waiting for it to
    /// replicate would stop locking for ten seconds at every planned failover.
    counts_from: Contact,
}

/// How many replicas a master says are connected to it.
#[derive(Debug, Clone)]
pub(super) struct RollCall {
    pub(super) master: Address,
    pub(super) connected: usize,
}

/// The configuration that is being followed.
pub(super) struct SentinelView {
    configured_sentinels: usize,
    epoch: i64,
    master: Option<Address>,
    /// Whether a quorum last said that the master answers.
    is_master_sound: bool,
    deposed: Option<Deposed>,
    needs_roll_call: bool,
    live_replicas: usize,
}

impl SentinelView {
    pub(super) fn new(configured_sentinels: usize) -> Self {
        Self {
            configured_sentinels,
            epoch: i64::MIN,
            master: None,
            is_master_sound: false,
            deposed: None,
            needs_roll_call: false,
            live_replicas: 1,
        }
    }

    /// Whether a deposed master may have rejoined. The sentinels take up to 10 s to notice that, so
    /// it counts as a replica unless a current roll call shows that it has not.
    pub(super) fn needs_roll_call(&self) -> bool {
        self.needs_roll_call
    }

    /// Takes in what has been said lately. There is no shard until a master has been named.
    pub(super) fn weigh(
        &mut self,
        reports: &[&Report],
        roll_call: Option<&RollCall>,
    ) -> Option<Shard> {
        // That no replica is alive holds only while a quorum keeps saying so: one may come back and
        // be promoted while this client is cut off.
        self.live_replicas = self.live_replicas.max(1);
        let newest = reports
            .iter()
            .max_by_key(|report| (report.epoch, &report.sentinel_id));
        match newest {
            Some(newest) => self.follow(newest, reports, roll_call),
            None => self.is_master_sound = false,
        }
        Some(Shard::alone(self.master.clone()?, Some(self.live_replicas)))
    }

    fn follow(&mut self, newest: &Report, reports: &[&Report], roll_call: Option<&RollCall>) {
        let agreeing: Vec<_> = reports
            .iter()
            .copied()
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
        self.adopt(newest);
        let answering = agreeing.iter().filter(|report| report.is_master_answering);
        self.is_master_sound = answering.count() >= quorum;
        let alive = self.count_replicas(&newest.master, &agreeing, quorum, roll_call);
        self.live_replicas = if has_quorum { alive } else { alive.max(1) };
    }

    fn adopt(&mut self, newest: &Report) {
        self.epoch = newest.epoch;
        if self.master.as_ref() != Some(&newest.master) {
            let counts_from = match self.is_master_sound {
                true => Contact::Replicating,
                false => Contact::Answered,
            };
            let previous = self.master.replace(newest.master.clone());
            self.deposed = previous.map(|address| Deposed {
                address,
                counts_from,
            });
        }
    }

    /// How many replicas of `master` may be alive, by the reports that name it.
    fn count_replicas(
        &mut self,
        master: &Address,
        agreeing: &[&Report],
        quorum: usize,
        roll_call: Option<&RollCall>,
    ) -> usize {
        let listings = || agreeing.iter().flat_map(|report| &report.replicas);
        let mut replicas: Vec<_> = listings().map(|replica| &replica.address).collect();
        replicas.sort();
        replicas.dedup();
        // While a failover is under way, the new master is still listed as a replica of the old one.
        let is_failing_over = replicas.contains(&master);
        replicas.retain(|address| {
            let down = listings().filter(|replica| replica.address == **address && replica.is_down);
            *address != master && down.count() < quorum
        });

        let is_deposed = |address: &Address| {
            self.deposed
                .as_ref()
                .is_some_and(|deposed| deposed.address == *address)
        };
        let without_deposed = replicas
            .iter()
            .filter(|address| !is_deposed(address))
            .count();
        let connected = roll_call
            .filter(|roll_call| roll_call.master == *master)
            .map(|roll_call| roll_call.connected);
        let contact = listings()
            .filter(|replica| is_deposed(&replica.address))
            .map(|replica| replica.contact)
            .max();
        self.deposed.take_if(|deposed| {
            connected > Some(without_deposed) || contact >= Some(deposed.counts_from)
        });
        self.needs_roll_call = self.deposed.is_some() && without_deposed < replicas.len();
        let alive = match self.needs_roll_call && connected.is_some() {
            true => without_deposed,
            false => replicas.len(),
        };
        let unlisted = agreeing.iter().map(|report| report.unlisted_replicas).max();
        let alive = alive.saturating_add(unlisted.unwrap_or(0));
        if is_failing_over { alive.max(1) } else { alive }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::report::{Failover, Peer, Replica};
    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Seen {
        Up,
        Down,
        Never,
        AsMaster,
    }
    use Seen::{AsMaster, Down, Never, Up};

    fn at(port: u16) -> Address {
        Address::tcp("127.0.0.1", port)
    }

    /// The view of one of three sentinels.
    fn report(id: &str, epoch: i64, master: u16, replicas: &[(u16, Seen)]) -> Report {
        let replicas = replicas.iter().map(|(port, seen)| Replica {
            address: at(*port),
            run_id: String::new(),
            is_down: *seen == Down,
            contact: match seen {
                Up => Contact::Replicating,
                AsMaster => Contact::Answered,
                Down | Never => Contact::None,
            },
        });
        Report {
            sentinel_id: id.into(),
            epoch,
            master: at(master),
            is_master_answering: true,
            replicas: replicas.collect(),
            unlisted_replicas: 0,
            peers: Vec::from([8, 9].map(|port| Peer {
                id: port.to_string().into(),
                address: at(port),
                last_heard: Duration::ZERO,
            })),
            watched: at(master),
            failover: Failover::None,
            last_reply: None,
            down_after: Duration::ZERO,
            failover_timeout: Duration::ZERO,
            quorum: 1,
        }
    }

    fn weigh(view: &mut SentinelView, reports: &[Report]) -> (Address, usize) {
        let shard = view.weigh(&Vec::from_iter(reports), None).unwrap();
        (shard.master, shard.live_replicas.unwrap())
    }

    fn alive(view: &mut SentinelView, reports: &[Report], master: u16, connected: usize) -> usize {
        let master = at(master);
        let roll_call = RollCall { master, connected };
        let shard = view.weigh(&Vec::from_iter(reports), Some(&roll_call));
        shard.unwrap().live_replicas.unwrap()
    }

    /// Has followed master 1, so that a report of master 2 deposes it.
    fn before_the_switch() -> SentinelView {
        let mut view = SentinelView::new(1);
        weigh(&mut view, &[report("a", 1, 1, &[(2, Up)])]);
        view
    }

    fn switched(replicas: &[(u16, Seen)]) -> [Report; 2] {
        ["a", "b"].map(|id| report(id, 2, 2, replicas))
    }

    #[test]
    fn one_sentinel_leads_to_a_newer_epoch_and_only_a_majority_leads_back() {
        let view = &mut SentinelView::new(1);
        let stale = |id| report(id, 1, 1, &[(2, Up)]);
        let reports = [stale("a"), report("b", 2, 2, &[(1, Down)]), stale("c")];
        assert_eq!(weigh(view, &reports), (at(2), 1));
        assert_eq!(weigh(view, &[stale("a")]), (at(2), 1));
        assert_eq!(weigh(view, &[stale("a"), stale("c")]), (at(1), 1));
    }

    #[test]
    fn the_last_replica_is_dead_only_while_a_majority_says_so() {
        let view = &mut SentinelView::new(1);
        let down = |id| report(id, 1, 1, &[(2, Down)]);
        let up = |id| report(id, 1, 1, &[(2, Up)]);
        assert_eq!(weigh(view, &[down("a")]).1, 1);
        assert_eq!(weigh(view, &[report("a", 1, 1, &[])]).1, 1);
        assert_eq!(weigh(view, &[down("a"), up("b"), up("c")]).1, 1);
        assert_eq!(weigh(view, &[down("a"), down("b"), up("c")]).1, 0);
        assert_eq!(weigh(view, &[]).1, 1);
    }

    #[test]
    fn a_deposed_master_is_left_out_only_while_a_majority_and_the_new_master_agree() {
        let (view, reports) = (&mut before_the_switch(), switched(&[(1, Never)]));
        assert_eq!(alive(view, &reports[..1], 2, 0), 1);
        assert_eq!(alive(view, &reports, 1, 0), 1);
        assert_eq!(alive(view, &reports, 2, 0), 0);
        assert_eq!(weigh(view, &reports).1, 1);
        assert!(view.needs_roll_call());

        assert_eq!(weigh(view, &switched(&[(1, Down)])).1, 0);
        assert!(!view.needs_roll_call());
    }

    #[test]
    fn a_deposed_master_counts_for_good_once_the_master_or_a_sentinel_has_seen_it_rejoin() {
        let unseen = switched(&[(1, Never)]);
        let seen_by_one = [unseen[0].clone(), report("b", 2, 2, &[(1, Up)])];
        for (reports, connected) in [(&unseen, 1), (&seen_by_one, 0)] {
            let view = &mut before_the_switch();
            assert_eq!(alive(view, reports, 2, connected), 1);
            assert_eq!(alive(view, &unseen, 2, 0), 1);
            assert!(!view.needs_roll_call());
        }
    }

    #[test]
    fn a_deposed_master_that_merely_answers_counts_unless_it_was_known_to_be_sound() {
        let sound = ["a", "b"].map(|id| report(id, 1, 1, &[(2, Up)]));
        let mut ailing = sound.clone();
        ailing[0].is_master_answering = false;
        for (last_heard, count) in [(&sound[..], 0), (&ailing, 1), (&[], 1)] {
            let view = &mut SentinelView::new(1);
            weigh(view, &sound);
            weigh(view, last_heard);
            assert_eq!(alive(view, &switched(&[(1, Never)]), 2, 0), 0);
            assert_eq!(alive(view, &switched(&[(1, AsMaster)]), 2, 0), count);
        }
    }

    #[test]
    fn the_other_replicas_count_before_anyone_has_heard_from_them() {
        let view = &mut before_the_switch();
        let reports = switched(&[(1, Never), (3, Never)]);
        let counts = [0, 1, 2].map(|connected| alive(view, &reports, 2, connected));
        assert_eq!(counts, [1, 1, 2]);
    }

    #[test]
    fn a_majority_is_of_all_the_sentinels_that_any_report_lists() {
        for (sentinels, needed) in [(3, 2), (4, 3), (5, 3)] {
            let mut down = report("a", 1, 1, &[(2, Down)]);
            down.peers.resize(sentinels - 1, down.peers[0].clone());
            let alive = |count| weigh(&mut SentinelView::new(1), &vec![down.clone(); count]).1;
            assert_eq!([alive(needed - 1), alive(needed)], [1, 0], "of {sentinels}");
        }
    }

    #[test]
    fn a_report_agrees_only_if_it_has_both_the_epoch_and_the_master() {
        for (epoch, master) in [(1, 1), (2, 3)] {
            let other = report("a", epoch, master, &[(2, Down)]);
            let reports = [other, report("b", 2, 1, &[(2, Down)])];
            assert_eq!(weigh(&mut SentinelView::new(1), &reports), (at(1), 1));
        }
    }

    #[test]
    fn one_sentinel_is_enough_to_count_a_new_replica() {
        let reports = [report("a", 1, 1, &[(2, Up), (3, Up)])];
        assert_eq!(weigh(&mut before_the_switch(), &reports).1, 2);
    }
}
