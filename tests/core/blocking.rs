//! The blocking API: without a runtime, and inside ones that it must not depend on.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use rayon::prelude::*;
use redisson_locks::blocking::{Client, ClientBuilder, Guard, Lock, MultiLock};
use redisson_locks::{Credentials, LossCause, Owner};
use testkit::{Direction, PATIENCE, Redis, within};
use tokio::task::spawn_blocking;

use crate::logs::recorded;
use crate::site::{Masters, Site};
use crate::support::*;

fn connect(builder: redisson_locks::ClientBuilder) -> Client {
    ClientBuilder::from(builder).connect().unwrap()
}

/// Runs `test` on a thread that has no runtime.
fn without_runtime(test: impl FnOnce() + Send) {
    thread::scope(|scope| scope.spawn(test).join().unwrap());
}

fn is_locked(lock: &Lock) -> bool {
    lock.inspect().unwrap().is_locked()
}

#[tokio::test]
async fn every_kind_excludes_and_is_renewed_without_a_runtime() {
    let site = Site::new().await;
    let builder = site.direct().watchdog_timeout(REAL_WATCHDOG);
    without_runtime(|| {
        let locks = |client: Client| {
            [
                client.mutex("a"),
                client.fair_mutex("b"),
                client.fenced_mutex("c"),
                client.spin_mutex("d"),
                client.non_reentrant_mutex("e"),
                client.non_reentrant_fair_mutex("f"),
                client.set_nx_mutex("g"),
                client.group_mutex("h", ["1"]),
                client.rw_lock("i").writer(),
                client.shedlock_mutex("j"),
                client.shedlock_mutex_in("jobs", "prod", "k"),
                client.spring_registry_mutex("shop", "l"),
            ]
        };
        let client = connect(builder.clone());
        let (ours, theirs) = (locks(client.clone()), locks(connect(builder)));
        let (guards, line) = (ours.each_ref().map(|lock| lock.lock().unwrap()), line!());
        let held = client.held();
        assert!(held.iter().all(|held| held.taken_at.line() == line));
        let kinds = Vec::from_iter(held.iter().map(|held| held.kind)).join(" ");
        let expected = "mutex fair_mutex fenced_mutex spin_mutex non_reentrant_mutex \
            non_reentrant_fair_mutex set_nx_mutex group_mutex writer \
            shedlock_mutex shedlock_mutex spring_registry_mutex";
        assert_eq!(kinds, expected);
        assert_eq!(guards[2].fencing_token(), Some(1));
        assert_fails!(client.rw_lock("i").reader().try_lock(), Busy);

        assert!(!guards[0].lost_within(REAL_WATCHDOG * 7 / 6));
        for (guard, rival) in guards.into_iter().zip(theirs) {
            assert_fails!(rival.try_lock_for(ms(10)), Busy);
            assert_fails!(rival.try_wait_until_free_for(ms(0)), Busy);
            guard.unlock().unwrap();
            rival.wait_until_free().unwrap();
            rival.try_lock().unwrap().unlock().unwrap();
        }
    });
}

#[tokio::test]
async fn the_terms_of_a_handle_and_the_calls_of_a_guard_reach_redis() {
    let site = Site::new().await;
    without_runtime(|| {
        let client = connect(site.direct());
        let lock = client
            .mutex("a")
            .owned_by(&Owner::new())
            .with_lease(LONG * 2);
        let outer = lock.lock().unwrap();
        let inner = (lock.try_lock().unwrap(), outer.reenter().unwrap());
        let status = client.inspect_key("a").unwrap();
        assert!(status.holders[0].count == 3 && status.ttl > Some(LONG));
        outer.extend(LONG * 9).unwrap();
        drop(inner);
        outer.leave_to_expire();
        let [status] = &client.find_locks("*").unwrap()[..] else {
            panic!("one lock is held");
        };
        assert!(status.holders[0].count == 1 && status.ttl > Some(LONG * 8));
        assert!(lock.force_unlock().unwrap());

        let job = client.mutex("b").with_minimum_hold(LONG);
        assert_eq!(job.run(|guard| guard.check().is_ok()).ok(), Some(true));
        assert_fails!(job.try_run_for(ms(0), |_| ()), Busy);
        assert!(client.force_unlock_key("b").unwrap());
        assert_eq!(client.health().unwrap().masters, 1);
    });
}

#[tokio::test]
async fn run_does_not_call_work_a_success_that_has_outlasted_its_lock() {
    let site = Site::new().await;
    without_runtime(|| {
        let lock = connect(site.direct()).mutex("a");
        let mut was_called = false;
        let outcome = lock.run(|guard| {
            was_called = lock.force_unlock().unwrap();
            assert_fails!(guard.extend(LONG), Lost);
        });
        assert_fails!(outcome, Lost);
        assert!(was_called);
    });
}

