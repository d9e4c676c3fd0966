//! Asks the processor for memory that will soon be needed. These are only hints, so any address will do.
#![allow(unsafe_code)]

const LINE_BYTES: usize = 64;

#[inline]
pub fn to_read(_address: usize) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: the instruction changes nothing, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address as *const i8);
    }
}

/// For memory that another core has read. A write would wait for each of its lines at the next lock.
#[inline]
pub fn to_write(start: usize, bytes: usize) {
    for _offset in (0..bytes).step_by(LINE_BYTES) {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        // SAFETY: the instruction changes nothing, and never faults.
        unsafe {
            std::arch::asm!("prefetchw [{0} + {1}]", in(reg) start, in(reg) _offset, options(nostack, readonly, preserves_flags));
        }
    }
}
