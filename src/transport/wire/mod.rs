//! One socket and nothing more: it carries commands and their replies in order, and never
//! reconnects, resends or follows a redirect.

pub(super) mod connection;
mod fred;
pub(super) mod link;
pub(super) mod reply;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

pub(crate) use self::fred::sha1;
pub(super) use self::fred::{open, slot_of};
use crate::transport::{Address, Callback, Failure, Reply};

pub(crate) trait Wire: Send + Sync {
    /// Sends a command when the future is first polled, and dropping it then takes nothing back. An
    /// error reply is a [`Reply`]. `Err` says why the socket broke.
    fn send(&self, command: &'static str, args: Vec<Arg>) -> BoxFuture<'_, Result<Reply, String>>;

    /// Sends a change of the subscriptions in the same way. Its confirmation is not a reply.
    fn post(&self, change: Change, channel: &str) -> BoxFuture<'_, ()>;
}

/// A wire, and the work of its socket. That ends with the reason when the socket closes or cannot be
/// opened, and dropping it closes the socket.
pub(crate) type Opened = (Arc<dyn Wire>, BoxFuture<'static, Failure>);

/// Opens wires in place of fred. It gets an [`Inbox`] if the wire is for subscriptions.
pub(crate) type WireMaker = Callback<dyn Fn(&Address, Option<Inbox>) -> Opened + Send + Sync>;

/// Takes the channel of each message, or `None` if some messages were lost.
pub(crate) type Inbox = Arc<dyn Fn(Option<&str>) + Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Subscribe,
    Unsubscribe,
    UnsubscribeShard,
}

/// One argument of a command.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Arg(pub(crate) Bytes);

impl From<Bytes> for Arg {
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

impl From<String> for Arg {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&str> for Arg {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<i64> for Arg {
    fn from(number: i64) -> Self {
        number.to_string().into()
    }
}
