//! The process's one spool: made at the first call, and left behind by a forked child.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::chunks::Chunks;
use super::control::PAUSED;
use super::definitions::DefinitionStream;
use super::{create, os, thread};
use crate::config::{self, ArgumentDetail, Stacks};
use crate::entry::{Class, Entry, Keep, Reservation};
use crate::vocabulary::{Scope, StackId};
use crate::{frames, pause};

pub static LOCAL_ENTRY: Entry = Entry {
    start,
    process_id,
    now_ns: os::monotonic_ns,
    forks,
    detail,
    reserve,
    publish: thread::publish,
    define,
    new_name_id,
    new_allocation_id,
    scope,
    set_scope: thread::set_scope,
    stack,
    timing_share,
};

pub struct Process {
    pub chunks: Chunks,
    pub detail: ArgumentDetail,
    pub next_work_id: AtomicU64,
    stacks: Stacks,
    id: [u8; 16],
    /// Kept open because on an overlay file system the mapping alone does not hold the lock.
    descriptor: RawFd,
    device_and_inode: (u64, u64),
    definitions: Mutex<DefinitionStream>,
    next_name_id: AtomicU32,
    next_allocation_id: AtomicU64,
}

// These are plain atomics, so that a forked child can reset them whatever other threads were doing.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static FORKED_FROM: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static STARTING: AtomicBool = AtomicBool::new(false);
static SETTLED: AtomicBool = AtomicBool::new(false);
static FORKS: AtomicU64 = AtomicU64::new(0);
static THREAD_EXIT_KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

fn load(pointer: &AtomicPtr<Process>) -> Option<&'static Process> {
    // SAFETY: it is null or a leaked box.
    unsafe { pointer.load(Acquire).as_ref() }
}

/// The process's recorder, unless no spool could be made.
pub fn current() -> Option<&'static Process> {
    if !SETTLED.load(Acquire) {
        os::keeping_errno(start_once);
    }
    load(&CURRENT)
}

#[cold]
fn start_once() {
    thread_exit_key();
    if STARTING.swap(true, Acquire) {
        while !SETTLED.load(Acquire) {
            std::thread::yield_now();
        }
        return;
    }
    if let Ok(Some(process)) = std::panic::catch_unwind(Process::new) {
        CURRENT.store(Box::into_raw(Box::new(process)), Release);
    }
    SETTLED.store(true, Release);
}

/// Installs the handlers, the first time.
pub fn thread_exit_key() -> Option<libc::pthread_key_t> {
    *THREAD_EXIT_KEY.get_or_init(|| {
        os::keeping_errno(|| os::install(&os::Handlers { in_forked_child, at_exit, at_thread_exit: thread::at_exit }))
    })
}

impl Process {
    fn timing_share(&self) -> f32 {
        self.chunks.mapping.header().control.0.timing_share(|| os::monotonic_ns())
    }

    fn is_paused(&self) -> bool {
        self.timing_share() == 0.0
    }

    /// A launch never waits for the lock.
    #[cold]
    pub fn resume_memory(&self) {
        if let Ok(mut definitions) = self.definitions.try_lock() {
            definitions.resume_memory(&self.chunks);
        }
    }

    fn new() -> Option<Self> {
        if os::is_privileged() {
            return None;
        }
        // A mistyped setting must not record more than the user meant to.
        let asked = |name| std::env::var(name).ok().filter(|text| !text.is_empty());
        let detail =
            asked(config::ARGS).map_or(ArgumentDetail::Values, |it| it.parse().unwrap_or(ArgumentDetail::None));
        let stacks = asked(config::STACKS).map_or(Stacks::All, |text| text.parse().unwrap_or(Stacks::None));
        let lossless = std::env::var_os(config::LOSSLESS).is_some_and(|value| value == "1");
        let id = os::random_id().ok()?;
        let (file, mapping) = create::create(id, load(&FORKED_FROM).map(|parent| parent.id), detail).ok()?;
        let status = file.metadata().ok()?;
        Some(Self {
            chunks: Chunks::new(mapping, lossless),
            detail,
            stacks,
            next_work_id: AtomicU64::new(1),
            id,
            descriptor: file.into_raw_fd(),
            device_and_inode: (status.dev(), status.ino()),
            definitions: Mutex::default(),
            next_name_id: AtomicU32::new(1),
            next_allocation_id: AtomicU64::new(1),
        })
    }
}

extern "C" fn in_forked_child() {
    if let Some(parent) = load(&CURRENT) {
        let (device, inode) = parent.device_and_inode;
        os::keeping_errno(|| os::close_if_same(parent.descriptor, device, inode));
        FORKED_FROM.store(CURRENT.swap(ptr::null_mut(), Relaxed), Release);
    }
    STARTING.store(false, Relaxed);
    SETTLED.store(false, Release);
    FORKS.fetch_add(1, Release);
    thread::forget_spool();
}

extern "C" fn at_exit(code: c_int, _: *mut c_void) {
    if let Some(process) = load(&CURRENT) {
        let header = process.chunks.mapping.header();
        header.exit_code.store(i64::from(code & 0xff), Relaxed);
        header.exited_ns.store(os::monotonic_ns(), Release);
    }
}

extern "C" fn start() -> bool {
    current().is_some()
}

extern "C" fn process_id(id: &mut [u8; 16]) -> bool {
    load(&CURRENT).map(|process| *id = process.id).is_some()
}

extern "C" fn detail() -> ArgumentDetail {
    current().map_or(ArgumentDetail::None, |process| process.detail)
}

extern "C" fn reserve(class: Class, nodes: u32, size: usize, out: &mut Reservation) {
    if class != Class::Update {
        frames::follow_python();
    }
    thread::reserve(class, nodes, size, out);
}

extern "C" fn scope() -> Scope {
    frames::follow_python();
    thread::scope()
}

extern "C" fn stack() -> StackId {
    let is_wanted = |process: &&Process| process.stacks != Stacks::None && (!process.is_paused() || pause::is_exempt());
    current().filter(is_wanted).map_or(StackId::NONE, |process| frames::current(process.stacks))
}

/// Asking makes no spool, since a process may start a driver and never use it.
extern "C" fn timing_share() -> f32 {
    if SETTLED.load(Acquire) {
        return load(&CURRENT).map_or(0.0, Process::timing_share);
    }
    if create::starts_paused() { 0.0 } else { 1.0 }
}

pub fn is_paused() -> bool {
    current().is_none_or(Process::is_paused)
}

#[inline]
pub fn count_launch_if_paused() -> bool {
    let paused = current().filter(|process| process.is_paused());
    paused.inspect(|it| thread::count_unrecorded(it.chunks.mapping.header(), Class::Launch, 0, Some(PAUSED))).is_some()
}

extern "C" fn forks() -> u64 {
    // Forks are counted only once the handler is in.
    thread_exit_key();
    FORKS.load(Acquire)
}

unsafe extern "C" fn define(keep: Keep, bytes: *const u8, length: usize) -> bool {
    // SAFETY: the caller passes a live slice.
    let definition = unsafe { std::slice::from_raw_parts(bytes, length) };
    current().is_some_and(|process| {
        process.definitions.lock().unwrap_or_else(PoisonError::into_inner).define(&process.chunks, keep, definition)
    })
}

extern "C" fn new_name_id() -> u32 {
    current().map_or(0, |process| process.next_name_id.fetch_add(1, Relaxed))
}

extern "C" fn new_allocation_id() -> u64 {
    current().map_or(0, |process| process.next_allocation_id.fetch_add(1, Relaxed))
}
