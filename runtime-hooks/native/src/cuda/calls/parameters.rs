//! Reads a call's parameters from the struct that CUPTI packs them in.
#![allow(unsafe_code)]

use launchtrace_recorder::{AllocationKind, CommandKind};

use super::requests::*;
use super::table::{At, Followed, Shape};
use crate::cuda::driver::{
    CHILD_GRAPH_NODE, CLUSTER_DIMENSION, Extent, Handle, KERNEL_NODE, KernelCall, KernelNodeParameters, cluster, driver,
};

const HOST_MEMORY: u32 = 1;
const DEVICE_MEMORY: u32 = 2;
const ARRAY_MEMORY: u32 = 3;
const PROGRAMMATIC_SERIALIZATION: u32 = 6;
const FOR_DEVICE_LAUNCH: u64 = 4;
/// Success, and the two errors that also end a capture: invalidated and unjoined.
const CAPTURE_ENDINGS: [u32; 3] = [0, 901, 904];
/// The settings that turn core dumps on: at an exception, and when the user triggers one.
const CORE_DUMP_SWITCHES: [u32; 2] = [1, 4];

/// `cuLaunchCooperativeKernel`'s parameters. `cuLaunchKernel`'s have `extra` after them.
#[repr(C)]
pub struct LaunchParameters {
    function: Handle,
    extent: Extent,
    stream: Handle,
    values: usize,
}

#[repr(C)]
pub struct WithExtra(LaunchParameters, usize);

impl LaunchParameters {
    /// From a launch's arguments, which take a word each. The other calls' need no packing.
    #[inline]
    pub fn packed(words: &[u64; 14]) -> WithExtra {
        let halves = |first: usize| [0, 1, 2].map(|axis| words[first + axis] as u32);
        let extent = Extent { grid: halves(1), block: halves(4), dynamic_shared_bytes: words[7] as u32 };
        let [function, stream, values, extra] = [0, 8, 9, 10].map(|position| words[position] as usize);
        WithExtra(Self { function, extent, stream, values }, extra)
    }
}

#[repr(C)]
struct LaunchConfig {
    extent: Extent,
    stream: Handle,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

#[repr(C, align(8))]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

/// A struct whose fields each take 8 bytes, padding included.
#[derive(Clone, Copy)]
struct Words(*const u64);

impl Words {
    unsafe fn at(self, position: usize) -> u64 {
        // SAFETY: each caller reads a field that the struct has.
        unsafe { *self.0.add(position) }
    }

    unsafe fn half_at(self, position: usize) -> u32 {
        // SAFETY: each caller reads a field that the struct has.
        unsafe { *self.0.add(position).cast() }
    }

    /// The struct that a field points to. The driver refuses a null one.
    unsafe fn behind(self, position: usize) -> Option<Self> {
        // SAFETY: each caller reads a field that the struct has.
        Some(Self(unsafe { self.at(position) } as *const u64)).filter(|words| !words.0.is_null())
    }

    /// One side of a `CUDA_MEMCPY2D` or `3D`: its type, then a host, a device and an array field.
    unsafe fn side(self, type_at: usize, offset: u64) -> Side {
        // SAFETY: both structs have those four fields in a row.
        unsafe {
            match self.half_at(type_at) {
                HOST_MEMORY => Side::Address(self.at(type_at + 1).wrapping_add(offset)),
                ARRAY_MEMORY => Side::Array(self.at(type_at + 3) as Handle),
                _ => Side::Address(self.at(type_at + 2).wrapping_add(offset)),
            }
        }
    }
}

fn direction(from: u32, to: u32) -> CommandKind {
    match (from, to) {
        (HOST_MEMORY, DEVICE_MEMORY | ARRAY_MEMORY) => CommandKind::Write,
        (DEVICE_MEMORY | ARRAY_MEMORY, HOST_MEMORY) => CommandKind::Read,
        _ => CommandKind::Copy,
    }
}

impl Followed {
    #[inline]
    fn stream(&self, handle: u64) -> Handle {
        match handle {
            0 if self.is_per_thread => PER_THREAD_STREAM,
            0 => LEGACY_STREAM,
            handle => handle as Handle,
        }
    }

