//! What may change the server and cannot be read from here is an error, or else a warning.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use redisson_locks::ClientBuilder;

use super::application::{Application, target};
use crate::support::*;

/// Each goes on line 2 of an `application.yml`, with the words of its error.
const DOUBTS: [(&str, &[&str]); 18] = [
    (
        "> bootstrap.yml\nspring.cloud.nacos.server-addr: a",
        &["`spring.cloud.nacos.server-addr`", "configuration server"],
    ),
    (
        "> bootstrap.yml\nspring.cloud.consul.host: a",
        &["`spring.cloud.consul.host`", "configuration server"],
    ),
    (
        "> bootstrap.yml\nspring.cloud.bootstrap.sources: a.B",
        &["`spring.cloud.bootstrap.sources`", "URL"],
    ),
    (
        "spring.config.use-legacy-processing: true",
        &["`spring.config.use-legacy-processing`", "line 2"],
    ),
    (
        "spring.cloud.config.enabled: false\n> bootstrap.yml\nspring.cloud.config.uri: http://config",
        &["bootstrap.yml\", line 1", "configuration server"],
    ),
    (
        "spring.config.import: a.yml, b.yml\n> a.yml\nspring.config.import: b.yml\n> b.yml\nspring.config.import: a.yml",
        &["line 1", "circle"],
    ),
    (
        "spring.config.import: optional:file:${user.home:.}/a.yml",
        &["line 2", "user.home"],
    ),
    (
        "spring.profiles.active: a\n> bootstrap.yml\nspring.profiles.active: b",
        &["bootstrap.yml\", line 1", "differs"],
    ),
    (
        "spring.config.import: optional:configserver:http://u:hunter2@config",
        &["`spring.config.import`", "line 2", "URL"],
    ),
    (
        "spring.config.import: nacos:redis.yml",
        &["`spring.config.import`", "line 2", "URL"],
    ),
    (
        "spring.config.import: absent.yml",
        &["`spring.config.import`", "line 2", "not here"],
    ),
    (
        "spring.config.import: optional:file:${user.home}/a.yml",
        &["line 2", "user.home"],
    ),
    (
        "spring.config.import: a.yml\n> a.yml\n\nspring.config.import: application.yml",
        &["a.yml\", line 2", "circle"],
    ),
    (
        "spring.cloud.nacos.config.server-addr: a",
        &["`spring.cloud.nacos.config.server-addr`", "line 2"],
    ),
    (
        "spring.autoconfigure.exclude: org.redisson.spring.starter.RedissonAutoConfigurationV2",
        &["line 2", "own code"],
    ),
    (
        "spring.profiles.active: '@env@'\n> application-prod.yml\nspring.redis.redisson.config: other",
        &[
            "`spring.profiles.active`",
            "line 2",
            "Maven",
            "SPRING_PROFILES_ACTIVE",
        ],
    ),
    (
        "spring.profiles.active: a\n> application-a.yml\nspring.profiles.include: b",
        &["`spring.profiles.include`", "application-a.yml"],
    ),
    (
        "spring.profiles.active: a\n> application-a.yml\n\n[",
        &["application-a.yml", "invalid YAML"],
    ),
];
const BLOCK: &str =
    "spring.redis.redisson.config: 'singleServerConfig: {address: \"redis://a:1\"}'";

fn from_file(text: &str) -> redisson_locks::Result<ClientBuilder> {
    let folder = tempfile::tempdir().unwrap();
    ClientBuilder::from_redisson_file(Application::of(text).save(folder.path()))
}

#[track_caller]
fn assert_warns(builder: &ClientBuilder, parts: &[&str]) {
    let warnings = builder.config_report().warnings.join("\n");
    assert!(
        parts.iter().all(|part| warnings.contains(part)),
        "{warnings}\nlacks one of {parts:?}"
    );
    assert!(!warnings.contains("hunter2"), "{warnings}");
}

