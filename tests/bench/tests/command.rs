//! The benchmark runs, and its check of exclusion can fail. No figure is judged here.

use std::process::{Command, Output};
use std::sync::Mutex;

fn bench(arguments: &[&str]) -> Output {
    // Java's threads under overload would starve the renewals of a run beside them.
    static CORES: Mutex<()> = Mutex::new(());
    let _cores = CORES.lock().unwrap();
    Command::new(env!("CARGO_BIN_EXE_lock-bench"))
        .args(["--rounds", "1", "--shrink", "100"])
        .args(arguments)
        .output()
        .unwrap()
}

fn targets_in(report: &str) -> usize {
    report.matches("| met |").count() + report.matches("**missed**").count()
}

#[test]
fn every_contender_is_measured_and_drawn() {
    let chart = tempfile::NamedTempFile::new().unwrap();
    let output = bench(&[
        "--round-ms",
        "50",
        "--parts",
        "single,overload",
        "--chart",
        chart.path().to_str().unwrap(),
    ]);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let report = String::from_utf8(output.stdout).unwrap();
    let columns = "| Cycles a second | redisson-locks | Redisson | rslock | Bare fred | Floor |";
    assert!(report.contains(columns), "{report}");
    assert_eq!(targets_in(&report), 12, "{report}");
    assert_eq!(
        std::fs::read_to_string(chart)
            .unwrap()
            .matches("height=\"15\"")
            .count(),
        5 * 5 + 3 * 4
    );
}

/// Without Java, whose many starts would take most of the time.
#[test]
fn the_other_parts_run() {
    let parts = "sentinel,cluster,latency,crowd,footprint";
    let output = bench(&[
        "--round-ms",
        "50",
        "--contenders",
        "ours,floor",
        "--parts",
        parts,
    ]);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let report = String::from_utf8(output.stdout).unwrap();
    let columns = "| Cycles a second | redisson-locks | Floor |";
    assert_eq!(report.matches(columns).count(), 2, "{report}");
    assert_eq!(targets_in(&report), 7, "{report}");
}

#[test]
fn a_contender_that_does_not_exclude_fails_the_run() {
    let output = bench(&[
        "--round-ms",
        "2000",
        "--contenders",
        "unlocked",
        "--parts",
        "single",
    ]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("two holders overlapped"));
}
