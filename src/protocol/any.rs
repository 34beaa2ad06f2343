//! A lock that is known only by its key, which must prove by its fields that it is one.

use super::{fair, names, rw};
use crate::transport::{Request, script};

/// Answered by [`Holders`](super::Holders).
pub(crate) fn inspect(name: &str) -> Request {
    Request::new(script!("any/inspect.lua", "any/helpers.lua"), name)
}

/// Answered by an [`Effect`](super::Effect).
pub(crate) fn force_unlock(name: &str) -> Request {
    let script = script!(
        "any/force_unlock.lua",
        "any/helpers.lua",
        "fair/helpers.lua",
        "write/helpers.lua"
    );
    fair::with_queue(script, name)
        .arg(channel(name))
        .arg(rw::channel(name))
}

pub(crate) fn channel(name: &str) -> String {
    names::lock_channel(name)
}