#[test]
fn a_doubt_is_an_error_unless_the_file_can_be_used_alone() {
    for (doubt, parts) in DOUBTS {
        assert_refused(
            from_file(&format!(
                "> application.yml\nspring.data.redis.host: a\n{doubt}"
            )),
            parts,
        );
        let with_block = format!("> application.yml\n{BLOCK}\n{doubt}");
        assert_refused(Application::of(&with_block).read(), parts);
        let builder = from_file(&with_block).unwrap();
        assert_eq!(target(&builder), "a:1/0");
        assert_warns(&builder, parts);
    }
}

#[test]
fn a_doubt_does_not_keep_a_usable_file_from_being_corrected() {
    let builder = from_file(&format!(
        "> application.yml\n{BLOCK}\nspring.config.import: optional:configserver:, b.yml\n> b.yml\n{}",
        BLOCK.replace("a:1", "b:2")
    ));
    assert_eq!(target(&builder.unwrap()), "b:2/0");
}

#[test]
fn a_placeholder_that_only_redisson_would_fill_in_is_a_warning() {
    let builder = from_file(&format!(
        "> application.yml\n{}",
        BLOCK.replace("a:1", "${UNSET:-a}:1")
    ))
    .unwrap();
    assert_eq!(target(&builder), "a:1/0");
    assert_warns(&builder, &["${name:default}"]);
}

#[test]
fn a_profile_that_may_be_mistyped_is_a_warning() {
    let text = "$ SPRING_PROFILES_ACTIVE=Prod\n> application.yml\nspring.data.redis.host: a\n> application-prod.yml";
    assert_warns(
        &Application::of(text).read().unwrap(),
        &["SPRING_PROFILES_ACTIVE", "check the name"],
    );
}

#[test]
fn yaml_is_still_accepted_under_the_name_of_properties() {
    let builder = from_file("> redisson.properties\nsingleServerConfig: {address: 'redis://a:1'}");
    assert_eq!(target(&builder.unwrap()), "a:1/0");
}

#[test]
fn refused_properties_do_not_pass_for_a_yaml_file_without_keys() {
    let text = "> application.properties\nspring.data.redis.database=${UNSET}\n\
                > application.yml\nspring.data.redis.host: a";
    assert_refused(from_file(text), &["application.properties", "UNSET"]);
}

#[test]
fn a_document_that_holds_only_while_no_profile_is_active_is_refused() {
    for condition in ["'!prod'", "default"] {
        let text = format!(
            "> application.yml\nspring.data.redis.host: a\n---\n\
             spring.config.activate.on-profile: {condition}\nspring.data.redis.host: b"
        );
        assert_refused(from_file(&text), &["line 3", "SPRING_PROFILES_ACTIVE"]);
        let named = Application::of(&format!("$ SPRING_PROFILES_ACTIVE=default\n{text}"));
        assert_eq!(target(&named.read().unwrap()), "b:6379/0");
    }
}

#[test]
fn a_text_has_no_folder_for_an_import_to_be_beside() {
    let import = "spring.config.import: optional:redis.yml";
    assert_refused(
        ClientBuilder::from_redisson_yaml(&format!("spring.data.redis.host: a\n{import}")),
        &["`spring.config.import`", "line 2", "folder"],
    );
    let released = builder(&format!("{BLOCK}\n{import}"));
    assert_warns(&released, &["`spring.config.import`"]);
}

#[test]
fn a_clouds_own_configuration_server_is_refused_unless_it_is_off() {
    for prefix in [
        "spring.cloud.azure.appconfiguration",
        "spring.cloud.polaris.config",
        "aws.paramstore",
        "aws.secretsmanager",
    ] {
        let with = |enabled| {
            from_file(&format!(
                "> application.yml\nspring.data.redis.host: a\n> bootstrap.yml\n{prefix}.enabled: {enabled}"
            ))
        };
        assert_refused(with(true), &[prefix, "configuration server"]);
        assert_eq!(target(&with(false).unwrap()), "a:6379/0");
    }
}

