//! The names of calls, errors and ranges.

use launchtrace_recorder::Ending;

use super::ffi::driver;
pub use crate::texts::text as intern;

/// The ending of a call that gave `result`.
#[cold]
pub fn failure(result: u32) -> Ending {
    Ending::failed(intern(&driver().error_name(result).unwrap_or_else(|| format!("CUDA error {result}"))))
}
