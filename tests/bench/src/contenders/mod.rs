//! The Rust contenders, each used as its own documentation suggests.

mod floor;
mod ours;
mod rslock;
mod unlocked;

use std::time::Duration;

use anyhow::Result;

pub(crate) use self::floor::Floor;
pub(crate) use self::ours::Ours;
pub(crate) use self::rslock::Rslock;
pub(crate) use self::unlocked::Unlocked;

pub(crate) trait Contender: Sized + Send + Sync + 'static {
    type Guard: Send + Sync + 'static;

    fn connect(urls: &[String], lease: Duration) -> impl Future<Output = Result<Self>> + Send;

    /// Waits for `name` on the first master, or on all of them.
    fn lock(
        &self,
        name: &str,
        everywhere: bool,
    ) -> impl Future<Output = Result<Self::Guard>> + Send;

    fn unlock(&self, guard: Self::Guard) -> impl Future<Output = Result<()>> + Send;

    /// What the user must do once a renewal period, where there is no watchdog.
    fn renew(&self, _guard: &mut Self::Guard) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}
