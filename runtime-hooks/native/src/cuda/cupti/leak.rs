//! Stops a leak in CUPTI before 13.5, which would take gigabytes an hour from a server that uses graphs.
//!
//! Once a thread has instantiated or replayed a graph, CUPTI allocates a block during its other launches too. It never
//! uses that block after the launch returns, and frees it only at the context's end, if at all. No call of CUPTI's
//! prevents this. So in the builds where that has been checked, CUPTI's `malloc` and `free` are redirected, and that
//! one allocation gets a block on loan. No block of the heap's is freed for CUPTI, so none can be freed twice.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::leaking_builds::{BUILDS, FIRST_SOUND_VERSION};
use super::library::cupti;
use crate::cuda::object::Object;
use crate::libraries::for_each_object;

const LEAKED_BYTES: usize = 24;

/// Each has a cache line of its own, since threads use them at once.
#[repr(align(64))]
struct Block([AtomicU64; LEAKED_BYTES / 8]);

/// When all are on loan, the heap gives one, and that leaks.
static BLOCKS: [Block; 64] = [const { Block([const { AtomicU64::new(0) }; _]) }; _];
/// A bit for each block.
static ON_LOAN: AtomicU64 = AtomicU64::new(0);

/// Where the leaking call returns to, or 0.
static SITE: AtomicUsize = AtomicUsize::new(0);
/// The functions that CUPTI was bound to.
static MALLOC: AtomicUsize = AtomicUsize::new(0);
static FREE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// During a launch, the blocks that it has on loan.
    static BORROWED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Call it after an instantiation, so that CUPTI is left as it is in a program without graphs.
pub fn stop_or_warn() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if IS_DONE.swap(true, Relaxed) || cupti().version().is_none_or(|version| version >= FIRST_SOUND_VERSION) {
        return;
    }
    if !cupti().address().is_some_and(|address| stop_in(address, BUILDS)) {
        let advice = "this CUPTI may leak 32 bytes for each launch in a program that uses graphs; \
                      use CUPTI 13.5 or later, or --cuda intercept";
        _ = writeln!(std::io::stderr(), "launchtrace: {advice}");
    }
}

/// False unless the library at `address` is one of `builds`, and could be redirected.
fn stop_in(address: usize, builds: &[(u64, usize)]) -> bool {
    let mut is_stopped = false;
    for_each_object(|info| {
        let object = Object(info);
        if object.protection_at(address).is_some()
            && let Some((_, site)) = builds.iter().find(|(id, _)| object.has_note(&id.to_be_bytes()))
            && redirect(&object, c"free", &FREE, free as *const () as usize)
            && redirect(&object, c"malloc", &MALLOC, malloc as *const () as usize)
        {
            SITE.store(object.base() + site, Relaxed);
            is_stopped = true;
        }
    });
    is_stopped
}

fn redirect(object: &Object<'_>, name: &CStr, original: &AtomicUsize, replacement: usize) -> bool {
    let Some(slot) = object.slot_of(name) else { return false };
    // SAFETY: the slot is an aligned word in a loaded segment.
    let bound = unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.load(Relaxed);
    original.store(bound, Release);
    // Until its first call a slot leads into the object itself, and the dynamic linker may yet overwrite it.
    object.protection_at(bound).is_none() && object.overwrite(slot, Some(replacement))
}

/// Call it last before the driver gets a launch, a copy or a fill.
#[inline]
pub fn enter_launch() {
    if SITE.load(Relaxed) != 0 {
        BORROWED.set(BORROWED.get().or(Some(0)));
    }
}

/// Outside a launch, CUPTI keeps and uses the blocks that it allocates at the same place.
#[inline]
pub fn leave_launch() {
    if SITE.load(Relaxed) != 0
        && let Some(borrowed @ 1..) = BORROWED.take()
    {
        ON_LOAN.fetch_and(!borrowed, Release);
    }
}

fn lend() -> Option<*mut c_void> {
    let borrowed = BORROWED.get()?;
    let with_first_free = |on_loan: u64| Some(on_loan | on_loan.checked_add(1)?);
    let number = ON_LOAN.try_update(Acquire, Relaxed, with_first_free).ok()?.trailing_ones();
    BORROWED.set(Some(borrowed | 1 << number));
    Some(BLOCKS.get(number as usize)?.0.as_ptr().cast_mut().cast())
}

