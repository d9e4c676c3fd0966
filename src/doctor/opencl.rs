//! Asks the system's OpenCL loader for its devices.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};

const CL_DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;
const CL_DEVICE_NAME: u32 = 0x102B;
const MOST: usize = 64;

type Handle = *mut c_void;
type GetPlatformIds = unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> i32;
type GetDeviceIds = unsafe extern "C" fn(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
type GetDeviceInfo = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32;

fn handles(fill: impl FnOnce(u32, *mut Handle, *mut u32) -> i32) -> Vec<Handle> {
    let (mut handles, mut count) = (vec![null_mut(); MOST], 0);
    let status = fill(MOST as u32, handles.as_mut_ptr(), &mut count);
    handles.truncate(if status == 0 { count as usize } else { 0 });
    handles
}

pub fn devices() -> Result<Vec<String>> {
    // SAFETY: the loader's functions have these types in the OpenCL specification, each buffer is
    // as long as the call is told, and the loader is never unloaded.
    let names: Vec<_> = unsafe {
        let missing = "no loader: `apt install ocl-icd-libopencl1`, and without a GPU `pocl-opencl-icd`";
        let loader = std::mem::ManuallyDrop::new(libloading::Library::new("libOpenCL.so.1").ok().context(missing)?);
        let get_platforms = *loader.get::<GetPlatformIds>(b"clGetPlatformIDs")?;
        let get_devices = *loader.get::<GetDeviceIds>(b"clGetDeviceIDs")?;
        let get_info = *loader.get::<GetDeviceInfo>(b"clGetDeviceInfo")?;
        let name = |device| {
            let mut name = [0u8; 1024];
            get_info(device, CL_DEVICE_NAME, name.len() - 1, name.as_mut_ptr().cast(), null_mut());
            CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
        };
        let of_platform =
            |platform| handles(|most, out, count| get_devices(platform, CL_DEVICE_TYPE_ALL, most, out, count));
        handles(|most, out, count| get_platforms(most, out, count))
            .into_iter()
            .flat_map(of_platform)
            .map(name)
            .collect()
    };
    ensure!(
        !names.is_empty(),
        "no device: install your GPU's OpenCL driver, or without a GPU `apt install pocl-opencl-icd`"
    );
    Ok(names)
}
