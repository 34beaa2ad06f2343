//! redisson-locks as it was released, at the commit that the file `commit` names.

// What later compilers say of it cannot be fixed.
#![allow(warnings, clippy::all)]

#[cfg(has_history)]
include!(concat!(env!("OUT_DIR"), "/src/lib.rs"));
