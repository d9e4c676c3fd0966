//! State that the program itself keeps threads apart on.

use std::cell::UnsafeCell;

/// The state of an object that Vulkan calls externally synchronized. It takes no lock, since an
/// atomic instruction waits for the driver's writes to device memory to drain.
///
/// Use `change` only in a call that the specification gives sole use of the object, and `read` in
/// one during which the object may not be changed.
pub struct External<T>(UnsafeCell<T>);

// SAFETY: the program orders every change against all other uses.
unsafe impl<T: Send + Sync> Sync for External<T> {}

impl<T> External<T> {
    pub fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline]
    pub fn change<R>(&self, visit: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: no other thread is in a call on the object, and hooks do not nest.
        visit(unsafe { &mut *self.0.get() })
    }

    pub fn read<R>(&self, visit: impl FnOnce(&T) -> R) -> R {
        // SAFETY: no thread is in a call that changes the object.
        visit(unsafe { &*self.0.get() })
    }
}
