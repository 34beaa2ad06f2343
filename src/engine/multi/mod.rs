//! One lock over several masters. Each member is an ordinary hold, renewed by its own client; this
//! module decides when enough of them are held.

mod acquire;
mod fan_out;
mod hold;
mod members;
#[cfg(test)]
mod model;
mod quorum;
mod repair;
mod round;
mod tactics;

pub(super) use self::acquire::MultiLine;
pub(crate) use self::hold::{MultiEntry, MultiHold};
pub(crate) use self::members::Members;
pub(crate) use self::quorum::Rule;