#[test]
fn an_address_that_serves_only_discovery_is_no_doubt() {
    for rest in [
        "spring.cloud.nacos.server-addr: a\n> bootstrap.yml",
        "> bootstrap.yml\nspring.cloud.nacos.discovery.server-addr: a",
        "> bootstrap.yml\nspring.cloud.consul: {host: a, config.enabled: false}",
    ] {
        let builder = from_file(&format!(
            "> application.yml\nspring.data.redis.host: a\n{rest}"
        ));
        assert_eq!(target(&builder.unwrap()), "a:6379/0");
    }
}

#[test]
fn a_variable_that_changes_which_bootstrap_files_count_is_refused() {
    let read = |variable: &str, files: &str| {
        let variable = format!("$ SPRING_CLOUD_BOOTSTRAP_{variable}");
        let text = format!("{variable}\n> application.yml\nspring.data.redis.host: a\n{files}");
        Application::of(&text).read()
    };
    for name in ["NAME", "LOCATION", "ADDITIONAL_LOCATION"] {
        assert_refused(read(&format!("{name}=other"), ""), &[name, "URL"]);
    }
    let bootstrap = "> bootstrap.yml\nspring.data.redis.database: 3";
    assert_refused(read("ENABLED=false", bootstrap), &["ENABLED", "version"]);
    assert_eq!(target(&read("ENABLED=false", "").unwrap()), "a:6379/0");
}

#[test]
fn a_bootstrap_file_counts_in_a_location_of_the_services_own() {
    let text = "> application.yml\nspring.data.redis.host: a\n> outside/bootstrap.yml\n\
                spring.data.redis.database: 3\n$ SPRING_CONFIG_ADDITIONAL_LOCATION=classpath:outside/";
    assert_eq!(target(&Application::of(text).read().unwrap()), "a:6379/3");
}

#[test]
fn a_pipe_is_read_only_if_the_caller_names_it() {
    let read = |text: &str, pipe: &str, content: Option<&'static str>| {
        let folder = tempfile::tempdir().unwrap();
        let (first, pipe) = (
            Application::of(text).save(folder.path()),
            folder.path().join(pipe),
        );
        let made = std::process::Command::new("mkfifo").arg(&pipe).status();
        assert!(made.unwrap().success());
        let named = content.map_or(first, |_| pipe.clone());
        std::thread::spawn(move || content.map(|content| std::fs::write(pipe, content)));
        let (sender, outcome) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(ClientBuilder::from_redisson_file(named)).ok());
        let outcome = outcome.recv_timeout(testkit::PATIENCE);
        outcome.expect("the reading ends")
    };
    for (line, pipe) in [
        ("spring.data.redis.host: a", "application.properties"),
        ("spring.config.import: a.yml", "a.yml"),
        ("spring.redis.redisson.file: classpath:a.yml", "a.yml"),
    ] {
        let outcome = read(&format!("> application.yml\n{line}"), pipe, None);
        assert_refused(outcome, &[pipe, "regular file"]);
    }
    let named = read("> other", "a.yml", Some("spring.data.redis.host: a"));
    assert_eq!(target(&named.unwrap()), "a:6379/0");
    let refused = read("> other", "a.properties", Some("spring.redis.port=0"));
    assert_refused(refused, &["`spring.redis.port`"]);
}

#[test]
fn a_list_cannot_be_multiplied_without_bound() {
    let with = |rest: String| {
        from_file(&format!(
            "> application.yml\nspring.data.redis.host: a\n{rest}"
        ))
    };
    let (blanks, items) = (" ".repeat(400_000), "'${a}',".repeat(3));
    assert_refused(
        with(format!("a: '{blanks}'\nspring.config.import: [{items}]")),
        &["`spring.config.import`", "1 MiB"],
    );
    assert_refused(
        with(format!(
            "spring.config.import: {}",
            "./;".repeat(2000) + "./"
        )),
        &["`spring.config.import`", "1000"],
    );
}

