//! A launch's arguments, which the driver takes in either of two forms.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use launchtrace_recorder::Argument;

use crate::cuda::functions::Slot;

const EXTRA_BUFFER_POINTER: usize = 1;
const EXTRA_BUFFER_SIZE: usize = 2;

#[derive(Clone, Copy)]
enum Form<'a> {
    Absent,
    /// One pointer for each parameter.
    Separate(*const *const u8, PhantomData<&'a [u8]>),
    Packed(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct Values<'a>(Form<'a>);

impl<'a> Values<'a> {
    /// # Safety
    /// The two are a launch's `kernelParams` and `extra`, and live for `'a`.
    #[inline]
    pub(super) unsafe fn new(separate: *const *const u8, extra: *const usize) -> Self {
        if !separate.is_null() {
            return Self(Form::Separate(separate, PhantomData));
        }
        let (mut entry, mut buffer, mut size) = (extra, std::ptr::null::<u8>(), None);
        // SAFETY: `extra` is null, or pairs of a key and a value that end at a key of 0.
        unsafe {
            while !entry.is_null() {
                match *entry {
                    EXTRA_BUFFER_POINTER => buffer = *entry.add(1) as *const u8,
                    EXTRA_BUFFER_SIZE => size = (*entry.add(1) as *const usize).as_ref().copied(),
                    _ => break,
                }
                entry = entry.add(2);
            }
            let size = size.filter(|size| !buffer.is_null() && isize::try_from(*size).is_ok());
            Self(size.map_or(Form::Absent, |size| Form::Packed(std::slice::from_raw_parts(buffer, size))))
        }
    }

    /// `slots` are those that the driver gave for the kernel that these values are for.
    #[inline]
    pub fn arguments(self, slots: &'a [Slot]) -> impl Iterator<Item = Argument<'a>> + Clone {
        slots.iter().enumerate().map(move |(position, slot)| {
            let bytes = match self.0 {
                Form::Absent => None,
                Form::Packed(buffer) => buffer.get(slot.offset..slot.offset + slot.size),
                // SAFETY: the driver is about to read just these bytes.
                Form::Separate(pointers, _) => unsafe {
                    let value = *pointers.add(position);
                    (!value.is_null()).then(|| std::slice::from_raw_parts(value, slot.size))
                },
            };
            bytes.map_or(Argument::Unknown, Argument::Untyped)
        })
    }
}
