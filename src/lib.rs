//! Async Redis locks that share their keys with Java Redisson.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use redisson_locks::Client;
//!
//! # async fn place_order() -> redisson_locks::Result<u64> { Ok(1) }
//! # async fn example() -> redisson_locks::Result<()> {
//! let client = Client::connect("redis://127.0.0.1:6379").await?;
//!
//! // Waits up to 5 s, does the work, and unlocks. If the lock is lost, the work is dropped.
//! let order = client.mutex("order:7");
//! let receipt = order.try_run_for(Duration::from_secs(5), async |_| place_order().await).await??;
//! # Ok(()) }
//! ```
//!
//! A [`Client`] makes [`Lock`]s. [`Lock::run`] holds one for the length of a closure, and
//! [`Lock::lock`] for the life of a [`Guard`]. The client renews the lease, and tells the holder before
//! it can run out. [`MultiLock::all`] holds one name on several independent masters, so that a failover
//! cannot grant it twice. The module [`blocking`] has all of this for code that is not async.
//!
//! Each acquire has an owner of its own, so two tasks exclude each other as they do with
//! [`tokio::sync::Mutex`]. To re-enter, name an [`Owner`] or call [`Guard::reenter`].
//!
//! # Limits
//!
//! - A process that is paused can act after its lease has ended. Writes that must be safe need a
//!   [fencing token](Guard::fencing_token).
//! - A master that restarts empty or from an older snapshot loses its locks, as can a failover without
//!   sentinels or a cluster: see [`ReplicaAck`]. [`MultiLock::all`] on independent masters survives that
//!   on any one of them.
//! - Each client renews on a thread of its own, so tasks that hang keep their locks unless there is a
//!   [`renewal_cap`](ClientBuilder::renewal_cap).
//! - All parties must use the same name, kind of lock and masters.
//! - A dropped guard is released in the background. Before the process exits, call
//!   [`Guard::unlock`], or drop the guard and then call [`Client::close`].
//!
//! # Logs
//!
//! Losses, failures that are retried and long waits behind the same client are `tracing` warnings. A
//! loss is logged in the span of the code that took the lock. Failovers are `INFO`, and each
//! acquire, renewal and release is `DEBUG`. The Redis driver repeats connection errors under the target
//! `fred`, and its debug log can quote a password, so filter it out with `fred=off`.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `tls` | `rediss://` URLs, through rustls |
//! | `redisson-config` | `ClientBuilder::from_redisson_file`, for the Redisson or Spring Boot files that the Java services use |
//! | `metrics` | Counters, histograms and gauges through the `metrics` crate |
//! | `test-util` | `test_util::Server`, an in-memory server for unit tests |
//! | `cli` | The command `rlock` |

#![warn(missing_debug_implementations, unnameable_types)]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

pub mod blocking;
mod builder;
mod client;
#[cfg(feature = "redisson-config")]
mod config;
mod count_down_latch;
mod credentials;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod diagnosis;
mod engine;
mod error;
mod expirable_permit;
mod expirable_semaphore;
mod guard;
mod health;
mod held_lock;
mod lock;
mod loss_cause;
mod multi_lock;
mod owner;
mod permit;
mod protocol;
mod replica_ack;
mod run;
mod rw_lock;
mod semaphore;
mod status;
#[cfg(feature = "test-util")]
pub mod test_util;
mod transport;

pub use builder::ClientBuilder;
pub use client::Client;
#[cfg(feature = "redisson-config")]
pub use config::{ConfigDecision, ConfigReport, SpringConfig};
pub use count_down_latch::CountDownLatch;
pub use credentials::Credentials;
pub use error::{Error, Result};
pub use expirable_permit::ExpirablePermit;
pub use expirable_semaphore::ExpirableSemaphore;
pub use guard::Guard;
pub use health::Health;
pub use held_lock::HeldLock;
pub use lock::Lock;
pub use loss_cause::LossCause;
pub use multi_lock::MultiLock;
pub use owner::Owner;
pub use permit::Permit;
pub use replica_ack::ReplicaAck;
pub use rw_lock::RwLock;
pub use semaphore::Semaphore;
pub use status::{Access, Holder, LockStatus, Waiter, Waiters};
/// From tokio-util 0.7, the only foreign type in the API.
pub use tokio_util::sync::CancellationToken;

/// Makes doc tests of the Rust snippets in the manual.
#[cfg(all(doctest, feature = "redisson-config", feature = "tls"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/connecting.md")]
    struct Connecting;

    #[doc = include_str!("../docs/deployment.md")]
    struct Deployment;

    #[doc = include_str!("../docs/failover.md")]
    struct Failover;

    #[doc = include_str!("../docs/guide.md")]
    struct Guide;

    #[doc = include_str!("../docs/other-locks.md")]
    struct OtherLocks;

    #[doc = include_str!("../docs/redisson-config.md")]
    struct RedissonConfig;

    #[doc = include_str!("../docs/spring.md")]
    struct Spring;

    #[doc = include_str!("../docs/testing.md")]
    struct Testing;

    #[doc = include_str!("../docs/using.md")]
    struct Using;
}