#[test]
fn a_platforms_bindings_are_refused() {
    let bound =
        "$ VCAP_SERVICES={\"redis\":\"hunter2\"}\n> application.yml\nspring.data.redis.host: a";
    assert_refused(Application::of(bound).read(), &["VCAP_SERVICES", "URL"]);
}

#[test]
fn a_server_that_is_left_open_is_refused_with_its_key_and_line() {
    for (text, parts) in [
        (
            "spring.data.redis.host: @redis.host@",
            &["redis.host`", "Maven", "target/classes"][..],
        ),
        (
            "spring.data.redis.host: ${UNSET}",
            &["redis.host`", "UNSET"],
        ),
        (
            "spring.data.redis.host: ENC(hunter2)",
            &["redis.host`", "host name"],
        ),
        ("spring.data.redis.port: 70000", &["redis.port`", "65535"]),
        (
            "spring.data.redis.url: redis://u:1#hunter2@a:1",
            &["redis.url`", "percent-encoded"],
        ),
        (
            "spring.data.redis.url: redis://u:a${hunter2}@a:1",
            &["redis.url`", "placeholder"],
        ),
        (
            "spring.data.redis.sentinel.master: m",
            &["`sentinel.nodes`"],
        ),
        (
            "spring.data.redis.cluster.nodes: [a]",
            &["cluster.nodes`", "host:port"],
        ),
        (
            "spring.data.redis: {url: 'redis://a:1', database: 3}",
            &["database`", "3.5"],
        ),
        (
            "spring.redis: {url: 'redis://a:1/3', host: a, port: 1}",
            &["`spring.redis.url`", "ignored"],
        ),
        (
            "spring: {redis.host: a, data.redis.host: b}",
            &["`spring.redis.host`", "Spring Boot 3"],
        ),
        (
            "{spring.data.redis.host: a, shop.redisson.address: b}",
            &["`shop.redisson.address`", "own code"],
        ),
        (
            "quarkus.redisson.single-server-config.address: redis://a:1",
            &["Quarkus", "URL"],
        ),
        (
            "{micronaut.application.name: a, redisson.threads: 1}",
            &["Micronaut", "URL"],
        ),
        (
            "spring.redis.redisson.config: 'singleServerConfig: {address: @a@}'",
            &["address`", "Maven"],
        ),
        (
            "{spring.config.activate.on-profile: a & b | c, spring.data.redis.host: a}",
            &["expression"],
        ),
        (
            "{spring.config.activate.on-cloud-platform: heroku, spring.data.redis.host: a}",
            &["SPRING_MAIN_CLOUDPLATFORM"],
        ),
    ] {
        let parts = [parts, &["application.yml\", line 2"]].concat();
        assert_refused(from_file(&format!("> application.yml\n\n{text}")), &parts);
    }
    assert_refused(
        from_file("> application.properties\nquarkus.redis.hosts=a"),
        &["Quarkus", "line 1"],
    );
}

#[test]
fn what_spring_decides_but_java_may_be_told_otherwise_is_a_warning() {
    for (text, parts) in [
        (
            "spring.data.redis.host: a\n> application-prod.yml\nspring.data.redis.host: b",
            ["application-prod.yml", "SPRING_PROFILES_ACTIVE"],
        ),
        ("spring.data.redis.url: redis://a:1/3", ["url`", "3.5"]),
        (
            "spring: {data.redis.host: a, profiles.active: prod}",
            ["active`", "no profile that has"],
        ),
        ("spring.redis.url: redis://a:1", ["url`", "ignored"]),
    ] {
        let builder = from_file(&format!("> application.yml\n{text}")).unwrap();
        assert!(target(&builder).starts_with("a:"));
        assert_warns(&builder, &parts);
    }
}

