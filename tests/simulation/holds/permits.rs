//! A plain semaphore's permits have no owner, so each release that runs twice lets one too many in.

use futures_util::FutureExt;
use futures_util::future::join_all;
use redisson_locks::Semaphore;
use redisson_locks::test_util::{Content, Fate, Server, Value};
use tokio::time::sleep;

use super::WATCHDOG;
use crate::ms;
use crate::route::Route;

async fn semaphore_of_one() -> (Route, Semaphore) {
    let route = Route::to(&Server::new(), ms(2));
    let semaphore = route.client().await.semaphore("pool");
    semaphore.add_permits(1).await.unwrap();
    (route, semaphore)
}

#[tokio::test(start_paused = true)]
async fn a_release_that_has_failed_gives_its_permit_back_once() {
    let faults: [fn(&Route); _] = [
        |route| route.next_reply(false, Fate::Breaks(ms(1))),
        |route| route.refuse_scripts_for(ms(500)),
    ];
    for fault in faults {
        let (route, semaphore) = semaphore_of_one().await;
        let permit = semaphore.acquire(1).await.unwrap();
        fault(&route);
        permit.release().await.unwrap_err();
        sleep(WATCHDOG).await;
        assert_eq!(semaphore.available_permits().await.unwrap(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_whose_connection_closes_before_its_script_is_sent_is_sent_again() {
    let server = Server::new();
    let route = Route::to(&server, ms(2));
    let client = route.client().await;
    let semaphore = client.semaphore("pool");
    semaphore.add_permits(1).await.unwrap();
    let permit = semaphore.acquire(1).await.unwrap();
    route.except(|content| match content {
        Content::Request([name, ..]) if name == "EVALSHA" => Some(Fate::refused(ms(1), "NOSCRIPT")),
        _ => None,
    });

    let mut release = Box::pin(permit.release());
    assert!(release.as_mut().now_or_never().is_none());
    sleep(ms(5)).await;
    server.cut_off(&client);
    sleep(ms(5)).await;
    server.restore(&client);
    release.await.unwrap();
    assert_eq!(semaphore.available_permits().await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_permit_stays_taken() {
    let (_, semaphore) = semaphore_of_one().await;
    semaphore.acquire(1).await.unwrap().forget();
    sleep(WATCHDOG).await;
    assert_eq!(semaphore.available_permits().await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_ends_in_an_error_within_a_shared_call_is_not_run_again() {
    let (route, semaphore) = semaphore_of_one().await;
    semaphore.add_permits(2).await.unwrap();
    let permits = join_all([1; 3].map(|count| semaphore.acquire(count))).await;
    route.except(|content| match content {
        // A tag, a count of messages, and then an outcome for each of several requests.
        Content::Reply(_, Value::Array(outcomes)) if outcomes.len() > 3 => {
            let mut outcomes = outcomes.clone();
            outcomes[2] = Value::Error("ERR the script failed after its write".into());
            Some(Fate::Answered(ms(1), Value::Array(outcomes)))
        }
        _ => None,
    });
    let released = join_all(permits.into_iter().map(|permit| permit.unwrap().release())).await;
    sleep(WATCHDOG).await;
    assert_eq!(semaphore.available_permits().await.unwrap(), 3);
    assert!(released.iter().any(Result::is_err));
}
