use std::sync::OnceLock;

use bytes::Bytes;
use fred::types::Value;

use super::connection::Connection;
use super::{Failure, Reply};

/// A Lua operation, wrapped by [`script!`] so that one call can run it for many requests.
#[derive(Debug)]
pub(crate) struct Script {
    pub(super) source: &'static str,
    digest: OnceLock<String>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self {
            source,
            digest: OnceLock::new(),
        }
    }

    pub(super) fn digest(&self) -> &str {
        self.digest
            .get_or_init(|| fred::util::sha1_hash(self.source))
    }
}

/// The `&'static Script` for a file under `lua/`, with any helper files that it needs.
macro_rules! script {
    ($operation:literal $(, $helpers:literal)*) => {{
        static SCRIPT: $crate::transport::Script = $crate::transport::Script::new(concat!(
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

/// One run of a script. Its first key decides which server gets it.
#[derive(Debug)]
pub(crate) struct Request {
    pub(super) script: &'static Script,
    pub(super) slot: u16,
    pub(super) keys: Vec<Value>,
    pub(super) args: Vec<Value>,
    pub(super) acknowledged_if: Option<fn(&Reply) -> bool>,
    undo: Option<Box<Request>>,
    is_resendable: bool,
}

impl Request {
    pub(crate) fn new(script: &'static Script, key: &str) -> Self {
        Self {
            script,
            slot: slot_of(key),
            keys: vec![Bytes::copy_from_slice(key.as_bytes()).into()],
            args: Vec::with_capacity(3),
            acknowledged_if: None,
            undo: None,
            is_resendable: true,
        }
    }

    pub(crate) fn key(mut self, key: String) -> Self {
        self.keys.push(key.into());
        self
    }

    pub(crate) fn arg(mut self, arg: impl Into<Vec<u8>>) -> Self {
        self.args.push(Bytes::from(arg.into()).into());
        self
    }

    pub(crate) fn number(mut self, number: impl TryInto<i64>) -> Self {
        self.args
            .push(Value::Integer(number.try_into().unwrap_or(i64::MAX)));
        self
    }

    /// Marks a request that would count twice if it ran twice.
    pub(crate) fn once(mut self) -> Self {
        self.is_resendable = false;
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

    /// The undo, if there is one and the `connection` that carried the request can still carry it.
    pub(super) fn undo_on(&self, connection: &Connection) -> Option<&Self> {
        self.undo.as_deref().filter(|_| connection.is_usable())
    }

    /// Withholds a reply for which `wrote` is true until the required replicas have the write.
    pub(crate) fn acknowledged_if(mut self, wrote: fn(&Reply) -> bool) -> Self {
        self.acknowledged_if = Some(wrote);
        self
    }
}

/// The cluster slot of a key or shard channel.
pub(super) fn slot_of(name: &str) -> u16 {
    fred::util::redis_keyslot(name.as_bytes())
}
