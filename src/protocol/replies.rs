//! What the scripts answer. Each reader gives `None` for a reply that no script of ours sends.

use std::time::Duration;

use crate::transport::Reply;
use crate::{Access, Holder};

/// The answer to a request for something that another may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Granted {
        token: Option<u64>,
    },
    /// The hint is when to try again even if no message says so.
    Refused {
        hint: Option<Duration>,
        /// The number of another of this client's waiters, for which a fair lock stands free.
        turn_of: Option<u64>,
    },
}

impl Admission {
    pub(crate) fn read(reply: &Reply) -> Option<Self> {
        if let Some([Reply::Integer(0), hint, turn_of]) = reply.items() {
            return Some(Self::Refused {
                hint: hint.integer()?.try_into().ok().map(Duration::from_millis),
                turn_of: turn_of.integer()?.try_into().ok(),
            });
        }
        let (granted, number) = flag_and_number(reply)?;
        let number = number.and_then(|number| u64::try_from(number).ok());
        Some(if granted {
            Self::Granted { token: number }
        } else {
            Self::Refused {
                hint: number.map(Duration::from_millis),
                turn_of: None,
            }
        })
    }
}

/// The answer to a request that takes effect only under a condition, most often that the caller's
/// field is still there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Effect {
    pub(crate) applied: bool,
    /// What the script's header says that it reports.
    pub(crate) number: i64,
}

impl Effect {
    pub(crate) fn read(reply: &Reply) -> Option<Self> {
        flag_and_number(reply).map(|(applied, number)| Self {
            applied,
            number: number.unwrap_or(0),
        })
    }
}

/// Who holds a lock, in what way, and for how long.
pub(crate) struct Holders {
    pub(crate) ttl: Option<Duration>,
    pub(crate) holders: Vec<Holder>,
}

impl Holders {
    pub(crate) fn read(reply: &Reply) -> Option<Self> {
        let (ttl, holds) = reply.items()?.split_first()?;
        Some(Self {
            ttl: ttl.integer()?.try_into().ok().map(Duration::from_millis),
            holders: holds.iter().map(read_hold).collect::<Option<_>>()?,
        })
    }
}

fn read_hold(hold: &Reply) -> Option<Holder> {
    let [access, owner, count] = hold.items()? else {
        return None;
    };
    let access = match access.text()? {
        "exclusive" => Access::Exclusive,
        "read" => Access::Read,
        "write" => Access::Write,
        _ => return None,
    };
    Some(Holder {
        owner: String::from_utf8_lossy(owner.bytes()?).into_owned(),
        count: count.integer()?.try_into().ok()?,
        access,
        client_name: None,
    })
}

/// Whether a reply says that the script wrote, so that replicas have something to acknowledge.
pub(crate) fn wrote(reply: &Reply) -> bool {
    flag_and_number(reply).is_some_and(|(flag, _)| flag)
}

fn flag_and_number(reply: &Reply) -> Option<(bool, Option<i64>)> {
    if let Reply::Integer(flag @ (0 | 1)) = reply {
        return Some((*flag == 1, None));
    }
    match reply.items()? {
        [Reply::Integer(flag @ (0 | 1)), number] => Some((*flag == 1, Some(number.integer()?))),
        _ => None,
    }
}
