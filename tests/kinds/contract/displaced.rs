//! A holder whose lock was forced open and taken by a rival, and which has yet to notice.

use redisson_locks::{Guard, Lock};

use super::scene::Scene;
use crate::support::{LONG, Waiter, assert_fails};

/// Runs `act` on such a holder, and sees that the rival's hold is as it was.
async fn changes_nothing<T>(scene: &Scene<'_>, held: T, act: impl AsyncFnOnce(T)) {
    assert!(scene.lock().force_unlock().await.unwrap());
    let rival = scene.rival().with_lease(LONG / 2).try_take().await.unwrap();
    let onlookers = [scene.lock(), scene.rival().into_lock()];
    let holders = async || {
        let mut holders = Vec::new();
        for onlooker in &onlookers {
            let status = onlooker.inspect().await.unwrap();
            let is_rivals_ttl = |ttl| (LONG / 4..=LONG / 2).contains(&ttl);
            assert!(status.ttl.is_none_or(is_rivals_ttl), "{status:?}");
            holders.extend(status.holders);
        }
        holders
    };
    let before = holders().await;
    act(held).await;
    assert_eq!(holders().await, before);
    rival.release().await.unwrap();
}

async fn take(lock: &Lock) -> Guard {
    lock.lock().await.unwrap()
}

async fn cannot_unlock(guard: Guard) {
    assert_fails!(guard.unlock().await, Lost);
}

pub async fn it_cannot_extend(scene: &Scene<'_>) {
    changes_nothing(scene, take(&scene.lock()).await, async |guard| {
        assert_fails!(guard.extend(LONG).await, Lost);
        cannot_unlock(guard).await;
    })
    .await;
}

pub async fn it_cannot_reenter(scene: &Scene<'_>) {
    changes_nothing(scene, take(&scene.lock()).await, async |guard| {
        assert_fails!(guard.reenter().await, Lost);
        cannot_unlock(guard).await;
    })
    .await;
}

pub async fn it_cannot_lower_its_count(scene: &Scene<'_>) {
    let outer = take(&scene.lock()).await;
    let inner = outer.reenter().await.unwrap();
    changes_nothing(scene, inner, async |inner| {
        cannot_unlock(inner).await;
        assert_fails!(outer.check(), Lost);
    })
    .await;
}

pub async fn it_cannot_linger(scene: &Scene<'_>) {
    let guard = take(&scene.lock().with_minimum_hold(LONG)).await;
    changes_nothing(scene, guard, cannot_unlock).await;
}

/// For kinds that hand over. The field is replaced by hand, because a forced unlock would wake the waiter.
pub async fn it_cannot_hand_over(scene: &Scene<'_>) {
    let guard = take(&scene.lock()).await;
    let waiter = Waiter::blocked(scene.lock().lock()).await;
    let field = scene.master.hash(&scene.name).await.into_keys().next();
    scene
        .master
        .run(&["HSET", &scene.name, "rival:1", "1"])
        .await;
    scene
        .master
        .run(&["HDEL", &scene.name, &field.unwrap()])
        .await;

    cannot_unlock(guard).await;
    waiter.keeps_waiting().await;
    assert_eq!(
        Vec::from_iter(scene.master.hash(&scene.name).await.into_keys()),
        ["rival:1"]
    );
    waiter.cancel().await;
}
