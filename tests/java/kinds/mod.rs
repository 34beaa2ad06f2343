//! Every kind against its Java counterpart, on one server and on a cluster.

mod contract;
mod fair;
mod fenced;
mod group;
mod latch;
mod read_write;
mod renewal;
mod semaphores;