    #[inline]
    pub fn is_launch(&self) -> bool {
        matches!(self.shape, Shape::Launch { .. } | Shape::LaunchWithConfig)
    }

    /// # Safety
    /// As for [`Self::request`], and the call lasts for `'a`.
    #[inline(always)]
    pub unsafe fn launch<'a>(&self, parameters: *const u64) -> Option<KernelLaunch<'a>> {
        let words = Words(parameters);
        // SAFETY: as in `request`.
        unsafe {
            let handle = |position| words.at(position) as Handle;
            Some(match self.shape {
                Shape::Launch { has_extra } => {
                    let launch = parameters.cast::<LaunchParameters>();
                    let extra = if has_extra { *launch.add(1).cast() } else { 0 };
                    let kernel = KernelCall::new((*launch).function, (*launch).extent, (*launch).values, extra);
                    KernelLaunch { stream: self.stream((*launch).stream as u64), kernel, is_dependent: false }
                }
                Shape::LaunchWithConfig => {
                    let config = &*words.behind(0)?.0.cast::<LaunchConfig>();
                    let count = if config.attributes.is_null() { 0 } else { config.attribute_count as usize };
                    let mut attributes = (0..count).map(|index| config.attributes.add(index));
                    let is_dependent =
                        attributes.clone().any(|it| (*it).id == PROGRAMMATIC_SERIALIZATION && (*it).value[0] != 0);
                    let size = attributes.rfind(|attribute| (**attribute).id == CLUSTER_DIMENSION);
                    let cluster = size.and_then(|size| cluster([0, 1, 2].map(|axis| (*size).value[axis])));
                    let kernel =
                        KernelCall { cluster, ..KernelCall::new(handle(1), config.extent, handle(2), handle(3)) };
                    KernelLaunch { stream: self.stream(config.stream as u64), kernel, is_dependent }
                }
                _ => return None,
            })
        }
    }

    /// # Safety
    /// `parameters` is CUPTI's struct for this function.
    pub unsafe fn request(&self, parameters: *const u64) -> Option<Request> {
        let words = Words(parameters);
        // SAFETY: the shape says which fields the struct has, and the driver is about to read the
        // same memory through them.
        unsafe {
            let handle = |position| words.at(position) as Handle;
            let stream = |position| self.stream(words.at(position));
            Some(match self.shape {
                Shape::Replay => Request::Replay { graph: handle(0), stream: stream(1) },
                Shape::WaitForStream => Request::Wait(Awaited::Stream(stream(0))),
                Shape::WaitForEvent => Request::Wait(Awaited::Event(handle(0))),
                Shape::WaitForContext { is_named } => {
                    Request::Wait(Awaited::Context(if is_named { handle(0) } else { 0 }))
                }
                Shape::PollStream => Request::Poll(Awaited::Stream(stream(0))),
                Shape::PollEvent => Request::Poll(Awaited::Event(handle(0))),
                Shape::RecordEvent => Request::RecordEvent { event: handle(0), stream: stream(1) },
                Shape::EndContext(end) => Request::EndContext(end(words.at(0))),
                Shape::Free { stream: position } => {
                    Request::Free { address: words.at(0), stream: position.map(stream) }
                }
                Shape::Unmap => Request::Unmap { address: words.at(0), size: words.at(1) },
                Shape::DestroyArray => Request::DestroyArray(handle(0)),
                Shape::DestroyStream => Request::DestroyStream(handle(0)),
                Shape::DestroyEvent => Request::DestroyEvent(handle(0)),
                Shape::DestroyGraph => Request::DestroyGraph(handle(0)),
                Shape::Instantiate => {
                    let flags = match self.name {
                        "cuGraphInstantiateWithFlags" => words.at(2),
                        "cuGraphInstantiateWithParams" => words.behind(2).map_or(0, |parameters| parameters.at(0)),
                        _ => 0,
                    };
                    Request::Instantiate { source: handle(1), is_for_device: flags & FOR_DEVICE_LAUNCH != 0 }
                }
                Shape::BeginCapture => Request::BeginCapture(stream(0)),
                Shape::UpdateGraph => Request::UpdateGraph { graph: handle(0), source: handle(1) },
                Shape::SetCoreDumps => {
                    let is_on = CORE_DUMP_SWITCHES.contains(&words.half_at(0)) && *words.behind(1)?.0.cast::<u8>() != 0;
                    is_on.then_some(Request::EnableCoreDumps)?
                }
                _ => Request::Transfer(self.transfer(words)?),
            })
        }
    }

