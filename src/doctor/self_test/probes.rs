//! The least that launches a kernel on each API. A probe gives `None` if it finds no device.
//!
//! Each runs in a process of its own and then ends, so it frees nothing.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::ManuallyDrop;

use anyhow::{Result, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::{GROUP_SIZE, GROUPS};

type Probe = fn() -> Result<Option<()>>;

pub const ALL: &[(&str, Probe)] = &[
    ("opencl", opencl),
    #[cfg(feature = "demo")]
    ("vulkan", || on_wgpu(wgpu::Instance::new, wgpu::Backends::VULKAN)),
    #[cfg(feature = "demo")]
    ("wgpu", || on_wgpu(launchtrace_wgpu::instance, wgpu::Backends::all())),
    ("cuda", cuda),
    ("hip", hip),
    ("level_zero", level_zero),
];

/// A C API whose functions take only integers and pointers.
struct Api(ManuallyDrop<Library>);

impl Api {
    fn open(names: &[&str]) -> Option<Self> {
        // SAFETY: they are the vendors' libraries, and are never unloaded.
        names.iter().find_map(|name| unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) }.ok())?.into_raw();
        // Names are looked up as a linked program's are, so that a preloaded hook sees the calls.
        Some(Self(ManuallyDrop::new(Library::this())))
    }

    fn call(&self, name: &str, words: &[usize]) -> Result<usize> {
        type Words =
            unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|place| words.get(place).copied().unwrap_or(0));
        // SAFETY: the caller gives the function's own arguments, and zeros for those that it leaves
        // out. On 64-bit Linux each takes one word, and a C function ignores any further ones.
        Ok(unsafe { self.0.get::<Words>(name.as_bytes())?(a, b, c, d, e, f, g, h, i, j, k) })
    }

    /// For a function that gives 0 on success.
    fn run(&self, name: &str, words: &[usize]) -> Result<()> {
        let status = self.call(name, words)? as i32;
        ensure!(status == 0, "{name} gave the error {status}");
        Ok(())
    }

    /// For one that writes a word through the pointer that `words` is given.
    fn make<const N: usize>(&self, name: &str, words: impl FnOnce(usize) -> [usize; N]) -> Result<usize> {
        let mut made = 0usize;
        self.run(name, &words(&raw mut made as usize)).map(|()| made)
    }

    /// For one that gives a handle.
    fn create(&self, name: &str, words: &[usize]) -> Result<usize> {
        let made = self.call(name, words)?;
        ensure!(made != 0, "{name} failed");
        Ok(made)
    }
}

fn at<T: ?Sized>(value: &T) -> usize {
    std::ptr::from_ref(value).cast::<u8>() as usize
}

const NAME: &CStr = c"probe";

fn opencl() -> Result<Option<()>> {
    const ANY_DEVICE: usize = 0xFFFF_FFFF;
    let find = |cl: &Api| {
        let platform = cl.make("clGetPlatformIDs", |out| [1, out]).ok()?;
        cl.make("clGetDeviceIDs", |out| [platform, ANY_DEVICE, 1, out]).ok()
    };
    let Some((device, cl)) = Api::open(&["libOpenCL.so.1"]).and_then(|cl| Some((find(&cl)?, cl))) else {
        return Ok(None);
    };
    let context = cl.create("clCreateContext", &[0, 1, at(&device)])?;
    let queue = cl.create("clCreateCommandQueue", &[context, device])?;
    let program = cl.create("clCreateProgramWithSource", &[context, 1, at(&at(c"kernel void probe() {}"))])?;
    cl.run("clBuildProgram", &[program])?;
    let kernel = cl.create("clCreateKernel", &[program, at(NAME)])?;
    cl.run("clEnqueueNDRangeKernel", &[queue, kernel, 1, 0, at(&(GROUPS * GROUP_SIZE)), at(&GROUP_SIZE)])?;
    cl.run("clFinish", &[queue]).map(Some)
}

fn cuda() -> Result<Option<()>> {
    let ptx = c".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry probe() { ret; }";
    let Some(cu) = Api::open(&["libcuda.so.1"]).filter(|cu| cu.run("cuInit", &[0]).is_ok()) else { return Ok(None) };
    cu.run("cuCtxSetCurrent", &[cu.make("cuDevicePrimaryCtxRetain", |out| [out, 0])?])?;
    let module = cu.make("cuModuleLoadData", |out| [out, at(ptx)])?;
    let kernel = cu.make("cuModuleGetFunction", |out| [out, module, at(NAME)])?;
    cu.run("cuLaunchKernel", &[kernel, GROUPS, 1, 1, GROUP_SIZE, 1, 1])?;
    cu.run("cuCtxSynchronize", &[]).map(Some)
}

