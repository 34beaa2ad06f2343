//! The lock family: one contract that every kind keeps, and what is particular to each.

mod by_key;
mod contract;
mod expirable;
mod fair;
mod fenced;
mod group;
mod latch;
mod messages;
mod minimum_hold;
mod read_write;
mod semaphore;
mod set_nx;
mod support;
