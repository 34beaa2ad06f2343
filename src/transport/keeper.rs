//! The client's own thread. It renews leases, signals losses and follows the topology, so that none of
//! that waits for the caller's runtime.

use std::io;
use std::sync::mpsc;

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

/// The thread ends when `stop` is cancelled.
pub(crate) fn start(name: &str, stop: CancellationToken) -> io::Result<Handle> {
    let (sender, started) = mpsc::channel();
    let subscriber = current_subscriber();
    let keep = move || {
        let _logs = subscriber.as_ref().map(tracing::dispatcher::set_default);
        match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = sender.send(Ok(runtime.handle().clone()));
                runtime.block_on(stop.cancelled());
                // A name that is being resolved cannot be given up.
                runtime.shutdown_background();
            }
            Err(error) => drop(sender.send(Err(error))),
        }
    };
    std::thread::Builder::new().name(name.into()).spawn(keep)?;
    started.recv().map_err(io::Error::other)?
}

/// Spawns a task that logs where this thread does, whichever subscriber the runtime's threads have.
pub(crate) fn spawn_logging_here(
    runtime: &Handle,
    task: impl Future<Output = ()> + Send + 'static,
) {
    match current_subscriber() {
        Some(subscriber) => runtime.spawn(task.with_subscriber(subscriber)),
        None => runtime.spawn(task),
    };
}

/// For work that moves to another thread: a subscriber that is set only for this one must hear of it too.
pub(crate) fn current_subscriber() -> Option<Dispatch> {
    Some(tracing::dispatcher::get_default(Clone::clone)).filter(|found| !found.is::<NoSubscriber>())
}
