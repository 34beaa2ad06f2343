use std::fmt;
use std::sync::Arc;

use crate::transport::endpoint::hints;

/// Words with which clusters and proxies report a trouble that passes. They have no codes for it.
const PASSING: &[&str] = &[
    "non local key",
    "cluster is down",
    "upstream",
    "backend",
    "connection",
    "timeout",
    "timed out",
    "unavailable",
    "no server",
    "try again",
    "temporar",
    "overload",
    "throttl",
    "rate limit",
];
/// Words that outweigh those.
const LASTING: &[&str] = &[
    "unknown command",
    "unsupported",
    "not supported",
    "not allowed",
    // Redis 7.2 names the user, without quotes.
    "no permissions",
];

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
    /// It ran, but the replicas did not acknowledge it. It may succeed later.
    Unacknowledged,
    /// It did not run, and trying again will not help.
    Refused,
    /// It may have run, and trying again will not help.
    Broken,
    /// It did not run, because a key holds other data.
    WrongType,
    /// It was not sent, because the client is closed.
    Closed,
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
        let own_words = without_names(message);
        // Inside a script, Redis 6 puts a position before the code.
        let code = own_words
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
        let words = own_words.to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let kind = code.unwrap_or(if says(&["max number of clients"]) {
            FailureKind::Unavailable
        } else if says(PASSING) && !says(LASTING) {
            FailureKind::Interrupted
        } else {
            FailureKind::Broken
        });
        let cause = message.escape_debug().to_string().replace("\\'", "'");
        hints::for_reply(Self::new(kind, server, cause))
    }

    pub(crate) fn may_have_run(&self) -> bool {
        matches!(
            self.kind,
            FailureKind::Interrupted | FailureKind::Unacknowledged | FailureKind::Broken
        )
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self.kind,
            FailureKind::Unavailable | FailureKind::Interrupted | FailureKind::Unacknowledged
        )
    }

    pub(super) fn is_about_login(&self) -> bool {
        let cause = self.cause.to_ascii_lowercase();
        [
            "noauth",
            "wrongpass",
            "password",
            "err auth",
            "'auth'",
            "`auth`",
        ]
        .iter()
        .any(|word| cause.contains(word))
    }

    /// Whether the ACL rules allow the command, but not for its key.
    pub(crate) fn is_about_key_permission(&self) -> bool {
        self.code() == "NOPERM" && self.cause.contains("to access")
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

    pub(super) fn with_hint(mut self, hint: &str) -> Self {
        self.cause = format!("{} ({hint})", self.cause).into();
        self
    }
}

/// An error without what it quotes or gives after `key:`. A name can hold any word, and quotes too.
fn without_names(message: &str) -> String {
    const QUOTES: [char; 3] = ['\'', '"', '`'];
    let message = message.split("key:").next().unwrap_or(message);
    let mut quotes = message.match_indices(QUOTES).map(|(at, _)| at);
    // One that follows a letter is an apostrophe.
    let Some(opening) = quotes.find(|at| !message[..*at].ends_with(char::is_alphabetic)) else {
        return message.into();
    };
    let rest = quotes.next_back().map_or("", |last| &message[last + 1..]);
    format!("{} {rest}", &message[..opening])
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.server, self.cause)
    }
}
