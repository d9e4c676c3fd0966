//! The way in by `LD_PRELOAD`: the library's exports hide the loader's.

use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};

use super::functions::LISTED;
use super::{Call, Driver, Function, layer};
use crate::guard;
use crate::libraries::{Pinned, next_definition};

static LOADER: Driver = Driver::empty();
static FOUND: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn enter<F: Function>(arguments: F, handler: impl FnOnce(&mut Call<F>)) -> F::Result {
    if !FOUND.load(Ordering::Acquire) {
        guard::contain(find_loader);
    }
    // The layer will see this same call on its way down.
    if layer::is_active() { arguments.invoke(&LOADER) } else { Call::handle(&LOADER, arguments, handler) }
}

/// Threads that race here store the same addresses.
#[cold]
fn find_loader() -> Option<()> {
    // The hook does not export this one. A loader that a Python module brought in is out of
    // `RTLD_NEXT`'s reach.
    let loader = Pinned::defining(c"clGetPlatformIDs")?;
    for listed in LISTED {
        let name = CString::new(listed.name).ok()?;
        LOADER.set_function(listed.slot, next_definition(&name).or_else(|| loader.function(&name)).unwrap_or(0));
    }
    FOUND.store(true, Ordering::Release);
    Some(())
}
