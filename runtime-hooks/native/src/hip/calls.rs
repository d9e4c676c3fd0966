//! The HIP calls that are traced: the SDK's number for each, and where its arguments lie.
//!
//! A call's arguments are a C struct. Those that matter here all begin on a multiple of 8 bytes, so
//! a place is counted in such words.

use launchtrace_recorder::{AllocationKind, CommandKind};

#[derive(Clone, Copy)]
pub enum Stream {
    At(usize),
    /// There, and null means the thread's own stream.
    PerThreadAt(usize),
    /// In the launch configuration that the first word points to.
    InConfig,
    Default,
    None,
}

#[derive(Clone, Copy)]
pub enum Call {
    /// `parameters` points to an array of pointers to values; `extra` to a list with a packed buffer.
    Launch {
        stream: Stream,
        parameters: usize,
        extra: Option<usize>,
    },
    /// A place for the address, then the size.
    Allocate(AllocationKind),
    /// The address, then the size.
    Map,
    /// The address.
    Free,
    /// The destination, the source, the size; and if no kind is given here, the direction.
    Copy(Option<CommandKind>, Stream),
    Wait(Stream),
}

const fn launch(stream: Stream, parameters: usize, extra: Option<usize>) -> Call {
    Call::Launch { stream, parameters, extra }
}

pub const CALLS: &[(u32, &str, Call)] = {
    use {AllocationKind::*, Stream::At};
    &[
        (214, "hipLaunchKernel", launch(At(6), 4, None)),
        (419, "hipLaunchKernel_spt", launch(Stream::PerThreadAt(6), 4, None)),
        (84, "hipExtLaunchKernel", launch(At(6), 4, None)),
        (211, "hipLaunchCooperativeKernel", launch(At(6), 4, None)),
        (418, "hipLaunchCooperativeKernel_spt", launch(Stream::PerThreadAt(6), 4, None)),
        (308, "hipModuleLaunchKernel", launch(At(5), 6, Some(7))),
        (306, "hipModuleLaunchCooperativeKernel", launch(At(5), 6, None)),
        (388, "hipExtModuleLaunchKernel", launch(At(5), 6, Some(7))),
        (389, "hipHccModuleLaunchKernel", launch(At(5), 6, Some(7))),
        (474, "hipLaunchKernelExC", launch(Stream::InConfig, 2, None)),
        (475, "hipDrvLaunchKernelEx", launch(Stream::InConfig, 2, Some(3))),
        (215, "hipMalloc", Call::Allocate(Device)),
        (86, "hipExtMallocWithFlags", Call::Allocate(Device)),
        (219, "hipMallocAsync", Call::Allocate(Device)),
        (220, "hipMallocFromPoolAsync", Call::Allocate(Device)),
        (222, "hipMallocManaged", Call::Allocate(Shared)),
        (197, "hipHostMalloc", Call::Allocate(Host)),
        (193, "hipHostAlloc", Call::Allocate(Host)),
        (221, "hipMallocHost", Call::Allocate(Host)),
        (238, "hipMemMap", Call::Map),
        (90, "hipFree", Call::Free),
        (92, "hipFreeAsync", Call::Free),
        (93, "hipFreeHost", Call::Free),
        (194, "hipHostFree", Call::Free),
        (258, "hipMemUnmap", Call::Free),
        (259, "hipMemcpy", Call::Copy(None, Stream::Default)),
        (390, "hipMemcpy_spt", Call::Copy(None, Stream::None)),
        (287, "hipMemcpyWithStream", Call::Copy(None, At(4))),
        (278, "hipMemcpyHtoD", Call::Copy(Some(CommandKind::Write), Stream::Default)),
        (272, "hipMemcpyDtoH", Call::Copy(Some(CommandKind::Read), Stream::Default)),
        (270, "hipMemcpyDtoD", Call::Copy(Some(CommandKind::Copy), Stream::Default)),
        (66, "hipDeviceSynchronize", Call::Wait(Stream::None)),
        (82, "hipEventSynchronize", Call::Wait(Stream::None)),
        (346, "hipStreamSynchronize", Call::Wait(At(0))),
        (412, "hipStreamSynchronize_spt", Call::Wait(Stream::PerThreadAt(0))),
    ]
};

/// Where the stream is in either kind of launch configuration.
pub const CONFIG_STREAM: usize = 4;

/// By `hipMemcpyKind`.
pub fn copy_kind(direction: u32) -> CommandKind {
    match direction {
        1 => CommandKind::Write,
        2 => CommandKind::Read,
        _ => CommandKind::Copy,
    }
}
