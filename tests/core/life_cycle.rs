//! Closing a client, dropping it, and losing its runtime.

use futures_util::FutureExt;
use redisson_locks::{MultiLock, Owner};
use testkit::{Direction, Fault, Trigger};
use tokio::runtime::{Handle, Runtime};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use crate::site::{Masters, Site};
use crate::support::*;

async fn assert_nothing_runs(site: &Site) {
    let metrics = Handle::current().metrics();
    soon("every task ends", async || metrics.num_alive_tasks() == 0).await;
    soon("every socket closes", async || {
        site.relay.socket().open_connections() == 0
    })
    .await;
}

#[tokio::test]
async fn close_ends_waits_and_refuses_new_requests_on_every_clone() {
    let site = Site::new().await;
    let _held = site.lock().await.lock().await.unwrap();
    let (client, lock) = site.client_and_lock(site.relayed()).await;
    let waiters = [site.waiter(&lock).await, enqueue(lock.lock()).await];
    client.clone().close().await;

    for waiter in waiters {
        assert_fails!(outcome(waiter).await, Closed, &site.name);
    }
    assert_fails!(client.mutex("other").try_lock().await, Closed);
    assert_fails!(lock.inspect().await, Closed);
    assert_fails!(lock.force_unlock().await, Closed);
    soon("every socket closes", async || {
        site.relay.socket().open_connections() == 0
    })
    .await;
    promptly("a second close returns", client.close()).await;
}

#[tokio::test]
async fn close_tells_a_live_guard_and_leaves_the_release_to_it() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.direct()).await;
    let guard = lock.lock().await.unwrap();
    let lost = guard.lost();
    client.close().await;
    assert!(lost.now_or_never().is_some());
    assert!(site.is_locked().await);

    assert_fails!(guard.unlock().await, Lost, "closed");
    assert!(!site.is_locked().await);
}

#[tokio::test]
async fn close_waits_for_pending_releases_and_undoes_acquires_in_flight() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.relayed()).await;
    let guard = client.mutex("dropped").lock().await.unwrap();
    let reply = site.relay.once(Trigger::script(), Fault::HoldReply);
    let acquire = enqueue(lock.lock()).await;
    reply.sprung().await;
    drop(guard);

    let closing = begun(client.close());
    assert_fails!(outcome(acquire).await, Closed);
    reply.release();
    promptly("close returns", closing).await;
    assert_eq!(site.relay.count(release()), 2);
    assert!(site.keys().await.is_empty());
}

#[tokio::test]
async fn close_returns_although_the_server_is_silent() {
    let site = Site::new().await;
    let builder = site.relayed().response_timeout(RESPONSE);
    let client = builder.connect_lazily().unwrap();
    let guard = client.mutex(&site.name).lock().await.unwrap();
    site.relay.swallow(testkit::Direction::Both);
    drop(guard);
    promptly("close returns", client.close()).await;
}

#[tokio::test]
async fn the_last_handle_to_go_finishes_the_release_and_leaves_no_task_or_socket() {
    let site = Site::new().await;
    let lock = site.lock_on(site.relayed()).await;
    let guard = lock.lock().await.unwrap();
    let waiter = site.waiter(&lock).await;
    drop((lock, guard));
    drop(granted(waiter).await);
    assert_nothing_runs(&site).await;
    assert!(!site.is_locked().await);
}

#[tokio::test]
async fn closing_as_a_renewal_falls_due_leaves_no_task_socket_or_key() {
    let site = Site::new().await;
    let timeout = WATCHDOG * 4;
    let rounds = (0..8).map(async |round| {
        // Renewals fall on a grid that begins with the client.
        let due = Instant::now() + timeout / 3;
        let name = format!("{}:{round}", site.name);
        let connect = || site.relayed().watchdog_timeout(timeout).connect();
        let (holder, rival) = tokio::try_join!(connect(), connect()).unwrap();
        let guard = holder.mutex(&name).lock().await.unwrap();
        let waiter = enqueue(rival.mutex(&name).lock()).await;
        sleep_until(due - ms(2) + ms(round)).await;

        drop(guard);
        tokio::join!(holder.close(), rival.close());
        assert_fails!(outcome(waiter).await, Closed);
        (holder, rival)
    });
    let (_clients, log) = crate::logs::recorded(futures_util::future::join_all(rounds)).await;
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
    assert_nothing_runs(&site).await;
    assert!(site.keys().await.is_empty());
}

