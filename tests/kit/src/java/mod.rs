//! Java Redisson in a JVM that the test drives. `tests/java-peer` is the other end.

mod call;
mod client;
mod config;
mod counters;
mod lock;
mod object;
mod peer;

pub use call::{Call, FromJava, JavaException};
pub use client::JavaClient;
pub use config::JavaConfig;
pub use counters::{JavaExpirableSemaphore, JavaLatch, JavaSemaphore};
pub use lock::JavaLock;
pub use object::{Argument, JavaObject};
pub use peer::JavaPeer;
