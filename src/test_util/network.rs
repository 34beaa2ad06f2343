//! Connections. As over TCP, each direction keeps its order, so a packet that is late or lost holds
//! up all those behind it, and a request can still arrive after its client has hung up.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::node::Node;
use super::value::Value;
use crate::transport::wire::{Arg, Change, Inbox, Opened, Wire};
use crate::transport::{Address, Failure, FailureKind, Reply};

const BROKEN: &str = "the server closed the connection";

pub(super) type Relay = Arc<Mutex<dyn FnMut(&Packet<'_>) -> Fate + Send>>;

/// Something that is about to travel.
#[derive(Debug)]
#[doc(hidden)]
pub struct Packet<'a> {
    pub client: &'a str,
    pub connection: u64,
    /// The address that the client has dialled.
    pub address: &'a str,
    pub content: Content<'a>,
}

#[derive(Debug, Hash)]
#[doc(hidden)]
pub enum Content<'a> {
    Request(&'a [Bytes]),
    /// The request that has just run, and its reply.
    Reply(&'a [Bytes], &'a Value),
    /// The channel of a message.
    Message(&'a Bytes),
}

/// What becomes of a [`Packet`].
#[derive(Debug, Clone)]
#[doc(hidden)]
pub enum Fate {
    Arrives(Duration),
    /// Neither side is told.
    Vanishes,
    /// The connection breaks when the packet should have arrived.
    Breaks(Duration),
    /// It arrives when the token is cancelled.
    Awaits(CancellationToken),
    /// This is the reply. A request is then not run, and a message is left out.
    Answered(Duration, Value),
}

#[doc(hidden)]
impl Fate {
    pub const AT_ONCE: Self = Self::Arrives(Duration::ZERO);

    pub fn refused(delay: Duration, error: &str) -> Self {
        Self::Answered(delay, Value::Error(error.into()))
    }

    fn reply(&self) -> Option<Value> {
        match self {
            Self::Answered(_, reply) => Some(reply.clone()),
            _ => None,
        }
    }
}

struct InFlight<T> {
    sent_at: Instant,
    fate: Fate,
    load: T,
}

struct Request {
    words: Vec<Bytes>,
    reply_to: Option<oneshot::Sender<Reply>>,
}

pub(super) enum Delivery {
    Reply(oneshot::Sender<Reply>, Value),
    Message(Bytes),
}

/// The server's end. Dropping it breaks the connection.
pub(super) struct Connection {
    pub(super) client: Arc<str>,
    pub(super) name: String,
    address: String,
    relay: Option<Relay>,
    deliveries: UnboundedSender<InFlight<Delivery>>,
    _breaks: DropGuard,
}

/// The client's end.
struct MemoryWire {
    node: Arc<Mutex<Node>>,
    number: u64,
    /// `None` is the client's hanging up.
    requests: UnboundedSender<InFlight<Option<Request>>>,
    hung_up: CancellationToken,
}

/// Closes the client's end when it is dropped.
struct Socket(Arc<MemoryWire>);

pub(super) fn open(
    node: &Arc<Mutex<Node>>,
    client: &Arc<str>,
    address: &Address,
    relay: Option<Relay>,
    inbox: Option<Inbox>,
) -> Opened {
    let (requests, incoming) = unbounded_channel();
    let (deliveries, outgoing) = unbounded_channel();
    let broken = CancellationToken::new();
    let number = node.lock().accept(Connection {
        client: client.clone(),
        name: String::new(),
        address: address.to_string(),
        relay,
        deliveries,
        _breaks: broken.clone().drop_guard(),
    });
    let wire = Arc::new(MemoryWire {
        node: node.clone(),
        number,
        requests,
        hung_up: CancellationToken::new(),
    });
    tokio::spawn(serve(wire.clone(), incoming, broken.clone()));

    let socket = Socket(wire.clone());
    let work = async move {
        tokio::select! {
            biased;
            () = broken.cancelled() => {}
            () = deliver(outgoing, inbox) => {}
        }
        let address = Address::Unix(socket.0.node.lock().path().into());
        Failure::new(FailureKind::Unavailable, &address, BROKEN)
    };
    (wire, Box::pin(work))
}

/// Runs the requests of one connection as they arrive.
async fn serve(
    wire: Arc<MemoryWire>,
    mut requests: UnboundedReceiver<InFlight<Option<Request>>>,
    broken: CancellationToken,
) {
    let number = wire.number;
    let work = async {
        while let Some(packet) = requests.recv().await {
            if matches!(packet.fate, Fate::Vanishes) {
                return wire.hung_up.cancelled().await;
            }
            let given = packet.fate.reply();
            let Some(Request { words, reply_to }) = packet.arrival().await.flatten() else {
                return;
            };
            let mut node = wire.node.lock();
            if broken.is_cancelled() {
                return;
            }
            let reply = given.unwrap_or_else(|| node.execute(Some(number), &words));
            if let Some(reply_to) = reply_to {
                let fate = node.fate(number, Content::Reply(&words, &reply));
                let reply = fate.reply().unwrap_or(reply);
                node.send(number, fate, Delivery::Reply(reply_to, reply));
            }
        }
    };
    tokio::select! {
        biased;
        () = broken.cancelled() => {}
        () = work => {}
    }
    wire.node.lock().disconnect(|other, _| other == number);
}

async fn deliver(mut deliveries: UnboundedReceiver<InFlight<Delivery>>, inbox: Option<Inbox>) {
    while let Some(packet) = deliveries.recv().await {
        match (packet.arrival().await, &inbox) {
            (Some(Delivery::Reply(to, reply)), _) => drop(to.send(reply.into_reply())),
            (Some(Delivery::Message(channel)), Some(inbox)) => inbox(str::from_utf8(&channel).ok()),
            (Some(Delivery::Message(_)), None) => {}
            (None, _) => return,
        }
    }
}

impl<T> InFlight<T> {
    fn new(fate: Fate, load: T) -> Self {
        Self {
            sent_at: Instant::now(),
            fate,
            load,
        }
    }

    /// `None` if the connection breaks instead.
    async fn arrival(self) -> Option<T> {
        match self.fate {
            Fate::Vanishes => pending().await,
            Fate::Awaits(ref release) => release.cancelled().await,
            Fate::Arrives(delay) | Fate::Breaks(delay) | Fate::Answered(delay, _) => {
                // Even a sleep of nothing can last until the next millisecond.
                if self.sent_at.elapsed() < delay {
                    sleep_until(self.sent_at + delay).await;
                }
            }
        }
        (!matches!(self.fate, Fate::Breaks(_))).then_some(self.load)
    }
}

impl Connection {
    pub(super) fn fate(&self, number: u64, content: Content<'_>) -> Fate {
        let packet = Packet {
            client: &self.client,
            connection: number,
            address: &self.address,
            content,
        };
        let relay = self.relay.as_ref();
        relay.map_or(Fate::AT_ONCE, |decide| decide.lock()(&packet))
    }

    pub(super) fn send(&self, fate: Fate, delivery: Delivery) {
        // The client may have hung up.
        let _ = self.deliveries.send(InFlight::new(fate, delivery));
    }
}

impl MemoryWire {
    fn write(&self, words: Vec<Bytes>, reply_to: Option<oneshot::Sender<Reply>>) {
        if !self.hung_up.is_cancelled() {
            let fate = self.node.lock().fate(self.number, Content::Request(&words));
            let request = Some(Request { words, reply_to });
            // If the connection has broken, this drops `reply_to`.
            let _ = self.requests.send(InFlight::new(fate, request));
        }
    }
}

impl Wire for MemoryWire {
    fn send(&self, command: &'static str, args: Vec<Arg>) -> BoxFuture<'_, Result<Reply, String>> {
        Box::pin(async move {
            let (reply_to, reply) = oneshot::channel();
            let args = args.into_iter().map(|arg| arg.0);
            self.write(
                [command.into()].into_iter().chain(args).collect(),
                Some(reply_to),
            );
            reply.await.map_err(|_| BROKEN.into())
        })
    }

    fn post(&self, change: Change, channel: &str) -> BoxFuture<'_, ()> {
        let command = match change {
            Change::Subscribe => "SUBSCRIBE",
            Change::Unsubscribe => "UNSUBSCRIBE",
            Change::UnsubscribeShard => "SUNSUBSCRIBE",
        };
        let words = vec![command.into(), channel.to_owned().into()];
        Box::pin(async move { self.write(words, None) })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.0.hung_up.cancel();
        let _ = self.0.requests.send(InFlight::new(Fate::AT_ONCE, None));
    }
}
