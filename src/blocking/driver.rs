//! The thread that stands in for the caller's runtime.
//!
//! A call is a task there, and its caller waits on a plain channel. Polling it on the caller's thread
//! would subject it to any runtime that the caller is in: to its budget, its yields and its clock.
//!
//! It is not a client's own thread, so no number of acquires can delay a renewal. And all clients share
//! it, so the timers of a MultiLock's release cannot outlive their runtime.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::{Arc, Weak, mpsc};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use crate::transport::keeper;
use crate::{Error, Result};

static SHARED: Mutex<Weak<Driver>> = Mutex::new(Weak::new());

/// The ledger of each blocking client keeps it running, and so does each call.
pub(super) struct Driver {
    runtime: Handle,
    _stop: DropGuard,
}

impl Driver {
    pub(super) fn shared() -> Result<Arc<Self>> {
        let mut shared = SHARED.lock();
        if let Some(driver) = shared.upgrade() {
            return Ok(driver);
        }
        let stop = CancellationToken::new();
        let runtime = keeper::start("redisson-block", stop.clone()).map_err(|error| {
            Error::invalid(format!(
                "cannot start the blocking clients' thread: {error}"
            ))
        })?;
        let driver = Arc::new(Self {
            runtime,
            _stop: stop.drop_guard(),
        });
        *shared = Arc::downgrade(&driver);
        Ok(driver)
    }
}

/// Runs `call` to its end, in the caller's span. It has been dropped by the time that this returns.
pub(super) fn block_on<T: Send + 'static>(
    call: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let driver = Driver::shared()?;
    let (sender, receiver) = mpsc::sync_channel(1);
    let call = AssertUnwindSafe(call.in_current_span()).catch_unwind();
    let task = async move {
        let outcome = call.await;
        let _ = sender.send(outcome);
    };
    keeper::spawn_logging_here(&driver.runtime, task);
    let outcome = receiver.recv().unwrap_or_else(|gone| Err(Box::new(gone)));
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// For what reads the time on the caller's thread, whose runtime may have paused its clock.
pub(super) fn on_own_clock<T>(read: impl FnOnce() -> T) -> T {
    let driver = Handle::try_current()
        .ok()
        .and_then(|_| Driver::shared().ok());
    let _entered = driver.as_ref().map(|driver| driver.runtime.enter());
    read()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use testkit::{PATIENCE, Redis, throughout, within};

    use super::*;
    use crate::blocking::{Client, ClientBuilder};
    use crate::test_util::Server;

    /// Each test needs the process's one driver to itself.
    static ALONE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

    fn spawn(task: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        Driver::shared().unwrap().runtime.spawn(task)
    }

    #[tokio::test]
    async fn the_thread_lasts_as_long_as_the_last_guard() {
        let (_alone, server) = (ALONE.lock().await, Server::new());
        for _ in 0..2 {
            let client = ClientBuilder::from(server.builder()).connect().unwrap();
            let guard = client.mutex("job").try_lock().unwrap();
            drop(client);
            let endless = spawn(std::future::pending());
            guard.extend(Duration::from_secs(60)).unwrap();
            assert!(!endless.is_finished());
            drop(guard);
            let ended = within(PATIENCE, "the thread ends", endless).await;
            assert!(ended.unwrap_err().is_cancelled());
        }
    }

    #[tokio::test]
    async fn a_hold_is_renewed_while_the_thread_has_no_time() {
        let (_alone, redis) = (ALONE.lock().await, Redis::start().await);
        let watchdog = Duration::from_secs(2);
        let builder = Client::builder(redis.url()).watchdog_timeout(watchdog);
        let guard = builder.connect().unwrap().mutex("job").lock().unwrap();
        let (_stuck, freed) = mpsc::channel::<()>();
        spawn(async move { freed.iter().for_each(drop) });
        throughout(watchdog * 3 / 2, "the lock is held", async || {
            guard.check().is_ok() && redis.exists("job").await
        })
        .await;
    }
}
