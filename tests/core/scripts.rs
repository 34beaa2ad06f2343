//! The text of the Lua scripts.

use std::fs;
use std::path::Path;

/// Some proxies and managed services refuse a script whose commands they cannot read off its text.
#[test]
fn no_script_computes_the_name_of_a_command() {
    let mut calls = 0;
    for directory in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("lua")).unwrap() {
        for file in fs::read_dir(directory.unwrap().path())
            .into_iter()
            .flatten()
        {
            let path = file.unwrap().path();
            let source = fs::read_to_string(&path).unwrap();
            let uses = ["redis.call", "redis.pcall"].map(|call| source.split(call).skip(1));
            for rest in uses.into_iter().flatten() {
                assert!(begins_with_a_literal(rest), "{path:?}: {rest:.40}");
                calls += 1;
            }
        }
    }
    assert!(calls > 0);
}

fn begins_with_a_literal(arguments: &str) -> bool {
    let quoted = arguments
        .strip_prefix('(')
        .and_then(|rest| rest.trim_start().strip_prefix('\''));
    quoted
        .and_then(|rest| rest.split_once('\''))
        .is_some_and(|(_, rest)| rest.starts_with([',', ')']))
}
