//! The fast path: a thread appends events to a chunk that it alone owns.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::clock::Clock;
use super::layout::{Header, Slot, State, Tenure};
use super::os;
use super::process::{self, Process};
use crate::entry::{Class, Reservation};
use crate::record::{CHUNK_BYTES, MEMORY_UNKNOWN, Stamp};
use crate::vocabulary::{Scope, WorkId};
use crate::{pause, prefetch};

/// A full spool never overwrites this many of each thread's latest launches.
const LAST_LAUNCHES: u64 = 256;
/// They are kept only while they lie within this many chunks, so that no thread hoards the spool.
const PROTECTED_CHUNKS: usize = 32;
/// Ids are taken from the process's counter this many at a time.
const ID_BLOCK: u64 = 4096;
/// Chunks left part full for later threads, so that short-lived threads do not use one each.
const MAX_PARKED: usize = 8;
/// A thread that found no chunk drops this many events before it looks again unprompted.
const DROPS_BETWEEN_SEARCHES: u32 = 256;
/// How far ahead of an event its thread asks for as much memory, which was last in the shipper's core.
const PREFETCH_DISTANCE: usize = 2048;

/// A sealed chunk that holds some of the thread's last launches.
#[derive(Clone, Copy)]
struct Protected {
    slot: &'static Slot,
    tenure: Tenure,
    launches: u64,
}

struct Thread {
    process: Option<&'static Process>,
    slot: Option<&'static Slot>,
    chunk: *mut u8,
    /// `CHUNK_BYTES` while the thread has no chunk.
    used: usize,
    next_id: u64,
    ids_left: u64,
    thread_id: u32,
    scope: Scope,
    clock: Clock,
    launches_before_chunk: u64,
    /// Newest first.
    protected: [Option<Protected>; PROTECTED_CHUNKS],
    frees_at_last_search: u64,
    drops_until_search: u32,
}

impl Thread {
    const UNATTACHED: Self = Self {
        process: None,
        slot: None,
        chunk: ptr::null_mut(),
        used: CHUNK_BYTES,
        next_id: 0,
        ids_left: 0,
        thread_id: 0,
        // SAFETY: a scope is plain data, and all zeros is the empty one.
        scope: unsafe { std::mem::zeroed() },
        clock: Clock::UNREAD,
        launches_before_chunk: 0,
        protected: [None; PROTECTED_CHUNKS],
        frees_at_last_search: 0,
        drops_until_search: 0,
    };

    #[inline]
    fn reserve(&mut self, class: Class, nodes: u32, size: usize, out: &mut Reservation) {
        let has_room = size <= CHUNK_BYTES - self.used || self.find_room(size);
        let Some(process) = self.process else { return };
        let header = process.chunks.mapping.header();
        out.stamp.thread_id = self.thread_id;
        if class != Class::Update {
            out.stamp = Stamp {
                id: self.new_ids(process, 1 + u64::from(nodes)),
                now_ns: self.clock.now_ns(os::ticks, || os::monotonic_ns()),
                definitions: header.definitions_end.0.load(Acquire),
                scope: self.scope,
                thread_id: self.thread_id,
                detail: process.detail,
            };
            if out.stamp.definitions & MEMORY_UNKNOWN != 0 {
                process.resume_memory();
                out.stamp.definitions = header.definitions_end.0.load(Acquire);
            }
        }
        let is_work = matches!(class, Class::Launch | Class::Command);
        let skip = if is_work { header.control.0.reason_to_skip(out.stamp.id, out.stamp.now_ns) } else { None };
        let skip = skip.filter(|_| !pause::is_exempt());
        if has_room && skip.is_none() {
            out.bytes = self.chunk.wrapping_add(self.used);
            prefetch::to_write(out.bytes.addr() + PREFETCH_DISTANCE, size);
        } else if class != Class::Update {
            out.stamp.id |= skip.map_or(0, |_| WorkId::SKIPPED);
            count_unrecorded(header, class, nodes, skip);
        }
    }

    #[inline]
    fn publish(&mut self, class: Class, nodes: u32, size: usize) {
        let Some(slot) = self.slot else { return };
        let count = |class: Class, more: u64| {
            slot.written
                .get(class as usize)
                .map(|written| written.store(written.load(Relaxed).wrapping_add(more), Relaxed))
        };
        count(class, 1);
        if nodes > 0 {
            count(Class::Launch, nodes.into());
        }
        self.used += size;
        slot.length.store(self.used as u64, Release);
    }

    #[inline]
    fn new_ids(&mut self, process: &Process, count: u64) -> u64 {
        if self.ids_left < count {
            let block = ID_BLOCK.max(count);
            (self.next_id, self.ids_left) = (process.next_work_id.fetch_add(block, Relaxed), block);
        }
        (self.next_id, self.ids_left) = (self.next_id + count, self.ids_left - count);
        self.next_id - count
    }

