//! Async Redis locks that share their keys with Java Redisson.
