//! The OpenCL hook.
//!
//! [`ffi`] is how calls arrive and are passed on; its `functions` table names each one's handler.
//! [`devices`], [`queues`], [`memory`], [`kernels`] and [`events`] follow the program's objects.
//! [`launches`], [`commands`] and [`waits`] record its work, which [`enqueue`] passes to the
//! driver. [`timing`] and [`poller`] then read how that work ended.

mod arguments;
mod commands;
mod devices;
mod enqueue;
mod events;
mod ffi;
mod kernels;
mod launches;
mod memory;
mod names;
mod poller;
mod queues;
mod signatures;
mod timing;
mod waits;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use launchtrace_recorder::{DeviceId, ProcessLocal};

use crate::handles::Handles;

/// All that the hook knows of this process.
#[derive(Default)]
struct State {
    devices: Handles<DeviceId>,
    contexts: Handles<devices::Context>,
    queues: Handles<Arc<queues::Queue>>,
    memory: Handles<memory::Memory>,
    samplers: Handles<()>,
    kernels: Handles<kernels::Kernel>,
    events: Handles<events::Event>,
    signatures: signatures::Signatures,
    names: names::Names,
    poller: poller::Poller,
    has_run_command_buffer: AtomicBool,
    birth: Birth,
}

/// Whether the state replaces a parent's, whose objects the program may go on using.
struct Birth {
    is_forked: bool,
}

impl Default for Birth {
    fn default() -> Self {
        static FIRST_PID: AtomicU32 = AtomicU32::new(0);
        let pid = std::process::id();
        Self { is_forked: FIRST_PID.compare_exchange(0, pid, Relaxed, Relaxed).is_err_and(|first| first != pid) }
    }
}

#[inline]
fn state() -> &'static State {
    static STATE: ProcessLocal<State> = ProcessLocal::new();
    STATE.get()
}
