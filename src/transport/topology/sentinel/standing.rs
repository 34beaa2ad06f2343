//! Puts the sentinels' reports in the terms of the failover rule. It does no I/O and reads no clock.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::report::{Failover, Report};
use crate::transport::Address;
use crate::transport::failover::{Answer, Electorate, Id, Member, Roster, Standing, Tenure};

/// A sentinel pings once a second and is asked every 400 ms, so a shorter timeout leaves no tenure.
pub(super) const MIN_DOWN_AFTER: Duration = Duration::from_millis(2500);
/// What stands in for a timeout that is too short.
const ASSUMED_DOWN_AFTER: Duration = Duration::from_secs(5);
const PING_PERIOD: Duration = Duration::from_secs(1);
/// For how long a sentinel counts another's word that the master is down.
const MEMORY: Duration = Duration::from_secs(5);
const LONGEST_ELECTION: Duration = Duration::from_secs(10);
/// A failover takes one step on each tick of the sentinel's timer, 50 to 100 ms apart.
const NOTICE: Duration = Duration::from_millis(50);
/// How long after the client's start a sentinel has to answer it.
const ROLL_CALL: Duration = Duration::from_millis(800);
const LIST_LIFE: Duration = Duration::from_secs(2);

/// All that the sentinels have said.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Sentinels {
    started: Instant,
    latest: BTreeMap<Id, Heard>,
    master: Option<Address>,
    pub(super) tenure: Tenure,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Heard {
    address: Address,
    asked: Instant,
    received: Instant,
    report: Report,
}

impl Sentinels {
    pub(super) fn new(started: Instant) -> Self {
        Self {
            started,
            latest: BTreeMap::new(),
            master: None,
            tenure: Tenure::new(started, None),
        }
    }

    /// Takes in what the sentinel at `address` has answered just now.
    pub(super) fn hear(&mut self, address: &Address, report: Report, asked: Instant, now: Instant) {
        let id = report.sentinel_id.clone();
        if self
            .latest
            .get(&id)
            .is_some_and(|known| known.asked > asked)
        {
            return;
        }
        // What a sentinel that was retired long ago listed must not count for ever.
        let is_listed = |id: &Id| report.peers.iter().any(|peer| peer.id == *id);
        self.latest.retain(|id, heard| {
            is_listed(id)
                || heard.address != *address
                    && now < heard.received + longest_failover(&heard.report)
        });
        let heard = Heard {
            address: address.clone(),
            asked,
            received: now,
            report,
        };
        self.latest.insert(id, heard);
    }

    /// The standing of `master`, which the client follows. It must follow every [`hear`](Self::hear).
    pub(super) fn standing(&mut self, master: &Address, now: Instant) -> Standing {
        if self
            .master
            .replace(master.clone())
            .is_some_and(|old| old != *master)
        {
            self.tenure = self.tenure.successor(now);
        }
        let electorate = self.electorate(now);
        let agreeing: Vec<_> = self
            .latest
            .values()
            .filter(|heard| heard.report.master == *master)
            .collect();
        // A minority that has yet to hear of the switch can elect nobody.
        let epochs = agreeing.iter().map(|heard| heard.report.epoch);
        let settled_epoch = epochs
            .min()
            .filter(|_| agreeing.len() * 2 > electorate.members.len());
        for (id, heard) in &self.latest {
            self.tenure
                .hear(id, heard.answer(master, settled_epoch), now);
        }

        let fresh = agreeing
            .iter()
            .filter(|heard| now < heard.asked + LIST_LIFE);
        let mut roster = Roster {
            is_fresh: fresh.count() >= electorate.to_hear,
            ..Roster::default()
        };
        for Heard { report, .. } in agreeing {
            let replicas = report
                .replicas
                .iter()
                .map(|replica| (&replica.address, &*replica.run_id));
            let others = replicas
                .chain([(&report.watched, "")])
                .filter(|(address, _)| *address != master);
            roster
                .listed
                .extend(others.map(|(address, id)| (address.clone(), id.into())));
            roster.hidden = roster.hidden.max(report.unlisted_replicas);
        }
        Standing {
            roster,
            assessment: self.tenure.assess(&electorate, now),
            is_assumed: self
                .reports()
                .any(|report| report.down_after < MIN_DOWN_AFTER),
            notice: Some(NOTICE),
        }
    }

