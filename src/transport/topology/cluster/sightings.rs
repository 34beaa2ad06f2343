//! How many replicas of a cluster's masters may be alive. One view does not settle that: each node
//! clears a failure flag by itself, and hears late of who follows whom after a failover.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::view::View;
use crate::transport::Address;

/// A sighting is forgotten once it is this old and this many views have omitted it.
const MEMORY: Duration = Duration::from_millis(2500);
const OMISSIONS: u64 = 3;

#[derive(Default)]
pub(super) struct Sightings {
    /// When, and in which view, each master was last listed with each replica that had not failed.
    pairs: BTreeMap<(Address, Address), (Instant, u64)>,
    views: u64,
}

impl Sightings {
    /// Takes in the newest view, and gives each of its shards the count that all recent views allow.
    pub(super) fn count_replicas(&mut self, view: &mut View) {
        let now = Instant::now();
        self.views += 1;
        // No node flags itself, so a replica's word for itself counts only until others have spoken.
        let pairs = view
            .replicas
            .iter()
            .filter(|(_, replica)| self.views == 1 || view.author.as_ref() != Some(replica));
        self.pairs
            .extend(pairs.map(|pair| (pair.clone(), (now, self.views))));
        self.pairs
            .retain(|_, (time, view)| now < *time + MEMORY || self.views < *view + OMISSIONS);
        for shard in &mut view.shards {
            shard.live_replicas = Some(self.followers(&shard.master, &view.members).len());
        }
    }

    /// A master that was just promoted inherits its old master and that one's other replicas.
    fn followers(&self, master: &Address, not_failed: &[Address]) -> BTreeSet<&Address> {
        let predecessors: Vec<_> = self
            .pairs
            .keys()
            .filter_map(|(followed, replica)| (replica == master).then_some(followed))
            .collect();
        let replicas = self.pairs.keys().filter_map(|(followed, replica)| {
            (followed == master || predecessors.contains(&followed)).then_some(replica)
        });
        let demoted = predecessors
            .iter()
            .copied()
            .filter(|old| not_failed.contains(old));
        replicas
            .chain(demoted)
            .filter(|node| *node != master)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::topology::Shard;

    const AUTHOR: u16 = 9;

    /// The count for `master`, after a view with these pairs and these nodes that have not failed.
    fn count(sightings: &mut Sightings, master: u16, pairs: &[(u16, u16)], up: &[u16]) -> usize {
        let at = |port: &u16| Address::tcp("127.0.0.1", *port);
        let mut view = View {
            author: Some(at(&AUTHOR)),
            epoch: 1,
            shards: vec![Shard::alone(at(&master), None)],
            replicas: pairs.iter().map(|(a, b)| (at(a), at(b))).collect(),
            members: up.iter().map(at).collect(),
            ..View::default()
        };
        sightings.count_replicas(&mut view);
        view.shards[0].live_replicas.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_replica_counts_for_as_long_as_some_node_keeps_seeing_it() {
        let sightings = &mut Sightings::default();
        for _ in 0..3 {
            assert_eq!(count(sightings, 1, &[(1, 2), (5, 6)], &[1, 2]), 1);
            tokio::time::advance(MEMORY * 2 / 3).await;
            assert_eq!(count(sightings, 1, &[(5, 6)], &[1]), 1);
        }
        tokio::time::advance(MEMORY / 2).await;
        assert_eq!(count(sightings, 1, &[(5, 6)], &[1]), 1);
        assert_eq!(count(sightings, 1, &[(5, 6)], &[1]), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_replica_cannot_keep_itself_counted() {
        let sightings = &mut Sightings::default();
        for expected in [1, 1, 1, 0] {
            assert_eq!(count(sightings, 1, &[(1, AUTHOR)], &[1, AUTHOR]), expected);
            tokio::time::advance(MEMORY).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_promoted_replica_inherits_those_of_its_shard_that_have_not_failed() {
        let after = |before: &[(u16, u16)], up: &[u16]| {
            let sightings = &mut Sightings::default();
            count(sightings, 1, before, &[1, 2, 3]);
            count(sightings, 2, &[], up)
        };
        assert_eq!(after(&[(1, 2)], &[2]), 0);
        assert_eq!(after(&[(1, 2)], &[1, 2]), 1);
        assert_eq!(after(&[(1, 2), (1, 3)], &[2, 3]), 1);
        assert_eq!(after(&[(1, 2), (1, 3)], &[1, 2, 3]), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn no_number_of_views_makes_a_fresh_sighting_forgotten() {
        let sightings = &mut Sightings::default();
        count(sightings, 1, &[(1, 2)], &[1, 2]);
        tokio::time::advance(MEMORY / 2).await;
        for _ in 0..OMISSIONS * 2 {
            assert_eq!(count(sightings, 1, &[], &[1]), 1);
        }
    }
}
