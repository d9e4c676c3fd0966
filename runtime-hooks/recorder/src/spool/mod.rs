//! The spool: one memory-mapped file per process, which outlives a crash. [`layout`] describes it.

mod chunks;
mod clock;
mod control;
mod create;
mod definitions;
mod identity;
mod layout;
mod mapping;
pub(crate) mod os;
mod process;
mod reader;
mod thread;
mod tidy;
mod truncation;

// tests/model compiles the protocol's files again, with loom's in its place.
use std::sync::atomic;

pub use control::Skips;
pub use create::{make_private_dir, make_shared_dir};
pub use identity::{Identity, is_alive, own_file_name};
pub use os::{open_plain_file, thread_id, user_id};
pub(crate) use process::{LOCAL_ENTRY, count_launch_if_paused, is_paused};
pub use reader::{Advance, Losses, Pass, Spool};
pub use tidy::tidy;
pub use truncation::{Guard, survive_truncation};

/// The extension of a spool's file name.
pub const EXTENSION: &str = "spool";
/// That of a spool that is being made.
const DRAFT_EXTENSION: &str = "new";
/// That of the empty file which a process leaves if it had no room for a spool.
pub const UNRECORDED_EXTENSION: &str = "unrecorded";
