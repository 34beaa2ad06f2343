//! A plain semaphore's permits have no owner, so each release that runs twice lets one too many in.

use redisson_locks::Semaphore;
use redisson_locks::test_util::{Fate, Server};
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
async fn a_forgotten_permit_stays_taken() {
    let (_, semaphore) = semaphore_of_one().await;
    semaphore.acquire(1).await.unwrap().forget();
    sleep(WATCHDOG).await;
    assert_eq!(semaphore.available_permits().await.unwrap(), 0);
}