fn hip() -> Result<Option<()>> {
    let has_device = |hip: &Api| hip.make("hipGetDeviceCount", |out| [out]).is_ok_and(|count| count > 0);
    let Some(hip) = Api::open(&["libamdhip64.so.7", "libamdhip64.so"]).filter(has_device) else { return Ok(None) };
    ensure!(
        Api::open(&["libhiprtc.so.7", "libhiprtc.so"]).is_some(),
        "libhiprtc is missing, so no kernel can be compiled"
    );
    let program =
        hip.make("hiprtcCreateProgram", |out| [out, at(c"extern \"C\" __global__ void probe() {}"), at(NAME)])?;
    hip.run("hiprtcCompileProgram", &[program])?;
    let mut code = vec![0u8; hip.make("hiprtcGetCodeSize", |out| [program, out])?];
    hip.run("hiprtcGetCode", &[program, code.as_mut_ptr() as usize])?;
    let module = hip.make("hipModuleLoadData", |out| [out, at(&code[..])])?;
    let kernel = hip.make("hipModuleGetFunction", |out| [out, module, at(NAME)])?;
    hip.run("hipModuleLaunchKernel", &[kernel, GROUPS, 1, 1, GROUP_SIZE, 1, 1])?;
    hip.run("hipDeviceSynchronize", &[]).map(Some)
}

/// An empty OpenCL kernel named `probe`, one instruction a line.
#[rustfmt::skip]
const SPIRV: [u32; 31] = [
    0x0723_0203, 0x0001_0000, 0, 5, 0,                    // header
    0x0002_0011, 4,                                       // Capability Addresses
    0x0002_0011, 6,                                       // Capability Kernel
    0x0003_000e, 2, 2,                                    // MemoryModel Physical64 OpenCL
    0x0005_000f, 6, 1, u32::from_le_bytes(*b"prob"), 101, // EntryPoint Kernel %1 "probe"
    0x0002_0013, 2,                                       // %2 = TypeVoid
    0x0003_0021, 3, 2,                                    // %3 = TypeFunction %2
    0x0005_0036, 2, 1, 0, 3,                              // %1 = Function
    0x0002_00f8, 4,                                       // %4 = Label
    0x0001_00fd,                                          // Return
    0x0001_0038,                                          // FunctionEnd
];

/// A description is its type, a null pointer to the next, and its fields.
fn level_zero() -> Result<Option<()>> {
    let first = |ze: &Api, name, owner: Option<usize>| {
        let (mut count, mut found) = (1u32, 0usize);
        let words = Vec::from_iter(owner.into_iter().chain([&raw mut count as usize, &raw mut found as usize]));
        ze.run(name, &words).ok().filter(|()| found != 0).map(|()| found)
    };
    let find = |ze: Api| {
        let driver = ze.run("zeInit", &[0]).ok().and_then(|()| first(&ze, "zeDriverGet", None))?;
        Some((driver, first(&ze, "zeDeviceGet", Some(driver))?, ze))
    };
    let Some((driver, device, ze)) = Api::open(&["libze_loader.so.1"]).and_then(find) else { return Ok(None) };
    let (module, kernel) = ([0x1b, 0, 0, size_of_val(&SPIRV), at(&SPIRV), 0, 0], [0x1d, 0, 0, at(NAME)]);
    let context = ze.make("zeContextCreate", |out| [driver, at(&[0xd_usize, 0, 0]), out])?;
    let module = ze.make("zeModuleCreate", |out| [context, device, at(&module), out])?;
    let kernel = ze.make("zeKernelCreate", |out| [module, at(&kernel), out])?;
    let queue = ze.make("zeCommandQueueCreate", |out| [context, device, at(&[0xe_usize, 0, 0, 0, 0]), out])?;
    let list = ze.make("zeCommandListCreate", |out| [context, device, at(&[0xf_usize, 0, 0]), out])?;
    ze.run("zeKernelSetGroupSize", &[kernel, GROUP_SIZE, 1, 1])?;
    ze.run("zeCommandListAppendLaunchKernel", &[list, kernel, at(&[GROUPS as u32, 1, 1])])?;
    ze.run("zeCommandListClose", &[list])?;
    ze.run("zeCommandQueueExecuteCommandLists", &[queue, 1, at(&list)])?;
    ze.run("zeCommandQueueSynchronize", &[queue, usize::MAX]).map(Some)
}

#[cfg(feature = "demo")]
fn on_wgpu(instance: fn(wgpu::InstanceDescriptor) -> wgpu::Instance, backends: wgpu::Backends) -> Result<Option<()>> {
    let instance =
        instance(wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() });
    let Ok(adapter) = pollster::block_on(instance.request_adapter(&Default::default())) else { return Ok(None) };
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let source = wgpu::ShaderSource::Wgsl(format!("@compute @workgroup_size({GROUP_SIZE}) fn probe() {{}}").into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        label: None,
        layout: None,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.dispatch_workgroups(GROUPS as u32, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);
    device.poll(wgpu::PollType::wait_indefinitely())?;
    Ok(Some(()))
}
