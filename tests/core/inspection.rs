//! Looking at a lock from outside, and freeing it by force.

use testkit::{Fault, Trigger};

use crate::site::Site;
use crate::support::*;

#[tokio::test]
async fn another_client_sees_the_holder_its_count_and_the_time_left() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.direct()).await;
    let observer = site.lock().await;
    let outer = lock.with_lease(LONG).lock().await.unwrap();
    let inner = outer.reenter().await.unwrap();

    let status = observer.inspect().await.unwrap();
    let [holder] = &status.holders[..] else {
        panic!("{status:?}");
    };
    assert!(status.is_locked() && holder.owner.starts_with(client.id()));
    assert_eq!(holder.count, 2);
    assert!((LONG / 2..=LONG).contains(&status.ttl.unwrap()));

    inner.unlock().await.unwrap();
    outer.unlock().await.unwrap();
    let status = observer.inspect().await.unwrap();
    assert!(!status.is_locked() && status.holders.is_empty() && status.ttl.is_none());
}

#[tokio::test]
async fn a_lock_that_never_expires_has_a_holder_and_no_ttl() {
    let site = Site::new().await;
    site.run(&["HSET", &site.name, "stranger:1", "3"]).await;
    let status = site.lock().await.inspect().await.unwrap();
    assert_eq!((status.holders[0].count, status.ttl), (3, None));
}

#[tokio::test]
async fn a_forced_unlock_frees_any_count_and_wakes_the_waiters() {
    let site = Site::new().await;
    let operator = site.lock().await;
    assert!(!operator.force_unlock().await.unwrap());
    let outer = site.lock().await.lock().await.unwrap();
    let inner = outer.reenter().await.unwrap();
    let waiter = site.waiter(&site.lock_on(site.relayed()).await).await;

    assert!(operator.force_unlock().await.unwrap());
    let next = granted(waiter).await;
    assert_fails!(inner.unlock().await, Lost);
    assert_fails!(outer.unlock().await, Lost);
    next.unlock().await.unwrap();
}

#[tokio::test]
async fn a_lock_that_was_found_under_a_name_mapper_is_freed_by_its_key() {
    let site = Site::new().await;
    let key = site.name.clone();
    let client = site
        .direct()
        .name_mapper(move |name| format!("{key}:{name}"));
    let client = client.connect().await.unwrap();
    let lock = client.mutex("order");
    let _guard = lock.lock().await.unwrap();

    let found = client
        .find_locks(&format!("{}:*", site.name))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(found.iter().map(|found| &found.key)),
        [lock.key()]
    );
    assert_eq!(found[0].holders, lock.inspect().await.unwrap().holders);
    assert!(client.inspect_key(lock.key()).await.unwrap().is_locked());
    assert!(client.force_unlock_key(lock.key()).await.unwrap());
    assert!(!lock.inspect().await.unwrap().is_locked());
}

#[tokio::test]
async fn a_search_that_cannot_read_a_key_fails_rather_than_omit_it() {
    let site = Site::new().await;
    let (client, lock) = site.client_and_lock(site.relayed()).await;
    let _guard = lock.lock().await.unwrap();
    site.relay
        .once(Trigger::script(), Fault::Error("ERR not today".into()));
    assert_fails!(client.find_locks("*").await, Redis, &site.name, "not today");
}
