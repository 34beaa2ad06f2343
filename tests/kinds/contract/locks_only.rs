//! What a `Lock` has and a permit lacks: owners, inspection, MultiLocks and a minimum hold.

use std::sync::Arc;
use std::time::Duration;

use redisson_locks::{Client, Lock, MultiLock, Owner};
use testkit::{Fault, Request, Trigger, eventually, within};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::scene::Scene;
use super::subject::Kind;
use crate::support::{LONG, Waiter, assert_fails, brisk, ms, steady};

const MINIMUM: Duration = Duration::from_secs(60);

async fn counts(lock: &Lock) -> Vec<u64> {
    let holders = lock.inspect().await.unwrap().holders;
    holders.iter().map(|holder| holder.count).collect()
}

async fn assert_lingers(scene: &Scene<'_>) {
    let ttl = scene.master.pttl(&scene.name).await;
    assert!((30_000..=60_000).contains(&ttl), "the TTL is {ttl}");
}

pub async fn an_owner_reenters_unless_the_kind_forbids_it(scene: &Scene<'_>) {
    let lock = scene.lock().owned_by(&Owner::new());
    let outer = lock.lock().await.unwrap();
    if scene.kind.is_reentrant() {
        let inner = lock.clone().with_lease(ms(500)).lock().await.unwrap();
        let innermost = outer.reenter().await.unwrap();
        // A SET NX lock has no place for a count.
        assert_eq!(
            counts(&lock).await,
            [if scene.kind == Kind::SetNx { 1 } else { 3 }]
        );
        assert_eq!(inner.fencing_token(), outer.fencing_token());
        inner.unlock().await.unwrap();
        innermost.unlock().await.unwrap();
    } else {
        assert_fails!(lock.lock().await, InvalidInput);
        assert_fails!(outer.reenter().await, InvalidInput);
    }
    assert_eq!(counts(&lock).await, [1]);
    assert!(lock.inspect().await.unwrap().ttl > Some(LONG / 2));
    assert_fails!(scene.rival().try_take().await, Busy);
    outer.unlock().await.unwrap();
    scene.ends_clean().await;
}

pub async fn inspection_shows_the_holder(scene: &Scene<'_>) {
    let onlooker = scene.subject_of(&scene.rival_client).into_lock();
    let guard = scene.lock().with_lease(LONG / 2).lock().await.unwrap();
    let status = onlooker.inspect().await.unwrap();
    let [holder] = &status.holders[..] else {
        panic!("{status:?}")
    };
    let (client, number) = holder.owner.split_once(':').unwrap();
    assert_eq!((client, holder.count), (scene.client.id(), 1));
    assert!(number.parse::<u64>().is_ok(), "{holder:?}");
    assert!((LONG / 4..=LONG / 2).contains(&status.ttl.unwrap()));

    guard.extend(LONG).await.unwrap();
    assert!(onlooker.inspect().await.unwrap().ttl > Some(LONG / 2));
    guard.unlock().await.unwrap();
    let status = onlooker.inspect().await.unwrap();
    assert_eq!((status.is_locked(), status.ttl), (false, None));
}

