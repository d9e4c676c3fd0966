//! CUPTI's own functions, as they were before the program's calls were redirected.
#![allow(unsafe_code)]

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::search;
use crate::c_strings::c_str;
use crate::cuda::driver::library::{self, answer, call, functions, named};
use crate::cuda::driver::{Handle, driver};
use crate::libraries::Pinned;

pub const DRIVER_DOMAIN: u32 = 1;
pub const RESOURCE_DOMAIN: u32 = 3;

pub const INVALID_PARAMETER: u32 = 1;
pub const NOT_INITIALIZED: u32 = 15;
pub const NOT_SUPPORTED: u32 = 27;
pub const ALREADY_SUBSCRIBED: u32 = 39;
pub const UNKNOWN_ERROR: u32 = 999;

pub type Callback = unsafe extern "C" fn(usize, u32, u32, *const c_void);
pub type BufferRequest = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub type BufferReturn = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);
pub type Timestamp = unsafe extern "C" fn() -> u64;

functions!(Cupti {
    cuptiSubscribe(*mut Handle, Callback, usize);
    cuptiUnsubscribe(Handle);
    cuptiEnableCallback(u32, Handle, u32, u32);
    cuptiEnableDomain(u32, Handle, u32);
    cuptiGetCallbackName(u32, u32, *mut *const c_char);
    cuptiGetDeviceId(Handle, *mut u32);
    cuptiGetGraphNodeId(Handle, *mut u64);
    cuptiGetLastError();
    cuptiGetVersion(*mut u32);
    cuptiSetThreadIdType(u32);
    cuptiActivityGetAttribute(u32, *mut usize, *mut c_void);
    cuptiActivitySetAttribute(u32, *mut usize, *mut c_void);
    cuptiActivityPushExternalCorrelationId(u32, u64);
    cuptiActivityPopExternalCorrelationId(u32, *mut u64);
    cuptiActivityEnableDriverApi(u32, u8);
    cuptiActivityEnableRuntimeApi(u32, u8);
    cuptiActivityEnable(u32);
    cuptiActivityEnableAndDump(u32);
    cuptiActivityEnableContext(Handle, u32);
    cuptiActivityDisable(u32);
    cuptiActivityDisableContext(Handle, u32);
    cuptiActivityFlushAll(u32);
    cuptiActivityGetEnabledKinds(Handle, *mut u32, *mut u32, *mut u32);
    cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut u8);
    cuptiActivityGetNumDroppedRecords(Handle, u32, *mut usize);
    cuptiActivityRegisterCallbacks(BufferRequest, BufferReturn);
    cuptiActivityRegisterTimestampCallback(Timestamp);
    cuptiProfilerInitialize(*mut usize);
    cuptiDeviceGetChipName(*mut usize);
    cuptiProfilerHostInitialize(*mut usize);
    cuptiProfilerHostConfigAddMetrics(*mut usize);
    cuptiProfilerHostGetConfigImageSize(*mut usize);
    cuptiProfilerHostGetConfigImage(*mut usize);
    cuptiProfilerHostEvaluateToGpuValues(*mut usize);
    cuptiPmSamplingGetCounterAvailability(*mut usize);
    cuptiPmSamplingEnable(*mut usize);
    cuptiPmSamplingSetConfig(*mut usize);
    cuptiPmSamplingGetCounterDataSize(*mut usize);
    cuptiPmSamplingCounterDataImageInitialize(*mut usize);
    cuptiPmSamplingStart(*mut usize);
    cuptiPmSamplingDecodeData(*mut usize);
    cuptiPmSamplingGetCounterDataInfo(*mut usize);
    cuptiPmSamplingCounterDataGetSampleInfo(*mut usize);
    cuptiPmSamplingStop(*mut usize);
    cuptiPmSamplingDisable(*mut usize);
});

static CUPTI: OnceLock<Cupti> = OnceLock::new();
pub static SUBSCRIBER: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn cupti() -> &'static Cupti {
    CUPTI.get_or_init(Cupti::default)
}

