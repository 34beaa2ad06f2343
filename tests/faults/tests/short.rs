//! The short run: each topology gets each of its faults once.

use std::process::Command;

#[test]
fn no_fault_breaks_a_promise_in_any_topology() {
    let suite = Command::new(env!("CARGO_BIN_EXE_fault-suite"))
        .arg("--verbose")
        .output();
    let output = suite.expect("the suite starts");
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    println!("{log}{report}");
    assert!(output.status.success(), "the suite failed");
    assert!(report.contains("| Java |"), "Java was never granted a lock");
}