#[tokio::test]
async fn when_a_clients_runtime_shuts_down_guards_are_lost_and_nothing_hangs() {
    let site = Site::new().await;
    let runtime = Runtime::new().unwrap();
    let client = runtime
        .spawn(site.direct().connect())
        .await
        .unwrap()
        .unwrap();
    let lock = client.mutex(&site.name);
    let guard = lock.lock().await.unwrap();
    let inner = guard.reenter().await.unwrap();
    let multi = MultiLock::all(["a", "b"].map(|name| client.mutex(name))).unwrap();
    let multi = multi.lock().await.unwrap();
    let waiter = enqueue(lock.lock()).await;
    site.await_subscribers(1).await;
    spawn_blocking(|| drop(runtime)).await.unwrap();

    assert!(guard.lost().now_or_never().is_some() && multi.lost().now_or_never().is_some());
    assert_fails!(outcome(waiter).await, Closed);
    assert_fails!(lock.try_lock().await, Closed);
    drop(inner);
    assert_fails!(promptly("unlock returns", guard.unlock()).await, Lost);
    assert_fails!(promptly("unlock returns", multi.unlock()).await, Lost);
    promptly("close returns", client.close()).await;
}

#[tokio::test]
async fn a_lazy_client_starts_without_its_server() {
    let site = Site::new().await;
    site.relay.refuse();
    let lock = site.relayed().connect_lazily().unwrap().mutex(&site.name);
    assert_fails!(lock.try_lock().await, Redis, &site.relay.socket().address());
    site.relay.heal();
    lock.try_lock().await.unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn a_waiter_that_is_not_polled_does_not_make_a_closed_client_subscribe_again() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.relayed()).await;
    site.run(&["HSET", &site.name, "rival:1", "1"]).await;
    let mut waiter = Box::pin(lock.lock());
    // Its two attempts are answered by the time that the inspection is.
    cancel_at(
        async {
            soon("it attempts again", async || site.scripts() >= 2).await;
            lock.inspect().await.unwrap();
            site.await_subscribers(1).await;
        },
        &mut waiter,
    )
    .await;

    client.close().await;
    assert_nothing_runs(&site).await;
    assert_fails!(waiter.await, Closed);
}

#[tokio::test(start_paused = true)]
async fn close_outlasts_an_acquire_that_is_never_answered_and_undoes_it() {
    let site = Site::in_memory().await;
    let (client, lock) = site
        .client_and_lock(site.relayed().response_timeout(RESPONSE * 2))
        .await;
    let reply = site.relay.once(Trigger::script(), Fault::DropReply);
    cancel_at(reply.sprung(), lock.lock()).await;
    // An undo that `close` did not wait for would still be on its way.
    site.relay.delay(Direction::Requests, ms(30));
    client.close().await;
    assert!(!site.is_locked().await);
}

#[tokio::test]
async fn a_grant_that_arrives_as_its_client_closes_is_given_back() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.direct()).await;
    let attempt = begun(lock.try_lock());
    // Requests keep their order, so the attempt has been answered when this is.
    assert!(lock.inspect().await.unwrap().is_locked());
    let closing = begun(client.close());
    assert_fails!(attempt.await, Closed);
    closing.await;
    assert!(!site.is_locked().await);
}

#[tokio::test]
async fn close_waits_for_the_release_of_what_a_cancelled_request_goes_on_to_win() {
    for is_permit in [true, false] {
        let site = Site::new().await;
        let (client, lock) = site.client_and_lock(site.relayed()).await;
        let seats = client.semaphore("seats");
        seats.try_set_permits(1).await.unwrap();
        let guard = lock.lock().await.unwrap();
        let reply = site.relay.once(Trigger::script(), Fault::HoldReply);
        match is_permit {
            true => cancel_at(reply.sprung(), seats.acquire(1)).await,
            false => cancel_at(reply.sprung(), guard.reenter()).await,
        }
        site.relay.delay(Direction::Requests, ms(30));
        let closing = begun(client.close());
        reply.release();
        closing.await;
        assert_eq!(site.query::<u8>(&["GET", "seats"]).await, 1);
        assert_eq!(site.count().await, 1);
    }
}

#[tokio::test]
async fn close_waits_for_the_release_of_a_member_that_a_multi_lock_has_won_so_far() {
    let masters = Masters::new().await;
    let (client, won) = masters[0].client_and_lock(masters[0].relayed()).await;
    let slow = masters[1].lock_on(masters[1].relayed()).await;
    masters[1].relay.hold(Direction::Replies);
    let waiter = enqueue(MultiLock::all([won.clone(), slow]).unwrap().lock()).await;
    masters.await_locked([true, true, false]).await;
    won.inspect().await.unwrap();

    masters[0].relay.delay(Direction::Requests, ms(30));
    client.close().await;
    assert!(!masters[0].is_locked().await);
    assert_fails!(outcome(waiter).await, Closed);
}

