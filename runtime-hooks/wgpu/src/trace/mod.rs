//! What the wrappers know, and how it reaches the recorder.
//!
//! An encoder fills a [`Recording`]. Submitting it makes a [`Submission`], which records the
//! launches and, once the device has ended them, their times.

mod allocation;
mod arguments;
mod background;
mod count_reader;
mod kernel;
mod names;
mod notes;
mod parent;
mod polling;
pub(crate) mod process;
mod recording;
mod shader;
mod sheets;
mod submission;
mod timing;
mod tracer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use allocation::{Allocation, Spot, Transfer};
pub(crate) use arguments::{Binding, Bound, Resource};
pub(crate) use kernel::Kernel;
pub(crate) use notes::Notes;
pub(crate) use polling::{Pause, Polling};
pub(crate) use recording::{Groups, Recording};
pub(crate) use shader::Shader;
pub(crate) use sheets::{GROUP_COUNT_BYTES, Slot};
pub(crate) use submission::Submission;
pub(crate) use timing::{Stamps, Timing};
pub(crate) use tracer::Tracer;

/// wgpu's default error handler panics, so a lock may be poisoned while its contents are sound.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
