//! Rules that keep a hold or keep out a second holder, and whose breach few seeds would show.

mod multi;
mod permits;
mod single;

use std::time::Duration;

use redisson_locks::test_util::{Server, Value};

use crate::ms;

/// The default.
const WATCHDOG: Duration = ms(30_000);

fn ttl(server: &Server, key: &str) -> Duration {
    match server.command(["PTTL", key]) {
        Value::Integer(ttl) => ms(ttl.try_into().expect("the key exists and expires")),
        other => panic!("{other:?}"),
    }
}

fn text(text: &'static str) -> Value {
    Value::Text(text.into())
}
