//! Puts the nodes' views in the terms of the failover rule. It does no I/O and reads no clock.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::view::{Peer, View};
use crate::transport::failover::{Answer, Electorate, Id, Member, Roster, Standing, Tenure};

/// With a shorter timeout, the nodes cannot be asked often enough to keep a tenure going.
pub(super) const MIN_NODE_TIMEOUT: Duration = Duration::from_millis(1500);
/// What stands in for a timeout that is too short.
const RAISED_NODE_TIMEOUT: Duration = Duration::from_secs(5);
/// What stands in for one that is unknown: Redis's default.
const DEFAULT_NODE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long after the client's start a node has to answer it.
const ROLL_CALL: Duration = Duration::from_millis(800);
const POLLS_PER_TIMEOUT: u32 = 5;
const LIST_LIFE: Duration = Duration::from_secs(10);

/// All that the nodes have said.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Nodes {
    started: Instant,
    latest: BTreeMap<Id, Heard>,
    /// One for each master that has slots.
    pub(super) tenures: BTreeMap<Id, Tenure>,
    /// When the view was asked for from which those masters were taken.
    last_followed: Option<Instant>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Heard {
    asked: Instant,
    received: Instant,
    peers: BTreeMap<Id, Peer>,
    node_timeout: Option<Duration>,
}

impl Nodes {
    pub(super) fn new(started: Instant) -> Self {
        Self {
            started,
            latest: BTreeMap::new(),
            tenures: BTreeMap::new(),
            last_followed: None,
        }
    }

    /// Takes in a view that has arrived just now. If it `is_followed`, its masters are the client's.
    pub(super) fn hear(&mut self, view: &View, is_followed: bool, asked: Instant, now: Instant) {
        let heard = Heard {
            asked,
            received: now,
            peers: view.peers.clone(),
            node_timeout: view.node_timeout,
        };
        if is_followed {
            // Nobody was elected against a master before it was one.
            let safe_before = self.last_followed.replace(asked).unwrap_or(self.started);

            // Otherwise the loss of any node in a tenure's first timeout would leave a gap in it. A node
            // that misses the first round of questions may have been among those who suspected.
            let first_round = now + heard.timeout() / POLLS_PER_TIMEOUT + ROLL_CALL;
            let quiet_past_until = Some(first_round.min(safe_before + heard.timeout()));
            let masters = view.peers.iter().filter(|(_, peer)| peer.has_slots);
            let tenures = masters.map(|(id, _)| {
                let known = self.tenures.remove(id);
                (
                    id.clone(),
                    known.unwrap_or_else(|| Tenure::new(safe_before, quiet_past_until)),
                )
            });
            self.tenures = tenures.collect();
        }
        for (master, tenure) in &mut self.tenures {
            tenure.hear(&view.author_id, heard.answer(master), now);
        }
        self.latest
            .retain(|id, _| view.peers.contains_key(id) || !is_followed);
        if self
            .latest
            .get(&view.author_id)
            .is_none_or(|known| known.asked <= asked)
        {
            self.latest.insert(view.author_id.clone(), heard);
        }
    }

    /// The standing of each master in `view`, which the client follows. It must follow every
    /// [`hear`](Self::hear).
    pub(super) fn standings(&mut self, view: &View, now: Instant) -> BTreeMap<Id, Standing> {
        // A node that has not answered for long may list replicas that have since moved on.
        let newest = self
            .latest
            .values()
            .map(|heard| heard.asked)
            .max()
            .unwrap_or(now);
        let recent = || {
            self.latest
                .values()
                .filter(|heard| newest < heard.asked + heard.timeout() * 2)
        };
        let mut rosters: BTreeMap<&Id, Roster> = BTreeMap::new();
        for peers in recent().map(|heard| &heard.peers) {
            for (id, peer) in peers {
                // The replicas of a master that has become a replica are about to follow it.
                let master_of = |peer: &Peer| view.peers.get_key_value(peer.master.as_ref()?);
                let master = master_of(peer).map(|direct| master_of(direct.1).unwrap_or(direct));
                let has_been_promoted = view.peers.get(id).is_some_and(|peer| peer.has_slots);
                if let Some((master, _)) = master.filter(|_| !has_been_promoted) {
                    let listed = &mut rosters.entry(master).or_default().listed;
                    listed.insert((peer.ip_address.clone(), id.to_string()));
                }
            }
        }

        let is_assumed = recent().any(|heard| heard.node_timeout < Some(MIN_NODE_TIMEOUT));
        let timeout = recent()
            .map(Heard::timeout)
            .max()
            .unwrap_or(DEFAULT_NODE_TIMEOUT);
        let majority = view.peers.values().filter(|peer| peer.has_slots).count() / 2 + 1;
        let masters = view.peers.iter().filter(|(_, peer)| peer.master.is_none());
        let standings = masters.map(|(master, _)| {
            let roster = Roster {
                is_fresh: now < newest + LIST_LIFE,
                ..rosters.remove(master).unwrap_or_default()
            };
            let members = view.peers.iter().map(|(id, peer)| Member {
                id: id.clone(),
                address: peer.address.clone(),
                // A master without slots has no vote in an election, but its suspicion counts.
                votes: peer.master.is_none()
                    && id != master
                    && (peer.has_slots || !peer.has_failed),
                may_lead: roster.listed.iter().any(|(_, replica)| **id == **replica),
                is_out_of_reach: !self.latest.contains_key(id) && now >= self.started + ROLL_CALL,
            });
            let members: Vec<_> = members.collect();
            let voters = members.iter().filter(|member| member.votes).count();
            let electorate = Electorate {
                members,
                to_condemn: majority,
                to_elect: majority,
                to_hear: (voters + 1).saturating_sub(majority),
                memory: timeout * 2,
                longest_failover: timeout * 2,
            };
            let tenure = self.tenures.get_mut(master);
            let standing = Standing {
                roster,
                assessment: tenure
                    .map(|tenure| tenure.assess(&electorate, now))
                    .unwrap_or_default(),
                is_assumed,
                // A planned failover stops the master's writes.
                notice: None,
            };
            (master.clone(), standing)
        });
        standings.collect()
    }

    /// How often every node must be asked to keep the tenures going.
    pub(super) fn period(&self) -> Duration {
        let timeouts = self.latest.values().map(Heard::timeout);
        timeouts.min().unwrap_or(DEFAULT_NODE_TIMEOUT) / POLLS_PER_TIMEOUT
    }
}

impl Heard {
    fn timeout(&self) -> Duration {
        match self.node_timeout {
            None => DEFAULT_NODE_TIMEOUT,
            Some(timeout) if timeout < MIN_NODE_TIMEOUT => RAISED_NODE_TIMEOUT,
            Some(timeout) => timeout,
        }
    }

    fn answer(&self, master: &Id) -> Answer {
        let seen = self.peers.get(master);
        // The time of a pong may be hearsay, but a ping that is yet to be sent has its whole timeout.
        let is_trusted =
            seen.is_some_and(|seen| seen.unanswered_for.is_none() && !seen.is_suspected);
        let lost_touch = self.peers.iter().filter_map(|(id, peer)| {
            Some((id.clone(), self.received.checked_sub(peer.unanswered_for?)?))
        });
        Answer {
            asked: self.asked,
            trusts_until: is_trusted.then(|| self.asked + self.timeout() - self.timeout() / 100),
            may_promote: seen.is_none_or(|seen| seen.has_failed),
            // A view in which another master has the slots is followed, which deposes this one.
            objects: false,
            lost_touch: lost_touch.collect(),
        }
    }
}
