//! Translates the program's calls into the recorder's vocabulary.
//!
//! A mechanism gives a launch to [`launches`]. [`dispatch`] hands any other call to [`graphs`],
//! [`commands`] or [`memory`]. They are helped by [`functions`], [`origins`] and [`streams`]. None of
//! them learns how work ended on the device. That is left to the mechanism, which is told what to
//! expect. [`tracking`] tells the marks of progress of each call, and [`failures`] records its error.

pub mod collectives;
mod commands;
mod dispatch;
mod failures;
mod functions;
mod graphs;
pub mod launches;
mod memory;
mod occupancy;
mod origins;
mod streams;
mod tracking;

pub use dispatch::{Expected, Open, context_is_ending, entered, returned, took_effect};
pub use functions::functions;
#[cfg(test)]
pub use graphs::NodePositions;
pub use graphs::{Content, graphs};
pub use streams::{Stream, streams};
