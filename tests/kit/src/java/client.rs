//! A Redisson instance, and the primitives that it hands out.

use super::call::Handle;
use super::object::{Instance, typed_handle};
use super::{
    Argument, JavaExpirableSemaphore, JavaLatch, JavaLock, JavaObject, JavaPeer, JavaSemaphore,
};
use std::sync::Arc;

typed_handle! {
    /// A `RedissonClient`. Its objects are called from one Java thread unless another is named.
    JavaClient
}

impl JavaClient {
    pub(super) fn new(peer: JavaPeer, handle: Handle, thread: String) -> Self {
        let instance = Instance {
            peer,
            handle,
            main_thread: thread.clone(),
        };
        Self(JavaObject {
            instances: vec![Arc::new(instance)],
            handle,
            thread,
        })
    }

    async fn named(&self, getter: &str, name: &str) -> JavaObject {
        self.get(getter, &[Argument::text(name)]).await
    }

    /// The reentrant lock.
    pub async fn lock(&self, name: &str) -> JavaLock {
        JavaLock(self.named("getLock", name).await)
    }

    /// The fair lock.
    pub async fn fair_lock(&self, name: &str) -> JavaLock {
        JavaLock(self.named("getFairLock", name).await)
    }

    /// The fenced lock.
    pub async fn fenced_lock(&self, name: &str) -> JavaLock {
        JavaLock(self.named("getFencedLock", name).await)
    }

    /// The spin lock.
    pub async fn spin_lock(&self, name: &str) -> JavaLock {
        JavaLock(self.named("getSpinLock", name).await)
    }

    /// The non-reentrant lock.
    pub async fn non_reentrant_lock(&self, name: &str) -> JavaLock {
        JavaLock(self.named("getNonReentrantLock", name).await)
    }

    /// The non-reentrant fair lock.
    pub async fn non_reentrant_fair_lock(&self, name: &str) -> JavaLock {
        JavaLock(self.named("getNonReentrantFairLock", name).await)
    }

    /// The read side of the read-write lock.
    pub async fn read_lock(&self, name: &str) -> JavaLock {
        JavaLock(
            self.named("getReadWriteLock", name)
                .await
                .get("readLock", &[])
                .await,
        )
    }

    /// The write side of the read-write lock.
    pub async fn write_lock(&self, name: &str) -> JavaLock {
        JavaLock(
            self.named("getReadWriteLock", name)
                .await
                .get("writeLock", &[])
                .await,
        )
    }

    /// The multi-lock over `members`, which may come from any clients of this JVM.
    pub async fn multi_lock(&self, members: &[JavaLock]) -> JavaLock {
        self.combine("getMultiLock", members).await
    }

    /// The red lock over `members`, which may come from any clients of this JVM.
    pub async fn red_lock(&self, members: &[JavaLock]) -> JavaLock {
        self.combine("getRedLock", members).await
    }

    async fn combine(&self, getter: &str, members: &[JavaLock]) -> JavaLock {
        let locks = Argument::sequence("locks", members.iter().map(|lock| Argument::object(lock)));
        let mut combined = self.get(getter, &[locks]).await;
        combined
            .instances
            .extend(members.iter().flat_map(|member| member.instances.clone()));
        JavaLock(combined)
    }

    /// The faster multi-lock. Its fields depend on the codec: see [`string_codec`](super::JavaConfig::string_codec).
    pub async fn faster_multi_lock(&self, group: &str, values: &[&str]) -> JavaLock {
        JavaLock(
            self.get(
                "getMultiLock",
                &[Argument::text(group), Argument::texts(values)],
            )
            .await,
        )
    }

    /// The plain semaphore.
    pub async fn semaphore(&self, name: &str) -> JavaSemaphore {
        JavaSemaphore(self.named("getSemaphore", name).await)
    }

    /// The permit-expirable semaphore.
    pub async fn expirable_semaphore(&self, name: &str) -> JavaExpirableSemaphore {
        JavaExpirableSemaphore(self.named("getPermitExpirableSemaphore", name).await)
    }

    /// The count-down latch.
    pub async fn latch(&self, name: &str) -> JavaLatch {
        JavaLatch(self.named("getCountDownLatch", name).await)
    }
}
