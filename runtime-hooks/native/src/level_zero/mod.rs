//! Level Zero, as a tracer of the loader's tracing layer.
//!
//! What is appended to a command list is kept as an operation, and recorded each time that the list
//! is executed; for an immediate list, at once. Its signal event tells when it ran.

mod events;
mod ffi;
mod lists;
mod trace;

pub use ffi::attach;
