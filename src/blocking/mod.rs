//! The same locks for code that is not async: the same names, without `.await`.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use redisson_locks::blocking::Client;
//!
//! # fn stock() -> Vec<u32> { Vec::new() }
//! # fn reorder(_: u32) {}
//! fn main() -> redisson_locks::Result<()> {
//!     let client = Client::connect("redis://127.0.0.1:6379")?;
//!     let guard = client.mutex("reorder").try_lock_for(Duration::from_secs(5))?;
//!     for item in stock() {
//!         guard.check()?; // returns if the lock is lost, which also releases it
//!         reorder(item);
//!     }
//!     guard.unlock()
//! }
//! ```
//!
//! Each method has the errors and the time bound of its async namesake. Two things differ:
//!
//! - **Nothing can stop a thread**, so there is no `run_until_lost`. Call [`Guard::check`] before each
//!   step that needs the lock. [`Lock::run`] reports a loss only when its closure has returned.
//! - **Dropping a guard or a permit waits for the release**, as `unlock` does, so a process can exit
//!   right after it.
//!
//! A thread is not an owner. To lock a name again while holding it, use an [`Owner`](crate::Owner) or
//! [`Guard::reenter`].
//!
//! # Threads and runtimes
//!
//! Every type here can be used from any thread, such as rayon's or that of a `spawn_blocking`. The
//! requests are made by one thread that all blocking clients share, and that ends with the last of
//! them. Each client still renews on a thread of its own.
//!
//! No tokio runtime is needed, and none that is there is used. A call from async code works, but it
//! holds up that thread's other tasks: if one of those has the lock, it cannot release it.

/// Methods that only await their namesake.
macro_rules! awaiting {
    ($type:ident: $($(#[$doc:meta])* fn $name:ident($($arg:ident: $input:ty),*) -> $output:ty;)+) => {$(
        $(#[$doc])*
        #[doc = concat!("\n# Errors\n\nAs for [`crate::", stringify!($type), "::", stringify!($name), "`].")]
        pub fn $name(&self, $($arg: $input),*) -> $crate::Result<$output> {
            let inner = self.0.clone();
            super::driver::block_on(async move { inner.$name($($arg),*).await })
        }
    )+};
}

mod builder;
mod client;
mod count_down_latch;
mod driver;
mod guard;
mod held;
mod lock;
mod permit;
mod semaphore;

pub use self::builder::ClientBuilder;
pub use self::client::Client;
pub use self::count_down_latch::CountDownLatch;
pub use self::guard::Guard;
pub use self::lock::{Lock, MultiLock, RwLock};
pub use self::permit::{ExpirablePermit, Permit};
pub use self::semaphore::{ExpirableSemaphore, Semaphore};
