//! For how long a master is sure not to be replaced automatically.
//!
//! Sentinel and Cluster replace a master in the same steps. A member *suspects* it after a timeout.
//! One that suspects it, and has lately heard enough voters say the same, *condemns* it. A leader is
//! then elected, and promotes a replica, perhaps much later.
//!
//! So a tenure needs two things. Nobody can condemn the master for a while, which is called *quiet*.
//! And nobody was elected before the quiet began, which only the would-be leaders themselves can say.

#[cfg(test)]
mod tests;
#[cfg(test)]
mod weakened;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::transport::Address;

pub(in crate::transport) type Id = Arc<str>;

/// Those who can replace one master, and by which rules.
#[derive(Debug, Clone)]
pub(in crate::transport) struct Electorate {
    pub(in crate::transport) members: Vec<Member>,
    /// How many voters must suspect the master for it to be condemned.
    pub(in crate::transport) to_condemn: usize,
    /// How many votes elect a leader.
    pub(in crate::transport) to_elect: usize,
    /// How many voters the client must hear from before it passes over the others.
    pub(in crate::transport) to_hear: usize,
    /// For how long others remember a voter's suspicion.
    pub(in crate::transport) memory: Duration,
    /// The longest from a condemnation to its promotion.
    pub(in crate::transport) longest_failover: Duration,
}

/// A sentinel, or a node of a cluster.
#[derive(Debug, Clone)]
pub(in crate::transport) struct Member {
    pub(in crate::transport) id: Id,
    pub(in crate::transport) address: Address,
    pub(in crate::transport) votes: bool,
    pub(in crate::transport) may_lead: bool,
    /// Whether it has had its time to answer this client, and never has.
    pub(in crate::transport) is_out_of_reach: bool,
}

/// What one member says of the master.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(in crate::transport) struct Answer {
    pub(in crate::transport) asked: Instant,
    /// It cannot suspect the master before this. `None` if it may do so now.
    pub(in crate::transport) trusts_until: Option<Instant>,
    /// Whether it may be leading a failover.
    pub(in crate::transport) may_promote: bool,
    /// Whether it says that the master is being replaced, or has been.
    pub(in crate::transport) objects: bool,
    /// The members that it has lost touch with, each with a time after which they had none.
    pub(in crate::transport) lost_touch: BTreeMap<Id, Instant>,
}

/// What the client has seen of one master's electorate.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(in crate::transport) struct Tenure {
    witnesses: BTreeMap<Id, Witness>,
    quiet: Option<Span>,
    /// Whether the present quiet is a tenure.
    is_established: bool,
    /// No leader that is still to promote was elected before this.
    safe_before: Instant,
    /// A member that first answers before this, and trusts the master, is taken to have done so all along.
    quiet_past_until: Option<Instant>,
    /// Until when the quiet rests on passing over members that could end it.
    presumed_until: Option<Instant>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Witness {
    latest: Answer,
    /// A time all through which it trusted the master.
    trust: Option<Span>,
    has_always_trusted: bool,
    /// It has begun no failover before this.
    idle_before: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::transport) struct Span {
    pub(in crate::transport) since: Instant,
    pub(in crate::transport) until: Instant,
}

/// What a [`Tenure`] allows at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::transport) struct Assessment {
    /// A tenure keeps its start for as long as it has no gap.
    pub(in crate::transport) tenure: Option<Span>,
    /// The members whose word is missing for a tenure, or is against it.
    pub(in crate::transport) in_the_way: Vec<Address>,
    /// Those who say that the master is being replaced. While any does, no new write is covered.
    pub(in crate::transport) objectors: Vec<Address>,
    /// Enough voters have answered a question that was asked at this time or later.
    pub(in crate::transport) enough_asked: Option<Instant>,
    /// When each member was asked for its latest answer.
    pub(in crate::transport) last_asked: Vec<(Address, Option<Instant>)>,
    /// The members that were passed over although they may be in touch with the others.
    pub(in crate::transport) unseen: Vec<Address>,
    /// Whether those that were passed over could condemn the master unseen.
    pub(in crate::transport) is_presumed: bool,
}

impl Tenure {
    /// For a master against which no leader was elected before `safe_before`.
    pub(in crate::transport) fn new(
        safe_before: Instant,
        quiet_past_until: Option<Instant>,
    ) -> Self {
        Self {
            witnesses: BTreeMap::new(),
            quiet: None,
            is_established: false,
            safe_before,
            quiet_past_until,
            presumed_until: None,
        }
    }

