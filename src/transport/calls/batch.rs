//! Runs requests in as few script calls as is safe. `lua/shared/call.lua` is the other half.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::transport::wire::Arg;
use crate::transport::wire::connection::Connection;
use crate::transport::{Failure, Outcome, Reply, Request, Response};

/// Keeps one call from blocking the server for much more than a millisecond. A call's tag has room
/// for 511.
const MAX_REQUESTS: usize = 256;
/// How long requests go one to a call after a server has refused them together and taken them singly.
const SHARING_PAUSE: Duration = Duration::from_secs(60);

/// What a client has learnt about the script calls that its servers take.
#[derive(Debug)]
pub(in crate::transport) struct Batcher {
    clustered: bool,
    /// The user's word on whether one server owns every key behind an address.
    single_server: Option<bool>,
    paused_until: Mutex<Option<Instant>>,
    warned_of_publish: AtomicBool,
}

/// What requests must have in common to share a call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    Key,
    Slot,
    Server,
}

impl Batcher {
    pub(in crate::transport) fn new(clustered: bool, single_server: Option<bool>) -> Self {
        Self {
            clustered,
            single_server,
            paused_until: Mutex::new(None),
            warned_of_publish: AtomicBool::new(false),
        }
    }

    /// Whether messages may travel on shard channels.
    pub(in crate::transport) fn is_sharded(&self, connection: &Connection) -> bool {
        self.clustered || connection.greeted_with("mode", "cluster")
    }

    /// A proxy sends a call to the server of its first key, where the other keys would be locked in
    /// vain. It can pass on a server's greeting and hash in its own way, so behind one address
    /// neither the greeting nor an equal slot shows that two keys are on one server.
    fn sharing(&self, connection: &Connection) -> Sharing {
        let is_one_server = self
            .single_server
            .unwrap_or(self.clustered || connection.is_direct());
        match (is_one_server, self.is_sharded(connection)) {
            (false, _) => Sharing::Key,
            (true, true) => Sharing::Slot,
            (true, false) => Sharing::Server,
        }
    }

