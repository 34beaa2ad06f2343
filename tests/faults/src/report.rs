//! The outcome as Markdown tables.

use std::collections::BTreeMap;

use crate::checker::Tally;
use crate::history::Language;
use crate::run::Outcome;

const BREACHES_SHOWN: usize = 5;

pub fn print(outcomes: &[Outcome]) {
    println!("| Topology | Faults | Seconds | Holder | Grants | Untold overlaps | Lost updates |");
    println!("|---|---|---|---|---|---|---|");
    let mut causes = BTreeMap::<_, [usize; 2]>::new();
    for Outcome {
        topology,
        faults,
        took,
        verdict,
    } in outcomes
    {
        for language in [Language::Rust, Language::Java] {
            let Tally {
                grants,
                displaced,
                lost_updates,
            } = &verdict.tallies[language as usize];
            let (seconds, overlaps) = (took.as_secs(), displaced.values().sum::<usize>());
            if *grants > 0 {
                println!(
                    "| {topology:?} | {faults} | {seconds} | {language:?} | {grants} | {overlaps} | {lost_updates} |"
                );
            }
            for (excuse, count) in displaced {
                causes.entry(*excuse).or_default()[language as usize] += count;
            }
        }
    }
    println!("\n| Limit | Fault | Rust holds | Java holds |\n|---|---|---|---|");
    for (excuse, [rust, java]) in causes {
        let fault = excuse
            .fault
            .map_or("none injected".into(), |fault| format!("{fault:?}"));
        println!("| {:?} | {fault} | {rust} | {java} |", excuse.limit);
    }

    println!();
    for Outcome {
        topology, verdict, ..
    } in outcomes
    {
        for breach in verdict.breaches.iter().take(BREACHES_SHOWN) {
            println!("BROKEN in {topology:?}: {breach}");
        }
    }
    let sum = |count: fn(&Outcome) -> usize| outcomes.iter().map(count).sum::<usize>();
    println!(
        "{} faults, {} grants, {} broken promises",
        sum(|outcome| outcome.faults),
        sum(|outcome| outcome
            .verdict
            .tallies
            .iter()
            .map(|tally| tally.grants)
            .sum()),
        sum(|outcome| outcome.verdict.breaches.len()),
    );
}
