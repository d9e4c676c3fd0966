//! The Vulkan layer.
//!
//! [`ffi`] is how calls arrive and are passed on. Each device has a [`tracer`], in which
//! [`memory`], [`descriptors`], [`kernels`], [`command_buffers`] and [`queues`] follow the
//! program's objects. An [`encoder`] notes what a command buffer will do in a [`recording`], and
//! has the device write times and group counts to [`sheets`]. A [`submission`] records that work,
//! and [`in_flight`] and [`poller`] then read how it ended.

mod arguments;
mod clock;
mod command_buffers;
mod descriptors;
mod encoder;
mod execution;
mod ffi;
mod in_flight;
mod kernels;
mod memory;
mod names;
mod poller;
mod queues;
mod recording;
mod sheets;
mod spirv;
mod submission;
mod tracer;
mod waits;

use ash::vk::Handle;
use launchtrace_recorder::ProcessLocal;

/// What the devices of one process share.
#[derive(Default)]
struct State {
    names: names::Names,
    poller: poller::Poller,
}

#[inline]
fn state() -> &'static State {
    static STATE: ProcessLocal<State> = ProcessLocal::new();
    STATE.get()
}

/// An object's key in a table of [`crate::handles`].
#[inline]
fn key(handle: impl Handle) -> usize {
    handle.as_raw() as usize
}
