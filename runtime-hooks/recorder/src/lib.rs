//! The vocabulary that every hook speaks, and the spool it is written to.
//!
//! A hook calls the functions at this crate's root. They never fail or panic: what cannot be
//! recorded is counted. The first call makes the process's spool, so a hook calls nothing here
//! until the program uses a GPU. Off Linux every function does nothing.
//!
//! What this documentation shows is released, and keeps working. The hidden items are shared with
//! launchtrace's own hooks and shipper, and change with them.

mod api;
pub mod config;
mod details;
mod entry;
#[cfg(target_os = "linux")]
mod frames;
mod process_local;
mod recent;
mod scopes;
mod traceparent;
mod vocabulary;

pub use api::*;
pub use details::{Details, Occupancy};
pub use entry::{claiming_devices, use_library_recorder};
pub use process_local::ProcessLocal;
pub use scopes::{Domain, pop_range, push_range, set_context, set_links, set_request};
pub use vocabulary::*;

// What all of our hooks need.
#[doc(hidden)]
pub mod guard;
#[doc(hidden)]
pub mod names;
#[doc(hidden)]
pub mod pause;
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub mod poller;
#[doc(hidden)]
pub mod prefetch;
#[doc(hidden)]
pub mod race_detector;
#[doc(hidden)]
pub mod sampling;
#[doc(hidden)]
pub mod stack;
#[doc(hidden)]
pub use entry::{Entry, local_entry};
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use frames::{Shown, follow_variable};
#[doc(hidden)]
pub use recent::Recent;

// How the shipper reads a spool back.
#[doc(hidden)]
pub mod record;
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub mod spool;