pub async fn force_unlock_frees_and_wakes(scene: &Scene<'_>) {
    let operator = scene.subject_of(&scene.rival_client).into_lock();
    assert!(!operator.force_unlock().await.unwrap());
    let guard = scene.lock().lock().await.unwrap();
    let waiter = Waiter::blocked(scene.rival().take()).await;
    assert!(operator.force_unlock().await.unwrap());
    let next = waiter.wins_promptly().await;
    assert_fails!(guard.unlock().await, Lost);
    next.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn force_unlock_is_never_resent(scene: &Scene<'_>) {
    let relay = scene.relay();
    let operator = scene.subject_of(&steady(relay.url()).await).into_lock();
    relay.once(Trigger::script(), Fault::CutAfterRequest);
    assert_fails!(operator.force_unlock().await, OutcomeUnknown);
    let sent = relay.count(Trigger::command("EVALSHA"));
    assert_eq!(sent, 1, "{:?}", relay.requests());
}

pub async fn a_multi_lock_holds_and_retakes_it(scene: &Scene<'_>) {
    let second = &scene.servers.second_master;
    let clients = [brisk(scene.servers.url()).await, brisk(second.url()).await];
    let members = clients
        .iter()
        .map(|client| scene.subject_of(client).into_lock());
    let guard = MultiLock::all(members).unwrap().lock().await.unwrap();
    assert_fails!(scene.rival().try_take().await, Busy);

    assert_eq!(second.query::<u8>(&["DEL", &scene.name]).await, 1);
    eventually("the member is taken again", async || {
        guard.check().unwrap();
        second.exists(&scene.name).await
    })
    .await;
    let rival = scene.kind.rival(&steady(second.url()).await, &scene.name);
    assert_fails!(rival.try_take().await, Busy);
    guard.unlock().await.unwrap();
    scene.ends_clean().await;
}

pub async fn rival_multi_locks_never_overlap(scene: &Scene<'_>) {
    let room = Arc::new(Mutex::new(()));
    let mut tasks = JoinSet::new();
    for (client, is_rival) in [(&scene.client, false), (&scene.rival_client, true)] {
        let member = |client: &Client| match is_rival {
            true => scene.kind.rival(client, &scene.name).into_lock(),
            false => scene.subject_of(client).into_lock(),
        };
        let second = steady(scene.servers.second_master.url()).await;
        let lock = MultiLock::all([member(client), member(&second)]).unwrap();
        let room = room.clone();
        tasks.spawn(async move {
            for _ in 0..8 {
                let guard = lock.lock().await.unwrap();
                let inside = room.try_lock().expect("nobody is inside");
                sleep(ms(1)).await;
                drop(inside);
                guard.unlock().await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    scene.ends_clean().await;
}

pub async fn a_minimum_hold_outlives_unlock_and_the_client(scene: &Scene<'_>) {
    let client = steady(scene.servers.url()).await;
    let lock = scene.subject_of(&client).into_lock();
    let lock = lock.with_lease(ms(100)).with_minimum_hold(MINIMUM);
    let guard = lock.lock().await.unwrap();
    assert_lingers(scene).await;
    within(MINIMUM / 4, "unlock does not wait", guard.unlock())
        .await
        .unwrap();
    assert_fails!(lock.try_lock().await, Busy);
    client.close().await;
    assert_lingers(scene).await;
    assert_fails!(scene.rival().try_take().await, Busy);
}

pub async fn a_late_renewal_cannot_lengthen_a_minimum_hold(scene: &Scene<'_>) {
    let relay = scene.relay();
    let lock = scene.subject_of(&steady(relay.url()).await).into_lock();
    let guard = lock.with_minimum_hold(MINIMUM).lock().await.unwrap();
    guard.extend(LONG).await.unwrap();
    let renewal = relay
        .requests()
        .into_iter()
        .rfind(Request::is_script)
        .unwrap();
    guard.unlock().await.unwrap();

    let renewal: Vec<_> = renewal.words.iter().map(String::as_str).collect();
    scene.master.run(&renewal).await;
    assert_lingers(scene).await;
}

pub async fn the_waiter_wins_when_the_minimum_hold_ends(scene: &Scene<'_>) {
    let (asked, minimum) = (Instant::now(), ms(1000));
    let guard = scene
        .lock()
        .with_minimum_hold(minimum)
        .lock()
        .await
        .unwrap();
    let waiter = Waiter::blocked(scene.rival().take()).await;
    guard.unlock().await.unwrap();
    let next = waiter.wins_promptly().await;
    assert!(asked.elapsed() >= minimum - ms(2));
    next.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn a_partial_set_does_not_linger(scene: &Scene<'_>) {
    let second = steady(scene.servers.second_master.url()).await;
    let blocker = scene.subject_of(&second).try_take().await.unwrap();
    let members = [&scene.client, &second].map(|client| {
        scene
            .subject_of(client)
            .into_lock()
            .with_minimum_hold(MINIMUM)
    });
    let lock = MultiLock::all(members).unwrap();
    assert_fails!(lock.try_lock().await, Busy);
    blocker.release().await.unwrap();
    scene.ends_clean().await;

    lock.lock().await.unwrap().unlock().await.unwrap();
    assert_lingers(scene).await;
}

pub async fn a_minimum_hold_is_refused(scene: &Scene<'_>) {
    let lock = scene.lock().with_minimum_hold(MINIMUM);
    assert_fails!(lock.lock().await, InvalidInput);
    assert_fails!(MultiLock::all([lock]).unwrap().lock().await, InvalidInput);
    assert_eq!(scene.servers.keys_with(&scene.name).await, [""; 0]);
}

pub async fn an_observer_sees_a_release_and_an_expiry(scene: &Scene<'_>) {
    let observed = scene.subject_of(&scene.rival_client).into_lock();
    let guard = scene.lock().lock().await.unwrap();
    let observer = Waiter::blocked(observed.wait_until_free()).await;
    guard.unlock().await.unwrap();
    observer.wins_promptly().await;

    let guard = scene.lock().with_lease(ms(1000)).lock().await.unwrap();
    Waiter::start(observed.wait_until_free())
        .wins_promptly()
        .await;
    assert_fails!(guard.unlock().await, Lost);
    scene.ends_clean().await;
}
