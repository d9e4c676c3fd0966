//! The functions beneath the hook, and the questions that the hook asks through them.

use std::mem::offset_of;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_SUCCESS, cl_uint};

use super::functions::*;
use super::{Answer, Function, Handle, Out};

/// The length of OpenCL 3.0's dispatch table. Later entries are not hooked.
pub const CORE_SLOTS: usize = offset_of!(cl_icd_dispatch, clSetContextDestructorCallback) / size_of::<usize>() + 1;
/// A dispatch table, and after it the extension functions.
pub const SLOTS: usize = CORE_SLOTS + EXTENSION_SLOTS;

/// How many loaders and platforms one process can have hooked.
pub const ROUTES: usize = 8;

/// The next layer, the loader, or one platform's extension functions.
pub struct Driver {
    functions: [AtomicUsize; SLOTS],
}

/// A C function pointer carries no context, so each driver gets a numbered route, and each route
/// its own copy of the entry points.
pub static ROUTED: [Driver; ROUTES] = [const { Driver::empty() }; ROUTES];

/// The route of the loader or platform at address `owner`, if one is left.
pub fn claim_route(owner: usize) -> Option<usize> {
    static OWNERS: [AtomicUsize; ROUTES] = [const { AtomicUsize::new(0) }; ROUTES];
    OWNERS.iter().position(|route| match route.compare_exchange(0, owner, Ordering::AcqRel, Ordering::Acquire) {
        Ok(_) => true,
        Err(current) => current == owner,
    })
}

/// A `clGet*Info` function, with the object to ask about.
#[derive(Clone, Copy)]
pub enum Query {
    Device(Handle),
    Context(Handle),
    Queue(Handle),
    Memory(Handle),
    Image(Handle),
    Kernel(Handle),
    Parameter(Handle, cl_uint),
    Event(Handle),
    Profiling(Handle),
}

impl Driver {
    pub(super) const fn empty() -> Self {
        Self { functions: [const { AtomicUsize::new(0) }; SLOTS] }
    }

    /// The function's address, or 0.
    #[inline]
    pub(super) fn function(&self, slot: usize) -> usize {
        self.functions[slot].load(Ordering::Acquire)
    }

    pub(super) fn set_function(&self, slot: usize, address: usize) {
        self.functions[slot].store(address, Ordering::Release);
    }

    #[inline]
    pub fn value<T: Pod>(&self, query: Query, name: cl_uint) -> Option<T> {
        let mut value = T::zeroed();
        let answer = Answer { capacity: size_of::<T>(), value: Out::to(&mut value).cast(), size: Out::NULL };
        self.ask(query, name, answer).then_some(value)
    }

    pub fn bytes(&self, query: Query, name: cl_uint) -> Option<Vec<u8>> {
        let mut size = 0;
        self.ask(query, name, Answer { capacity: 0, value: Out::NULL, size: Out::to(&mut size) }).then_some(())?;
        let mut bytes = vec![0; size];
        let value = Out::over(&mut bytes);
        (size == 0 || self.ask(query, name, Answer { capacity: size, value, size: Out::NULL })).then_some(bytes)
    }

    /// `None` for an empty text too.
    pub fn text(&self, query: Query, name: cl_uint) -> Option<String> {
        let bytes = self.bytes(query, name)?;
        let text = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?);
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    #[inline]
    fn ask(&self, query: Query, name: cl_uint, answer: Answer) -> bool {
        let Answer { capacity, value, size } = answer;
        let status = match query {
            Query::Device(object) => clGetDeviceInfo { object, name, capacity, value, size }.invoke(self),
            Query::Context(object) => clGetContextInfo { object, name, capacity, value, size }.invoke(self),
            Query::Queue(object) => clGetCommandQueueInfo { object, name, capacity, value, size }.invoke(self),
            Query::Memory(object) => clGetMemObjectInfo { object, name, capacity, value, size }.invoke(self),
            Query::Image(object) => clGetImageInfo { object, name, capacity, value, size }.invoke(self),
            Query::Kernel(object) => clGetKernelInfo { object, name, capacity, value, size }.invoke(self),
            Query::Parameter(object, index) => {
                clGetKernelArgInfo { object, index, name, capacity, value, size }.invoke(self)
            }
            Query::Event(object) => clGetEventInfo { object, name, capacity, value, size }.invoke(self),
            Query::Profiling(object) => clGetEventProfilingInfo { object, name, capacity, value, size }.invoke(self),
        };
        status == CL_SUCCESS
    }
}
