use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Inbox;
use super::connection::Connection;
use crate::transport::endpoint::Endpoint;
use crate::transport::endpoint::dialer::Dialer;
use crate::transport::pubsub::channels::Channels;
use crate::transport::timer::timeout_at;
use crate::transport::{Address, Failure, FailureKind};

type Dial = Shared<BoxFuture<'static, Result<Arc<Connection>, Failure>>>;

/// A connection to one server that is made on demand, and made again whenever it has broken.
pub(in crate::transport) struct Link {
    pub(in crate::transport) address: Address,
    pub(in crate::transport) dialer: Arc<Dialer>,
    pub(in crate::transport) endpoint: Arc<Endpoint>,
    /// Who gets the messages, if this link is for subscriptions.
    inbox: Option<Inbox>,
    /// Where the socket is served.
    pub(in crate::transport) runtime: Handle,
    dial: Mutex<Option<Dial>>,
    has_dialed: AtomicBool,
    /// Ends the dials that have begun. Each disconnect puts a new one in its place.
    disconnected: Mutex<CancellationToken>,
    /// A connection that has been replaced stays open for the requests that it has in flight.
    opened: Arc<Mutex<Vec<Weak<Connection>>>>,
    deposed: CancellationToken,
}

impl Link {
    pub(in crate::transport) fn to(endpoint: &Arc<Endpoint>) -> Self {
        Self {
            address: endpoint.address.clone(),
            dialer: endpoint.dialer.clone(),
            endpoint: endpoint.clone(),
            runtime: endpoint.dialer.keeper.clone(),
            inbox: None,
            dial: Mutex::new(None),
            has_dialed: AtomicBool::new(false),
            disconnected: Mutex::default(),
            opened: Arc::default(),
            deposed: CancellationToken::new(),
        }
    }

    /// For requests that the caller awaits, and which are faster without a hop to another thread.
    pub(in crate::transport) fn on_callers_runtime(mut self) -> Self {
        self.runtime = self.dialer.runtime.clone();
        self
    }

    /// Begins to connect, if it never has.
    pub(in crate::transport) fn warm_up(&self) {
        let mut dial = self.dial.lock();
        if dial.is_none() && !self.deposed.is_cancelled() {
            *dial = Some(self.start_dial());
        }
    }

    pub(in crate::transport) fn delivering_to(mut self, channels: &Arc<Channels>) -> Self {
        let channels = channels.clone();
        self.inbox = Some(Arc::new(move |channel| channels.wake(channel)));
        self
    }

    /// Also gives the request's deadline, which connecting may have put off. A failure here means
    /// that nothing was sent.
    pub(in crate::transport) async fn connection(
        &self,
        deadline: Instant,
    ) -> Result<(Arc<Connection>, Instant), Failure> {
        let unavailable = |cause| Failure::new(FailureKind::Unavailable, &self.address, cause);
        let deposed = || unavailable("the server is no longer the master");
        let dial = {
            let mut current = self.dial.lock();
            if self.deposed.is_cancelled() {
                return Err(deposed());
            }
            // A dial whose callers all left may have ended long ago, and `peek` would not know.
            if let Some(unread) = current.as_ref().filter(|dial| dial.peek().is_none()) {
                unread.clone().now_or_never();
            }
            match current.as_ref().map(|dial| (dial, dial.peek())) {
                Some((_, Some(Ok(connection)))) if connection.is_usable() => {
                    return Ok((connection.clone(), deadline));
                }
                Some((dial, None)) => dial.clone(),
                _ => current.insert(self.start_dial()).clone(),
            }
        };
        let give_up = deadline + self.dialer.time_to_connect();
        let dialed = async {
            tokio::select! {
                biased;
                () = self.deposed.cancelled() => Err(deposed()),
                dialed = timeout_at(give_up, dial.clone()) => dialed.unwrap_or_else(|| {
                    // A handshake that was swallowed must not hold up the next caller too.
                    self.dial.lock().take_if(|current| current.ptr_eq(&dial));
                    Err(self.endpoint.cannot_connect(unavailable("timed out")))
                }),
            }
        };
        let connection = Box::pin(dialed).await?;
        Ok((connection, self.dialer.after_connecting(deadline)))
    }

    /// Disconnects for good, so that no request waits for or reaches a master that was replaced.
    pub(in crate::transport) fn depose(&self) {
        self.deposed.cancel();
        self.disconnect();
    }

    /// Fails the requests in flight. The next one connects again.
    pub(in crate::transport) fn disconnect(&self) {
        let _dial = self.dial.lock().take();
        std::mem::take(&mut *self.disconnected.lock()).cancel();
        let opened = std::mem::take(&mut *self.opened.lock());
        for connection in opened.iter().filter_map(Weak::upgrade) {
            connection.close();
        }
    }

    /// The failure of work whose task has ended with the link's runtime.
    pub(in crate::transport) fn stopped(&self, kind: FailureKind) -> Failure {
        Failure::new(kind, &self.address, "the client's runtime has shut down")
    }

    /// Dials in a task, so that the socket belongs to the link's runtime whoever asks for it.
    fn start_dial(&self) -> Dial {
        let (endpoint, inbox) = (self.endpoint.clone(), self.inbox.clone());
        let (disconnected, opened) = (self.disconnected.lock().clone(), self.opened.clone());
        let is_first = !self.has_dialed.swap(true, Ordering::Relaxed);
        let dial = async move {
            let connection = tokio::select! {
                biased;
                () = disconnected.cancelled() => {
                    let cause = "the connection closed";
                    Err(Failure::new(FailureKind::Unavailable, &endpoint.address, cause))
                }
                connection = endpoint.open(inbox.as_ref(), is_first) => connection,
            }?;
            let mut opened = opened.lock();
            opened.retain(|connection| connection.strong_count() > 0);
            opened.push(Arc::downgrade(&connection));
            Ok(connection)
        };
        let task = AbortOnDropHandle::new(self.runtime.spawn(dial));
        let stopped = self.stopped(FailureKind::Refused);
        task.map(|dialed| dialed.unwrap_or(Err(stopped)))
            .boxed()
            .shared()
    }
}