#[tokio::test]
async fn semaphores_and_the_latch_work_without_a_runtime() {
    let site = Site::new().await;
    without_runtime(|| {
        let client = connect(site.direct());
        let seats = client.semaphore("seats");
        assert!(seats.try_set_permits(4).unwrap());
        let (two, one) = (seats.acquire(2).unwrap(), seats.try_acquire(1).unwrap());
        assert_fails!(seats.try_acquire_for(2, ms(10)), Busy);
        one.forget();
        two.release().unwrap();
        assert_eq!(seats.drain_permits().unwrap(), 3);

        let exports = client.expirable_semaphore("exports").with_lease(LONG);
        exports.set_permits(3).unwrap();
        let (kept, taken) = (exports.acquire(2).unwrap(), exports.acquire(1).unwrap());
        assert!(exports.force_release(&taken.ids()[0]).unwrap());
        assert_fails!(taken.extend(LONG), Lost);
        taken.lost();
        assert!(kept.check().is_ok() && !kept.lost_within(ms(1)));
        kept.leave_to_expire();
        assert_eq!(exports.acquired_permits().unwrap(), 2);

        let latch = client.count_down_latch("latch");
        assert!(latch.try_set_count(1).unwrap());
        assert_fails!(latch.try_wait_for(ms(10)), Busy);
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(latch.count_down().unwrap(), 0));
            latch.wait().unwrap();
        });
    });
}

#[tokio::test]
async fn a_drop_has_released_when_it_returns_even_in_a_panic_or_at_the_end_of_a_thread() {
    thread_local!(static KEPT: RefCell<Option<Guard>> = const { RefCell::new(None) });
    let site = Site::new().await;
    let (client, onlooker) = (connect(site.relayed()), connect(site.direct()));
    let (lock, seen) = (client.mutex("a"), onlooker.mutex("a"));
    // A release that was left to the background would not have reached Redis yet.
    site.relay.delay(Direction::Requests, ms(100));

    drop(lock.lock().unwrap());
    assert!(!is_locked(&seen));
    let panicking = AssertUnwindSafe(|| lock.run(|_| panic!("on purpose")));
    assert!(catch_unwind(panicking).is_err() && !is_locked(&seen));
    // The slot is older than tokio's own, which is therefore destroyed before it.
    without_runtime(|| KEPT.with_borrow_mut(|kept| *kept = Some(lock.lock().unwrap())));
    assert!(!is_locked(&seen));

    onlooker.semaphore("b").add_permits(1).unwrap();
    drop(client.semaphore("b").acquire(1).unwrap());
    assert_eq!(onlooker.semaphore("b").available_permits().unwrap(), 1);
    onlooker.expirable_semaphore("c").add_permits(1).unwrap();
    drop(client.expirable_semaphore("c").acquire(1).unwrap());
    assert_eq!(
        onlooker
            .expirable_semaphore("c")
            .acquired_permits()
            .unwrap(),
        0
    );
}

#[tokio::test]
async fn a_drop_gives_up_on_a_silent_server_and_the_release_outlives_the_client() {
    let site = Site::new().await;
    let builder = ClientBuilder::from(site.relayed().response_timeout(RESPONSE));
    let client = builder.connect_lazily().unwrap();
    let guard = client.mutex(&site.name).lock().unwrap();
    drop(client);
    site.relay.swallow(Direction::Requests);
    let dropped = spawn_blocking(|| drop(guard));
    promptly("the drop returns", dropped).await.unwrap();
    assert!(site.is_locked().await);
    site.relay.heal();
    site.freed().await;
}

#[tokio::test]
async fn a_thread_is_woken_by_a_loss_and_by_close() {
    let site = Site::new().await;
    let client = connect(site.direct().watchdog_timeout(REAL_WATCHDOG));
    let lock = client.mutex(&site.name);
    let guard = lock.lock().unwrap();
    let token = guard.cancellation_token();
    let holder = spawn_blocking(move || {
        guard.lost();
        guard.check().unwrap_err().loss_cause()
    });
    site.delete().await;
    let cause = promptly("the holder is told", holder).await.unwrap();
    assert!(cause == Some(LossCause::Gone) && token.is_cancelled());

    let guard = lock.lock().unwrap();
    let waiter = spawn_blocking(move || lock.lock());
    site.await_subscribers(1).await;
    client.close();
    assert_fails!(promptly("the wait ends", waiter).await.unwrap(), Closed);
    assert_fails!(guard.unlock(), Lost, "closed");
    assert!(!site.is_locked().await);
}