#[tokio::test]
async fn an_applications_own_prefix_and_a_hidden_password_must_be_given_to_the_builder() {
    let redis = protected_server().await;
    let with = |rest: &str| {
        let server = format!(
            "spring.data.redis: {{host: 127.0.0.1, port: {}}}",
            redis.port()
        );
        from_file(&format!("> application.yml\n{server}\n{rest}")).unwrap()
    };
    let prefixed = with("redisson.keyPrefix: shop").password(PASSWORD);
    assert_refused(
        prefixed.clone().connect().await,
        &["`redisson.keyPrefix`", "line 2", "name_mapper"],
    );
    prefixed
        .name_mapper(|name| format!("shop:{name}"))
        .connect()
        .await
        .unwrap();
    let released = from_file(&format!(
        "> application.yml\n{BLOCK}\nredisson.keyPrefix: shop"
    ));
    assert_warns(&released.unwrap(), &["`redisson.keyPrefix`"]);

    for password in ["ENC(hunter2)", "${UNSET}", "@hunter2@"] {
        let hidden = with(&format!("spring.data.redis.password: {password}"));
        assert_refused(
            hidden.clone().connect().await,
            &["redis.password`", "line 2"],
        );
        hidden.password(PASSWORD).connect().await.unwrap();
    }
}

#[test]
fn the_limits_hold_for_all_the_files_together() {
    let start = "> application.yml\nspring.data.redis.host: a\nspring.config.import: 0.yml\n";
    let chain = |files: usize, content: &str| {
        let link = |n: usize| {
            format!(
                "> {n}.yml\nspring.config.import: optional:{}.yml\n{content}\n",
                n + 1
            )
        };
        from_file(&(start.to_owned() + &(0..files).map(link).collect::<String>()))
    };
    let (comment, aliases) = (
        "#".repeat(400_000),
        format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a,".repeat(150)),
    );
    for (content, most, cause) in [
        (&*comment, 2, "1 MiB"),
        (&aliases, 2, "4 MiB"),
        ("", 31, "32 levels"),
        (&"---\na: 1\n".repeat(400), 2, "1000 documents"),
    ] {
        assert!(chain(most, content).is_ok(), "{cause}");
        assert_refused(chain(most + 1, content), &[cause, &format!("{most}.yml")]);
    }
    assert_refused(
        chain(1, &format!("a: {}", "[".repeat(40) + &"]".repeat(40))),
        &["32 levels", "0.yml"],
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::with_cases(300) })]

    #[test]
    fn a_damaged_application_causes_no_panic_and_shows_no_password(
        file in prop::sample::select(&["application.yml", "application.properties"][..]),
        at: prop::sample::Index,
        damage in "[-:,;{}\\[\\]()&*!|\\\\'\"@#$ u/é\n]{1,3}",
    ) {
        let mut text = "spring.profiles.active: a\nspring.config.import: optional:file:./a/*/b[.yml]\n\
            spring.data.redis.url: redis://u:hunter2@${h:a}:1/0\nspring.data.redis.timeout: PT1S\n#---\n\
            spring.config.activate.on-profile: a & (b | !c)\n".to_owned();
        text.insert_str(at.index(text.len()), &damage);
        let outcome = Application::of(&format!("> {file}\n{text}")).read();
        let shown = format!("{outcome:?}{:?}", outcome.as_ref().map(ClientBuilder::config_report));
        prop_assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_profile_that_only_a_file_names_may_be_overridden_on_javas_command_line() {
    let application = "> application.yml\nspring.data.redis: SERVER\nspring.profiles.active: ${PROFILE:dev}\n\
        > application-dev.yml\nserver.port: 80\n> application-prod.yml\nspring.data.redis.host: other";
    let parts = [
        "application-prod.yml",
        "only a file",
        "SPRING_PROFILES_ACTIVE",
    ];
    assert_warns(&super::reading::read(application), &parts);
    let chosen = super::reading::read(&format!("{application}\n$ PROFILE=dev"));
    assert_eq!(chosen.config_report().warnings, [""; 0]);
}