#[tokio::test]
async fn close_waits_for_the_release_of_a_member_that_a_multi_lock_has_reentered() {
    let (masters, owner) = (Masters::new().await, Owner::new());
    let (client, own) = masters[0].client_and_lock(masters[0].relayed()).await;
    let slow = masters[1].lock_on(masters[1].relayed()).await;
    let [own, slow] = [own, slow].map(|lock| lock.owned_by(&owner));
    let guard = own.lock().await.unwrap();
    masters[1].relay.hold(Direction::Replies);
    let _waiter = enqueue(MultiLock::all([own, slow]).unwrap().lock()).await;
    soon("it re-enters", async || masters[0].count().await == 2).await;
    guard.unlock().await.unwrap();

    masters[0].relay.delay(Direction::Requests, ms(30));
    client.close().await;
    assert!(!masters[0].is_locked().await);
}

#[tokio::test]
async fn close_waits_for_the_answer_to_a_request_that_cannot_be_resent() {
    let site = Site::new().await;
    let (client, _) = site.client_and_lock(site.relayed()).await;
    let seats = client.semaphore("seats");
    let reply = site.relay.once(Trigger::script(), Fault::HoldReply);
    let adding = tokio::spawn(async move { seats.add_permits(2).await });
    reply.sprung().await;

    let closing = begun(client.close());
    reply.release();
    promptly("close returns", closing).await;
    adding.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_change_that_is_still_unsent_at_close_is_refused_and_opens_no_socket() {
    let site = Site::new().await;
    let (client, _) = site.client_and_lock(site.relayed()).await;
    let seats = client.semaphore("seats");
    seats.try_set_permits(1).await.unwrap();
    drop(seats.acquire(1).await.unwrap());
    // It waits for that release first.
    let adding = begun(seats.add_permits(2));
    client.close().await;

    assert_fails!(adding.await, Closed);
    assert_eq!(site.query::<u8>(&["GET", "seats"]).await, 1);
    assert_nothing_runs(&site).await;
}

#[tokio::test]
async fn a_read_that_is_unfinished_at_close_ends_as_closed_and_opens_no_socket() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.relayed()).await;
    let seats = client.semaphore("seats");
    seats.try_set_permits(1).await.unwrap();
    drop(seats.acquire(1).await.unwrap());
    let behind_a_release = begun(seats.available_permits());
    let in_flight = begun(lock.inspect());
    let between_pages = begun(client.find_locks("*"));
    client.close().await;

    assert_fails!(behind_a_release.await, Closed);
    assert_fails!(in_flight.await, Closed);
    assert_fails!(between_pages.await, Closed);
    assert_nothing_runs(&site).await;
}

#[tokio::test]
async fn close_waits_for_a_release_that_begins_just_after_the_last_one_has_ended() {
    let site = Site::new().await;
    let (client, _) = site.client_and_lock(site.relayed()).await;
    let seats = client.semaphore("seats");
    seats.try_set_permits(2).await.unwrap();
    let (first, second) = tokio::try_join!(seats.acquire(1), seats.acquire(1)).unwrap();
    let first = begun(first.release());
    let closing = begun(client.close());
    first.await.unwrap();
    site.relay.delay(Direction::Requests, ms(30));
    drop(second);

    promptly("close returns", closing).await;
    assert_eq!(site.query::<u8>(&["GET", "seats"]).await, 2);
}

#[tokio::test]
async fn close_waits_for_no_guard_however_it_was_won() {
    let site = Site::new().await;
    let (client, lock) = site
        .client_and_lock(site.direct().response_timeout(LONG))
        .await;
    let owner = Owner::new();
    let members = [lock, client.mutex("other")].map(|lock| lock.owned_by(&owner));
    let single = members[0].lock().await.unwrap();
    let _by_owner = members[0].lock().await.unwrap();
    let multi = MultiLock::all(members).unwrap().lock().await.unwrap();
    let _by_guard = tokio::try_join!(single.reenter(), multi.reenter()).unwrap();
    promptly("close returns", client.close()).await;
}

#[tokio::test]
async fn close_wakes_a_multi_locks_waiter_behind_one_that_is_not_polled() {
    let site = Site::new().await;
    let _held = site.lock().await.lock().await.unwrap();
    let (client, lock) = site.client_and_lock(site.direct()).await;
    let multi = MultiLock::all([lock]).unwrap();
    let _head = begun(multi.lock());
    let next = enqueue(multi.lock()).await;
    let _closing = client.close().now_or_never();
    assert_fails!(outcome(next).await, Closed);
}
