//! Tests of the built command, with real drivers, programs and servers. `scripts/test` installs them.

mod command;
mod crashes;
mod cuda;
mod hip;
mod level_zero;
mod opencl;
mod opencl_double;
mod opencl_real_programs;
mod opencl_setup;
mod openmp;
mod pipeline;
mod protocol;
mod requests;
mod spans;
mod support;
mod sycl;
mod vulkan;
mod vulkan_real_programs;
mod vulkan_setup;
#[cfg(feature = "demo")]
mod wgpu;
