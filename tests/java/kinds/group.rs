//! The group lock's values, which both languages must hash alike.

use crate::kind::Kind;
use crate::site::Site;
use crate::support::{LONG_LEASE, Pair, is_busy};
use std::collections::BTreeSet;
use std::time::Duration;
use testkit::throughout;

#[tokio::test]
async fn values_of_any_length_have_the_same_digest_in_both_languages() {
    Site::each(async |site| {
        if Kind::Group(&["any"]).is_missing_from(&site.java).await {
            return;
        }
        // The hash takes 32 bytes at a time, and treats each length of the rest in its own way.
        let letters = |length| ('!'..='~').cycle().take(length).collect::<String>();
        let values: Vec<_> = (0..=70).chain([1000, 70_000]).map(letters).collect();
        let values: Vec<_> = values
            .iter()
            .map(String::as_str)
            .chain(["заказ:注文:🔒", "a\r\n\0b"])
            .collect();
        let digests = async || -> BTreeSet<String> {
            let fields = site.master().await.hash(&site.name).await.into_keys();
            fields.filter(|field| !field.contains(':')).collect()
        };

        let java = site.java.faster_multi_lock(&site.name, &values).await;
        java.lock().await;
        let theirs = digests().await;
        assert_eq!(theirs.len(), values.len());
        java.unlock().await;
        let _guard = site
            .rust
            .group_mutex(&site.name, &values)
            .try_lock()
            .await
            .unwrap();
        assert_eq!(digests().await, theirs);
    })
    .await;
}

#[tokio::test]
async fn holders_of_different_values_share_a_group() {
    Site::each(async |site| {
        let (ours, theirs) = (Kind::Group(&["a", "b"]), Kind::Group(&["c", "d"]));
        if theirs.is_missing_from(&site.java).await {
            return;
        }
        let (rust, java) = (
            ours.rust(&site.rust, &site.name),
            theirs.java(&site.java, &site.name).await,
        );
        let guard = rust.try_lock().await.unwrap();
        assert!(java.try_lock().await);
        guard.unlock().await.unwrap();
        assert!(is_busy(
            theirs.rust(&site.rust, &site.name).try_lock().await
        ));

        let guard = rust.try_lock().await.unwrap();
        java.unlock().await;
        assert!(!ours.java(&site.java, &site.name).await.try_lock().await);
        guard.unlock().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn java_with_its_default_codec_locks_other_fields() {
    let (pair, kind) = (Pair::start().await, Kind::Group(&["a"]));
    if !kind.is_missing_from(&pair.java).await {
        let _guard = kind.rust(&pair.rust, "seats").lock().await.unwrap();
        assert!(kind.java(&pair.java, "seats").await.try_lock().await);
    }
}

#[tokio::test]
async fn a_short_java_hold_and_its_renewals_do_not_cut_a_long_rust_lease() {
    const WATCHDOG: Duration = Duration::from_secs(4);
    let site = Site::one_server().await.with_watchdogs(WATCHDOG).await;
    let theirs = Kind::Group(&["b"]);
    if theirs.is_missing_from(&site.java).await {
        return;
    }
    let rust = site
        .rust
        .group_mutex(&site.name, ["a"])
        .with_lease(LONG_LEASE);
    let _guard = rust.lock().await.unwrap();
    let (java, master) = (
        theirs.java(&site.java, &site.name).await,
        site.master().await,
    );
    let is_uncut = async || master.pttl(&site.name).await > WATCHDOG.as_millis() as i64;
    java.lock().await;
    java.lock().await;
    throughout(WATCHDOG / 2, "the group keeps its TTL", &is_uncut).await;
    java.unlock().await;
    java.unlock().await;
    assert!(is_uncut().await);
}