    /// For the master that the same members have put in this one's place. Nobody can have been
    /// elected against the new one while the old one's tenure lasted.
    pub(in crate::transport) fn successor(&self, now: Instant) -> Self {
        let tenure = self.quiet.filter(|_| self.is_established);
        Self::new(
            tenure.map_or(self.safe_before, |span| span.until.min(now)),
            None,
        )
    }

    /// Takes in an answer that has arrived just now.
    pub(in crate::transport) fn hear(&mut self, id: &Id, answer: Answer, now: Instant) {
        let known = self.witnesses.get(id);
        if known.is_some_and(|known| known.latest.asked > answer.asked) {
            return;
        }
        // A node that is told of a condemnation passes it on as a suspicion of its own.
        let unbroken = known
            .and_then(|known| known.trust)
            .filter(|trust| now < trust.until && !answer.may_promote);
        let until = answer.trusts_until.filter(|until| now < *until);
        let until = until.max(unbroken.map(|trust| trust.until));
        let witness = Witness {
            trust: until.map(|until| Span {
                since: unbroken.map_or(now, |trust| trust.since),
                until,
            }),
            has_always_trusted: known.map_or(Some(now) < self.quiet_past_until, |known| {
                known.has_always_trusted && unbroken.is_some()
            }),
            // Only one who suspects the master begins a failover.
            idle_before: until
                .max(Some(answer.asked))
                .filter(|_| !answer.may_promote),
            latest: answer,
        };
        self.witnesses.insert(id.clone(), witness);
    }

    /// Moves the tenure on, or ends it. It must follow every [`hear`](Self::hear).
    pub(in crate::transport) fn assess(
        &mut self,
        electorate: &Electorate,
        now: Instant,
    ) -> Assessment {
        let members = &electorate.members;
        let ids: BTreeSet<_> = members.iter().map(|member| &member.id).collect();
        self.witnesses.retain(|id, _| ids.contains(id));
        if let Some(lapsed) = self.quiet.take_if(|quiet| quiet.until <= now)
            && std::mem::take(&mut self.is_established)
        {
            self.safe_before = lapsed.until;
        }

        let (passed_over, present) = self.take_attendance(electorate, now);
        let (horizon, is_by_blockers) = self.horizon(electorate, &present, now);
        if let Some(until) = horizon.max(self.quiet.map(|quiet| quiet.until)) {
            let since = self.quiet.map_or(now, |quiet| quiet.since);
            self.quiet = Some(Span { since, until });
        }

        // Where fewer condemn than elect, one that is cut off may condemn now and be elected later.
        let may_condemn = |member: &&Member| {
            (electorate.to_condemn..electorate.to_elect)
                .contains(&self.in_touch(member, electorate, now))
        };
        if !is_by_blockers
            && (voters(passed_over.iter().copied()).count() >= electorate.to_condemn
                || passed_over.iter().any(may_condemn))
        {
            self.presumed_until = self.presumed_until.max(horizon);
        }

        let may_be_elected = |member: &&Member| {
            let idle_before = self.witness(member).and_then(|witness| witness.idle_before);
            member.may_lead && idle_before < self.quiet.map(|quiet| quiet.since)
        };
        let is_doubtful = |member: &&Member| self.trusts_until(member, now).is_none();
        let in_the_way = match self.quiet {
            Some(_) if self.is_established => Vec::new(),
            Some(quiet) if now >= quiet.since + electorate.longest_failover => Vec::new(),
            Some(_) => addresses(present.iter().copied().filter(may_be_elected)),
            None => addresses(members.iter().filter(is_doubtful)),
        };
        self.is_established = self.quiet.is_some() && in_the_way.is_empty();

        let objects = |member: &&Member| {
            self.witness(member).is_some_and(|witness| {
                witness.latest.objects && now < witness.latest.asked + electorate.longest_failover
            })
        };
        let asked = |member: &Member| Some(self.witness(member)?.latest.asked);
        let is_unseen = |member: &&Member| !self.is_cut_off(member, electorate, now);
        Assessment {
            tenure: self.quiet.filter(|_| self.is_established),
            in_the_way,
            objectors: addresses(members.iter().filter(objects)),
            enough_asked: match electorate.to_hear {
                0 => nth_latest(members.iter().map(asked), 1),
                count => nth_latest(voters(members.iter()).map(asked), count),
            },
            last_asked: members
                .iter()
                .map(|member| (member.address.clone(), asked(member)))
                .collect(),
            unseen: addresses(passed_over.iter().copied().filter(is_unseen)),
            is_presumed: Some(now) < self.presumed_until,
        }
    }

