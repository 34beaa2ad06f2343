//! What cannot be honoured is refused with its key and line, and without its password.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use redisson_locks::ClientBuilder;

use crate::support::*;

#[track_caller]
fn refused(yaml: &str, parts: &[&str]) {
    assert_refused(ClientBuilder::from_redisson_yaml(yaml), parts);
}

#[test]
fn a_key_that_cannot_be_honoured_is_named_with_its_line() {
    for (setting, cause) in [
        ("commandMapper: !<com.example.Renamer> {}", "Java code"),
        ("nettyHook: {class: com.example.Proxy}", "Java code"),
        (
            "addressResolverGroupFactory: !<com.example.Consul> {}",
            "Java code",
        ),
        ("sslTruststore: file:/ca.pem", "not encrypted"),
        ("lockWatchdogTimeout: 30s", "milliseconds"),
        ("lockWatchdogTimeout: 0", "from 30"),
        ("fairLockWaitTimeout: -1", "milliseconds"),
        ("slavesSyncTimeout: 99999999999999999999999", "milliseconds"),
        ("checkLockSyncedSlaves: maybe", "true or false"),
        ("  database: 010", "octal"),
        ("  database: [1]", "single value"),
        (
            "  database: ${LOCKS_TEST_UNSET}",
            "LOCKS_TEST_UNSET, which is not set",
        ),
        (
            "  database: ${LOCKS_TEST_UNSET:1}",
            "${LOCKS_TEST_UNSET:-default}",
        ),
        ("password: ${LOCKS_TEST_UNSET}", "not set"),
        ("  timeout: 5", "twice"),
        ("  lockWatchdogTimeout: 5000", "does not belong"),
        ("database: 1", "does not belong"),
        ("lock-watchdog-timeout: 5000", "`lockWatchdogTimeout`"),
        ("  databse: 1", "unknown key"),
        ("multiClusterServersConfig: {}", "unknown key"),
    ] {
        let (key, _) = setting.trim().split_once(':').unwrap();
        refused(
            &single("redis://cache:1", setting),
            &[&format!("{key}`"), cause, "line 5"],
        );
    }
}

#[test]
fn a_server_section_must_be_complete_and_of_one_mind() {
    let cluster =
        |rest: &str| format!("clusterServersConfig:\n  nodeAddresses:\n  - redis://a:1\n{rest}");
    refused("", &["empty"]);
    refused(
        &cluster("  database:\u{a0}1"),
        &["no-break space", "line 4"],
    );
    refused("threads: 2", &["needs a server section"]);
    refused("singleServerConfig: {database: 1}", &["needs `address`"]);
    refused(
        "sentinelServersConfig: {sentinelAddresses: ['redis://a:1']}",
        &["`masterName`"],
    );
    refused(
        "replicatedServersConfig: {nodeAddresses: []}",
        &["nodeAddresses`"],
    );
    refused(
        &cluster("  - redis://hunter2@b:1"),
        &["nodeAddresses`", "line 4", "differ"],
    );
    refused(
        &cluster("---\nthreads: 2"),
        &["second YAML document", "line 5"],
    );
}

#[test]
fn a_password_is_never_shown_however_it_was_mistyped() {
    for address in [
        "redis://:hunter2@cache",
        "redis://:hunter2",
        ":hunter2@cache:1",
        "hunter2://cache:1",
        "redis://a:1/hunter2@cache:1",
        "redis://:hunter2%ff@cache:1",
        "redis://:hunter2@${LOCKS_TEST_UNSET}:1",
        "redis://:${hunter2}@cache:1",
    ] {
        refused(
            &single(address, ""),
            &["singleServerConfig.address`", "line 2"],
        );
    }
    for setting in [
        "password: !hunter2",
        "password: !hunter2 x",
        "password: *hunter2",
        "password: @hunter2",
        "password: \"hunter2",
        "password: [hunter2]",
        "password: {hunter2}",
        "password: a: hunter2",
        "password hunter2: x",
        "password:hunter2",
    ] {
        refused(&single("redis://cache:1", setting), &["line "]);
    }
    for rest in [
        "password: a,hunter2",
        "password:hunter2",
        "password: a,hunter2,hunter2",
    ] {
        refused(&format!("{{{rest}}}"), &["line 1"]);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::with_cases(1000) })]

    #[test]
    fn a_damaged_file_causes_no_panic_and_shows_no_password(
        name in prop::sample::select(&["single-3x.yaml", "application.yml", "sentinel.yaml"][..]),
        at: prop::sample::Index,
        damage in "[-:,{}\\[\\]&*!|>'\"%@#$ \té\n]{1,3}",
    ) {
        let mut text = sample(name, &[]).replace("${PORT}", "1");
        text.insert_str(at.index(text.len()), &damage);
        let outcome = format!("{:?}", ClientBuilder::from_redisson_yaml(&text));
        prop_assert!(!outcome.contains("hunter2"), "{outcome}");
    }
}
