//! Clients and in-memory servers on the paused clock. docs/testing.md has the commands.

mod differential;
mod failover;
mod holds;
mod route;
mod run;
mod scenarios;
mod scripts;
mod seeds;
mod server;

use std::time::Duration;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
