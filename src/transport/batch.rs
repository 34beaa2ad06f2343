//! Runs requests in as few script calls as is safe. `lua/shared/call.lua` is the other half.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::{Bytes, BytesMut};
use fred::types::Value;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::connection::Connection;
use super::{Failure, Outcome, Reply, Request};

/// Keeps one call from blocking the server for much more than a millisecond. A call's tag has room
/// for 511.
const MAX_REQUESTS: usize = 256;

/// What a client has learnt about the script calls that its servers take.
#[derive(Debug)]
pub(super) struct Batcher {
    clustered: bool,
    slots_enforced: AtomicBool,
    warned_of_publish: AtomicBool,
}

impl Batcher {
    pub(super) fn new(clustered: bool) -> Self {
        Self {
            clustered,
            slots_enforced: AtomicBool::new(clustered),
            warned_of_publish: AtomicBool::new(false),
        }
    }

    /// Whether messages may travel on shard channels.
    pub(super) fn is_sharded(&self, connection: &Connection) -> bool {
        self.clustered || connection.greeted_with("mode", "cluster")
    }

    /// Whether one call may have keys of several slots. A proxy that routes by the first key would
    /// put the other keys on the wrong server, so the server must have said that it stands alone.
    pub(super) fn mixes_slots(&self, connection: &Connection) -> bool {
        !self.slots_enforced.load(Ordering::Relaxed)
            && connection.greeted_with("mode", "standalone")
    }

    /// Sorts `jobs` into groups that can each share a call.
    pub(super) fn group<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        mut jobs: Vec<J>,
    ) -> Vec<Vec<J>> {
        let mixes_slots = self.mixes_slots(connection);
        let shape = |job: &J| {
            let request = job.as_ref();
            let slot = if mixes_slots { 0 } else { request.slot };
            (
                std::ptr::from_ref(request.script).addr(),
                request.key_count,
                request.words().len(),
                slot,
            )
        };
        jobs.sort_by_key(shape);
        let mut groups: Vec<Vec<J>> = Vec::new();
        for job in jobs {
            match groups.last_mut() {
                Some(group)
                    if group.len() < MAX_REQUESTS
                        && group.first().map(shape) == Some(shape(&job)) =>
                {
                    group.push(job)
                }
                _ => groups.push(vec![job]),
            }
        }
        groups
    }

    /// Runs one group, and gives one outcome for each of its requests.
    pub(super) async fn run<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        group: &[J],
        deadline: Instant,
    ) -> Vec<Outcome> {
        match self.call(connection, group, deadline).await {
            Ok(replies) => replies
                .into_iter()
                .map(|reply| connection.accept(reply))
                .collect(),
            // One key can cause these, and nothing has run.
            Err(failure)
                if group.len() > 1
                    && matches!(failure.code(), "CROSSSLOT" | "NOPERM" | "ASK" | "TRYAGAIN") =>
            {
                if failure.code() == "CROSSSLOT" {
                    self.slots_enforced.store(true, Ordering::Relaxed);
                }
                let singly: Vec<_> = group
                    .iter()
                    .map(|job| self.run_one(connection, job.as_ref(), deadline))
                    .collect();
                join_all(singly).await
            }
            Err(failure) => vec![Err(failure); group.len()],
        }
    }

    pub(super) async fn run_one(
        &self,
        connection: &Connection,
        request: &Request,
        deadline: Instant,
    ) -> Outcome {
        let mut replies = self.call(connection, &[request], deadline).await?;
        connection.accept(replies.pop().unwrap_or(Reply::Nil))
    }

    /// Runs a request on the node to which its slot is migrating.
    pub(super) async fn run_asking(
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
        let mut replies = self
            .send(connection, Form::Source, &[request], deadline)
            .await?;
        connection.accept(replies.pop().unwrap_or(Reply::Nil))
    }

    async fn call<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        group: &[J],
        deadline: Instant,
    ) -> Result<Vec<Reply>, Failure> {
        match self.send(connection, Form::Digest, group, deadline).await {
            Err(failure) if failure.code() == "NOSCRIPT" => {
                self.send(connection, Form::Source, group, deadline).await
            }
            replies => replies,
        }
    }

    async fn send<J: AsRef<Request>>(
        &self,
        connection: &Connection,
        form: Form,
        group: &[J],
        deadline: Instant,
    ) -> Result<Vec<Reply>, Failure> {
        let Some(first) = group.first().map(J::as_ref) else {
            return Ok(Vec::new());
        };
        let (command, script) = match form {
            Form::Digest => ("EVALSHA", first.script.digest()),
            Form::Source => ("EVAL", first.script.source),
        };
        // Below zero, so that a reply which is out of step cannot pass for the count of a WAIT.
        let tag = -1024 * connection.next_call()
            + 2 * group.len() as i64
            + i64::from(self.is_sharded(connection));
        let requests = || group.iter().map(J::as_ref);
        let words = || {
            let keys = requests().flat_map(|request| request.words().take(first.key_count));
            keys.chain(requests().flat_map(|request| request.words().skip(first.key_count)))
        };
        let mut text = BytesMut::with_capacity(words().map(<[u8]>::len).sum());
        words().for_each(|word| text.extend_from_slice(word));
        let mut text = text.freeze();

        let mut args = Vec::with_capacity(3 + group.len() * first.words().len());
        args.push(Bytes::from_static(script.as_bytes()).into());
        args.push(Value::Integer((group.len() * first.key_count) as i64));
        words().for_each(|word| args.push(text.split_to(word.len()).into()));
        args.push(tag.into());

        let mut replies = match connection.command(command, args, deadline).await? {
            Reply::Integer(echoed) if echoed == tag => return Ok(vec![Reply::Integer(1)]),
            Reply::Array(replies) => replies,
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
                Ok(replies)
            }
            _ => Err(connection.out_of_step()),
        }
    }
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
