//! The thread that fetches timings which the program has not polled for, also when it exits.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use launchtrace_recorder::ProcessLocal;

use super::{Polling, lock, process};

/// A device is polled once the program has left it alone for this long.
const INTERVAL: Duration = Duration::from_millis(100);
/// The longest that running work delays the program's exit.
const EXIT_DEADLINE: Duration = Duration::from_secs(2);
const EXIT_INTERVAL: Duration = Duration::from_millis(1);

static BACKGROUND: ProcessLocal<Background> = ProcessLocal::new();

#[derive(Default)]
struct Background {
    state: Mutex<State>,
    changed: Condvar,
    /// Spares a submit the lock and the system call, unless the thread is asleep for good.
    awake: AtomicBool,
}

#[derive(Default)]
struct State {
    devices: Vec<Weak<Polling>>,
    started: bool,
    /// Set when the process begins to exit.
    exit_deadline: Option<Instant>,
    finished: bool,
}

impl State {
    fn busy_devices(&self) -> Vec<Arc<Polling>> {
        self.devices.iter().filter_map(Weak::upgrade).filter(|device| device.awaits_work()).collect()
    }
}

pub(super) fn watch(device: &Arc<Polling>) {
    process::before_exit(finish);
    let mut state = lock(&BACKGROUND.get().state);
    state.devices.retain(|device| device.strong_count() > 0);
    state.devices.push(Arc::downgrade(device));
}

/// Call it when a device has begun to await work.
pub(super) fn wake() {
    let background = BACKGROUND.get();
    if background.awake.load(SeqCst) {
        return;
    }
    let mut state = lock(&background.state);
    background.awake.store(true, SeqCst);
    let spawn = || std::thread::Builder::new().name("launchtrace-wgpu".into()).spawn(|| background.run());
    state.started = state.started || process::without_signals(spawn).is_ok();
    background.changed.notify_all();
}

/// The exiting thread has lost its thread-locals, which wgpu needs, so it only waits here.
fn finish() {
    let background = BACKGROUND.get();
    let mut state = lock(&background.state);
    if !state.started || state.exit_deadline.is_some() {
        return;
    }
    state.exit_deadline = Some(Instant::now() + EXIT_DEADLINE);
    background.changed.notify_all();
    drop(background.changed.wait_timeout_while(state, EXIT_DEADLINE, |state| !state.finished));
}

impl Background {
    fn run(&self) {
        let deadline = loop {
            let state = self.sleep();
            if let Some(deadline) = state.exit_deadline {
                break deadline;
            }
            let devices = state.busy_devices();
            drop(state);
            devices.iter().filter(|device| !device.take_program_activity()).for_each(|device| device.poll_for_trace());
        };

        let mut devices = lock(&self.state).busy_devices();
        while !devices.is_empty() && Instant::now() < deadline {
            devices.iter().for_each(|device| device.poll_at_exit());
            devices.retain(|device| device.awaits_work());
            if !devices.is_empty() {
                std::thread::sleep(EXIT_INTERVAL);
            }
        }
        lock(&self.state).finished = true;
        self.changed.notify_all();
    }

    /// Until some work has been awaited for an interval, or the process exits.
    fn sleep(&self) -> MutexGuard<'_, State> {
        let state = lock(&self.state);
        self.awake.store(false, SeqCst);
        let is_idle = |state: &mut State| {
            state.exit_deadline.is_none() && !self.awake.load(SeqCst) && state.busy_devices().is_empty()
        };
        let state = self.changed.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
        self.awake.store(true, SeqCst);
        let waited = self.changed.wait_timeout_while(state, INTERVAL, |state| state.exit_deadline.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
