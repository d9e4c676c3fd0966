//! The vocabulary that every hook speaks, and the spool it is written to.
//!
//! A hook calls the functions at this crate's root. They never fail or panic: what cannot be
//! recorded is counted. The first call makes the process's spool, so a hook calls nothing here
//! until the program uses a GPU. Off Linux every function does nothing.
//!
//! A shipper reads the spool back through [`spool`] and [`record`].

mod api;
pub mod config;
mod entry;
mod process_local;
pub mod record;
mod scopes;
#[cfg(target_os = "linux")]
pub mod spool;
mod traceparent;
mod vocabulary;

pub use api::*;
pub use entry::{Entry, claiming_devices, local_entry, use_library_recorder};
pub use process_local::ProcessLocal;
pub use scopes::{pop_range, push_range, set_context};
pub use vocabulary::*;