/// Passes the address that it returns to on to [`allocate`].
// SAFETY: it only sets the register of a second argument, which its caller does not expect to be kept.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn malloc(bytes: usize) -> *mut c_void {
    std::arch::naked_asm!("mov rsi, [rsp]", "jmp {}", sym allocate);
}

/// No build for another processor is listed, so this is never called.
#[cfg(not(target_arch = "x86_64"))]
unsafe extern "C" fn malloc(bytes: usize) -> *mut c_void {
    // SAFETY: it has no preconditions.
    unsafe { allocate(bytes, usize::MAX) }
}

unsafe extern "C" fn allocate(bytes: usize, caller: usize) -> *mut c_void {
    if (caller, bytes) == (SITE.load(Relaxed), LEAKED_BYTES)
        && let Some(block) = lend()
    {
        return block;
    }
    // SAFETY: it was set to a `malloc` before any call came here.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(usize) -> *mut c_void>(MALLOC.load(Acquire))(bytes) }
}

unsafe extern "C" fn free(block: *mut c_void) {
    if !BLOCKS.as_ptr_range().contains(&block.cast_const().cast()) {
        // SAFETY: it was set to a `free` before any call came here, and the block is that heap's.
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void)>(FREE.load(Acquire))(block) }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::collections::HashSet;
    use std::ffi::CString;
    use std::process::Command;

    use super::*;
    use crate::libraries::Pinned;

    const BUILD_ID: u64 = 0x1234_5678_9abc_def0;

    #[test]
    fn only_the_leaking_call_in_a_launch_gets_a_loan_and_no_two_launches_share_one() {
        let folder = tempfile::tempdir().unwrap();
        let (source, path) = (
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/programs/cuda/leaking.c"),
            folder.path().join("leaking.so"),
        );
        let options =
            ["-shared", "-fPIC", "-fno-builtin", &format!("-Wl,-z,lazy,--build-id={BUILD_ID:#x}"), source, "-o"];
        assert!(Command::new("cc").args(options).arg(&path).status().unwrap().success());
        let path = CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the library has no constructor.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) };
        let library = Pinned::named(&path).unwrap();
        let [leak, keep, release, site] = [c"leak", c"keep", c"release", c"site_of_leak"].map(|name| {
            // SAFETY: each of the library's functions takes a word and gives one.
            unsafe { std::mem::transmute::<usize, extern "C" fn(usize) -> usize>(library.function(name).unwrap()) }
        });
        let is_loan = |block: usize| BLOCKS.as_ptr_range().contains(&(block as *const Block));
        let (address, builds) = (leak as usize, [(BUILD_ID, site(0))]);

        assert!(!stop_in(address, &builds), "its calls are not bound yet");
        release(leak(LEAKED_BYTES));
        assert!(!stop_in(address, BUILDS) && stop_in(address, &builds));

        assert!(!is_loan(leak(LEAKED_BYTES)));
        enter_launch();
        assert!(!is_loan(keep(LEAKED_BYTES)) && !is_loan(leak(LEAKED_BYTES + 1)));
        let blocks: HashSet<_> = (0..BLOCKS.len() + 3).map(|_| leak(LEAKED_BYTES)).collect();
        assert_eq!(
            (blocks.len(), blocks.iter().filter(|block| is_loan(**block)).count()),
            (BLOCKS.len() + 3, BLOCKS.len())
        );
        leave_launch();
        blocks.into_iter().for_each(|block| _ = release(block));

        let launch = |mark: u64| {
            enter_launch();
            let block = leak(LEAKED_BYTES);
            let word = &BLOCKS.iter().find(|it| it.0.as_ptr() as usize == block).unwrap().0[0];
            word.store(mark, Relaxed);
            std::thread::yield_now();
            assert_eq!(word.load(Relaxed), mark);
            leave_launch();
        };
        std::thread::scope(|scope| {
            (0..8).for_each(|thread| _ = scope.spawn(move || (0..500).for_each(|_| launch(thread))))
        });
        assert_eq!(ON_LOAN.load(Relaxed), 0);
    }
}
