//! Locks that are read and freed by their key alone.

use redisson_locks::{Access, Owner};

use crate::support::{Waiter, assert_fails, falls_quiet, two_clients};

#[tokio::test]
async fn freeing_a_key_wakes_the_waiters_of_whatever_kind_it_is() {
    for kind in 0..3 {
        let (redis, a, b) = two_clients().await;
        let (held, wanted) = match kind {
            0 => (a.mutex("x"), b.mutex("x")),
            1 => (a.fair_mutex("x"), b.fair_mutex("x")),
            _ => (a.rw_lock("x").writer(), b.rw_lock("x").reader()),
        };
        assert!(!a.force_unlock_key("x").await.unwrap());
        let guard = held.lock().await.unwrap();
        let waiter = Waiter::start(wanted.lock());
        falls_quiet(&redis).await;

        assert!(a.force_unlock_key("x").await.unwrap());
        let _next = waiter.wins_promptly().await;
        assert_fails!(guard.unlock().await, Lost);
    }
}

#[tokio::test]
async fn a_writer_that_also_reads_is_shown_as_both() {
    let (_redis, a, b) = two_clients().await;
    assert!(!b.inspect_key("x").await.unwrap().is_locked());
    let (lock, owner) = (a.rw_lock("x"), Owner::new());
    let _writing = lock.writer().owned_by(&owner).lock().await.unwrap();
    let _reading = lock.reader().owned_by(&owner).lock().await.unwrap();

    let holders = b.inspect_key("x").await.unwrap().holders;
    let accesses: Vec<_> = holders.iter().map(|holder| holder.access).collect();
    assert_eq!(accesses, [Access::Write, Access::Read]);
    assert_eq!(lock.writer().inspect().await.unwrap().holders, holders[..1]);
    assert_eq!(lock.reader().inspect().await.unwrap().holders, holders[1..]);
}