#[tokio::test]
async fn rayon_threads_blocking_tasks_and_async_tasks_exclude_each_other() {
    let masters = Masters::new().await;
    let members = || {
        masters
            .iter()
            .map(|site| connect(site.direct()).mutex(&site.name))
    };
    let (all, majority) = (MultiLock::all(members()), MultiLock::majority(members()));
    let (all, majority, single) = (all.unwrap(), majority.unwrap(), members().next().unwrap());
    static SECTION: Mutex<usize> = Mutex::new(0);
    fn visit() {
        let mut visits = SECTION.try_lock().expect("nobody else is inside");
        thread::sleep(ms(1));
        *visits += 1;
    }

    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(4)
        .build()
        .unwrap();
    let rival = all.clone();
    let on_rayon = spawn_blocking(move || {
        pool.install(|| {
            (0..20)
                .into_par_iter()
                .try_for_each(|_| all.run(|_| visit()))
        })
    });
    let on_tokio = spawn_blocking(move || (0..10).try_for_each(|_| single.run(|_| visit())));
    let lock = masters[0].lock().await;
    within(PATIENCE, "all have had their turns", async {
        for _ in 0..10 {
            lock.run(async |_| visit()).await.unwrap();
        }
        on_rayon.await.unwrap().unwrap();
        on_tokio.await.unwrap().unwrap();
    })
    .await;
    assert_eq!(*SECTION.lock().unwrap(), 40);
    assert_fails!(majority.run(|_| rival.try_lock()).unwrap(), Busy);
}

#[tokio::test]
async fn a_runtime_with_one_thread_no_drivers_and_no_budget_is_not_needed() {
    let site = Site::new().await;
    without_runtime(|| {
        let bare = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let guard = bare.block_on(async {
            let client = connect(site.direct());
            let lock = client.mutex(&site.name);
            // Far more calls than one poll of a task may make of tokio's own types.
            (0..200).for_each(|_| drop(lock.lock().unwrap()));
            let guard = lock.lock().unwrap();
            assert_fails!(lock.try_lock_for(ms(10)), Busy);
            assert!(!guard.lost_within(ms(1)));
            drop(connect(site.direct()));
            guard
        });
        drop(bare);
        guard.extend(LONG).unwrap();
        guard.unlock().unwrap();
    });
}

#[tokio::test]
async fn a_guard_keeps_real_time_in_a_runtime_whose_clock_is_paused() {
    let site = Site::new().await;
    let client = connect(site.direct());
    let lock = client.mutex(&site.name);
    let (guard, began) = (lock.lock().unwrap(), Instant::now());
    tokio::time::pause();
    tokio::time::advance(LONG * 60).await;
    assert!(format!("{guard:?}").contains("held: true"));
    assert!(guard.check().is_ok() && !guard.cancellation_token().is_cancelled());
    assert!(client.held()[0].age < began.elapsed() + LONG);
    guard.unlock().unwrap();
}

#[tokio::test]
async fn a_loss_is_logged_in_the_span_of_the_thread_that_took_the_lock() {
    let site = Site::new().await;
    let ((), log) = recorded(async {
        let lock = connect(site.direct()).mutex("a").with_lease(WATCHDOG);
        let guard = tracing::info_span!("nightly").in_scope(|| lock.lock());
        guard.unwrap().lost();
    })
    .await;
    let words = ["nightly", "lost a lock", file!()];
    let has_them = |line: &str| words.iter().all(|word| line.contains(word));
    assert!(log.lines().any(has_them), "{log}");
}

#[tokio::test]
async fn the_callbacks_for_a_login_and_an_address_may_block() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let redis = Redis::builder().password("secret").start().await;
    let address = redis.address().parse().unwrap();
    // As an HTTP client's blocking API does. On one of the library's own threads this would panic.
    let block = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        runtime.block_on(async { CALLS.fetch_add(1, Ordering::Relaxed) });
    };
    let builder = Client::builder(format!("redis://cache.invalid:{}", redis.port()))
        .resolver(move |_, _| {
            block();
            Ok(vec![address])
        })
        .credentials(move || {
            block();
            Ok(Credentials::new("default", "secret"))
        });
    let client = builder.connect().unwrap();
    client.mutex("job").lock().unwrap().unlock().unwrap();
    assert!(CALLS.load(Ordering::Relaxed) >= 2);
    assert_fails!(Client::connect("http://"), InvalidInput);
}
