//! The pointers in OpenCL's signatures, each with the access that the specification gives it.

use std::{ptr, slice};

use bytemuck::{Pod, Zeroable};
use opencl_sys::{CL_INVALID_VALUE, CL_SUCCESS, cl_int};

/// Any OpenCL object. The hook never looks inside one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn non_null(self) -> Option<Self> {
        (self != Self::NULL).then_some(self)
    }
}

impl From<Handle> for usize {
    fn from(handle: Handle) -> Self {
        handle.0
    }
}

/// A pointer that the callee reads, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Pod> In<T> {
    pub fn to(values: &[T]) -> Self {
        Self(values.as_ptr())
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn read(self) -> Option<T> {
        // SAFETY: the caller of the API vouches for a pointer that is not null.
        (!self.0.is_null()).then(|| unsafe { self.0.read_unaligned() })
    }

    /// The array whose length the same call gave as `count`.
    pub fn slice(&self, count: usize) -> Option<&[T]> {
        // SAFETY: the caller of the API vouches for `count` values, until the call returns.
        (!self.0.is_null() && self.0.is_aligned()).then(|| unsafe { slice::from_raw_parts(self.0, count) })
    }
}

impl In<u64> {
    /// A list of names and values, with the zero that ends it. Empty for a null pointer.
    pub fn property_list(self) -> Vec<u64> {
        let at = |index| Self(self.0.wrapping_add(index)).read();
        let mut list = Vec::new();
        while let Some(name) = at(list.len()) {
            list.push(name);
            if name == 0 {
                break;
            }
            list.extend(at(list.len()));
        }
        list
    }
}

/// A pointer that the callee writes, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Pod> Out<T> {
    pub const NULL: Self = Self(ptr::null_mut());

    /// For a call that returns while `place` lives.
    pub fn to(place: &mut T) -> Self {
        Self(place)
    }

    /// For a call that returns while `places` lives.
    pub fn over(places: &mut [T]) -> Self {
        Self(places.as_mut_ptr())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// What the driver has written.
    pub fn written(self) -> In<T> {
        In(self.0)
    }

    pub fn write(self, value: T) {
        if !self.is_null() {
            // SAFETY: the caller of the API vouches for a pointer that is not null.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    /// Changes what the driver has written.
    pub fn update(self, change: impl FnOnce(T) -> T) {
        if let Some(value) = self.written().read() {
            self.write(change(value));
        }
    }
}

/// Where the caller of a `clGet*Info` function wants its answer.
pub struct Answer {
    pub capacity: usize,
    pub value: Out<u8>,
    pub size: Out<usize>,
}

impl Answer {
    pub fn give(self, bytes: &[u8]) -> cl_int {
        if !self.value.is_null() {
            if self.capacity < bytes.len() {
                return CL_INVALID_VALUE;
            }
            // SAFETY: the caller vouches for `capacity` bytes, which `bytes` is not among.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.value.0, bytes.len()) };
        }
        self.size.write(bytes.len());
        CL_SUCCESS
    }
}
