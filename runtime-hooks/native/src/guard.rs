//! Keeps a fault in a hook away from the program.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use launchtrace_recorder as recorder;

/// Runs `work`. If it panics, nothing is printed, a gap is recorded and the result is `None`.
#[inline]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    static SILENCED: AtomicBool = AtomicBool::new(false);
    if !SILENCED.load(Ordering::Relaxed) && !SILENCED.swap(true, Ordering::Relaxed) {
        // The library has its own copy of `std`, so a Rust program keeps its panic hook.
        panic::set_hook(Box::new(|_| {}));
    }
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| report_fault()).ok()
}

#[cold]
fn report_fault() {
    static REPORTED: AtomicBool = AtomicBool::new(false);
    if !REPORTED.swap(true, Ordering::Relaxed) {
        let _ = panic::catch_unwind(|| recorder::gap("hook_fault", recorder::now_ns(), None));
    }
}

/// Locks `mutex`, also after a contained panic.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As [`lock`], for a mutex that is held across driver calls. A driver can call the program back
/// with its own locks held, so waiting without a limit could deadlock.
pub fn lock_within<T>(mutex: &Mutex<T>, limit: Duration) -> Option<MutexGuard<'_, T>> {
    let mut first_refusal = None;
    loop {
        match mutex.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
        if first_refusal.get_or_insert_with(Instant::now).elapsed() >= limit {
            return None;
        }
        std::thread::yield_now();
    }
}
