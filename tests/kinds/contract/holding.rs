//! Taking, keeping, losing and releasing, for locks and permits alike.

use std::sync::Arc;

use testkit::{Fault, PATIENCE, Trigger, throughout, within};
use tokio::sync::RwLock;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::scene::Scene;
use super::subject::Kind;
use crate::support::{LONG, PAST_A_LEASE, Waiter, assert_fails, brisk, ms, steady};

pub async fn rivals_never_overlap(scene: &Scene<'_>) {
    let room = Arc::new(RwLock::new(()));
    let mut tasks = JoinSet::new();
    for client in [&scene.client, &scene.rival_client] {
        let subject = (scene.subject_of(client), scene.kind == Kind::Read);
        let rival = (scene.kind.rival(client, &scene.name), false);
        for (contender, shares) in [subject.clone(), subject, rival] {
            let room = room.clone();
            tasks.spawn(async move {
                for _ in 0..10 {
                    let held = contender.take().await.unwrap();
                    let inside = match shares {
                        true => (Some(room.try_read().expect("no writer is inside")), None),
                        false => (None, Some(room.try_write().expect("nobody is inside"))),
                    };
                    sleep(ms(1)).await;
                    drop(inside);
                    held.release().await.unwrap();
                }
            });
        }
    }
    tasks.join_all().await;
    scene.ends_clean().await;
}

pub async fn a_release_wakes_the_waiter(scene: &Scene<'_>) {
    let held = scene.subject().try_take().await.unwrap();
    let rival = Waiter::blocked(scene.rival().take()).await;
    held.release().await.unwrap();
    let held = rival.wins_promptly().await;

    let subject = Waiter::blocked(scene.subject().take()).await;
    held.release().await.unwrap();
    subject.wins_promptly().await.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn the_watchdog_keeps_a_hold_past_its_lease(scene: &Scene<'_>) {
    let client = brisk(scene.servers.url()).await;
    let held = scene.subject_of(&client).take().await.unwrap();
    throughout(PAST_A_LEASE, "the hold is valid", async || {
        assert_fails!(scene.rival().try_take().await, Busy);
        held.check().is_ok()
    })
    .await;
    held.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn a_fixed_lease_ends_and_lets_the_waiter_in(scene: &Scene<'_>) {
    let (asked, lease) = (Instant::now(), ms(800));
    let held = scene.subject().with_lease(lease).take().await.unwrap();
    let next = Waiter::start(scene.rival().take()).wins_promptly().await;
    assert!(asked.elapsed() >= lease - ms(2));
    assert_fails!(held.check(), Lost);
    assert_fails!(held.release().await, Lost);
    next.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn a_hold_that_redis_forgets_is_lost(scene: &Scene<'_>) {
    let held = scene.subject().try_take().await.unwrap();
    for key in scene.servers.keys_with(&scene.name).await {
        scene.master.run(&["DEL", &key]).await;
    }
    scene.rival().prepare().await.unwrap();
    let next = scene.rival().try_take().await.unwrap();

    assert_fails!(held.extend(LONG).await, Lost);
    within(PATIENCE, "the holder is told", held.lost()).await;
    assert_fails!(held.release().await, Lost);
    next.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn a_holder_that_is_cut_off_is_told_before_a_rival_wins(scene: &Scene<'_>) {
    let relay = scene.relay();
    let client = brisk(relay.url()).await;
    let held = scene.subject_of(&client).take().await.unwrap();
    relay.refuse();
    let next = scene.rival().take().await.unwrap();
    assert_fails!(held.check(), Lost);
    within(PATIENCE, "the holder is told", held.lost()).await;
    next.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn a_cancelled_wait_leaves_nothing(scene: &Scene<'_>) {
    let held = scene.subject().try_take().await.unwrap();
    Waiter::blocked(scene.rival().take()).await.cancel().await;
    assert_fails!(scene.rival().take_within(ms(100)).await, Busy);
    held.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn a_cancelled_grant_is_undone(scene: &Scene<'_>) {
    let relay = scene.relay();
    let client = steady(relay.url()).await;
    let grant = relay.once(Trigger::script(), Fault::HoldReply);
    let taker = Waiter::start(scene.subject_of(&client).take());
    grant.sprung().await;
    assert_fails!(scene.rival().try_take().await, Busy);
    taker.cancel().await;
    grant.release();
    scene.ends_clean().await;
}

pub async fn a_dropped_guard_is_released(scene: &Scene<'_>) {
    drop(scene.subject().try_take().await.unwrap());
    let rival = scene.kind.rival(&scene.client, &scene.name);
    drop(rival.try_take().await.unwrap());
    scene.ends_clean().await;
}

pub async fn a_resent_acquire_counts_once(scene: &Scene<'_>) {
    let relay = scene.relay();
    let client = steady(relay.url()).await;
    let cut = relay.once(Trigger::script(), Fault::CutAfterRequest);
    let held = scene
        .subject_of(&client)
        .take_within(PATIENCE)
        .await
        .unwrap();
    assert_eq!(cut.hits(), 1);
    assert_eq!(
        held.fencing_token(),
        (scene.kind == Kind::Fenced).then_some(1)
    );
    if scene.kind != Kind::Permits {
        let holders = scene.lock().inspect().await.unwrap().holders;
        assert!(
            matches!(&holders[..], [holder] if holder.count == 1),
            "{holders:?}"
        );
    }
    assert_fails!(scene.rival().try_take().await, Busy);
    held.release().await.unwrap();
    scene.ends_clean().await;
}

pub async fn a_resent_release_spares_the_next_holder(scene: &Scene<'_>) {
    let relay = scene.relay();
    let client = steady(relay.url()).await;
    let held = scene.subject_of(&client).try_take().await.unwrap();
    let reply = relay.once(Trigger::script(), Fault::DropReply);
    let release = Waiter::start(held.release());
    reply.sprung().await;
    let next = scene.rival().try_take().await.unwrap();

    let sent = relay.count(Trigger::script());
    relay.cut();
    release.wins_within(PATIENCE).await;
    assert!(relay.count(Trigger::script()) > sent);
    assert_fails!(scene.subject().try_take().await, Busy);
    next.release().await.unwrap();
    scene.ends_clean().await;
}
