//! Puts a lock's name and server to what went wrong.

use super::Engine;
use crate::Error;
use crate::transport::{Failure, FailureKind};

/// How much of a name that is too long an error quotes.
const QUOTED_CHARS: usize = 64;

impl Engine {
    pub(super) fn server(&self) -> String {
        self.transport.layout().to_string()
    }

    pub(super) fn busy(&self, name: &str) -> Error {
        Error::Busy {
            name: name.into(),
            server: self.server(),
        }
    }

    pub(super) fn lost(&self, name: &str, cause: impl ToString) -> Error {
        Error::Lost {
            name: name.into(),
            server: self.server(),
            cause: cause.to_string(),
        }
    }

    pub(super) fn closed(&self, name: &str) -> Error {
        Error::Closed {
            name: name.into(),
            server: self.server(),
        }
    }

    pub(crate) fn invalid(&self, name: &str, cause: impl Into<String>) -> Error {
        let name = match name.len() > super::admit::MAX_NAME_BYTES {
            true => name.chars().take(QUOTED_CHARS).chain(['…']).collect(),
            false => name.into(),
        };
        Error::InvalidInput {
            name: Some(name),
            server: Some(self.server()),
            cause: cause.into(),
        }
    }

    pub(super) fn failed(&self, name: &str, failure: &Failure) -> Error {
        match failure.kind {
            FailureKind::WrongType => {
                self.invalid(name, "the key holds a value of another type (WRONGTYPE)")
            }
            _ => Error::redis_for(Some(name), failure),
        }
    }

    /// For a request that will be neither resent nor undone.
    pub(super) fn failed_for_good(&self, name: &str, failure: &Failure) -> Error {
        match failure.may_have_run() {
            true => Error::OutcomeUnknown {
                name: name.into(),
                server: failure.server.to_string(),
                cause: failure.cause.to_string(),
            },
            false => self.failed(name, failure),
        }
    }

    pub(super) fn failure(&self, kind: FailureKind, cause: &str) -> Failure {
        Failure::new(kind, self.transport.layout(), cause)
    }
}
