//! A wire that has been logged in and greeted, with deadlines for its commands. One that breaks stays
//! broken, and [`Link`](crate::transport::wire::link::Link) makes the next.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use futures_util::future::{BoxFuture, Either, select, try_join4};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{Arg, Change, Wire};
use crate::transport::endpoint::dialer::{Dialer, Login, Route};
use crate::transport::endpoint::tokens::{Token, Tokens};
use crate::transport::failover::term::Term;
use crate::transport::timer::sleep_until;
use crate::transport::{Address, Backing, Callback, Credentials, Failure, FailureKind, Reply};

/// How often a connection is checked, so that a silent one is noticed while idle.
const HEARTBEAT: Duration = Duration::from_secs(5);
const CLOSED: &str = "the connection closed";

/// The time for which an address leads to one server. Its connections close when it ends.
#[derive(Clone, Default)]
pub(in crate::transport) struct Stay {
    pub(in crate::transport) ended: CancellationToken,
    pub(in crate::transport) term: Arc<Term>,
}

pub(in crate::transport) struct Connection {
    pub(in crate::transport) address: Address,
    wire: Arc<dyn Wire>,
    closed: CancellationToken,
    retired: AtomicBool,
    next_call: AtomicI64,
    greeting: Greeting,
    term: Arc<Term>,
    logs_in_by_token: bool,
}

/// What a server says of itself. Proxies and ACL rules may refuse each part.
#[derive(Default)]
struct Greeting {
    hello: Option<Reply>,
    is_direct: bool,
    run_id: Option<String>,
}

impl Connection {
    /// `admit` gets the server's run id, and says which stay the connection belongs to.
    pub(in crate::transport) async fn open(
        dialer: &Dialer,
        route: Route,
        deadline: Instant,
        admit: impl FnOnce(Option<String>) -> Result<Stay, Failure>,
    ) -> Result<Arc<Self>, Failure> {
        let (mut connection, socket, token) = match &dialer.login {
            Login::Fixed(credentials) | Login::Sentinel(credentials) => {
                let (connection, socket) =
                    Self::dial(dialer, &route, credentials.as_ref(), deadline).await?;
                (connection, socket, None)
            }
            Login::Fetched(tokens) => {
                let mut may_retry = true;
                loop {
                    let token = tokens.current(deadline).await.map_err(|cause| {
                        Failure::new(FailureKind::Unavailable, &route.address, cause)
                    })?;
                    match Self::dial(dialer, &route, Some(&token.credentials), deadline).await {
                        Ok((connection, socket)) => {
                            break (connection, socket, Some((tokens.clone(), token)));
                        }
                        Err(failure) if !failure.is_about_login() => return Err(failure),
                        // The token may have been revoked since it was fetched.
                        Err(failure) => {
                            token.reject();
                            if !std::mem::take(&mut may_retry) {
                                return Err(failure);
                            }
                        }
                    }
                }
            }
        };
        let stay = admit(connection.greeting.run_id.take())?;
        (connection.closed, connection.term) = (stay.ended.child_token(), stay.term);

        let (wire, closed) = (connection.wire.clone(), connection.closed.clone());
        let timeout = dialer.timeout + dialer.longest_block;
        tokio::spawn(async move {
            let _closed = closed.clone().drop_guard();
            tokio::select! {
                biased;
                () = closed.cancelled() => {}
                _ = socket => {}
                () = heartbeat(&*wire, timeout) => {}
                () = stay_logged_in(&*wire, token, route.inbox.is_some()) => {}
            }
        });
        Ok(Arc::new(connection))
    }

    async fn dial(
        dialer: &Dialer,
        route: &Route,
        credentials: Option<&Credentials>,
        deadline: Instant,
    ) -> Result<(Self, BoxFuture<'static, Failure>), Failure> {
        let (wire, mut socket) = match &dialer.wire_maker {
            Some(Callback(open)) => open(&route.address, route.inbox.clone()),
            None => super::open(dialer, route, credentials),
        };
        let mut connection = Self {
            address: route.address.clone(),
            wire,
            closed: CancellationToken::new(),
            retired: AtomicBool::new(false),
            next_call: AtomicI64::new(1),
            greeting: Greeting::default(),
            term: Arc::default(),
            logs_in_by_token: matches!(dialer.login, Login::Fetched(_)),
        };
        connection.greeting = tokio::select! {
            biased;
            failure = &mut socket => Err(failure),
            greeting = connection.greet(dialer, route, deadline) => greeting,
        }?;
        Ok((connection, socket))
    }

    async fn greet(
        &self,
        dialer: &Dialer,
        route: &Route,
        deadline: Instant,
    ) -> Result<Greeting, Failure> {
        let name = vec!["SETNAME".into(), dialer.connection_name.as_str().into()];
        let (hello, own_view, info, _) = try_join4(
            self.exchange("HELLO", vec![2.into()], deadline),
            self.exchange("CLIENT", vec!["INFO".into()], deadline),
            self.exchange("INFO", vec!["server".into()], deadline),
            self.exchange("CLIENT", name, deadline),
        )
        .await?;
        if dialer.database != 0 {
            let selected = self
                .command("SELECT", vec![i64::from(dialer.database).into()], deadline)
                .await;
            selected.map_err(|failure| failure.during("SELECT"))?;
        }
        let dialed = match route.socket {
            Some(socket) => socket.to_string(),
            None => format!("{}:0", route.address),
        };
        Ok(Greeting {
            hello: Some(hello),
            is_direct: own_view.fact("laddr=") == Some(&dialed),
            run_id: info.fact("run_id:").map(Into::into),
        })
    }

    /// What a write that is sent now depends on.
    pub(in crate::transport) fn backing(&self) -> Backing {
        Backing::by(&self.term)
    }

