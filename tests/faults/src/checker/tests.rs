use std::ops::Range;

use super::excuses::{Excuse, Limit};
use super::{Verdict, check};
use crate::history::Language::{self, Java, Rust};
use crate::history::{Harm, Hold, Incident, Time};
use crate::plan::Fault;
use crate::workload::{Kind, Subject, Tempo};

fn at(millis: u64) -> Time {
    Time::from_millis(millis)
}

/// Valid throughout. The worker is the language's number, and a lease is 750.
fn hold(language: Language, span: Range<u64>) -> Hold {
    Hold {
        worker: language as usize,
        language,
        parts: 1,
        asked: at(span.start - 1),
        granted: at(span.start),
        valid_until: at(span.end),
        ended: at(span.end),
        ..Hold::default()
    }
}

fn changed(mut hold: Hold, change: impl FnOnce(&mut Hold)) -> Hold {
    change(&mut hold);
    hold
}

fn incident(fault: Fault, span: Range<u64>, harm: Harm) -> Incident {
    Incident {
        fault: Some(fault),
        during: at(span.start)..at(span.end),
        harm,
    }
}

fn emptied(master: usize, subject: usize, time: u64) -> Incident {
    let harm = Harm::Emptied {
        master,
        subjects: vec![subject],
    };
    incident(Fault::RestartedEmpty, time..time + 5, harm)
}

fn unreplicated(span: Range<u64>) -> Incident {
    incident(
        Fault::LaggingFailover,
        span,
        Harm::Unreplicated { subjects: vec![0] },
    )
}

fn verdict(kind: Kind, holds: &[Hold], incidents: &[Incident]) -> Verdict {
    check(
        &[Subject {
            kind,
            tempo: Tempo::Long,
        }],
        holds,
        incidents,
    )
}

fn passes(kind: Kind, holds: &[Hold], incidents: &[Incident]) -> bool {
    verdict(kind, holds, incidents).breaches.is_empty()
}

fn displaced(verdict: &Verdict, language: Language) -> Vec<(Limit, Option<Fault>, usize)> {
    assert_eq!(verdict.breaches, [""; 0]);
    let counts = verdict.tallies[language as usize].displaced.iter();
    counts
        .map(|(Excuse { limit, fault }, count)| (*limit, *fault, *count))
        .collect()
}

#[test]
fn holds_may_follow_but_not_overlap_one_another() {
    assert!(passes(
        Kind::Mutex,
        &[hold(Rust, 100..200), hold(Java, 200..300)],
        &[]
    ));
    for (first, second) in [(Rust, Rust), (Rust, Java), (Java, Rust), (Java, Java)] {
        assert!(!passes(
            Kind::Mutex,
            &[hold(second, 199..300), hold(first, 100..200)],
            &[]
        ));
    }
}

#[test]
fn only_holds_that_conflict_exclude_each_other() {
    let reader = changed(hold(Rust, 100..200), |hold| hold.shared = true);
    let of = |parts| changed(hold(Java, 150..250), |hold| hold.parts = parts);
    assert!(passes(Kind::Mutex, &[reader.clone(), reader.clone()], &[]));
    assert!(!passes(Kind::Mutex, &[reader, of(1)], &[]));
    assert!(passes(Kind::Mutex, &[of(0b101), of(0b010)], &[]));
    assert!(!passes(Kind::Mutex, &[of(0b101), of(0b110)], &[]));
}

#[test]
fn a_semaphore_admits_as_many_as_it_has_permits() {
    let mut holds = [
        hold(Rust, 100..500),
        hold(Java, 200..500),
        hold(Rust, 300..500),
    ];
    assert!(passes(Kind::Semaphore, &holds[..2], &[]));
    assert!(!passes(Kind::Semaphore, &holds, &[]));
    assert!(passes(Kind::Semaphore, &holds, &[emptied(0, 0, 150)]));
    holds[2].instance = 1;
    assert!(passes(Kind::Semaphore, &holds, &[]));
}

#[test]
fn a_displaced_hold_counts_once_under_the_fault_that_caused_it() {
    let holds = [
        hold(Rust, 100..600),
        hold(Java, 400..410),
        hold(Java, 420..430),
    ];
    let verdict = verdict(Kind::Mutex, &holds, &[emptied(0, 0, 300)]);
    assert_eq!(
        displaced(&verdict, Rust),
        [(Limit::MasterEmptied, Some(Fault::RestartedEmpty), 1)]
    );
    assert_eq!(displaced(&verdict, Java), []);
}

#[test]
fn a_loss_of_data_excuses_nothing_elsewhere_or_at_another_time() {
    let holds = [hold(Rust, 100..600), hold(Java, 400..410)];
    for incident in [
        emptied(0, 1, 300),
        emptied(0, 0, 50),
        emptied(0, 0, 405),
        incident(
            Fault::RestartedEmpty,
            300..305,
            Harm::EmptyUntilReplaced { subjects: vec![0] },
        ),
        incident(
            Fault::FrozenMaster,
            200..500,
            Harm::Unavailable { subjects: vec![0] },
        ),
        incident(Fault::Cut, 200..500, Harm::Hindered { worker: 0 }),
    ] {
        assert!(
            !passes(Kind::Mutex, &holds, std::slice::from_ref(&incident)),
            "{incident:?}"
        );
    }
}

