//! What holds for every kind of lock: a holder in one language keeps out a rival in the other.

use crate::kind::Kind::{self, *};
use crate::site::{Site, keeps_waiting, woken};
use crate::support::{contend_at, is_busy};

async fn rust_excludes_and_wakes_java(site: Site, holder: Kind, rival: Kind) {
    let java = rival.java(&site.java, &site.name).await;
    let guard = holder
        .rust(&site.rust, &site.name)
        .try_lock()
        .await
        .unwrap();
    assert!(!java.try_lock().await, "{}", site.name);
    assert!(holder.java(&site.java, &site.name).await.is_locked().await);
    let mut waiter = java.lock();
    if rival == Spin {
        keeps_waiting(|| waiter.is_finished()).await;
    } else {
        waiter = site.java_asleep(waiter).await;
    }

    guard.unlock().await.unwrap();
    waiter.await;
    java.unlock().await;
    assert!(!site.master().await.exists(&site.name).await);
}

async fn java_excludes_and_wakes_rust(site: Site, holder: Kind, rival: Kind) {
    let java = holder.java(&site.java, &site.name).await;
    let rust = rival.rust(&site.rust, &site.name);
    java.lock().await;
    assert!(is_busy(rust.try_lock().await), "{}", site.name);
    let status = holder.rust(&site.rust, &site.name).inspect().await.unwrap();
    assert_eq!(status.holders[0].owner, java.owner().await);
    let waiter = if rival == Spin {
        let waiter = tokio::spawn(rust.lock());
        keeps_waiting(|| waiter.is_finished()).await;
        waiter
    } else {
        site.rust_asleep(rust.lock()).await
    };

    java.unlock().await;
    woken(waiter).await.unlock().await.unwrap();
    assert!(!site.master().await.exists(&site.name).await);
}

async fn holds_never_overlap(site: Site, ours: Kind, theirs: Kind) {
    let (rust, java) = (
        ours.rust(&site.rust, &site.name),
        theirs.java(&site.java, &site.name).await,
    );
    let key = format!("{{{}}}:turns", site.name);
    let store = (&site.java, site.master().await, key.as_str());
    contend_at(store, &java, async || rust.lock().await, 6).await;
}

macro_rules! contract {
    ($($module:ident: $holder:expr, $rival:expr;)*) => {$(
        mod $module {
            use super::*;
            contract!(@test rust_excludes_and_wakes_java, $holder, $rival);
            contract!(@test java_excludes_and_wakes_rust, $holder, $rival);
            contract!(@test holds_never_overlap, $holder, $rival);
        }
    )*};
    (@test $clause:ident, $holder:expr, $rival:expr) => {
        #[tokio::test]
        async fn $clause() {
            Site::each(async |site| {
                if !$holder.is_missing_from(&site.java).await {
                    super::$clause(site, $holder, $rival).await;
                }
            })
            .await;
        }
    };
}

contract! {
    reentrant: Reentrant, Reentrant;
    fair: Fair, Fair;
    fenced: Fenced, Fenced;
    spin: Spin, Spin;
    non_reentrant: NonReentrant, NonReentrant;
    non_reentrant_fair: NonReentrantFair, NonReentrantFair;
    writer_and_writer: Write, Write;
    writer_and_reader: Write, Read;
    reader_and_writer: Read, Write;
    group: Group(&["a", "b"]), Group(&["b", "c"]);
}

#[tokio::test]
async fn a_rust_spin_release_wakes_a_java_waiter_for_the_reentrant_lock() {
    Site::each(async |site| rust_excludes_and_wakes_java(site, Spin, Reentrant).await).await;
}
