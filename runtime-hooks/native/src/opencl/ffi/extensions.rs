//! The way in for extension functions, which a program gets from its platform by name.

use std::ffi::{CStr, c_char};

use super::Call;
use super::driver::{CORE_SLOTS, ROUTED, claim_route};
use super::functions::{EXTENSIONS, clGetExtensionFunctionAddressForPlatform};

pub fn look_up(call: &mut Call<clGetExtensionFunctionAddressForPlatform>) {
    let function = call.forward();
    if function == 0 || call.name.address() == 0 {
        return;
    }
    // SAFETY: the driver has just read the name as a C string.
    let name = unsafe { CStr::from_ptr(call.name.address() as *const c_char) }.to_bytes();
    let Some(extension) = EXTENSIONS.iter().find(|extension| extension.name.as_bytes() == name) else { return };
    // A null platform stands for the loader's default one.
    let owner = call.platform.non_null().map_or(usize::MAX, usize::from);
    let Some(route) = claim_route(owner) else { return };
    for slot in 0..CORE_SLOTS {
        ROUTED[route].set_function(slot, call.driver.function(slot));
    }
    ROUTED[route].set_function(extension.slot, function);
    call.answer((extension.entry_point)(route));
}
