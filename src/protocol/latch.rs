//! Java's `RedissonCountDownLatch`. A latch without a key is open.

use std::sync::Arc;

use super::counter::Counter;
use super::wrote;
use crate::transport::{Request, script};

/// The message that closes the gate of Java's waiters.
const NEW_COUNT: u32 = 1;

pub(crate) fn counter(name: Arc<str>) -> Counter {
    // Unlike every other name, this one gets its braces even if it has some.
    Counter {
        channel: format!("redisson_countdownlatch__channel__{{{name}}}"),
        name,
    }
}

/// A replica that is promoted without the key would let every waiter through.
pub(crate) fn try_set(counter: &Counter, count: u32) -> Request {
    counter.try_set(count, NEW_COUNT).acknowledged_if(wrote)
}

pub(crate) fn count_down(counter: &Counter) -> Request {
    counter
        .request(script!("latch/count_down.lua", "counter/helpers.lua"))
        .arg(&counter.channel)
        .once()
}

pub(crate) fn delete(counter: &Counter) -> Request {
    counter
        .request(script!("latch/delete.lua", "counter/helpers.lua"))
        .arg(&counter.channel)
        .once()
}
