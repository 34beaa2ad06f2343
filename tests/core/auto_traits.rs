//! Auto traits are inferred, so a private change could take one from users unnoticed. These fail by
//! not compiling.

use std::fmt::Debug;
use std::time::Duration;

use redisson_locks::*;

const WAIT: Duration = Duration::ZERO;

const fn is_shareable<T: Debug + Send + Sync + Unpin + 'static>() {}

fn can_be_spawned(_: impl Future + Send + Unpin + 'static) {}

fn outlives_its_source(_: impl Future + Send + 'static) {}

const fn is_clone<T: Clone>() {}

fn is_send(_: impl Future + Send) {}

const _: () = {
    is_shareable::<(Client, ClientBuilder, ReplicaAck, Error, Owner)>();
    is_shareable::<(Lock, MultiLock, RwLock, Guard, LockStatus)>();
    is_clone::<(Client, ClientBuilder, Error, Owner, LockStatus)>();
    is_clone::<(Lock, MultiLock, RwLock)>();
    is_shareable::<(HeldLock, LossCause, Health, Waiters, Waiter)>();
    is_shareable::<(blocking::Guard, blocking::Permit, blocking::ExpirablePermit)>();
    is_shareable::<(blocking::Client, blocking::Lock, blocking::MultiLock)>();
    is_shareable::<(blocking::ClientBuilder, blocking::RwLock)>();
    is_shareable::<(blocking::Semaphore, blocking::ExpirableSemaphore)>();
    is_shareable::<(blocking::CountDownLatch, Credentials, test_util::Server)>();
    #[cfg(feature = "redisson-config")]
    is_shareable::<(SpringConfig, ConfigReport, ConfigDecision)>();
    is_clone::<(Semaphore, ExpirableSemaphore, CountDownLatch)>();
    is_shareable::<(
        Semaphore,
        Permit,
        ExpirableSemaphore,
        ExpirablePermit,
        CountDownLatch,
    )>();
};

const _: fn(Client, Lock, MultiLock, Guard) = |client, lock, multi, guard| {
    outlives_its_source(Client::connect(String::new()));
    is_send(client.inspect_key(""));
    is_send(client.find_locks(""));
    is_send(client.force_unlock_key(""));
    is_send(client.health());
    is_send(client.close());
    can_be_spawned(lock.lock());
    can_be_spawned(lock.try_lock());
    can_be_spawned(lock.try_lock_for(WAIT));
    can_be_spawned(lock.wait_until_free());
    outlives_its_source(lock.run(async |guard| guard.extend(WAIT).await));
    outlives_its_source(multi.try_run_for(WAIT, async |guard| guard.extend(WAIT).await));
    can_be_spawned(multi.lock());
    can_be_spawned(multi.try_lock());
    can_be_spawned(multi.try_lock_for(WAIT));
    outlives_its_source(guard.lost());
    can_be_spawned(guard.reenter());
    is_send(lock.inspect());
    is_send(lock.force_unlock());
    is_send(guard.extend(WAIT));
    is_send(guard.run_until_lost(async {}));
    outlives_its_source(guard.unlock());
};

const _: fn(Semaphore, Permit) = |semaphore, permit| {
    can_be_spawned(semaphore.acquire(1));
    is_send(semaphore.try_set_permits(1));
    is_send(semaphore.add_permits(1));
    is_send(semaphore.drain_permits());
    is_send(semaphore.available_permits());
    is_send(permit.release());
};

const _: fn(ExpirableSemaphore, ExpirablePermit) = |semaphore, permit| {
    can_be_spawned(semaphore.acquire(1));
    is_send(semaphore.set_permits(1));
    is_send(semaphore.force_release(""));
    is_send(permit.extend(WAIT));
    is_send(permit.release());
};

const _: fn(CountDownLatch) = |latch| {
    can_be_spawned(latch.wait());
    is_send(latch.try_set_count(1));
    is_send(latch.count_down());
    is_send(latch.count());
};
