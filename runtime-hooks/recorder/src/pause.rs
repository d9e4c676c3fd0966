//! A short way through a pause, and the few things that it must not leave out, since they cannot be had later.

use std::cell::Cell;

thread_local! {
    static IS_EXEMPT: Cell<bool> = const { Cell::new(false) };
}

/// What `record` records on this thread gets its row and its stack, whatever the process is to leave out.
pub fn exempt<T>(record: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_EXEMPT.set(self.0);
        }
    }
    let _restore = Restore(IS_EXEMPT.replace(true));
    record()
}

/// In a pause this does all that recording a launch would, and spares the hook describing it. It is only
/// for the library's own hooks.
#[cfg(target_os = "linux")]
#[inline]
pub fn skip_launch() -> Option<crate::WorkId> {
    let is_counted = crate::stack::token().is_none() && crate::spool::count_launch_if_paused();
    is_counted.then_some(crate::WorkId(crate::WorkId::SKIPPED))
}

#[cfg(target_os = "linux")]
#[inline]
pub(crate) fn is_exempt() -> bool {
    IS_EXEMPT.get()
}
