//! Sends the program's calls of a library's functions elsewhere, as `LD_PRELOAD` would have.
//!
//! No code is changed. The library's symbol table is edited for lookups to come, `dlsym` among
//! them, and the addresses that other objects have already been given are replaced.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use libc::Elf64_Sym;

use super::object::Object;
use crate::libraries::for_each_object;

const RTLD_DL_SYMENT: c_int = 1;

/// The system does not let the process write to a library's tables, as SELinux may not.
pub struct Refused;

/// Each pair is a function's address and its replacement's. All are of one library. Half a
/// redirection would be worse than none, so nothing is changed unless all of it can be.
pub fn redirect(replacements: &[(usize, usize)]) -> Result<(), Refused> {
    let symbols: Vec<_> = replacements.iter().filter_map(|(old, new)| Some((symbol_value_of(*old)?, *new))).collect();
    let mut is_allowed = true;
    for is_rehearsal in [true, false] {
        for_each_object(|info| {
            let object = Object(info);
            let mut overwrite = |address, value: usize| {
                is_allowed = is_allowed && object.overwrite(address, (!is_rehearsal).then_some(value));
            };
            if replacements.iter().any(|(old, _)| object.protection_at(*old).is_some()) {
                return symbols.iter().for_each(|(value, new)| overwrite(*value, new.wrapping_sub(object.base())));
            }
            for (slot, _) in object.bound_slots() {
                // SAFETY: the slot is an aligned word in a loaded segment.
                let bound = unsafe { *(slot as *const usize) };
                if let Some((_, new)) = replacements.iter().find(|(old, _)| *old == bound) {
                    overwrite(slot, *new);
                }
            }
        });
    }
    if is_allowed { Ok(()) } else { Err(Refused) }
}

/// Where the symbol table keeps the function's offset in its library.
fn symbol_value_of(function: usize) -> Option<usize> {
    let (mut info, mut symbol) = (MaybeUninit::uninit(), std::ptr::null_mut());
    // SAFETY: `dladdr1` only compares the address, and writes to the two locals.
    let is_found =
        unsafe { libc::dladdr1(function as *const c_void, info.as_mut_ptr(), &mut symbol, RTLD_DL_SYMENT) } != 0;
    (is_found && !symbol.is_null()).then(|| symbol as usize + std::mem::offset_of!(Elf64_Sym, st_value))
}
