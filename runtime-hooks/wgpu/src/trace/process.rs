//! Exit handlers and signal masks.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::OnceLock;

static EXIT_HANDLER: OnceLock<fn()> = OnceLock::new();

thread_local! {
    static MAIN_THREAD_EXIT: RunsExitHandler = const { RunsExitHandler };
}

/// Has the process call `handler`, once or twice, when it exits. There is room for one handler.
pub(super) fn before_exit(handler: fn()) {
    if EXIT_HANDLER.set(handler).is_ok() {
        // SAFETY: the function takes no arguments and does not unwind.
        unsafe { libc::atexit(run_exit_handler) };
    }
    // `exit` destroys its thread's locals before it calls any handler. That is the better moment:
    // a driver that registers handlers later than ours is then still whole.
    // SAFETY: neither call has a precondition.
    if unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() } {
        let _ = MAIN_THREAD_EXIT.try_with(|_| ());
    }
}

extern "C" fn run_exit_handler() {
    if let Some(handler) = EXIT_HANDLER.get() {
        drop(std::panic::catch_unwind(handler));
    }
}

struct RunsExitHandler;

impl Drop for RunsExitHandler {
    fn drop(&mut self) {
        run_exit_handler();
    }
}

/// Runs `start` with every signal blocked, so that the threads it starts take none of the program's.
pub(crate) fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let started = start();
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    started
}
