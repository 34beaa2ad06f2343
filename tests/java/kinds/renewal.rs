//! Each language's watchdog keeps the other language out.

use crate::kind::Kind::*;
use crate::site::Site;
use crate::support::is_busy;
use std::time::Duration;
use testkit::throughout;

const WATCHDOG: Duration = Duration::from_secs(4);

#[tokio::test]
async fn renewed_holds_of_every_kind_outlast_the_watchdog_timeout() {
    Site::each(async |site| {
        let site = site.with_watchdogs(WATCHDOG).await;
        let mut holds = Vec::new();
        for kind in [
            Fair,
            Fenced,
            Spin,
            NonReentrant,
            NonReentrantFair,
            Read,
            Write,
            Group(&["a"]),
        ] {
            if kind.is_missing_from(&site.java).await {
                continue;
            }
            let [ours, theirs] =
                ["ours", "theirs"].map(|side| format!("{}{kind:?} {side}", site.name));
            let guard = kind.rust(&site.rust, &ours).lock().await.unwrap();
            let java = kind.java(&site.java, &theirs).await;
            java.lock().await;
            holds.push((
                if kind == Read { Write } else { kind },
                ours,
                guard,
                theirs,
                java,
            ));
        }
        let semaphore = site.rust.expirable_semaphore(&site.name);
        semaphore.try_set_permits(1).await.unwrap();
        let permit = semaphore.acquire(1).await.unwrap();

        let java_semaphore = site.java.expirable_semaphore(&site.name).await;
        throughout(
            WATCHDOG * 3 / 2,
            "Java finds no permit to reclaim",
            async || java_semaphore.available_permits().await == 0,
        )
        .await;
        permit.release().await.unwrap();
        for (rival, ours, guard, theirs, java) in holds {
            assert!(
                !rival.java(&site.java, &ours).await.try_lock().await,
                "{ours}"
            );
            assert!(
                is_busy(rival.rust(&site.rust, &theirs).try_lock().await),
                "{theirs}"
            );
            guard.unlock().await.unwrap();
            java.unlock().await;
        }
    })
    .await;
}
