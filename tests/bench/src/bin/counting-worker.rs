//! A worker that counts its heap. Counting slows every allocation, so no speed is measured here.

use std::alloc::System;

use clap::Parser;
use lock_bench::worker;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let heap_bytes = || {
        let stats = HEAP.stats();
        stats.bytes_allocated as i64 - stats.bytes_deallocated as i64
    };
    worker::serve(worker::Options::parse(), heap_bytes).await
}
