//! Tunes glibc's allocator for large buffers that live briefly.
#![allow(unsafe_code)]

/// Otherwise each batch's columns are mapped anew, and much of the time goes to page faults.
pub fn keep_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds.
    unsafe {
        use nix::libc::{M_MMAP_THRESHOLD, M_TOP_PAD, M_TRIM_THRESHOLD, mallopt};
        mallopt(M_MMAP_THRESHOLD, 4 << 20);
        // `malloc_trim` leaves the top of each thread's heap, so an idle collector keeps up to this of each.
        mallopt(M_TRIM_THRESHOLD, 3 << 20);
        mallopt(M_TOP_PAD, 1 << 20);
    }
}

/// Otherwise a quiet collector would stay as large as at its busiest.
pub fn give_back_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