    unsafe fn transfer(&self, words: Words) -> Option<Transfer> {
        // SAFETY: as in `request`.
        unsafe {
            let transfer = |kind, stream: Option<usize>, source, destination, bytes| Transfer {
                kind,
                stream: self.stream(stream.map_or(0, |position| words.at(position))),
                source,
                destination,
                bytes,
                // Whether the other calls without a stream wait depends on the kind of memory.
                blocking: if stream.is_some() {
                    Some(false)
                } else {
                    matches!(kind, CommandKind::Read | CommandKind::Write).then_some(true)
                },
            };
            let side = |at| match at {
                At::Address(position) => Side::Address(words.at(position)),
                At::Array(position) => Side::Array(words.at(position) as Handle),
            };
            let onto_first = |kind, stream, bytes| transfer(kind, stream, Side::Unknown, side(At::Address(0)), bytes);
            let product =
                |factors: &[u64]| factors.iter().try_fold(1, |product: u64, factor| product.checked_mul(*factor));
            Some(match self.shape {
                Shape::Copy { kind, to, from, bytes, stream } => {
                    transfer(kind, stream, side(from), side(to), Some(words.at(bytes)))
                }
                Shape::Copy2D { stream } => {
                    let copy = words.behind(0)?;
                    let side = |x: usize| {
                        copy.side(x + 2, copy.at(x + 1).wrapping_mul(copy.at(x + 6)).wrapping_add(copy.at(x)))
                    };
                    let kind = direction(copy.half_at(2), copy.half_at(9));
                    transfer(kind, stream, side(0), side(7), product(&[copy.at(14), copy.at(15)]))
                }
                Shape::Copy3D { stream } => {
                    let copy = words.behind(0)?;
                    let row = |x: usize| copy.at(x + 2).wrapping_mul(copy.at(x + 10)).wrapping_add(copy.at(x + 1));
                    let side =
                        |x: usize| copy.side(x + 4, row(x).wrapping_mul(copy.at(x + 9)).wrapping_add(copy.at(x)));
                    let kind = direction(copy.half_at(4), copy.half_at(15));
                    transfer(kind, stream, side(0), side(11), product(&[copy.at(22), copy.at(23), copy.at(24)]))
                }
                Shape::CopyBatch { stream } => {
                    let sizes = words.behind(2)?;
                    let bytes = (0..words.at(3) as usize).try_fold(0, |sum: u64, copy| sum.checked_add(sizes.at(copy)));
                    transfer(CommandKind::Copy, Some(stream), Side::Unknown, Side::Unknown, bytes)
                }
                Shape::Fill { element_bytes, stream } => {
                    onto_first(CommandKind::Fill, stream, product(&[element_bytes, words.at(2)]))
                }
                Shape::Fill2D { element_bytes, stream } => {
                    onto_first(CommandKind::Fill, stream, product(&[element_bytes, words.at(3), words.at(4)]))
                }
                Shape::Prefetch { stream } => onto_first(CommandKind::Migrate, Some(stream), Some(words.at(1))),
                Shape::Opaque { kind, stream } => transfer(kind, Some(stream), Side::Unknown, Side::Unknown, None),
                _ => return None,
            })
        }
    }

    unsafe fn want_of_memory<'a>(&self, words: Words) -> Option<Effect<'a>> {
        // SAFETY: as in `request`.
        Some(Effect::OutOfMemory(unsafe {
            match self.shape {
                Shape::Allocate { .. } | Shape::AllocateUnmapped => Some(words.at(1)),
                Shape::AllocatePitched => words.at(2).checked_mul(words.at(3)),
                Shape::CreateArray => None,
                _ => return None,
            }
        }))
    }

