use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::channels::Channels;
use super::connection::{Connection, Dialer};
use super::{Address, Failure, FailureKind};

type Dial = Shared<BoxFuture<'static, Result<Arc<Connection>, Failure>>>;

/// A connection to one server that is made on demand, and made again whenever it has broken.
pub(super) struct Link {
    pub(super) address: Address,
    pub(super) dialer: Arc<Dialer>,
    /// Who gets the messages, if this link is for subscriptions.
    channels: Option<Arc<Channels>>,
    dial: Mutex<Option<Dial>>,
}

impl Link {
    pub(super) fn new(dialer: &Arc<Dialer>, address: &Address) -> Self {
        Self {
            address: address.clone(),
            dialer: dialer.clone(),
            channels: None,
            dial: Mutex::new(None),
        }
    }

    pub(super) fn delivering_to(mut self, channels: &Arc<Channels>) -> Self {
        self.channels = Some(channels.clone());
        self
    }

    /// A failure here means that nothing was sent.
    pub(super) async fn connection(&self, deadline: Instant) -> Result<Arc<Connection>, Failure> {
        let dial = {
            let mut current = self.dial.lock();
            match current.as_ref().map(|dial| (dial, dial.peek())) {
                Some((_, Some(Ok(connection)))) if connection.is_usable() => {
                    return Ok(connection.clone());
                }
                Some((dial, None)) => dial.clone(),
                _ => current.insert(self.start_dial()).clone(),
            }
        };
        timeout_at(deadline, dial.clone())
            .await
            .unwrap_or_else(|_| {
                // A handshake that was swallowed must not hold up the next caller too.
                self.dial.lock().take_if(|current| current.ptr_eq(&dial));
                Err(Failure::new(
                    FailureKind::Unavailable,
                    &self.address,
                    "cannot connect: timed out",
                ))
            })
    }

    /// Fails the requests in flight, and abandons a dial.
    pub(super) fn disconnect(&self) {
        let dial = self.dial.lock().take();
        if let Some(Ok(connection)) = dial.as_ref().and_then(Shared::peek) {
            connection.close();
        }
    }

    /// Dials in a task, so that the socket belongs to the client's runtime whoever asks for it.
    fn start_dial(&self) -> Dial {
        let (dialer, address, channels) = (
            self.dialer.clone(),
            self.address.clone(),
            self.channels.clone(),
        );
        let task = AbortOnDropHandle::new(self.dialer.runtime.spawn(async move {
            let connection = Connection::open(&dialer, address, channels.is_some()).await?;
            if let Some(channels) = channels {
                dialer.runtime.spawn(channels.deliver_from(&connection));
            }
            Ok(connection)
        }));
        let stopped = Failure::new(
            FailureKind::Refused,
            &self.address,
            "the client's runtime has shut down",
        );
        task.map(|dialed| dialed.unwrap_or(Err(stopped)))
            .boxed()
            .shared()
    }
}
