//! Polls a device for the trace's sake, without the program noticing.
//!
//! wgpu runs every callback that is due inside whichever poll or submit comes next. Usually that is
//! the program's, and ours ride along. When we poll instead, the program's callbacks are held until
//! it next polls or submits. A pending map cannot be held so, because unmapping must still be able
//! to abort it: while there is one, we do not poll.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use wgpu::wgc::device::Device;
use wgpu::wgt::PollType;

use super::{background, lock};

thread_local! {
    static IN_OUR_POLL: Cell<bool> = const { Cell::new(false) };
    static CALLBACK_PANICKED: Cell<bool> = const { Cell::new(false) };
}

type Callback = Box<dyn FnOnce() + Send>;

pub(crate) struct Polling {
    device: Weak<Device>,
    /// Locked throughout a poll of ours, which never waits for the device.
    our_poll: Mutex<()>,
    pauses: AtomicUsize,
    stopped: AtomicBool,
    held: Mutex<VecDeque<Callback>>,
    awaited: AtomicUsize,
    program_is_active: AtomicBool,
}

impl Polling {
    pub(super) fn new(device: &Arc<Device>) -> Arc<Self> {
        let polling = Arc::new(Self {
            device: Arc::downgrade(device),
            our_poll: Mutex::default(),
            pauses: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
            held: Mutex::default(),
            awaited: AtomicUsize::new(0),
            program_is_active: AtomicBool::new(false),
        });
        background::watch(&polling);
        polling
    }

    /// Notes a submission whose end the trace has yet to see.
    pub(super) fn await_work(self: &Arc<Self>) -> Awaited {
        self.awaited.fetch_add(1, SeqCst);
        background::wake();
        Awaited(self.clone())
    }

    /// Whether a poll of ours may yet bring something.
    pub(super) fn awaits_work(&self) -> bool {
        self.awaited.load(SeqCst) > 0 && !self.stopped.load(SeqCst)
    }

    /// Whether the program has polled or submitted since this was last asked.
    pub(super) fn take_program_activity(&self) -> bool {
        self.program_is_active.swap(false, SeqCst)
    }

    /// We do not poll while the result lives.
    pub(crate) fn pause(self: &Arc<Self>) -> Pause {
        let _no_poll = lock(&self.our_poll);
        self.pauses.fetch_add(1, SeqCst);
        Pause(self.clone())
    }

    /// We never poll again.
    pub(crate) fn stop(&self) {
        let _no_poll = lock(&self.our_poll);
        self.stopped.store(true, SeqCst);
    }

    pub(crate) fn poll_for_trace(&self) {
        self.poll_if(|| self.pauses.load(SeqCst) == 0);
    }

    /// A map that is pending when the process exits will never be aborted, so it is held too.
    pub(super) fn poll_at_exit(&self) {
        self.poll_if(|| true);
    }

    fn poll_if(&self, allowed: impl FnOnce() -> bool) {
        let _polling = lock(&self.our_poll);
        // While work is awaited the program still has its queue, so this is never the last owner.
        let Some(device) = (self.awaits_work() && allowed()).then(|| self.device.upgrade()).flatten() else { return };
        IN_OUR_POLL.set(true);
        let polled = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| device.poll(PollType::Poll)));
        IN_OUR_POLL.set(false);
        if !matches!(polled, Ok(Ok(_))) {
            self.stopped.store(true, SeqCst);
        }
    }

    /// Call it after each call of the program's in which wgpu runs callbacks.
    pub(crate) fn program_polled(&self) {
        self.program_is_active.store(true, SeqCst);
        self.run_held();
    }

    /// Runs one of the program's callbacks, or holds it if it came due in a poll of ours.
    pub(crate) fn run_for_program(&self, callback: impl FnOnce() + Send + 'static) {
        if IN_OUR_POLL.get() {
            return lock(&self.held).push_back(Box::new(callback));
        }
        let watch = PanicWatch;
        callback();
        std::mem::forget(watch);
    }

    /// As [`Self::run_for_program`], for callbacks that wgpu runs in the order of their making.
    pub(crate) fn run_in_order(&self, callback: Callback) {
        if !IN_OUR_POLL.get() {
            self.run_held();
        }
        self.run_for_program(callback);
    }

    fn run_held(&self) {
        // A poll of ours that is under way may have taken a callback without having held it yet.
        drop(lock(&self.our_poll));
        while let Some(callback) = { lock(&self.held).pop_front() } {
            self.run_for_program(callback);
        }
    }
}

/// Whether a callback of the program's has panicked on this thread since this was last asked.
pub(super) fn take_callback_panic() -> bool {
    CALLBACK_PANICKED.replace(false)
}

struct PanicWatch;

impl Drop for PanicWatch {
    fn drop(&mut self) {
        CALLBACK_PANICKED.set(true);
    }
}

pub(crate) struct Pause(Arc<Polling>);

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.pauses.fetch_sub(1, SeqCst);
    }
}

pub(super) struct Awaited(Arc<Polling>);

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.awaited.fetch_sub(1, SeqCst);
    }
}
