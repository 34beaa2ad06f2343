//! Rust and real Java Redisson on the same locks, with each in either role.

mod multi_lock;
mod names;
mod reentrant;
mod support;
mod watchdog;
