//! A held lock outlasts its own process's load.

use std::thread::sleep;

use futures_util::future::join_all;
use redisson_locks::{Error, MultiLock};
use testkit::{Direction, Fault, Trigger, throughout};

use crate::site::Site;
use crate::support::*;

#[tokio::test]
async fn holds_are_renewed_and_losses_signalled_while_the_runtime_is_blocked() {
    let site = Site::new().await;
    let client = site
        .direct()
        .watchdog_timeout(REAL_WATCHDOG)
        .connect()
        .await
        .unwrap();
    let kept = client.mutex("kept").lock().await.unwrap();
    let single = client.mutex("single").lock().await.unwrap();
    let multi = MultiLock::all([client.mutex("multi")])
        .unwrap()
        .lock()
        .await
        .unwrap();
    let signals = [single.cancellation_token(), multi.cancellation_token()];
    site.run(&["DEL", "single", "multi"]).await;

    sleep(REAL_WATCHDOG * 4 / 3);
    assert!(signals.iter().all(|signal| signal.is_cancelled()));
    kept.unlock().await.unwrap();
}

#[tokio::test]
async fn acquires_in_flight_are_bounded_and_hold_up_no_renewal() {
    const IN_FLIGHT: usize = 2048;
    let site = Site::new().await;
    let builder = site.relayed().single_server(true).response_timeout(LONG);
    let client = builder
        .watchdog_timeout(REAL_WATCHDOG)
        .connect()
        .await
        .unwrap();
    let held = client.mutex("held").lock().await.unwrap();
    let stall = site
        .relay
        .once(Trigger::script().containing("item"), Fault::HoldRequest);
    let acquire = |number| {
        client
            .mutex(format!("item:{number}"))
            .with_lease(LONG)
            .lock()
    };
    let stalled = Vec::from_iter((0..IN_FLIGHT).map(|number| tokio::spawn(acquire(number))));
    stall.sprung().await;

    let unsent = client.mutex("unsent").try_lock_for(ms(50)).await;
    assert!(
        matches!(
            unsent,
            Err(Error::Redis {
                is_transient: true,
                ..
            })
        ),
        "{unsent:?}"
    );
    throughout(REAL_WATCHDOG, "the hold is renewed", async || {
        held.check().is_ok()
    })
    .await;
    stall.release();
    assert!(
        join_all(stalled)
            .await
            .iter()
            .all(|won| matches!(won, Ok(Ok(_))))
    );
    assert_eq!(site.relay.count(Trigger::script().containing("unsent")), 0);
}

#[tokio::test]
async fn readers_are_asked_for_together_and_let_in_together() {
    let site = Site::new().await;
    let client = site.relayed().connect().await.unwrap();
    let lock = client.rw_lock(&site.name);
    drop(lock.reader().lock().await.unwrap());
    for is_blocked in [false, true] {
        let writer = lock.writer().lock().await.unwrap();
        let writer = match is_blocked {
            true => Some(writer),
            false => writer.unlock().await.map(|()| None).unwrap(),
        };
        site.relay.delay(Direction::Replies, ms(5));
        let before = site.scripts();
        let readers = Vec::from_iter((0..64).map(|_| tokio::spawn(lock.reader().lock())));
        if let Some(writer) = writer {
            soon("a reader waits", async || {
                site.relay.count(Trigger::command("SUBSCRIBE")) > 0
            })
            .await;
            writer.unlock().await.unwrap();
        }
        let guards = join_all(readers.into_iter().map(granted)).await;
        assert!(
            site.scripts() - before < 16,
            "{} calls",
            site.scripts() - before
        );
        drop(guards);
    }
}

#[tokio::test]
async fn waiters_for_permits_that_are_free_ask_together() {
    let site = Site::private().await;
    let client = site.direct().connect().await.unwrap();
    let semaphore = client.semaphore(&site.name);
    let waiters = Vec::from_iter((0..64).map(|_| tokio::spawn(semaphore.acquire(1))));
    soon("the head waits", async || {
        !site.server().channels().await.is_empty()
    })
    .await;
    let before = site.server().script_calls().await;
    semaphore.add_permits(64).await.unwrap();
    let permits = join_all(waiters).await;
    assert!(permits.iter().all(|won| matches!(won, Ok(Ok(_)))));
    let calls = site.server().script_calls().await - before;
    assert!(calls < 32, "{calls} calls");
}

#[tokio::test]
async fn work_that_is_run_until_lost_is_stored_once() {
    let site = Site::new().await;
    let guard = site.lock().await.lock().await.unwrap();
    let work = std::future::ready([0u8; 4096]);
    assert!(size_of_val(&guard.run_until_lost(work)) < 4096 + 512);
}