    /// # Safety
    /// As for [`Self::request`], and the call has given `result`.
    pub unsafe fn effect<'a>(&self, parameters: *const u64, result: u32) -> Option<Effect<'a>> {
        if matches!(self.shape, Shape::EndCapture) {
            return CAPTURE_ENDINGS.contains(&result).then_some(Effect::CaptureEnded);
        } else if result != 0 {
            // SAFETY: the caller's promise.
            return (result == OUT_OF_MEMORY).then(|| unsafe { self.want_of_memory(Words(parameters)) })?;
        }
        let words = Words(parameters);
        // SAFETY: the shape says which fields the struct has, and the driver has just used them.
        unsafe {
            let handle = |position| words.at(position) as Handle;
            let output = |position| Some(words.behind(position)?.at(0));
            let allocated =
                |kind, address, size, ends_with_context| Effect::Allocated { kind, address, size, ends_with_context };
            let set_kernel = |kernel| Effect::KernelNodeSet { graph: handle(0), node: handle(1), kernel };
            let set_child = |source| Effect::ChildNodeSet { graph: handle(0), node: handle(1), source };
            let embedded =
                |original: u64, node: u64| Effect::GraphEmbedded { original: original as Handle, node: node as Handle };
            // `CUgraphNodeParams` has its type, and two words later the parameters of that type.
            let typed = |position| words.behind(position).map(|node| (node.half_at(0), node));
            Some(match self.shape {
                Shape::Allocate { kind, ends_with_context } => {
                    allocated(kind, output(0)?, Some(words.at(1)), ends_with_context)
                }
                Shape::Adopt { kind, ends_with_context } => {
                    allocated(kind, words.at(0), Some(words.at(1)), ends_with_context)
                }
                Shape::AllocatePitched => {
                    allocated(AllocationKind::Device, output(0)?, output(1)?.checked_mul(words.at(3)), true)
                }
                Shape::OpenShared => allocated(AllocationKind::Device, output(0)?, driver().size_at(output(0)?), true),
                Shape::CreateArray => Effect::ArrayCreated(output(0)? as Handle),
                Shape::Unload => Effect::CodeUnloaded,
                Shape::BeginCapture => Effect::CaptureBegan,
                Shape::RecordEvent => Effect::EventRecorded { event: handle(0), stream: self.stream(words.at(1)) },
                Shape::AwaitEvent => Effect::EventAwaited { stream: self.stream(words.at(0)), event: handle(1) },
                Shape::AddKernelNode => Effect::KernelNodeAdded(output(0)? as Handle),
                Shape::AddChildNode => embedded(words.at(4), output(0)?),
                Shape::AddNode { parameters } => match typed(parameters)? {
                    (KERNEL_NODE, _) => Effect::KernelNodeAdded(output(0)? as Handle),
                    (CHILD_GRAPH_NODE, node) => embedded(node.at(2), output(0)?),
                    _ => return None,
                },
                Shape::CloneGraph => Effect::GraphCloned { original: handle(1), copy: output(0)? as Handle },
                Shape::SetSourceNode => match typed(1)? {
                    (CHILD_GRAPH_NODE, node) => embedded(node.at(2), words.at(0)),
                    _ => return None,
                },
                Shape::Instantiate => Effect::Instantiated { graph: output(0)? as Handle, source: handle(1) },
                Shape::UpdateGraph => Effect::GraphUpdated { graph: handle(0), source: handle(1) },
                Shape::SetKernelNode { has_kernel_handle } => {
                    set_kernel(KernelNodeParameters::read(words.behind(2)?.0.cast(), has_kernel_handle))
                }
                Shape::SetChildNode => set_child(handle(2)),
                Shape::SetNode => match typed(2)? {
                    (KERNEL_NODE, node) => set_kernel(KernelNodeParameters::read(node.0.add(2).cast(), true)),
                    (CHILD_GRAPH_NODE, node) => set_child(node.at(2) as Handle),
                    _ => return None,
                },
                Shape::EnableNode => {
                    Effect::NodeEnabled { graph: handle(0), node: handle(1), is_enabled: words.half_at(2) != 0 }
                }
                _ => return None,
            })
        }
    }
}
