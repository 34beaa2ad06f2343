//! Files as people save them, and files without bounds.

use std::fs;

use redisson_locks::{ClientBuilder, Result};

use crate::support::*;

fn load(bytes: impl AsRef<[u8]>) -> Result<ClientBuilder> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    ClientBuilder::from_redisson_file(&file)
}

#[tokio::test]
async fn encodings_and_line_ends_change_nothing() {
    let redis = protected_server().await;
    let java = java(&sample("single-3x.yaml", &[&redis])).await;
    for name in ["single-3x.yaml", "application.yml"] {
        let clean = sample(name, &[&redis]);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for saved in [
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.into_bytes(),
            [b"# Gr\xfc\xdfe\n", clean.as_bytes()].concat(),
            clean.replace('\n', "\r").into(),
            clean.replace('\n', "  \n\n").into(),
            clean.trim_end().into(),
        ] {
            let builder = load(saved).unwrap();
            assert_eq!(
                format!("{builder:?}"),
                format!("{:?}", load(&clean).unwrap())
            );
            assert_exclusion(&builder.connect().await.unwrap(), &java).await;
        }
    }
}

#[tokio::test]
async fn loose_yaml_that_java_reads_is_read_alike() {
    let redis = testkit::Redis::start().await;
    for yaml in [
        "replicatedServersConfig:\n  nodeAddresses: [\n    'URL',\n  ]\n  database: '2'\n",
        "replicatedServersConfig:\n  nodeAddresses: [\n  'URL'\n  ]\n  database: 2 # two\n...\n",
        "singleServerConfig: {\n  address: 'URL',\n  database: 2\n}\n",
        "singleServerConfig:\n  address:\n    URL\n  database:   2\n  password:\n",
        "{\n  \"singleServerConfig\":{\"address\":\"URL\",\"database\":2}\n}",
    ] {
        assert_both_load_and_exclude(&yaml.replace("URL", &redis.url())).await;
    }
}

#[test]
fn a_value_in_another_encoding_is_refused() {
    let yaml = single("redis://cache:1", "");
    let latin = [yaml.as_bytes(), b"password: hunter2\xe9"].concat();
    assert_refused(load(latin), &["`password`", "UTF-8"]);
}

#[test]
fn size_depth_and_aliases_are_bounded() {
    let padded = |bytes: usize| {
        let yaml = single("redis://cache:1", "");
        format!("{yaml}{}", "#".repeat(bytes - yaml.len()))
    };
    assert!(load(padded(1 << 20)).is_ok());
    assert_refused(load(padded((1 << 20) + 1)), &["1 MiB"]);
    assert_refused(
        ClientBuilder::from_redisson_yaml(&padded((1 << 20) + 1)),
        &["1 MiB"],
    );
    assert_refused(ClientBuilder::from_redisson_file("/dev/zero"), &["1 MiB"]);
    assert_refused(
        ClientBuilder::from_redisson_file("absent.yaml"),
        &["absent.yaml"],
    );

    assert_refused(load("- ".repeat(100_000)), &["32 levels"]);
    assert_refused(load("codec: &a [*a]"), &["without end", "`codec`"]);
    let doublings: String = (1..60)
        .map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    assert_refused(
        load(format!("k0: &a0 x\n{doublings}")),
        &["aliases", "4 MiB"],
    );
}