#[test]
fn a_rust_holder_must_be_told_within_a_lease_of_the_loss() {
    let until = |language, end| [hold(language, 100..end), hold(Java, 400..410)];
    assert!(passes(
        Kind::Mutex,
        &until(Rust, 1050),
        &[emptied(0, 0, 300)]
    ));
    assert!(!passes(
        Kind::Mutex,
        &until(Rust, 1060),
        &[emptied(0, 0, 300)]
    ));
    assert!(passes(
        Kind::Mutex,
        &until(Java, 1060),
        &[emptied(0, 0, 300)]
    ));
}

#[test]
fn a_failover_excuses_only_a_java_hold_that_the_replica_missed() {
    let first = |language| [hold(language, 100..600), hold(Rust, 400..410)];
    assert!(passes(Kind::Mutex, &first(Java), &[unreplicated(50..300)]));
    assert!(!passes(Kind::Mutex, &first(Rust), &[unreplicated(50..300)]));
    assert!(!passes(
        Kind::Mutex,
        &first(Java),
        &[unreplicated(150..300)]
    ));
    let missed_renewal = [hold(Java, 100..2000), hold(Rust, 1200..1210)];
    assert!(passes(
        Kind::Mutex,
        &missed_renewal,
        &[unreplicated(150..1100)]
    ));
}

#[test]
fn a_hold_on_all_masters_is_not_excused_by_the_loss_of_one() {
    let first = |language| [hold(language, 100..3000), hold(Rust, 2900..2910)];
    let losses = |times: [u64; 3]| [0, 1, 2].map(|master| emptied(master, 0, times[master]));
    let twice = [emptied(0, 0, 2700), emptied(0, 0, 2800)];
    assert!(!passes(Kind::All, &first(Rust), &twice));
    assert!(passes(Kind::Majority, &first(Rust), &twice[..1]));
    // Only Rust takes a member again, so only Java's hold is worn away by slow restarts.
    assert!(!passes(Kind::All, &first(Rust), &losses([800, 1800, 2800])));
    assert!(passes(Kind::All, &first(Java), &losses([800, 1800, 2800])));
    assert!(!passes(Kind::All, &first(Java), &losses([50, 1800, 2800])));
    assert!(passes(Kind::All, &first(Rust), &losses([2600, 2700, 2800])));
}

#[test]
fn a_hold_that_works_past_its_validity_is_counted_with_its_own_hindrance() {
    let stale = |language| changed(hold(language, 100..2000), |hold| hold.valid_until = at(800));
    let hindered = |fault, worker| incident(fault, 200..1900, Harm::Hindered { worker });
    let incidents = [hindered(Fault::FrozenHolder, 0), hindered(Fault::Cut, 1)];
    for (language, limit, fault) in [
        (Rust, Limit::PausedAfterCheck, Fault::FrozenHolder),
        (Java, Limit::LeaseRanOut, Fault::Cut),
    ] {
        let verdict = verdict(
            Kind::Mutex,
            &[stale(language), hold(Rust, 900..910)],
            &incidents,
        );
        assert_eq!(displaced(&verdict, language), [(limit, Some(fault), 1)]);
        assert!(!passes(
            Kind::Mutex,
            &[stale(language), hold(Rust, 790..910)],
            &incidents
        ));
    }
}

#[test]
fn a_lost_update_needs_an_excused_overlap() {
    let writer = |span| changed(hold(Rust, span), |hold| hold.replaced = Some(7));
    let loss = [emptied(0, 0, 300)];
    assert!(!passes(
        Kind::Mutex,
        &[writer(100..200), writer(400..410)],
        &loss
    ));
    let verdict = verdict(Kind::Mutex, &[writer(100..600), writer(400..410)], &loss);
    assert_eq!(
        (verdict.breaches.len(), verdict.tallies[0].lost_updates),
        (0, 1)
    );
}

#[test]
fn tokens_rise_unless_their_counter_is_lost() {
    let tokens = |first, second| {
        [(first, 100..200), (second, 400..500)]
            .map(|(token, span)| changed(hold(Rust, span), |hold| hold.token = Some(token)))
    };
    assert!(passes(Kind::Mutex, &tokens(5, 6), &[]));
    assert!(!passes(
        Kind::Mutex,
        &tokens(5, 5),
        &[unreplicated(50..300)]
    ));
    assert!(!passes(Kind::Mutex, &tokens(5, 1), &[emptied(0, 0, 50)]));
    assert!(passes(Kind::Mutex, &tokens(5, 1), &[emptied(0, 0, 300)]));
    assert!(!passes(Kind::All, &tokens(5, 1), &[emptied(0, 0, 300)]));
}

#[test]
fn a_hold_survives_its_line_of_text() {
    let hold = changed(hold(Java, 100..200), |hold| {
        (hold.serial, hold.subject, hold.token, hold.replaced) = (2, 3, Some(4), Some(5));
        (hold.shared, hold.ended) = (true, at(300));
    });
    assert_eq!(Hold::parse(&hold.to_string(), 1, Java), Some(hold));
}