/// Subscribes to the best CUPTI that works with this driver, or gives the reason for a gap.
pub fn subscribe(callback: Callback) -> Result<Pinned, &'static str> {
    let driver_major = driver().version().map_or(u32::MAX, |version| version / 1000);
    let mut reason = "cupti_not_found";
    for path in search::candidates(&crate::libraries::loaded_paths(), driver_major, |name| std::env::var_os(name)) {
        let Some(library) = library::load(&path, c"cuptiSubscribe") else { continue };
        let (cupti, mut subscriber) = (Cupti::find(&library), 0);
        if cupti.has_enabled_activities() {
            return Err("cupti_in_use");
        }
        // SAFETY: `callback` has CUPTI's signature, and this library is never unloaded.
        match unsafe { call!(cupti.cuptiSubscribe(&mut subscriber, callback, 0)) } {
            0 => {
                SUBSCRIBER.store(subscriber, Relaxed);
                return CUPTI.set(cupti).map(|()| library).map_err(|_| "cupti_in_use");
            }
            ALREADY_SUBSCRIBED => return Err("cupti_in_use"),
            _ => reason = "cupti_refused",
        }
    }
    Err(reason)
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
            c_str(info.assume_init().dli_fname)
        };
        path.is_some_and(|path| search::name_starts_with(Path::new(OsStr::from_bytes(path.to_bytes())), "libcupti"))
    })
}

impl Cupti {
    /// Finds a profiler that did not subscribe, in the releases that can be asked. The question crashes 13.2.
    fn has_enabled_activities(&self) -> bool {
        if self.version().is_none_or(|version| version < 130_300) {
            return false;
        }
        // SAFETY: with no subscriber and no buffer, only the count is written.
        let count =
            answer(|count| unsafe { call!(self.cuptiActivityGetEnabledKinds(0, null_mut(), null_mut(), count)) });
        count.is_some_and(|count| count > 0)
    }

    pub fn unsubscribe(&self) {
        // SAFETY: the subscriber is the hook's, and is not used again.
        unsafe { call!(self.cuptiUnsubscribe(SUBSCRIBER.load(Relaxed))) };
    }

    pub fn set_callback(&self, domain: u32, id: u32, is_enabled: bool) -> u32 {
        // SAFETY: the subscriber is the hook's, and CUPTI checks the rest.
        unsafe { call!(self.cuptiEnableCallback(is_enabled.into(), SUBSCRIBER.load(Relaxed), domain, id)) }
    }

    pub fn enable_domain(&self, domain: u32) -> u32 {
        // SAFETY: the subscriber is the hook's, and CUPTI checks the rest.
        unsafe { call!(self.cuptiEnableDomain(1, SUBSCRIBER.load(Relaxed), domain)) }
    }

    pub fn driver_call_name(&self, id: u32) -> Option<String> {
        // SAFETY: CUPTI checks the id, and writes a static string.
        unsafe { named(|name| call!(self.cuptiGetCallbackName(DRIVER_DOMAIN, id, name))) }
    }

    /// Keeps an error of the hook's from a profiler that asks for its own last one.
    pub fn clear_error(&self) {
        // SAFETY: it has no preconditions.
        unsafe { call!(self.cuptiGetLastError()) };
    }

    /// From CUDA 13 on it is 130500 for 13.5, and before that a small number.
    pub fn version(&self) -> Option<u32> {
        // SAFETY: the pointer is to a local.
        answer(|version| unsafe { call!(self.cuptiGetVersion(version)) })
    }

    /// An address in CUPTI's code.
    pub fn address(&self) -> Option<usize> {
        self.cuptiSubscribe.map(|function| function as usize)
    }

    pub fn device_of(&self, context: Handle) -> Option<u32> {
        // SAFETY: the context is a live one, and the pointer is to a local.
        answer(|device| unsafe { call!(self.cuptiGetDeviceId(context, device)) })
    }

    pub fn node_id(&self, node: Handle) -> Option<u64> {
        // SAFETY: the node is null or a live one, and the pointer is to a local.
        answer(|id| unsafe { call!(self.cuptiGetGraphNodeId(node, id)) })
    }

    pub fn enable_activity(&self, kind: u32) -> u32 {
        // SAFETY: CUPTI checks the kind.
        unsafe { call!(self.cuptiActivityEnable(kind)) }
    }

    pub fn disable_activity(&self, kind: u32) -> u32 {
        // SAFETY: CUPTI checks the kind.
        unsafe { call!(self.cuptiActivityDisable(kind)) }
    }

    /// Only a forced flush returns a buffer that holds unfinished work.
    pub fn flush(&self, is_forced: bool) -> u32 {
        // SAFETY: it has no preconditions, outside a buffer callback.
        unsafe { call!(self.cuptiActivityFlushAll(is_forced.into())) }
    }

    pub fn take_dropped_records(&self) -> usize {
        // SAFETY: a null context means the global queue, and the pointer is to a local.
        answer(|dropped| unsafe { call!(self.cuptiActivityGetNumDroppedRecords(0, 0, dropped)) }).unwrap_or(0)
    }
}
