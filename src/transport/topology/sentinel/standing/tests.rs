use super::super::report::{Contact, Peer, Replica};
use super::*;

/// Servers go by their ports, and sentinels are numbered from 1.
const MASTER: u16 = 7000;
const OTHER: u16 = 7001;
const LAST_REPLY: Duration = ms(700);

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn at(port: u16) -> Address {
    Address::tcp("127.0.0.1", port)
}

/// What one of `count` sentinels says when all is well.
fn report(sentinel: u16, count: u16) -> Report {
    let peers = (1..=count).filter(|peer| *peer != sentinel);
    let peers = peers.map(|peer| Peer {
        id: peer.to_string().into(),
        address: at(peer),
        last_heard: Duration::ZERO,
    });
    Report {
        sentinel_id: sentinel.to_string().into(),
        epoch: 2,
        master: at(MASTER),
        watched: at(MASTER),
        failover: Failover::None,
        is_master_answering: true,
        last_reply: Some(LAST_REPLY),
        replicas: Vec::new(),
        unlisted_replicas: 0,
        peers: peers.collect(),
        quorum: 1,
        down_after: ms(10_000),
        failover_timeout: ms(180_000),
    }
}

fn with_a_replica(mut report: Report) -> Report {
    report.replicas.push(Replica {
        address: at(OTHER),
        run_id: String::new(),
        is_down: false,
        contact: Contact::Replicating,
    });
    report
}

fn hear(sentinels: &mut Sentinels, report: Report, now: Instant) -> Standing {
    let address = at(report.sentinel_id.parse().unwrap());
    sentinels.hear(&address, report, now, now);
    sentinels.standing(&at(MASTER), now)
}

fn answer(report: Report, settled_epoch: Option<i64>) -> Answer {
    let asked = Instant::now() + ms(60_000);
    let heard = Heard {
        address: at(1),
        asked,
        received: asked + ms(10),
        report,
    };
    heard.answer(&at(MASTER), settled_epoch)
}

fn trust(answer: &Answer) -> Option<Duration> {
    answer.trusts_until.map(|until| until - answer.asked)
}

#[test]
fn a_sentinel_vouches_only_for_the_master_that_it_names_or_is_about_to() {
    let (anew, rest) = (Some(ms(9900)), Some(ms(9900) - LAST_REPLY));
    for (failover, named, watched, settled_epoch, expected) in [
        (Failover::None, MASTER, MASTER, Some(2), (rest, false)),
        (Failover::None, MASTER, OTHER, Some(2), (anew, false)),
        (Failover::None, OTHER, OTHER, Some(3), (anew, false)),
        (Failover::None, OTHER, OTHER, Some(2), (None, true)),
        (Failover::None, OTHER, OTHER, Some(1), (None, true)),
        (Failover::None, OTHER, MASTER, None, (None, true)),
        (Failover::Begun, MASTER, MASTER, Some(2), (rest, true)),
        (Failover::Begun, MASTER, OTHER, Some(2), (None, true)),
        (Failover::Begun, OTHER, MASTER, Some(2), (None, true)),
        (Failover::Promoted, MASTER, OTHER, Some(2), (anew, false)),
        (Failover::Promoted, OTHER, MASTER, Some(2), (None, true)),
    ] {
        let report = Report {
            failover,
            master: at(named),
            watched: at(watched),
            ..report(1, 3)
        };
        let answer = answer(report, settled_epoch);
        let case = (failover, named, watched, settled_epoch);
        assert_eq!((trust(&answer), answer.may_promote), expected, "{case:?}");
    }
}

#[test]
fn a_timeout_that_is_too_short_is_replaced_by_a_guess() {
    for (down_after, counted, is_assumed) in [(2499, 5000, true), (2500, 2475, false)] {
        let report = Report {
            down_after: ms(down_after),
            ..report(1, 3)
        };
        let answer = answer(report.clone(), None);
        assert_eq!(trust(&answer), Some(ms(counted) - LAST_REPLY));
        let standing = hear(&mut Sentinels::new(answer.asked), report, answer.asked);
        assert_eq!(standing.is_assumed, is_assumed);
    }
}

#[test]
fn touch_with_a_peer_is_lost_one_ping_after_its_last_word() {
    let mut report = report(1, 3);
    report.peers[0].last_heard = ms(900);
    report.peers[1].last_heard = ms(4000);
    let answer = answer(report, None);
    let expected = [("3".into(), answer.asked - ms(2990))];
    assert_eq!(answer.lost_touch, expected.into());
}

