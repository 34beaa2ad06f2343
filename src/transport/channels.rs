use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;

use super::connection::Connection;

/// Whether messages on a channel reach its listeners.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reception {
    /// Not at the moment.
    Pending,
    /// The server has confirmed the subscription.
    Live,
    /// The server does not allow it.
    Denied,
}

/// A share in one channel's subscription. It is woken by each message and each change of
/// [`Reception`], and remembers a wake-up that came while it was busy.
#[derive(Debug)]
pub(crate) struct Listener(watch::Receiver<Reception>);

impl Listener {
    pub(crate) fn reception(&self) -> Reception {
        *self.0.borrow()
    }

    pub(crate) fn forget_wake_ups(&mut self) {
        self.0.mark_unchanged();
    }

    pub(crate) async fn woken(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

/// The channels that a client listens to.
#[derive(Default)]
pub(super) struct Channels(Mutex<HashMap<String, watch::Sender<Reception>>>);

impl Channels {
    /// Also returns the sender of a channel that is new, for the task that will subscribe to it.
    pub(super) fn listen(&self, channel: &str) -> (Listener, Option<watch::Sender<Reception>>) {
        let mut channels = self.0.lock();
        if let Some(sender) = channels.get(channel) {
            let mut receiver = sender.subscribe();
            // Messages from before this call went unheard, just as before a new subscription.
            if *receiver.borrow() != Reception::Pending {
                receiver.mark_changed();
            }
            return (Listener(receiver), None);
        }
        let (sender, receiver) = watch::channel(Reception::Pending);
        channels.insert(channel.to_owned(), sender.clone());
        (Listener(receiver), Some(sender))
    }

    pub(super) fn is_live(&self, channel: &str) -> bool {
        self.0
            .lock()
            .get(channel)
            .is_some_and(|sender| *sender.borrow() == Reception::Live)
    }

    /// Returns false if the channel has a listener again.
    pub(super) fn forget_if_unused(&self, channel: &str) -> bool {
        let mut channels = self.0.lock();
        if channels
            .get(channel)
            .is_some_and(|sender| sender.receiver_count() > 0)
        {
            return false;
        }
        channels.remove(channel);
        if channels.capacity() > 64.max(channels.len() * 4) {
            channels.shrink_to_fit();
        }
        true
    }

    /// Wakes listeners for as long as `connection` is open.
    pub(super) fn deliver_from(
        self: Arc<Self>,
        connection: &Connection,
    ) -> impl Future<Output = ()> + use<> {
        let (mut messages, closed) = (connection.messages(), connection.closed());
        let deliver = async move {
            let wake = |sender: &watch::Sender<Reception>| sender.send_modify(|_| {});
            loop {
                match messages.recv().await {
                    Ok(message) => self
                        .0
                        .lock()
                        .get(&*message.channel)
                        .into_iter()
                        .for_each(wake),
                    Err(RecvError::Lagged(_)) => self.0.lock().values().for_each(wake),
                    Err(RecvError::Closed) => return,
                }
            }
        };
        async move {
            tokio::select! {
                () = deliver => {}
                () = closed => {}
            }
        }
    }
}
