//! The buffers that CUPTI fills with activity records, and the clock that it stamps them by.
//!
//! CUPTI only ever knows the hook's two callbacks. During a loan they fetch the profiler's buffers,
//! and each buffer goes back to whoever supplied it.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use launchtrace_recorder::guard::{contain, lock};
use launchtrace_recorder::{self as recorder, ProcessLocal};

use super::activity;
use super::library::{BufferRequest, BufferReturn, Timestamp, cupti};
use super::timings::timings;
use crate::cuda::driver::Handle;
use crate::cuda::driver::library::call;
use crate::handles::Map;

/// CUPTI withholds a buffer while any work in it is unfinished, which on a busy device is until it
/// is full. So a buffer's size follows the rate of work, and it fills in about this time.
const FILL_NS: u64 = 100_000_000;
const FEWEST_WORDS: usize = (4 << 10) / 8;
const MOST_WORDS: usize = (1 << 20) / 8;
/// A fresh buffer costs the launching thread a page fault for every twenty launches.
const MOST_SPARES: usize = 4;
/// Each thread fills a buffer of its own, and its last full one may still hold running work.
const MOST_OF_A_THREAD: usize = 2;

/// What a `_v2` callback is told beside its buffer: a size which says that no field follows.
#[repr(C)]
pub struct Info([usize; 4]);

pub type BufferRequestV2 = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize, &mut Info);
pub type BufferReturnV2 = unsafe extern "C" fn(*mut u8, usize, usize, &mut Info);

impl Info {
    fn empty() -> Self {
        Self([size_of::<usize>(), 0, 0, 0])
    }
}

/// How the profiler supplies its buffers, and takes them back.
#[derive(Clone, Copy)]
pub enum GuestCallbacks {
    V1(BufferRequest, BufferReturn),
    V2(BufferRequestV2, BufferReturnV2),
}

struct Supplied {
    /// Words, because CUPTI wants its buffers aligned.
    words: Vec<u64>,
    /// Unlike the kernel's id, it is soon reused, so the buffers of many short-lived threads pile up too.
    thread: libc::pthread_t,
}

#[derive(Default)]
pub struct Buffers {
    own: Map<usize, Supplied>,
    spares: Vec<Vec<u64>>,
    last_words: usize,
    last_request_ns: u64,
    is_lent: bool,
    guests: Map<usize, GuestCallbacks>,
    pub guest_callbacks: Option<GuestCallbacks>,
    pub guest_clock: Option<Timestamp>,
}

pub fn buffers() -> MutexGuard<'static, Buffers> {
    static BUFFERS: ProcessLocal<Mutex<Buffers>> = ProcessLocal::new();
    lock(BUFFERS.get())
}

pub fn guest_has_buffers() -> bool {
    !buffers().guests.is_empty()
}

/// The clock of the profiler's records.
pub fn guest_clock() -> Timestamp {
    buffers().guest_clock.unwrap_or(default_clock)
}

/// Call it while no activity is enabled.
pub fn route_activities_to_guest(is_lent: bool) {
    buffers().is_lent = is_lent;
    let (cupti, clock) = (cupti(), if is_lent { guest_clock() } else { own_clock });
    // SAFETY: the functions have CUPTI's signatures, and stay loaded.
    unsafe {
        call!(cupti.cuptiActivityRegisterTimestampCallback(clock));
        call!(cupti.cuptiActivityRegisterCallbacks(supply, take_back));
    }
}

extern "C" fn own_clock() -> u64 {
    recorder::now_ns()
}

/// CUPTI cannot be told to go back to its default, which is this.
extern "C" fn default_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64)
}

impl Buffers {
    /// False if CUPTI has only the buffers that are being filled, which hold many records if there are many threads.
    pub fn are_piling_up(&self) -> bool {
        let mut counts = Map::<libc::pthread_t, usize>::default();
        self.own.values().for_each(|supplied| *counts.entry(supplied.thread).or_default() += 1);
        counts.values().any(|count| *count > MOST_OF_A_THREAD)
    }

    fn allocate(&mut self) -> (*mut u8, usize) {
        let now_ns = recorder::now_ns();
        let took_ns = now_ns.saturating_sub(std::mem::replace(&mut self.last_request_ns, now_ns));
        let at_this_rate = (self.last_words as u64 * FILL_NS / took_ns.max(1)) as usize;
        self.last_words = at_this_rate.min(self.last_words * 4).clamp(FEWEST_WORDS, MOST_WORDS);
        let mut words = self.spares.pop().unwrap_or_default();
        if words.try_reserve_exact(self.last_words.next_power_of_two()).is_err() {
            return (null_mut(), 0);
        }
        let start: *mut u64 = words.as_mut_ptr();
        // SAFETY: it has no preconditions.
        self.own.insert(start as usize, Supplied { words, thread: unsafe { libc::pthread_self() } });
        (start.cast(), self.last_words * 8)
    }
}

unsafe extern "C" fn supply(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let guest = contain(|| {
        let buffers = buffers();
        buffers.guest_callbacks.filter(|_| buffers.is_lent)
    });
    // SAFETY: the three pointers are CUPTI's, for this callback or the profiler's to write to.
    unsafe {
        if let Some(callbacks) = guest.flatten() {
            match callbacks {
                GuestCallbacks::V1(request, _) => request(buffer, size, most_records),
                GuestCallbacks::V2(request, _) => request(buffer, size, most_records, &mut Info::empty()),
            }
            contain(|| (!(*buffer).is_null()).then(|| buffers().guests.insert(*buffer as usize, callbacks)));
        } else {
            (*buffer, *size) = contain(|| buffers().allocate()).unwrap_or((null_mut(), 0));
            *most_records = 0;
        }
    }
}

unsafe extern "C" fn take_back(context: Handle, stream: u32, buffer: *mut u8, size: usize, filled: usize) {
    if let Some(callbacks) = contain(|| buffers().guests.remove(&(buffer as usize))).flatten() {
        // SAFETY: the profiler supplied this buffer, and registered this function for it.
        return unsafe {
            match callbacks {
                GuestCallbacks::V1(_, give_back) => give_back(context, stream, buffer, size, filled),
                GuestCallbacks::V2(_, give_back) => give_back(buffer, size, filled, &mut Info::empty()),
            }
        };
    }
    contain(|| {
        let Some(Supplied { words, .. }) = buffers().own.remove(&(buffer as usize)) else { return };
        let (cupti, timings, mut record) = (cupti(), timings(), null_mut());
        // SAFETY: CUPTI wrote `filled` bytes, and each record that it finds lies among them.
        unsafe {
            while filled > 0 && call!(cupti.cuptiActivityGetNextRecord(buffer, filled, &mut record)) == 0 {
                let rest = std::slice::from_raw_parts(record, filled - record.offset_from_unsigned(buffer));
                if let Some(activity) = activity::parse(rest) {
                    timings.record(&activity);
                }
            }
        }
        let mut buffers = buffers();
        if buffers.spares.len() < MOST_SPARES {
            buffers.spares.push(words);
        }
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn buffers_pile_up_when_one_thread_has_many_and_not_when_many_threads_have_few() {
        let (buffers, all_are_alive) = (Mutex::new(Buffers::default()), Barrier::new(16));
        let ask = |times| (0..times).for_each(|_| _ = lock(&buffers).allocate());
        std::thread::scope(|scope| (0..16).for_each(|_| _ = scope.spawn(|| (ask(2), all_are_alive.wait()))));
        ask(2);
        assert!(!lock(&buffers).are_piling_up());
        ask(1);
        assert!(lock(&buffers).are_piling_up());
    }
}
