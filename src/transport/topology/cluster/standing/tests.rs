use super::*;
use crate::transport::Address;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Nodes are numbered. The masters come first, and the standing is that of master 0.
const REPLICA: u16 = 10;

/// A client's knowledge, and the view that each node gives until a test changes it.
struct Scene {
    now: Instant,
    nodes: Nodes,
    view: View,
}

impl Scene {
    fn new(masters: u16) -> Self {
        let now = Instant::now();
        let mut scene = Self {
            now,
            nodes: Nodes::new(now),
            view: View::default(),
        };
        scene.view.node_timeout = Some(TIMEOUT);
        (0..masters).for_each(|master| scene.peer(master).has_slots = true);
        scene
    }

    fn peer(&mut self, node: u16) -> &mut Peer {
        let address = Address::tcp("127.0.0.1", node);
        let peer = Peer {
            address: address.clone(),
            ip_address: address,
            master: (node == REPLICA).then(|| "0".into()),
            has_slots: false,
            is_suspected: false,
            has_failed: false,
            unanswered_for: None,
        };
        let id = node.to_string().into();
        self.view.peers.entry(id).or_insert(peer)
    }

    fn hear(&mut self, authors: impl IntoIterator<Item = u16>) -> Standing {
        for author in authors {
            self.view.author_id = author.to_string().into();
            self.nodes.hear(&self.view, true, self.now, self.now);
        }
        let mut standings = self.nodes.standings(&self.view, self.now);
        standings.remove("0").unwrap()
    }

    /// How many other masters must vouch for the master, and so be heard.
    fn voters_needed(mut self) -> Option<u16> {
        (1..REPLICA).find(|voter| {
            let assessment = self.hear([*voter]).assessment;
            let has_tenure = assessment.tenure.is_some();
            assert_eq!(assessment.enough_asked.is_some(), has_tenure);
            has_tenure
        })
    }
}

#[test]
fn a_tenure_needs_so_many_masters_that_the_rest_are_no_majority() {
    for (masters, needed) in [(3, 1), (4, 1), (5, 2), (7, 3)] {
        let found = Scene::new(masters).voters_needed();
        assert_eq!(found, Some(needed), "of {masters}");
    }
}

#[test]
fn every_master_can_suspect_but_one_that_has_failed_and_has_no_slots() {
    for (with_slots, has_failed, needed) in [(3, false, 2), (3, true, 1), (5, true, 2)] {
        let mut scene = Scene::new(with_slots);
        scene.peer(4).has_failed = has_failed;
        assert_eq!(scene.voters_needed(), Some(needed));
    }
}

#[test]
fn a_replica_is_waited_for_until_it_has_missed_the_roll_call() {
    let mut scene = Scene::new(3);
    let replica = scene.peer(REPLICA).address.clone();
    assert_eq!(scene.hear(0..3).assessment.in_the_way, [replica]);
    scene.now += ROLL_CALL;
    assert!(scene.hear(0..3).assessment.tenure.is_some());
}

#[test]
fn a_replica_that_has_seen_its_master_fail_is_waited_for_two_timeouts() {
    let mut scene = Scene::new(3);
    scene.peer(REPLICA);
    (scene.peer(0).is_suspected, scene.peer(0).has_failed) = (true, true);
    scene.hear([REPLICA]);
    (scene.peer(0).is_suspected, scene.peer(0).has_failed) = (false, false);
    let start = scene.now;
    while scene.hear(0..3).assessment.tenure.is_none() && scene.now < start + TIMEOUT * 3 {
        scene.now += scene.nodes.period().max(TIMEOUT / 50);
    }
    assert_eq!(scene.now - start, TIMEOUT * 2);
}

#[test]
fn a_replica_that_one_node_has_listed_counts_for_two_timeouts() {
    let mut scene = Scene::new(3);
    scene.hear(0..3);
    scene.now += TIMEOUT / 5;
    scene.peer(REPLICA);
    scene.hear([2]);
    scene.view.peers.retain(|_, peer| peer.has_slots);
    scene.now += TIMEOUT * 3 / 2;
    // Not even a node that is behind, and does not know that one, makes it forgotten.
    let mut behind = scene.view.clone();
    behind.author_id = "0".into();
    behind.peers.remove("2");
    scene.nodes.hear(&behind, false, scene.now, scene.now);
    assert_eq!(scene.hear([1]).roster.count(), 1);
    scene.now += TIMEOUT / 2;
    assert_eq!(scene.hear([1]).roster.count(), 0);
}

#[test]
fn there_is_no_replica_only_while_the_nodes_keep_saying_so() {
    let mut scene = Scene::new(3);
    assert_eq!(scene.hear(0..3).roster.count(), 0);
    scene.now += LIST_LIFE;
    assert_eq!(scene.hear([]).roster.count(), 1);
}

#[test]
fn a_timeout_that_is_unknown_or_too_short_is_replaced_by_a_guess() {
    for (timeout, expected) in [
        (None, (14_850, true)),
        (Some(1499), (4950, true)),
        (Some(1500), (1485, false)),
    ] {
        let mut scene = Scene::new(3);
        scene.view.node_timeout = timeout.map(Duration::from_millis);
        let standing = scene.hear(0..3);
        let tenure = standing.assessment.tenure.unwrap().until - scene.now;
        assert_eq!((tenure.as_millis(), standing.is_assumed), expected);
    }
}

#[test]
fn a_master_that_misses_the_first_round_vouches_only_once_its_suspicion_would_be_forgotten() {
    let (first_round, step) = (TIMEOUT / POLLS_PER_TIMEOUT + ROLL_CALL, TIMEOUT / 50);
    for (first_answer, expected) in [
        (first_round - step, Duration::ZERO),
        (first_round, TIMEOUT * 2),
    ] {
        let mut scene = Scene::new(3);
        scene.peer(0).is_suspected = true;
        scene.hear([2]);
        scene.peer(0).is_suspected = false;
        scene.now += first_answer;
        let start = scene.now;
        while scene.hear([1]).assessment.tenure.is_none() && scene.now < start + TIMEOUT * 3 {
            scene.now += step;
        }
        assert_eq!(scene.now - start, expected);
    }
}
