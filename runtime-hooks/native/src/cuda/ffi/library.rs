//! Loads the driver and CUPTI, and declares the tables of their functions.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::libraries::Pinned;

/// Declares a struct of a library's functions, each of which gives a result code and may be absent.
macro_rules! functions {
    ($table:ident { $($name:ident($($parameter:ty),*);)* }) => {
        #[allow(non_snake_case)]
        #[derive(Default)]
        pub struct $table {
            $(pub(super) $name: Option<unsafe extern "C" fn($($parameter),*) -> u32>,)*
        }

        impl $table {
            fn find(library: &crate::libraries::Pinned) -> Self {
                Self {
                    $($name: std::ffi::CString::new(stringify!($name)).ok().and_then(|name| library.function(&name)).map(|address| {
                        // SAFETY: the vendor's header declares the function with this type.
                        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($parameter),*) -> u32>(address) }
                    }),)*
                }
            }
        }
    };
}

/// Calls one of a table's functions, and gives 999, "unknown error" in both libraries, if it is absent.
macro_rules! call {
    ($table:ident.$name:ident($($argument:expr),*)) => {
        match $table.$name { Some(function) => function($($argument),*), None => 999 }
    };
}

pub(super) use {call, functions};

/// Loads `path` for good, if it defines `symbol`.
pub fn load(path: &Path, symbol: &CStr) -> Option<Pinned> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: both are C strings, and the handle is checked before its use. `dlerror` clears a
    // message that the program would take for its own.
    let address = unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let address = if library.is_null() { library } else { libc::dlsym(library, symbol.as_ptr()) };
        libc::dlerror();
        address
    };
    Pinned::containing(address as usize)
}

/// Calls `visit` with each loaded object, under the dynamic linker's lock.
pub fn for_each_object(mut visit: impl FnMut(&libc::dl_phdr_info)) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info);
    unsafe extern "C" fn relay(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: `info` is the dynamic linker's, and `visit` is the closure below.
        crate::guard::contain(|| unsafe { (*visit.cast::<Visit<'_>>())(&*info) });
        0
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `relay` uses `visit` only during the call.
    unsafe { libc::dl_iterate_phdr(Some(relay), (&raw mut visit).cast()) };
}

pub fn loaded_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for_each_object(|object| {
        // SAFETY: an object's name is null or a C string.
        paths.extend(unsafe { c_text(object.dlpi_name) }.map(|name| OsStr::from_bytes(name.to_bytes()).into()));
    });
    paths
}

/// Whether one of CUPTI's functions is among this thread's callers.
pub fn is_called_by_cupti() -> bool {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: the length is the array's.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    frames.iter().take(count as usize).any(|frame| {
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: `dladdr` only compares the address, and gives null or a C string as the path.
        let path = unsafe {
            libc::dladdr(*frame, info.as_mut_ptr());
            c_text(info.assume_init().dli_fname)
        };
        let name = path.and_then(|path| Path::new(OsStr::from_bytes(path.to_bytes())).file_name());
        name.is_some_and(|name| name.as_bytes().starts_with(b"libcupti"))
    })
}

/// # Safety
/// `text` is null, or a C string that lives for `'a`.
pub unsafe fn c_text<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}
