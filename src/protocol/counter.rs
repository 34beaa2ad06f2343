//! What the semaphores and the latch have in common: a number under the main key, and a channel.

use std::sync::Arc;

use crate::transport::{Request, Script, script};

/// Java reads permits as an `int`, in which a larger number would be negative.
pub(crate) const MAX_PERMITS: u32 = i32::MAX.unsigned_abs();

/// Every request is answered by an [`Effect`](super::Effect).
#[derive(Debug, Clone)]
pub(crate) struct Counter {
    pub(crate) name: Arc<str>,
    pub(crate) channel: String,
}

impl Counter {
    pub(super) fn request(&self, script: &'static Script) -> Request {
        Request::new(script, &self.name)
    }

    pub(crate) fn read(&self) -> Request {
        self.request(script!("counter/read.lua", "counter/helpers.lua"))
    }

    pub(super) fn try_set(&self, count: u32, message: u32) -> Request {
        self.request(script!("counter/try_set.lua", "counter/helpers.lua"))
            .number(count)
            .arg(&self.channel)
            .number(message)
            .once()
    }
}

pub(crate) fn check_count(what: &str, count: u32, limit: u32) -> Result<(), String> {
    if (1..=limit).contains(&count) {
        Ok(())
    } else {
        Err(format!("{what} must be from 1 to {limit}, not {count}"))
    }
}