    #[cold]
    fn find_room(&mut self, size: usize) -> bool {
        let Some(process) = self.process.or_else(|| self.attach()) else { return false };
        if size <= CHUNK_BYTES - self.used {
            return true;
        }
        self.seal();
        let frees = process.chunks.mapping.header().shipper.0.frees.load(Relaxed);
        if self.drops_until_search > 0 && frees == self.frees_at_last_search {
            self.drops_until_search -= 1;
            return false;
        }
        let claimed = process.chunks.claim();
        self.frees_at_last_search = frees;
        self.drops_until_search = if claimed.is_some() { 0 } else { DROPS_BETWEEN_SEARCHES };
        claimed.map(|index| self.open(process, index)).is_some()
    }

    fn attach(&mut self) -> Option<&'static Process> {
        let process = process::current()?;
        (self.process, self.thread_id) = (Some(process), os::thread_id());
        if let Some(key) = process::thread_exit_key() {
            os::watch_thread_exit(key);
        }
        if let Some(index) = process.chunks.adopt_parked() {
            self.open(process, index);
        }
        Some(process)
    }

    fn open(&mut self, process: &'static Process, index: usize) {
        let slot = &process.chunks.mapping.slots()[index];
        (self.slot, self.chunk) = (Some(slot), process.chunks.mapping.chunk(index));
        self.used = (slot.length.load(Relaxed) as usize).min(CHUNK_BYTES);
        self.launches_before_chunk = slot.written[Class::Launch as usize].load(Relaxed);
        slot.set(State::Open);
    }

    /// Gives up the chunk, and lets older ones be overwritten once newer ones hold the last launches.
    fn seal(&mut self) {
        let Some(slot) = self.slot.take() else { return };
        self.used = CHUNK_BYTES;
        let launches = slot.written[Class::Launch as usize].load(Relaxed).wrapping_sub(self.launches_before_chunk);
        if launches == 0 {
            return slot.set(State::Expendable);
        }
        let tenure = slot.tenure().with(State::Sealed);
        slot.set(State::Sealed);
        self.protected.rotate_right(1);
        // The shipper may have freed a chunk meanwhile, and then the change does nothing.
        let release = |old: Protected| old.slot.change(old.tenure, old.tenure.with(State::Expendable));
        self.protected[0].replace(Protected { slot, tenure, launches }).map(release);
        let mut newer_launches = 0;
        for protected in &mut self.protected {
            protected.take_if(|_| newer_launches >= LAST_LAUNCHES).map(release);
            newer_launches += protected.map_or(0, |kept| kept.launches);
        }
    }

    fn detach(&mut self) {
        let Some(process) = self.process.take() else { return };
        // Whoever takes a parked chunk over does not protect it, so only a thread that wrote little parks one.
        let wrote_little = self.used < CHUNK_BYTES / 2 && self.protected.iter().all(Option::is_none);
        if wrote_little && process.chunks.count(State::Parked) < MAX_PARKED {
            self.slot.take().inspect(|slot| slot.set(State::Parked));
            self.used = CHUNK_BYTES;
        }
        self.seal();
    }
}

/// A skip is counted first as such, so that a reader never takes it for a loss.
#[inline(never)]
pub fn count_unrecorded(header: &Header, class: Class, nodes: u32, skip: Option<usize>) {
    for (class, count) in [(class, 1), (Class::Launch, nodes.into())].into_iter().filter(|(_, count)| *count > 0) {
        skip.inspect(|reason| header.skipped.0.add(*reason, class as usize, count));
        header.dropped.0[class as usize].fetch_add(count, Release);
    }
}

thread_local! {
    // It has no destructor, so it can still be used while the thread or the process ends.
    static THREAD: UnsafeCell<Thread> = const { UnsafeCell::new(Thread::UNATTACHED) };
}

#[inline]
fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> T {
    // SAFETY: only this thread reaches it, and nothing passed here calls back into the recorder.
    THREAD.with(|thread| work(unsafe { &mut *thread.get() }))
}

#[inline]
pub fn reserve(class: Class, nodes: u32, size: usize, out: &mut Reservation) {
    if size <= CHUNK_BYTES {
        with_thread(|thread| thread.reserve(class, nodes, size, out));
    }
}

/// # Safety
/// It must follow a `reserve` on this thread that gave at least `size` bytes.
pub unsafe extern "C" fn publish(class: Class, nodes: u32, size: usize) {
    with_thread(|thread| thread.publish(class, nodes, size));
}

pub fn scope() -> Scope {
    with_thread(|thread| thread.scope)
}

pub extern "C" fn set_scope(scope: &Scope) {
    with_thread(|thread| thread.scope = *scope);
}

pub extern "C" fn at_exit(_: *mut c_void) {
    with_thread(Thread::detach);
}

/// For the one thread of a forked child, where the parent's spool is no longer mapped. The trace
/// context still holds; the range was the parent's.
pub fn forget_spool() {
    with_thread(|thread| {
        *thread = Thread { scope: Scope::default().with_context(thread.scope.context), ..Thread::UNATTACHED }
    });
}
