//! Work that a hook does outside the program's calls.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::ptr;
use std::thread::{self, Thread};

/// Starts a thread that takes none of the program's signals.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let mut all = MaybeUninit::uninit();
    let mut original = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `original`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), original.as_mut_ptr());
    }
    let spawned = thread::Builder::new().name("launchtrace".into()).spawn(work);
    // SAFETY: `original` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, original.as_ptr(), ptr::null_mut()) };
    spawned.map(|handle| handle.thread().clone())
}

/// Runs `handler` at a normal exit, before the handlers of any driver that is already loaded.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is linked with `-z nodelete`, so `handler` stays mapped.
    unsafe { libc::atexit(handler) };
}