#[test]
fn those_who_name_the_old_master_object_until_a_majority_names_the_new() {
    for (count, agreeing, objectors) in [(3, 1, 2), (3, 2, 0), (4, 2, 2), (5, 3, 0)] {
        let now = Instant::now();
        let (mut sentinels, mut standing) = (Sentinels::new(now), Standing::default());
        for sentinel in 1..=count {
            let mut report = report(sentinel, count);
            if sentinel > agreeing {
                (report.epoch, report.master, report.watched) = (1, at(OTHER), at(OTHER));
            }
            standing = hear(&mut sentinels, report, now);
        }
        let found = standing.assessment.objectors.len();
        assert_eq!(found, objectors, "{agreeing} of {count}");
    }
}

#[test]
fn it_takes_a_majority_and_a_quorum_to_elect_and_to_be_heard() {
    for (count, quorum, needed) in [(2, 1, 2), (3, 1, 2), (3, 3, 3), (4, 2, 3), (5, 2, 3)] {
        let now = Instant::now();
        let mut sentinels = Sentinels::new(now);
        let mut report = report(1, count);
        report.quorum = quorum;
        hear(&mut sentinels, report, now);
        let rules = sentinels.electorate(now);
        let found = (rules.to_condemn, rules.to_elect, rules.to_hear);
        assert_eq!(found, (quorum, needed, needed), "of {count}");
        assert_eq!(rules.longest_failover, ms(370_000));
    }
}

#[test]
fn only_a_sentinel_that_misses_the_roll_call_is_out_of_reach() {
    let start = Instant::now();
    let mut sentinels = Sentinels::new(start);
    hear(&mut sentinels, report(1, 2), start);
    let out_of_reach = |now| {
        let members = sentinels.electorate(now).members;
        Vec::from_iter(members.iter().map(|member| member.is_out_of_reach))
    };
    assert_eq!(out_of_reach(start + ROLL_CALL / 2), [false, false]);
    assert_eq!(out_of_reach(start + ROLL_CALL), [false, true]);
}

#[test]
fn there_is_no_replica_only_while_a_majority_keeps_saying_so() {
    let start = Instant::now();
    let mut sentinels = Sentinels::new(start);
    let mut count = |sentinel, now| {
        hear(&mut sentinels, report(sentinel, 3), now)
            .roster
            .count()
    };
    assert_eq!(count(1, start), 1);
    assert_eq!(count(2, start + LIST_LIFE / 2), 0);
    assert_eq!(count(2, start + LIST_LIFE), 1);
}

#[test]
fn the_list_of_a_silent_sentinel_counts_until_it_has_been_retired_for_a_whole_failover() {
    for (peers, silence, listed) in [(3, 400_000, 1), (2, 360_000, 1), (2, 380_000, 0)] {
        let start = Instant::now();
        let mut sentinels = Sentinels::new(start);
        hear(&mut sentinels, with_a_replica(report(3, 3)), start);
        let roster = hear(&mut sentinels, report(1, peers), start + ms(silence)).roster;
        assert_eq!(roster.listed.len(), listed, "{peers} after {silence} ms");
    }
}

#[test]
fn a_report_replaces_an_earlier_one_and_never_a_later_one() {
    let (start, later) = (Instant::now(), Instant::now() + ms(100));
    let mut sentinels = Sentinels::new(start);
    hear(&mut sentinels, report(1, 3), start);
    hear(&mut sentinels, with_a_replica(report(1, 3)), later);
    sentinels.hear(&at(1), report(1, 3), start, later);
    let roster = sentinels.standing(&at(MASTER), later).roster;
    assert_eq!(roster.listed.len(), 1);
}

#[test]
fn a_group_is_foreign_if_it_has_no_sentinel_in_common_and_more_than_one() {
    let now = Instant::now();
    let mut sentinels = Sentinels::new(now);
    hear(&mut sentinels, report(1, 3), now);
    let stranger = |peers: &[&str]| {
        let mut report = report(9, peers.len() as u16);
        for (peer, id) in report.peers.iter_mut().zip(peers) {
            peer.id = (*id).into();
        }
        sentinels.is_foreign(&report)
    };
    assert!(stranger(&["8"]));
    assert!(!stranger(&["8", "2"]));
    // One that has just restarted knows no peer yet.
    assert!(!stranger(&[]));
}
