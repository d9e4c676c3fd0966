//! The spool: one memory-mapped file per process, which outlives a crash. [`layout`] describes it.

mod chunks;
mod create;
mod definitions;
mod identity;
mod layout;
pub(crate) mod os;
mod process;
mod reader;
mod thread;

pub use create::{make_private_dir, remove_expired};
pub use identity::{Identity, is_alive, own_file_name};
pub(crate) use process::LOCAL_ENTRY;
pub use reader::{Advance, Losses, Pass, Spool};

/// The extension of a spool's file name.
pub const EXTENSION: &str = "spool";
