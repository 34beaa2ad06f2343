//! The figures that the library aims for, judged within one run.

use super::process::Contender::{self, Floor, Fred, Ours, Redisson, Rslock};
use super::speed::{HAND_OFF, HOT_WAIT, SHARE};
use super::table::{Table, number};
use super::workload::{
    CLUSTER_MANY_LOCKS, HOT_LOCK, MANY_LOCKS, MULTI_LOCK, ONE_TASK, READERS, SENTINEL_HOT_LOCK,
    SENTINEL_MANY_LOCKS, TWO_PROCESSES,
};
use super::{crowd, footprint, overload};

use Bound::{AtLeast, AtMost};

enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// Our figure under a label, as a multiple of a peer's if there is one.
const TARGETS: [(&str, Option<Contender>, Bound); 22] = [
    (ONE_TASK.label, Some(Redisson), AtLeast(2.0)),
    (MANY_LOCKS.label, Some(Redisson), AtLeast(8.0)),
    (MANY_LOCKS.label, Some(Rslock), AtLeast(1.0)),
    (HOT_LOCK.label, Some(Redisson), AtLeast(5.0)),
    (TWO_PROCESSES.label, Some(Redisson), AtLeast(3.0)),
    (MULTI_LOCK.label, Some(Redisson), AtLeast(4.0)),
    (READERS.label, Some(Redisson), AtLeast(5.0)),
    (SENTINEL_MANY_LOCKS.label, Some(Redisson), AtLeast(10.0)),
    (SENTINEL_HOT_LOCK.label, Some(Redisson), AtLeast(4.0)),
    (CLUSTER_MANY_LOCKS.label, Some(Redisson), AtLeast(5.0)),
    (HOT_WAIT, Some(Redisson), AtMost(0.25)),
    (HAND_OFF, Some(Redisson), AtMost(1.0)),
    (SHARE, None, AtMost(75.0)),
    (crowd::CALLS, None, AtMost(5.0)),
    (crowd::LEAST_SHARE, None, AtLeast(50.0)),
    (overload::KEPT_UP, None, AtLeast(80.0)),
    (overload::LOST, None, AtMost(0.0)),
    (footprint::BYTES, None, AtMost(400.0)),
    (footprint::RENEWAL_CALLS, None, AtMost(100.0)),
    (footprint::WAITER_BYTES, None, AtMost(4096.0)),
    (footprint::LONGEST_CALL, None, AtMost(20.0)),
    (footprint::LOST_ON_CLUSTER, None, AtMost(0.0)),
];

/// A Markdown table of the targets that this run has the figures for.
pub(super) fn judge(tables: &[Table]) -> String {
    let rows = TARGETS.into_iter().filter_map(|(label, peer, bound)| {
        let ratio = |of, to| tables.iter().find_map(|table| table.ratio(label, of, to));
        let (figure, unit) = match peer {
            Some(peer) => (ratio(Ours, peer)?, format!("× {}", peer.label())),
            None => {
                let ours = tables.iter().find_map(|table| table.median(label, Ours));
                (ours?, String::new())
            }
        };
        let (wanted, is_met) = match bound {
            AtLeast(least) => (format!("at least {least}"), figure >= least),
            AtMost(most) => (format!("at most {most}"), figure <= most),
        };
        let [fred, floor] = [Fred, Floor].map(|floor| {
            let ratios = peer.and_then(|peer| ratio(floor, peer).zip(ratio(Ours, floor)));
            ratios.map_or(String::new(), |(to_peer, reached)| {
                format!("{} ({:.0}%)", number(to_peer), reached * 100.0)
            })
        });
        Some(format!(
            "| {label} | {wanted}{unit} | {} | {fred} | {floor} | {} |\n",
            number(figure),
            if is_met { "met" } else { "**missed**" }
        ))
    });
    format!(
        "| Figure | Target | Measured | Bare fred | The floor | |\n|---|---|--:|--:|--:|---|\n{}\n",
        rows.collect::<String>()
    )
}
