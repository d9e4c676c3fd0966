//! Stands in for the driver's entry points, when the library is preloaded to trace without CUPTI.
//!
//! Every followed function takes only integers and pointers, so one body serves them all: it takes
//! as many words as the longest has, and passes them all on. In the C calling conventions of x86-64
//! and AArch64 the caller owns the arguments, so a function never notices surplus ones.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::sync::OnceLock;

use launchtrace_recorder::guard::contain;

use super::calls;
use crate::cuda::calls::table::{self, Followed, Shape};
use crate::cuda::calls::{LaunchParameters, Site, Timing};
use crate::cuda::driver::{Driver, driver};
use crate::cuda::redirect::redirect;
use crate::cuda::translation::{self, launches};

/// `cuIpcOpenMemHandle` has the most: eight words on the stack, behind six registers.
type Words = [u64; 14];
type EntryPoint = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

struct Intercepted {
    call: Followed,
    original: EntryPoint,
    stand_in: EntryPoint,
}

static INTERCEPTED: OnceLock<Vec<Intercepted>> = OnceLock::new();

macro_rules! stand_ins {
    ($($row:literal)*; $columns:tt) => { [$(stand_ins!($row, $columns)),*] };
    ($row:literal, [$($column:literal)*]) => { [$(stand_in::<{ $row * 16 + $column }>),*] };
}

static STAND_INS: [[EntryPoint; 16]; 18] =
    stand_ins!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17; [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);

pub fn is_installed() -> bool {
    INTERCEPTED.get().is_some()
}

/// Gives the reason for a gap, if there is a driver and its calls will not be seen.
pub fn install() -> Result<(), &'static str> {
    let Some(library) = Driver::library() else { return Ok(()) };
    // The hook's own calls must go to the originals.
    driver();
    let names = table::NAMES.iter().flat_map(|name| ["", "_ptsz", "_ptds"].map(|suffix| format!("{name}{suffix}")));
    let found = names.filter_map(|name| Some((library.function(&CString::new(&*name).ok()?)?, table::find(&name)?)));
    let intercepted = found.zip(STAND_INS.as_flattened()).map(|((address, call), &stand_in)| {
        // SAFETY: see the top of this file.
        Intercepted { call, original: unsafe { std::mem::transmute::<usize, EntryPoint>(address) }, stand_in }
    });
    let intercepted = INTERCEPTED.get_or_init(|| intercepted.collect());
    let replacements = Vec::from_iter(intercepted.iter().map(|it| (it.original as usize, it.stand_in as usize)));
    redirect(&replacements).map_err(|_| "cuda_intercept_refused")
}

#[rustfmt::skip]
unsafe extern "C" fn stand_in<const INDEX: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64, m: u64, n: u64,
) -> u32 {
    // SAFETY: these are the program's arguments for the function that this one stands in for.
    unsafe { follow(INDEX, &[a, b, c, d, e, f, g, h, i, j, k, l, m, n]) }
}

#[inline(never)]
unsafe fn follow(index: usize, words: &Words) -> u32 {
    // A stand-in is handed out only once it is in the list.
    let intercepted = &INTERCEPTED.wait()[index];
    // SAFETY: the caller's promise.
    unsafe {
        match intercepted.call.shape {
            _ if intercepted.call.is_launch() => intercepted.launch(words),
            Shape::LookUp => intercepted.look_up(words),
            _ => intercepted.other_call(words),
        }
    }
}

/// Each of these takes the program's arguments for the function that it stands in for.
impl Intercepted {
    #[inline]
    unsafe fn ask_driver(&self, words: &Words) -> u32 {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = *words;
        // SAFETY: this is the program's own call.
        unsafe { (self.original)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
    }

    #[inline]
    fn site(&self) -> Site {
        Site {
            name: self.call.name,
            context: driver().current_context(),
            device_of: |context| driver().device_of(context),
            times_nodes: false,
            timing: Timing::Never,
        }
    }

    #[inline]
    unsafe fn launch(&self, words: &Words) -> u32 {
        let packed = matches!(self.call.shape, Shape::Launch { .. }).then(|| LaunchParameters::packed(words));
        let parameters = packed.as_ref().map_or(words.as_ptr(), |launch| std::ptr::from_ref(launch).cast());
        let site = self.site();
        // SAFETY: the parameters are laid out as CUPTI's struct for this function is.
        let open = contain(|| Some(launches::entered(site, &unsafe { self.call.launch(parameters) }?))).flatten();
        // SAFETY: the caller's promise.
        let result = unsafe { self.ask_driver(words) };
        contain(|| launches::returned(site, open, result));
        result
    }

    #[cold]
    unsafe fn look_up(&self, words: &Words) -> u32 {
        // SAFETY: the caller's promise.
        let result = unsafe { self.ask_driver(words) };
        // SAFETY: the driver has just written an address there: that of the function it exports.
        if let Some(found) = unsafe { (words[1] as *mut usize).as_mut() }.filter(|_| result == 0)
            && let Some(followed) = INTERCEPTED.wait().iter().find(|it| it.original as usize == *found)
        {
            *found = followed.stand_in as usize;
        }
        result
    }

    #[inline(never)]
    unsafe fn other_call(&self, words: &Words) -> u32 {
        let site = self.site();
        // SAFETY: the words are laid out as CUPTI's struct for this function is.
        let entered = contain(|| Some(calls::entered(site, unsafe { self.call.request(words.as_ptr()) }?))).flatten();
        // SAFETY: the caller's promise.
        let result = unsafe { self.ask_driver(words) };
        contain(|| {
            entered.unwrap_or_default().returned(site, result);
            // SAFETY: as above, and `result` is this call's.
            if let Some(effect) = unsafe { self.call.effect(words.as_ptr(), result) } {
                translation::took_effect(site, &effect);
            }
        });
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_a_stand_in_for_each_name_and_its_per_thread_twin() {
        assert!(table::NAMES.len() * 2 <= STAND_INS.as_flattened().len(), "{} names", table::NAMES.len());
    }
}