    /// Whether the report comes from another group of sentinels than those heard so far.
    pub(super) fn is_foreign(&self, report: &Report) -> bool {
        let ids = |report: &Report| {
            let peers = report.peers.iter().map(|peer| peer.id.clone());
            Vec::from_iter(peers.chain([report.sentinel_id.clone()]))
        };
        let theirs = ids(report);
        theirs.len() > 1 && self.reports().flat_map(ids).all(|id| !theirs.contains(&id))
    }

    fn electorate(&self, now: Instant) -> Electorate {
        let peers = self.reports().flat_map(|report| &report.peers);
        let listed = peers.map(|peer| (&peer.id, &peer.address));
        let answered = self.latest.iter().map(|(id, heard)| (id, &heard.address));
        let members: BTreeMap<_, _> = listed.chain(answered).collect();
        let members = members.into_iter().map(|(id, address)| Member {
            id: id.clone(),
            address: address.clone(),
            votes: true,
            may_lead: true,
            is_out_of_reach: !self.latest.contains_key(id) && now >= self.started + ROLL_CALL,
        });
        let members: Vec<_> = members.collect();
        let quorum = self
            .reports()
            .map(|report| report.quorum)
            .min()
            .unwrap_or(1);
        // Each sentinel counts a majority of those that it knows itself.
        let known = self
            .reports()
            .map(|report| report.peers.len() + 1)
            .min()
            .unwrap_or(1);
        Electorate {
            to_condemn: quorum,
            to_elect: quorum.max(known / 2 + 1),
            to_hear: quorum.max(members.len() / 2 + 1).min(members.len()),
            memory: MEMORY,
            longest_failover: self
                .reports()
                .map(longest_failover)
                .max()
                .unwrap_or_default(),
            members,
        }
    }

    fn reports(&self) -> impl Iterator<Item = &Report> {
        self.latest.values().map(|heard| &heard.report)
    }
}

impl Heard {
    fn answer(&self, master: &Address, settled_epoch: Option<i64>) -> Answer {
        let report = &self.report;
        let names_master = report.master == *master;
        let is_late = !names_master && Some(report.epoch) < settled_epoch;
        let (last_reply, may_promote) = match report.failover {
            Failover::None if names_master && report.watched == *master => {
                (report.last_reply, false)
            }
            // Its timeout starts anew when it turns to this master.
            Failover::None if is_late || names_master => (Some(Duration::ZERO), false),
            Failover::Promoted if names_master => (Some(Duration::ZERO), false),
            Failover::Begun if names_master && report.watched == *master => {
                (report.last_reply, true)
            }
            _ => (None, true),
        };
        let down_after = match report.down_after < MIN_DOWN_AFTER {
            true => ASSUMED_DOWN_AFTER,
            false => report.down_after - report.down_after / 100,
        };
        let lost_touch = report.peers.iter().map(|peer| {
            let since = (self.received + PING_PERIOD).checked_sub(peer.last_heard);
            Some((peer.id.clone(), since.filter(|since| *since < self.asked)?))
        });
        Answer {
            asked: self.asked,
            trusts_until: last_reply.map(|ago| self.asked + down_after.saturating_sub(ago)),
            may_promote,
            objects: may_promote,
            lost_touch: lost_touch.flatten().collect(),
        }
    }
}

/// After its election, a leader has one timeout to reach the replica and one to see it promoted.
fn longest_failover(report: &Report) -> Duration {
    LONGEST_ELECTION.min(report.failover_timeout) + report.failover_timeout * 2
}
