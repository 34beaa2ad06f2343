//! Runs the example as a user would.

use std::process::Command;

#[test]
fn sqlite_refuses_the_write_of_a_holder_that_was_paused_past_its_lease() {
    let output = Command::new(env!("CARGO_BIN_EXE_fencing"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let story = String::from_utf8(output.stdout).unwrap();
    for event in [
        "B writes 150 with token 2: accepted",
        "A wakes and writes 110 with token 1: refused",
        "was lost",
        "The balance is 150",
    ] {
        assert!(story.contains(event), "no {event:?} in:\n{story}");
    }
}
