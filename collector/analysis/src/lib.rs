//! Turns what was traced into answers for a person.

mod histogram;
mod render;
mod summary;
pub mod text;

pub use summary::Summary;
