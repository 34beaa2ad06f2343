//! redisson-locks as it was released, at the commit that the file `commit` names.

// What later compilers say of it cannot be fixed.
#![allow(warnings, clippy::all)]

// `cargo test --doc` would otherwise run its examples too.
#[cfg(all(has_history, not(doctest)))]
include!(concat!(env!("OUT_DIR"), "/src/lib.rs"));