    /// Sends a command. An error reply is a [`Failure`].
    pub(in crate::transport) async fn command(
        &self,
        name: &'static str,
        args: Vec<Arg>,
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        self.accept(self.exchange(name, args, deadline).await?)
    }

    /// Turns an error reply into a [`Failure`].
    pub(in crate::transport) fn accept(&self, reply: Reply) -> Result<Reply, Failure> {
        let Reply::Error(message) = reply else {
            return Ok(reply);
        };
        if message.contains("READONLY")
            || message.contains("MASTERDOWN")
            || message.starts_with("CLUSTERDOWN")
        {
            // After a failover the same host name may lead to the new master. On CLUSTERDOWN, fred
            // has closed the socket.
            self.retire();
        }
        let failure = Failure::from_reply(&self.address, &message);
        if self.logs_in_by_token && failure.code() == "NOAUTH" {
            // The token has run out, and the next connection gets another.
            self.retire();
            return Err(self.failure(FailureKind::Unavailable, failure.cause));
        }
        Err(failure)
    }

    /// Sends a command when it is first polled. An error reply is a [`Reply`].
    pub(in crate::transport) async fn exchange(
        &self,
        name: &'static str,
        args: Vec<Arg>,
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        // Its socket stays open until the connection's task has had a turn.
        if self.closed.is_cancelled() {
            return Err(self.failure(FailureKind::Unavailable, CLOSED));
        }
        // Not `select!`, which may yield before it has polled anything.
        let (closed, timer) = (pin!(self.closed.cancelled()), pin!(sleep_until(deadline)));
        let cause = match select(self.wire.send(name, args), select(closed, timer)).await {
            Either::Left((Ok(reply), _)) => return Ok(reply),
            Either::Left((Err(cause), _)) => format!("the connection broke: {cause}"),
            Either::Right((Either::Left(_), _)) => CLOSED.into(),
            Either::Right((Either::Right(_), _)) => "timed out waiting for a reply".into(),
        };
        self.retire();
        Err(self.failure(FailureKind::Interrupted, cause))
    }

    /// Returns once the server has made the change. The wire awaits no answer to it, so a PING follows
    /// as a barrier. If the server refuses the change, the PING gets that error and every later reply
    /// is out of step.
    pub(in crate::transport) async fn change(
        &self,
        change: Change,
        channel: &str,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let echo = self.next_call();
        let ping = self.command("PING", vec![echo.into()], deadline);
        let pong = tokio::select! {
            biased;
            never = async { self.wire.post(change, channel).await; pending().await } => never,
            pong = ping => pong,
        };
        // Only a connection with subscriptions answers with an array.
        match pong.inspect_err(|_| self.close())? {
            pong if pong.field("pong").unwrap_or(&pong).integer() == Some(echo) => Ok(()),
            _ => Err(self.out_of_step()),
        }
    }

    pub(in crate::transport) fn next_call(&self) -> i64 {
        self.next_call.fetch_add(1, Ordering::Relaxed)
    }

    /// Changes whenever a script is sent.
    pub(in crate::transport) fn calls_sent(&self) -> i64 {
        self.next_call.load(Ordering::Relaxed)
    }

    /// Closes a connection whose replies can no longer be matched to its requests.
    pub(in crate::transport) fn out_of_step(&self) -> Failure {
        self.close();
        self.failure(
            FailureKind::Interrupted,
            "got a reply that does not belong to the request",
        )
    }

    pub(in crate::transport) fn failure(
        &self,
        kind: FailureKind,
        cause: impl std::fmt::Display,
    ) -> Failure {
        Failure::new(kind, &self.address, cause)
    }

    pub(in crate::transport) fn greeted_with(&self, field: &str, value: &str) -> bool {
        let said = self
            .greeting
            .hello
            .as_ref()
            .and_then(|hello| hello.field(field));
        said.and_then(Reply::text) == Some(value)
    }

    /// Whether the server says that it accepted this connection at the very address that was dialled,
    /// which it would not of one that came through a proxy.
    pub(in crate::transport) fn is_direct(&self) -> bool {
        self.greeting.is_direct
    }

    pub(in crate::transport) fn is_usable(&self) -> bool {
        !self.retired.load(Ordering::Relaxed) && !self.closed.is_cancelled()
    }

    /// Takes no new requests, but lets those in flight finish.
    fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(in crate::transport) fn close(&self) {
        self.closed.cancel();
    }

    pub(in crate::transport) fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.closed.clone().cancelled_owned()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

/// Returns when the server stops answering. An error reply is an answer.
async fn heartbeat(wire: &dyn Wire, timeout: Duration) {
    loop {
        sleep(HEARTBEAT).await;
        let ping = wire.send("PING", Vec::new());
        if !matches!(tokio::time::timeout(timeout, ping).await, Ok(Ok(_))) {
            return;
        }
    }
}

/// Logs in again with each new token. Returns if only a new connection can do that: one with
/// subscriptions takes no AUTH.
async fn stay_logged_in(
    wire: &dyn Wire,
    login: Option<(Arc<Tokens>, Arc<Token>)>,
    for_messages: bool,
) {
    let Some((tokens, mut token)) = login else {
        return pending().await;
    };
    loop {
        let previous = token.clone();
        token = tokens.successor(&previous).await;
        if token.credentials == previous.credentials {
            continue;
        }
        if for_messages {
            return;
        }
        let Credentials { username, password } = token.credentials.clone();
        let args = Vec::from_iter(username.into_iter().chain([password]).map(Arg::from));
        if !matches!(wire.send("AUTH", args).await, Ok(Reply::Text(_))) {
            tracing::warn!("a server refused what the credentials callback gave");
            token.reject();
        }
    }
}
