//! What one version has stored, the other reads whole and carries on from.

use testkit::Redis;

use crate::party::BOTH_WAYS;
use crate::party::Kind::{self, *};

/// Each kind, whether it is entered twice, and a part of how it must then be described.
const STORED: [(Kind, bool, &str); 13] = [
    (Mutex, true, "exclusive x2 by"),
    (NonReentrant, false, "exclusive x1 by"),
    (Spin, true, "exclusive x2 by"),
    (Fair, true, "exclusive x2 by"),
    (NonReentrantFair, false, "exclusive x1 by"),
    (Fenced, true, "exclusive x2 by"),
    (Reader, true, "read x2 by"),
    (Writer, true, "write x2 by"),
    (Group(&["a", "b"]), true, "exclusive x2 by"),
    (SetNx, false, "exclusive x1 by"),
    (Permits(2), false, "1 free"),
    (ExpirablePermits(2), false, "1 free, 2 held"),
    (ShutLatch, false, "1 to go"),
];

#[tokio::test]
async fn every_kind_is_read_and_freed_by_the_other_version() {
    let redis = [Redis::start().await];
    for [first, second] in BOTH_WAYS {
        let (writer, reader) = (first.on(&redis).await, second.on(&redis).await);
        for (kind, is_reentered, expected) in STORED {
            let name = &format!("{first:?} {kind:?}");
            let hold = writer.take_free(kind, name).await;
            let _again = match is_reentered {
                true => Some(hold.reenter().await),
                false => None,
            };
            let read = reader.describe(kind, name).await;
            assert!(read.contains(expected), "{name}: {read}");
            assert_eq!(read, writer.describe(kind, name).await);
            assert_eq!(reader.describe_all().await, writer.describe_all().await);

            assert!(reader.force(kind, name, &hold).await, "{name}");
            let freed = writer.describe(kind, name).await;
            assert!(!freed.contains(expected), "{name}: {freed}");
            reader.take_free(kind, name).await.release().await;
        }
    }
}

#[tokio::test]
async fn fencing_tokens_rise_across_versions() {
    let masters = Redis::start_many::<2>().await;
    let mut last = 0;
    for kind in [Fenced, FencedOnAllMasters, Fenced] {
        for &version in BOTH_WAYS.as_flattened() {
            let hold = version.on(&masters).await.take_free(kind, "account").await;
            let token = hold.token().unwrap();
            assert!(token > last, "{version:?} {kind:?}: {token} after {last}");
            last = token;
            hold.release().await;
        }
    }
}