    /// Splits the members into those that can be passed over and the rest. Without that, one that
    /// died together with the last master would keep the next from ever having a tenure.
    fn take_attendance<'a>(
        &self,
        electorate: &'a Electorate,
        now: Instant,
    ) -> (Vec<&'a Member>, Vec<&'a Member>) {
        let is_away = |member: &&Member| {
            self.trusts_until(member, now).is_none()
                && (member.is_out_of_reach || self.is_cut_off(member, electorate, now))
        };
        let (away, present): (Vec<_>, Vec<_>) = electorate.members.iter().partition(is_away);
        match voters(present.iter().copied()).count() >= electorate.to_hear {
            true => (away, present),
            false => (Vec::new(), electorate.members.iter().collect()),
        }
    }

    /// Whether so many voters lost touch with `member`, before anybody could be elected, that it
    /// cannot have won an election.
    fn is_cut_off(&self, member: &Member, electorate: &Electorate, now: Instant) -> bool {
        self.in_touch(member, electorate, now) < electorate.to_elect
    }

    /// How many voters may have been in touch with `member` since anybody could be elected.
    fn in_touch(&self, member: &Member, electorate: &Electorate, now: Instant) -> usize {
        let has_lost_touch = |voter: &&Member| {
            let since = self
                .witness(voter)
                .and_then(|witness| witness.latest.lost_touch.get(&member.id));
            since.is_some_and(|since| *since <= self.safe_before)
                && self.trusts_until(voter, now).is_some()
        };
        let voters = voters(electorate.members.iter());
        voters.filter(|voter| !has_lost_touch(voter)).count()
    }

    /// Until when, from now on, nobody can condemn the master. Also says whether that holds whatever
    /// the members do that are not present.
    fn horizon(
        &self,
        electorate: &Electorate,
        present: &[&Member],
        now: Instant,
    ) -> (Option<Instant>, bool) {
        // Nobody condemns a master that it does not suspect itself.
        let trusts_until = |member: &&Member| self.trusts_until(member, now);
        let unanimous = present.iter().map(trusts_until).min().flatten();

        // Nor can anybody while the voters that have not suspected it lately leave too few others.

        let blocks_until = |voter: &Member| {
            let witness = self.witness(voter)?;
            // Until its suspicion is forgotten, it can still be told of a condemnation.
            let needed_from = unanimous.unwrap_or(witness.latest.asked);
            let is_forgotten = witness.trust?.since + electorate.memory <= needed_from;
            self.trusts_until(voter, now)
                .filter(|_| is_forgotten || witness.has_always_trusted)
        };
        let voters = || voters(electorate.members.iter());
        let blocked = match (voters().count() + 1).saturating_sub(electorate.to_condemn) {
            0 => nth_latest(present.iter().map(trusts_until), 1),
            blockers => nth_latest(voters().map(blocks_until), blockers),
        };
        (unanimous.max(blocked), blocked >= unanimous)
    }

    fn trusts_until(&self, member: &Member, now: Instant) -> Option<Instant> {
        Some(self.witness(member)?.trust?.until).filter(|until| now < *until)
    }

    fn witness(&self, member: &Member) -> Option<&Witness> {
        self.witnesses.get(&member.id)
    }
}

fn voters<'a>(members: impl Iterator<Item = &'a Member>) -> impl Iterator<Item = &'a Member> {
    members.filter(|member| member.votes)
}

fn addresses<'a>(members: impl Iterator<Item = &'a Member>) -> Vec<Address> {
    members.map(|member| member.address.clone()).collect()
}

/// The latest time that `count` of the `times` reach.
fn nth_latest(times: impl Iterator<Item = Option<Instant>>, count: usize) -> Option<Instant> {
    let mut times: Vec<_> = times.flatten().collect();
    times.sort();
    times.into_iter().rev().nth(count.checked_sub(1)?)
}