    /// Sorts `jobs` into groups that can each share a call.
    pub(in crate::transport) fn group<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        mut jobs: Vec<J>,
    ) -> Vec<Vec<J>> {
        let sharing = self.sharing(connection);
        let is_paused = *self.paused_until.lock() > Some(Instant::now());
        // Only from the server itself does an error prove that a call did not run.
        let goes_alone =
            |job: &J| is_paused || !(job.as_ref().is_resendable || connection.is_direct());
        let order = |a: &J, b: &J| shape(a.as_ref(), sharing).cmp(&shape(b.as_ref(), sharing));
        jobs.sort_by(order);
        let mut groups: Vec<Vec<J>> = Vec::new();
        for job in jobs {
            let most = job
                .as_ref()
                .most_in_a_call
                .map_or(MAX_REQUESTS, usize::from);
            match groups.last_mut() {
                Some(group)
                    if group.len() < most
                        && !goes_alone(&job)
                        && group.first().is_some_and(|first| {
                            !goes_alone(first) && order(first, &job).is_eq()
                        }) =>
                {
                    group.push(job)
                }
                _ => groups.push(vec![job]),
            }
        }
        groups
    }

    /// Runs one group, and gives one outcome for each of its requests. Services refuse a shared call
    /// in many wordings, so every request that meets an error there gets a call of its own.
    pub(in crate::transport) async fn run<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        group: &[J],
        deadline: Instant,
    ) -> Vec<Outcome> {
        let backing = connection.backing();
        let (replies, is_refused_whole) = match self.call(connection, group, deadline).await {
            Ok(Reply::Array(replies)) => (replies, false),
            Ok(refusal) => (vec![refusal; group.len()], true),
            Err(failure) => return vec![Err(failure); group.len()],
        };
        let respond = |reply| Ok(Response::new(connection.accept(reply)?, backing.clone()));
        let mut outcomes: Vec<_> = replies.into_iter().map(respond).collect();
        if group.len() == 1 || outcomes.iter().all(Result::is_ok) {
            return outcomes;
        }

        let singly = group
            .iter()
            .zip(&mut outcomes)
            .map(|(job, outcome)| async move {
                let request = job.as_ref();
                let Err(first) = outcome else { return };
                if !is_refused_whole && !request.may_be_resent_after(first) {
                    return;
                }
                let is_repeat = first.may_have_run() && request.is_resendable;
                *outcome = match self.run_one(connection, request, deadline).await {
                    Ok(response) => Ok(Response {
                        is_repeat,
                        ..response
                    }),
                    Err(failure)
                        if is_repeat && (first.is_transient() || failure.is_transient()) =>
                    {
                        Err(failure.with_effect(true))
                    }
                    Err(failure) => Err(failure),
                };
            });
        Box::pin(join_all(singly.collect::<Vec<_>>())).await;
        if outcomes.iter().all(Result::is_ok) {
            tracing::debug!(server = %connection.address, "a shared script call was refused");
            *self.paused_until.lock() = Some(Instant::now() + SHARING_PAUSE);
        }
        outcomes
    }

    pub(in crate::transport) async fn run_one(
        &self,
        connection: &Connection,
        request: &Request,
        deadline: Instant,
    ) -> Outcome {
        let backing = connection.backing();
        let replies = self.call(connection, &[request], deadline).await?;
        Ok(Response::new(only(connection, replies)?, backing))
    }

    /// Runs a request on the node to which its slot is migrating.
    pub(in crate::transport) async fn run_asking(
        &self,
        connection: &Connection,
        request: &Request,
        deadline: Instant,
    ) -> Outcome {
        connection
            .command("ASKING", Vec::new(), deadline)
            .await
            .map_err(|failure| failure.with_effect(false))?;
        // ASKING covers one command, so there is no second try after NOSCRIPT.
        let backing = connection.backing();
        let replies = self
            .send(connection, Form::Source, &[request], deadline)
            .await?;
        Ok(Response::new(only(connection, replies)?, backing))
    }

    /// Gives an array with a reply for each request, or the error that the whole call met.
    async fn call<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        group: &[J],
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        match self.send(connection, Form::Digest, group, deadline).await? {
            Reply::Error(message) if message.starts_with("NOSCRIPT") => {
                self.send(connection, Form::Source, group, deadline).await
            }
            replies => Ok(replies),
        }
    }

    async fn send<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        form: Form,
        group: &[J],
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        let Some(first) = group.first().map(J::as_ref) else {
            return Ok(Reply::Array(Vec::new()));
        };
        let (command, script) = match form {
            Form::Digest => ("EVALSHA", first.script.digest()),
            Form::Source => ("EVAL", first.script.source),
        };
        // Below zero, so that a reply which is out of step cannot pass for the count of a WAIT.
        let tag = -1024 * connection.next_call()
            + 2 * group.len() as i64
            + i64::from(self.is_sharded(connection));
        let args = arguments(script, group, first, tag);
        let mut replies = match connection.exchange(command, args, deadline).await? {
            Reply::Integer(echoed) if echoed == tag && group.len() == 1 => {
                return Ok(Reply::Array(vec![Reply::Integer(1)]));
            }
            Reply::Array(replies) => replies,
            refusal @ Reply::Error(_) => return Ok(refusal),
            _ => return Err(connection.out_of_step()),
        };
        match replies.as_slice() {
            [
                Reply::Integer(echoed),
                Reply::Integer(unpublished),
                rest @ ..,
            ] if *echoed == tag && rest.len() == group.len() => {
                if *unpublished > 0 && !self.warned_of_publish.swap(true, Ordering::Relaxed) {
                    tracing::warn!(server = %connection.address, "PUBLISH was refused, so releases wake no waiters");
                }
                replies.drain(..2);
                Ok(Reply::Array(replies))
            }
            _ => Err(connection.out_of_step()),
        }
    }
}

/// The arguments of one call, for requests that have the shape of `first`. They share one allocation.
fn arguments<J: AsRef<Request>>(
    script: &'static str,
    group: &[J],
    first: &Request,
    tag: i64,
) -> Vec<Arg> {
    const ROOM_FOR_NUMBERS: usize = 40;
    let requests = group.iter().map(J::as_ref);
    let bytes: usize = requests.clone().map(Request::byte_count).sum();
    let mut text = BytesMut::with_capacity(bytes + ROOM_FOR_NUMBERS);
    let mut args = Vec::with_capacity(3 + group.len() * first.word_count());
    args.push(Bytes::from_static(script.as_bytes()).into());
    let mut push = |word: &[u8]| {
        text.extend_from_slice(word);
        args.push(text.split().freeze().into());
    };
    let mut digits = itoa::Buffer::new();
    push(digits.format(group.len() * first.key_count).as_bytes());
    for part in [0..first.key_count, first.key_count..first.word_count()] {
        for request in requests.clone() {
            part.clone().for_each(|index| push(request.word(index)));
        }
    }
    push(digits.format(tag).as_bytes());
    args
}

/// What is equal among the requests of one call. Acquires sort last.
fn shape(request: &Request, sharing: Sharing) -> impl Ord {
    (
        request.pass.is_some(),
        std::ptr::from_ref(request.script).addr(),
        request.key_count,
        request.word_count(),
        (sharing == Sharing::Slot).then_some(request.slot),
        (sharing == Sharing::Key).then(|| request.word(0)),
    )
}

/// The outcome of a call that carried one request.
fn only(connection: &Connection, replies: Reply) -> Result<Reply, Failure> {
    let reply = match replies {
        Reply::Array(mut replies) => replies.pop().unwrap_or(Reply::Nil),
        refusal => refusal,
    };
    connection.accept(reply)
}

#[derive(Clone, Copy)]
enum Form {
    Digest,
    Source,
}

impl AsRef<Request> for Request {
    fn as_ref(&self) -> &Request {
        self
    }
}
