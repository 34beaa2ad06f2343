//! How many replicas of a cluster's masters may be alive. One view does not settle that: each node
//! clears a failure flag by itself, and hears late of who follows whom after a failover.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::cluster_nodes::View;
use crate::transport::Address;

/// Spans the views of three nodes at the slowest pace of asking.
const MEMORY: Duration = Duration::from_millis(2500);

/// When any node last listed each master with each replica that had not failed.
#[derive(Default)]
pub(super) struct Sightings(BTreeMap<(Address, Address), Instant>);

impl Sightings {
    /// Takes in the newest view, and gives each of its shards the count that all recent views allow.
    pub(super) fn count_replicas(&mut self, view: &mut View) {
        let now = Instant::now();
        self.0
            .extend(view.replicas.iter().map(|pair| (pair.clone(), now)));
        self.0.retain(|_, seen| now < *seen + MEMORY);
        for shard in &mut view.shards {
            shard.live_replicas = Some(self.followers(&shard.master, &view.members).len());
        }
    }

    /// A master that was just promoted inherits its old master and that one's other replicas.
    fn followers(&self, master: &Address, not_failed: &[Address]) -> BTreeSet<&Address> {
        let predecessors: Vec<_> = self
            .0
            .keys()
            .filter_map(|(followed, replica)| (replica == master).then_some(followed))
            .collect();
        let replicas = self.0.keys().filter_map(|(followed, replica)| {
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
    use super::super::Shard;
    use super::*;

    /// The count for `master`, after a view with these pairs and these nodes that have not failed.
    fn count(sightings: &mut Sightings, master: u16, pairs: &[(u16, u16)], up: &[u16]) -> usize {
        let at = |port: &u16| Address::tcp("127.0.0.1", *port);
        let mut view = View {
            epoch: 1,
            shards: vec![Shard::alone(at(&master), None)],
            replicas: pairs.iter().map(|(a, b)| (at(a), at(b))).collect(),
            members: up.iter().map(at).collect(),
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
        assert_eq!(count(sightings, 1, &[(5, 6)], &[1]), 0);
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
}
