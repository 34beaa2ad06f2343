//! The benchmark. A driver starts the servers, and worker processes of each contender. All the
//! workers, Java's too, obey the one line protocol that [`worker`] describes.

mod bare_fred;
mod contenders;
pub mod driver;
mod flood;
mod floor;
mod kind;
mod scale;
pub mod worker;
