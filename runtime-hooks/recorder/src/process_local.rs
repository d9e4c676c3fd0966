//! State that a forked child must not inherit.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::entry::entry;

/// A lazily made value that each forked child makes anew.
///
/// A hook keeps its tables in one. The parent's ids mean nothing in the child's spool, and its
/// locks may be held by threads that the child does not have. Values are never dropped.
pub struct ProcessLocal<T> {
    current: AtomicPtr<(u64, T)>,
    shares: PhantomData<T>,
}

impl<T: Default + Send + Sync> ProcessLocal<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), shares: PhantomData }
    }

    #[inline]
    pub fn get(&self) -> &T {
        let forks = (entry().forks)();
        loop {
            let current = self.current.load(Ordering::Acquire);
            // SAFETY: a published pointer comes from `Box::into_raw` and is never freed.
            match unsafe { current.as_ref() } {
                Some((made_after, value)) if *made_after == forks => return value,
                _ => self.replace(current, forks),
            }
        }
    }

    #[cold]
    fn replace(&self, stale: *mut (u64, T), forks: u64) {
        let fresh = Box::into_raw(Box::new((forks, T::default())));
        if self.current.compare_exchange(stale, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread won, so `fresh` was never shared.
            drop(unsafe { Box::from_raw(fresh) });
        }
    }
}
