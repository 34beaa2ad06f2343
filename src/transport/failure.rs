use std::fmt;
use std::sync::Arc;

/// Why a request has no usable reply.
#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) server: Arc<str>,
    pub(crate) cause: Arc<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// It did not run, and may succeed later.
    Unavailable,
    /// It may have run, and may succeed later.
    Interrupted,
    /// It did not run, and trying again will not help.
    Refused,
    /// It may have run, and trying again will not help.
    Broken,
    /// It did not run, because a key holds other data.
    WrongType,
}

impl Failure {
    pub(crate) fn new(
        kind: FailureKind,
        server: impl fmt::Display,
        cause: impl fmt::Display,
    ) -> Self {
        Self {
            kind,
            server: server.to_string().into(),
            cause: cause.to_string().into(),
        }
    }

    /// Classifies an error reply. One that is not known may have come after a write.
    pub(super) fn from_reply(server: impl fmt::Display, message: &str) -> Self {
        // Redis quotes the arguments of a command that it does not know, and AUTH's are secret.
        let message = message
            .split(", with args beginning")
            .next()
            .unwrap_or(message);
        // Inside a script, Redis 6 puts a position before the code.
        let code = message
            .split(' ')
            .find_map(|word| match word.trim_start_matches('-') {
                "WRONGTYPE" => Some(FailureKind::WrongType),
                "LOADING" | "BUSY" | "READONLY" | "MASTERDOWN" | "NOREPLICAS" | "CLUSTERDOWN"
                | "TRYAGAIN" => Some(FailureKind::Unavailable),
                "NOPERM" | "NOAUTH" | "WRONGPASS" | "OOM" | "MISCONF" | "CROSSSLOT" | "MOVED"
                | "ASK" => Some(FailureKind::Refused),
                "UNBLOCKED" => Some(FailureKind::Interrupted),
                _ => None,
            });
        let kind = code.unwrap_or(
            if message.contains("non local key") || message.contains("cluster is down") {
                FailureKind::Interrupted
            } else if message.contains("max number of clients") {
                FailureKind::Unavailable
            } else {
                FailureKind::Broken
            },
        );
        Self::new(
            kind,
            server,
            message.escape_debug().to_string().replace("\\'", "'"),
        )
    }

    pub(crate) fn may_have_run(&self) -> bool {
        matches!(self.kind, FailureKind::Interrupted | FailureKind::Broken)
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self.kind,
            FailureKind::Unavailable | FailureKind::Interrupted
        )
    }

    /// The first word of an error reply, such as `MOVED`.
    pub(super) fn code(&self) -> &str {
        self.cause.split(' ').next().unwrap_or_default()
    }

    /// This failure of one step, as that of a request which is known to have run or not.
    pub(super) fn with_effect(mut self, may_have_run: bool) -> Self {
        self.kind = match (self.is_transient(), may_have_run) {
            (true, true) => FailureKind::Interrupted,
            (true, false) => FailureKind::Unavailable,
            (false, true) => FailureKind::Broken,
            (false, false) => FailureKind::Refused,
        };
        self
    }

    pub(super) fn during(mut self, step: &str) -> Self {
        self.cause = format!("{step}: {}", self.cause).into();
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.server, self.cause)
    }
}
