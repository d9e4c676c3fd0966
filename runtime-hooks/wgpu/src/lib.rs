//! Records every dispatch of a wgpu program. Change the line that makes its `Instance`:
//!
//! ```no_run
//! let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
//! let instance: wgpu::Instance = launchtrace_wgpu::instance(descriptor);
//! ```
//!
//! Everything made from that instance is an ordinary `wgpu` value. `docs/wgpu.md` says what is
//! recorded, and the few things that a traced program cannot do.
#![warn(missing_docs)]

#[cfg(target_os = "linux")]
mod handles;
#[cfg(feature = "ship")]
mod ship;
#[cfg(target_os = "linux")]
mod trace;
#[cfg(target_os = "linux")]
mod wrappers;

#[cfg(feature = "ship")]
pub use ship::ship_to;

/// As [`wgpu::Instance::new`], but the instance records what its devices do.
///
/// Off Linux, and where no spool can be made, this is just that function.
pub fn instance(descriptor: wgpu::InstanceDescriptor) -> wgpu::Instance {
    #[cfg(target_os = "linux")]
    if !wgpu::Instance::enabled_backend_features().is_empty() && start_recording() {
        use wgpu::custom::InstanceInterface;
        return wgpu::Instance::from_custom(wrappers::Instance::new(descriptor));
    }
    wgpu::Instance::new(descriptor)
}

#[cfg(target_os = "linux")]
fn start_recording() -> bool {
    launchtrace_recorder::use_library_recorder();
    #[cfg(feature = "ship")]
    ship::obey_environment();
    launchtrace_recorder::is_recording()
}
