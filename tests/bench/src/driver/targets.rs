//! The ratios that the library aims for, judged within one run.

use super::footprint::{BYTES, RENEWAL_CALLS};
use super::process::Contender::{self, Floor, Ours, Redisson, Rslock};
use super::speed::{
    HAND_OFF, HOT_LOCK, HOT_WAIT, MANY_LOCKS, MULTI_LOCK, ONE_TASK, Speed, TWO_PROCESSES,
};
use super::table::{Table, number};

enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// A Markdown table of the targets that this run has the figures for.
pub(super) fn judge(speed: &Speed, holding: &Table) -> String {
    use Bound::{AtLeast, AtMost};
    let targets: [(&Table, &str, Option<Contender>, Bound); 12] = [
        (&speed.cycles, ONE_TASK.label, Some(Redisson), AtLeast(1.5)),
        (&speed.cycles, ONE_TASK.label, Some(Floor), AtLeast(0.9)),
        (
            &speed.cycles,
            MANY_LOCKS.label,
            Some(Redisson),
            AtLeast(7.0),
        ),
        (&speed.cycles, MANY_LOCKS.label, Some(Rslock), AtLeast(1.0)),
        (&speed.cycles, HOT_LOCK.label, Some(Redisson), AtLeast(3.0)),
        (&speed.cycles, HOT_LOCK.label, Some(Rslock), AtLeast(1.0)),
        (
            &speed.cycles,
            TWO_PROCESSES.label,
            Some(Redisson),
            AtLeast(3.0),
        ),
        (
            &speed.cycles,
            MULTI_LOCK.label,
            Some(Redisson),
            AtLeast(4.0),
        ),
        (&speed.waits, HOT_WAIT, Some(Redisson), AtMost(0.25)),
        (&speed.waits, HAND_OFF, Some(Redisson), AtMost(1.0)),
        (holding, BYTES, None, AtMost(600.0)),
        (holding, RENEWAL_CALLS, None, AtMost(100.0)),
    ];
    let rows = targets
        .into_iter()
        .filter_map(|(table, label, peer, bound)| {
            let ours = table.median(label, Ours)?;
            let (figure, unit) = match peer {
                Some(peer) => (
                    ours / table.median(label, peer)?,
                    format!("× {}", peer.label()),
                ),
                None => (ours, String::new()),
            };
            let (wanted, is_met) = match bound {
                AtLeast(least) => (format!("at least {least}"), figure >= least),
                AtMost(most) => (format!("at most {most}"), figure <= most),
            };
            Some(format!(
                "| {label} | {wanted}{unit} | {} | {} |\n",
                number(figure),
                if is_met { "met" } else { "**missed**" }
            ))
        });
    format!(
        "| Figure | Target | Measured | |\n|---|---|--:|---|\n{}\n",
        rows.collect::<String>()
    )
}
