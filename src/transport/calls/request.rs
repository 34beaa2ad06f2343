use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::transport::failover::term::Term;
use crate::transport::wire::connection::Connection;
use crate::transport::wire::{sha1, slot_of};
use crate::transport::{Backing, Failure, Outcome, Reply};

/// A Lua operation, wrapped by [`script!`] so that one call can run it for many requests.
#[derive(Debug)]
pub(crate) struct Script {
    pub(in crate::transport) source: &'static str,
    digest: OnceLock<String>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self {
            source,
            digest: OnceLock::new(),
        }
    }

    pub(in crate::transport) fn digest(&self) -> &str {
        self.digest.get_or_init(|| sha1(self.source))
    }
}

/// The `&'static Script` for a file under `lua/`, with any helper files that it needs.
macro_rules! script {
    ($(first_line = $first_line:literal,)? $operation:literal $(, $helpers:literal)*) => {{
        static SCRIPT: $crate::transport::Script = $crate::transport::Script::new(concat!(
            $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $first_line)),)?
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/shared/prelude.lua")),
            $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $helpers)),)*
            "local function operation(KEYS, ARGV)\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $operation)),
            "end\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/shared/call.lua")),
        ));
        &SCRIPT
    }};
}
pub(crate) use script;

/// Lets one acquire be sent.
pub(crate) type Pass = tokio::sync::OwnedSemaphorePermit;

/// One run of a script. Its first key decides which server gets it.
#[derive(Debug)]
pub(crate) struct Request {
    pub(in crate::transport) script: &'static Script,
    pub(in crate::transport) slot: u16,
    /// The keys and then the arguments, back to back, which spares an allocation for each.
    words: Vec<u8>,
    word_ends: SmallVec<[usize; 4]>,
    pub(in crate::transport) key_count: usize,
    pub(in crate::transport) acknowledged_if: Option<fn(&Reply) -> bool>,
    undo: Option<Box<Request>>,
    pub(in crate::transport) is_renewal: bool,
    /// An acquire's place among those in flight, which it keeps although its caller has gone.
    pub(in crate::transport) pass: Option<Pass>,
    pub(in crate::transport) is_resendable: bool,
    /// How many such requests one call may carry, if fewer than usual.
    pub(in crate::transport) most_in_a_call: Option<u8>,
}

impl Request {
    pub(crate) fn new(script: &'static Script, key: &str) -> Self {
        let request = Self {
            script,
            slot: slot_of(key),
            // Enough for a field and a channel too.
            words: Vec::with_capacity(2 * key.len() + 96),
            word_ends: SmallVec::new(),
            key_count: 0,
            acknowledged_if: None,
            undo: None,
            is_renewal: false,
            pass: None,
            is_resendable: true,
            most_in_a_call: None,
        };
        Self {
            key_count: 1,
            ..request.arg(key)
        }
    }

    /// A request for the master of `slot`.
    pub(crate) fn without_key(script: &'static Script, slot: u16) -> Self {
        Self {
            slot,
            words: Vec::new(),
            word_ends: SmallVec::new(),
            key_count: 0,
            ..Self::new(script, "")
        }
    }

    pub(crate) fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        let key = key.as_ref();
        let start = self.word_ends[..self.key_count]
            .last()
            .map_or(0, |end| *end);
        self.words.splice(start..start, key.iter().copied());
        self.word_ends.insert(self.key_count, start);
        for end in &mut self.word_ends[self.key_count..] {
            *end += key.len();
        }
        self.key_count += 1;
        self
    }

    pub(crate) fn arg(mut self, arg: impl AsRef<[u8]>) -> Self {
        self.words.extend_from_slice(arg.as_ref());
        self.word_ends.push(self.words.len());
        self
    }

    pub(crate) fn number(self, number: impl TryInto<i64>) -> Self {
        self.arg(itoa::Buffer::new().format(number.try_into().unwrap_or(i64::MAX)))
    }

    /// `index` counts the keys first, and then the arguments.
    pub(in crate::transport) fn word(&self, index: usize) -> &[u8] {
        let end_of = |index: usize| self.word_ends.get(index).copied();
        let start = index.checked_sub(1).and_then(end_of).unwrap_or(0);
        &self.words[start..end_of(index).unwrap_or(start)]
    }

    pub(in crate::transport) fn word_count(&self) -> usize {
        self.word_ends.len()
    }

    pub(in crate::transport) fn byte_count(&self) -> usize {
        self.words.len()
    }

    /// Marks a request that must wait neither for acquires nor for the caller's runtime.
    pub(crate) fn for_renewal(mut self) -> Self {
        self.is_renewal = true;
        self
    }

    pub(crate) fn admitted_by(mut self, pass: Option<Pass>) -> Self {
        self.pass = pass;
        self
    }

    /// Marks a request that would count twice if it ran twice.
    pub(crate) fn once(mut self) -> Self {
        self.is_resendable = false;
        self
    }

    /// Marks a request so slow that one call may carry only `count` of its like.
    pub(crate) fn at_most(mut self, count: u8) -> Self {
        self.most_in_a_call = Some(count);
        self
    }

    pub(crate) fn may_be_resent_after(&self, failure: &Failure) -> bool {
        self.is_resendable || !failure.may_have_run()
    }

    /// What to run if the replicas do not acknowledge. It goes down the same connection, so it can
    /// reach only a server that has the write.
    pub(crate) fn or_undone_by(mut self, undo: Self) -> Self {
        self.undo = Some(Box::new(undo));
        self
    }

    /// Has `run` take back a write whose acknowledgement met `failure`, if there is an undo and the
    /// `connection` that carried the write can still carry it. Gives the failure to report.
    pub(in crate::transport) async fn undo_on<'a, F: Future<Output = Outcome>>(
        &'a self,
        connection: &Connection,
        failure: Failure,
        run: impl FnOnce(&'a Self) -> F,
    ) -> Failure {
        match self.undo.as_deref().filter(|_| connection.is_usable()) {
            Some(undo) => failure.with_effect(run(undo).await.is_err()),
            None => failure,
        }
    }

    /// Withholds a reply for which `wrote` is true until the required replicas have the write.
    pub(crate) fn acknowledged_if(mut self, wrote: fn(&Reply) -> bool) -> Self {
        self.acknowledged_if = Some(wrote);
        self
    }
}

/// The answer to a [`Request`].
#[derive(Debug, Clone)]
pub(crate) struct Response {
    pub(crate) reply: Reply,
    pub(crate) backing: Backing,
    /// Whether an earlier call may have run the request as well.
    pub(crate) is_repeat: bool,
}

impl Response {
    pub(in crate::transport) fn new(reply: Reply, backing: Backing) -> Self {
        Self {
            reply,
            backing,
            is_repeat: false,
        }
    }

    /// Marks a write that counts only during the master's `tenure`, if there is one.
    pub(in crate::transport) fn within(mut self, tenure: Option<Arc<Term>>) -> Self {
        self.backing.tenure = tenure;
        self
    }
}
