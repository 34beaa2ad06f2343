//! Each version keeps the other out, and wakes it with its release.

use std::time::Duration;

use testkit::{Cluster, PATIENCE, Redis, eventually};

use crate::party::BOTH_WAYS;
use crate::party::Kind::{self, *};
use crate::waiter::{Waiter, all_asleep};

/// What is held, and what that keeps out.
const ANNOUNCED: [(Kind, Kind); 18] = [
    (Mutex, Mutex),
    (NonReentrant, NonReentrant),
    (Fair, Fair),
    (NonReentrantFair, NonReentrantFair),
    (Fenced, Fenced),
    (Writer, Writer),
    (Writer, Reader),
    (Reader, Writer),
    (Group(&["a", "b"]), Group(&["b", "c"])),
    (Permits(2), Permits(2)),
    (ExpirablePermits(2), ExpirablePermits(2)),
    (ShutLatch, OpenLatch),
    (TwoNames, TwoNames),
    (TwoNames, Mutex),
    (Mutex, TwoNames),
    (AllMasters, AllMasters),
    (Majority, Majority),
    (FencedOnAllMasters, FencedOnAllMasters),
];

async fn has_subscriber(servers: &[Redis], name: &str) -> bool {
    let mut channels = Vec::new();
    for server in servers {
        channels.extend(server.channels().await);
    }
    channels.iter().any(|channel| channel.contains(name))
}

async fn excludes_and_wakes(servers: &[Redis], urls: &[String]) {
    for [first, second] in BOTH_WAYS {
        let holder = first.connect(urls, None).await;
        let rival = second.connect(urls, None).await;
        let mut cases = Vec::new();
        for (index, (held, wanted)) in ANNOUNCED.into_iter().enumerate() {
            let case = format!("{first:?}'s {held:?} and {second:?}'s {wanted:?}");
            let name = &format!("{first:?}-{index:02}");
            let hold = holder.take_free(held, name).await;
            assert!(rival.try_take(wanted, name).await.is_none(), "{case}");
            let waiter = Waiter::without_timers(rival.take(wanted, name, Duration::MAX));
            eventually(&case, async || has_subscriber(servers, name).await).await;
            cases.push((case, hold, waiter));
        }
        all_asleep(servers).await;
        for (case, hold, waiter) in cases {
            assert!(waiter.is_waiting(), "{case}");
            hold.release().await;
            waiter.wins(&case).await.release().await;
        }
    }
}

#[tokio::test]
async fn a_release_wakes_the_other_version() {
    let masters = Redis::start_many::<3>().await;
    excludes_and_wakes(&masters, &masters.each_ref().map(|master| master.url())).await;
}

#[tokio::test]
async fn a_release_wakes_the_other_version_on_a_cluster() {
    let cluster = Cluster::builder().node_timeout(PATIENCE).start().await;
    let url = format!("redis-cluster://{}", cluster.nodes()[0].address());
    excludes_and_wakes(cluster.nodes(), &[url]).await;
}

#[tokio::test]
async fn waiters_that_poll_get_in_after_the_release() {
    let redis = [Redis::start().await];
    for [first, second] in BOTH_WAYS {
        let (holder, rival) = (first.on(&redis).await, second.on(&redis).await);
        for kind in [Spin, SetNx] {
            let hold = holder.take_free(kind, "polled").await;
            let before = redis[0].script_calls().await;
            let waiter = Waiter::start(rival.take(kind, "polled", Duration::MAX));
            eventually("the waiter is refused several times", async || {
                redis[0].script_calls().await > before + 4
            })
            .await;
            assert!(waiter.is_waiting(), "{first:?} {kind:?}");
            hold.release().await;
            waiter.wins("it polls").await.release().await;
        }
    }
}

#[tokio::test]
async fn what_can_be_shared_is_shared() {
    let redis = [Redis::start().await];
    for [first, second] in BOTH_WAYS {
        let (one, other) = (first.on(&redis).await, second.on(&redis).await);
        for (ones, others, excess) in [
            (Reader, Reader, Writer),
            (Group(&["a"]), Group(&["b"]), Group(&["a", "b"])),
            (Permits(2), Permits(1), Permits(3)),
            (
                ExpirablePermits(2),
                ExpirablePermits(1),
                ExpirablePermits(3),
            ),
        ] {
            let name = &format!("{first:?} {ones:?}");
            let early = one.take_free(ones, name).await;
            let late = other.take_free(others, name).await;
            early.release().await;
            assert!(one.try_take(excess, name).await.is_none(), "{name}");
            late.release().await;
            one.take_free(excess, name).await.release().await;
        }
    }
}
