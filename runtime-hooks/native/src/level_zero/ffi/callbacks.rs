//! What happens before and after each traced call. A place is a parameter's position in the call.

use std::ffi::{CStr, c_char, c_void};

use launchtrace_recorder::{self as recorder, *};

use super::super::lists::{Slot, What};
use super::super::trace::{Started, Trace, failure, trace};
use super::DRIVER;
use super::driver::{Description, Driver, POOL_HOST_VISIBLE, POOL_KERNEL_TIMESTAMP};
use crate::guard::contain;
use crate::stack;
use crate::texts::text;

const NOT_READY: u32 = 1;

#[derive(Clone, Copy)]
enum Call {
    CreateQueue,
    CreateList {
        is_immediate: bool,
    },
    ResetList {
        is_destroyed: bool,
    },
    Execute,
    Launch {
        is_indirect: bool,
    },
    /// A launch whose parameters are not read here.
    UnknownLaunch,
    /// The places of its signal event, and of its size in bytes.
    Command(CommandKind, usize, Option<usize>),
    CreateKernel,
    DestroyKernel,
    SetArgument,
    SetGroupSize,
    SetOffset,
    /// The places of the size and of the address.
    Allocate(AllocationKind, usize, usize),
    /// The place of the address.
    Free(usize),
    CreatePool,
    CreateEvent,
    ResetEvent,
    DestroyEvent,
    QueryEvent,
    QueryFence,
    DestroyContext,
    Wait {
        is_for_event: bool,
    },
}

/// Each call's parameters are a struct of pointers to them.
#[repr(transparent)]
pub struct Parameters(*const *mut c_void);

pub type Callback = extern "C" fn(Parameters, u32, *mut c_void, &mut Option<Box<Kept>>);

/// What is kept from before a call until after it.
pub enum Kept {
    Started(Started),
    Wait(WorkId, u64),
    Pool(Description<2>),
}

macro_rules! calls {
    ($($name:ident => $call:expr,)*) => {
        /// Each call's name, its prologue and its epilogue.
        pub fn all() -> Vec<(&'static str, [Callback; 2])> {
            vec![$((stringify!($name), {
                extern "C" fn prologue(parameters: Parameters, _: u32, _: *mut c_void, kept: &mut Option<Box<Kept>>) {
                    let made = with_trace(|trace, driver| before(concat!("ze", stringify!($name)), $call, &parameters, trace, driver));
                    keep(made.flatten(), &parameters, kept);
                }
                extern "C" fn epilogue(parameters: Parameters, result: u32, _: *mut c_void, kept: &mut Option<Box<Kept>>) {
                    with_trace(|trace, driver| after($call, &parameters, result, kept.take().map(|kept| *kept), trace, driver));
                }
                [prologue, epilogue]
            })),*]
        }
    };
}

calls! {
    CommandQueueCreate => Call::CreateQueue,
    CommandListCreate => Call::CreateList { is_immediate: false },
    CommandListCreateImmediate => Call::CreateList { is_immediate: true },
    CommandListReset => Call::ResetList { is_destroyed: false },
    CommandListDestroy => Call::ResetList { is_destroyed: true },
    CommandQueueExecuteCommandLists => Call::Execute,
    CommandListAppendLaunchKernel => Call::Launch { is_indirect: false },
    CommandListAppendLaunchCooperativeKernel => Call::Launch { is_indirect: false },
    CommandListAppendLaunchKernelIndirect => Call::Launch { is_indirect: true },
    CommandListAppendLaunchMultipleKernelsIndirect => Call::UnknownLaunch,
    CommandListAppendLaunchKernelWithParameters => Call::UnknownLaunch,
    CommandListAppendLaunchKernelWithArguments => Call::UnknownLaunch,
    CommandListImmediateAppendCommandListsExp => Call::UnknownLaunch,
    CommandListAppendMemoryCopy => Call::Command(CommandKind::Copy, 4, Some(3)),
    CommandListAppendMemoryFill => Call::Command(CommandKind::Fill, 5, Some(4)),
    CommandListAppendBarrier => Call::Command(CommandKind::Barrier, 1, None),
    KernelCreate => Call::CreateKernel,
    KernelDestroy => Call::DestroyKernel,
    KernelSetArgumentValue => Call::SetArgument,
    KernelSetGroupSize => Call::SetGroupSize,
    KernelSetGlobalOffsetExp => Call::SetOffset,
    MemAllocDevice => Call::Allocate(AllocationKind::Device, 2, 5),
    MemAllocShared => Call::Allocate(AllocationKind::Shared, 3, 6),
    MemAllocHost => Call::Allocate(AllocationKind::Host, 2, 4),
    MemFree => Call::Free(1),
    MemFreeExt => Call::Free(2),
    EventPoolCreate => Call::CreatePool,
    EventCreate => Call::CreateEvent,
    EventHostReset => Call::ResetEvent,
    EventDestroy => Call::DestroyEvent,
    EventQueryStatus => Call::QueryEvent,
    FenceQueryStatus => Call::QueryFence,
    ContextDestroy => Call::DestroyContext,
    EventHostSynchronize => Call::Wait { is_for_event: true },
    FenceHostSynchronize => Call::Wait { is_for_event: false },
    CommandQueueSynchronize => Call::Wait { is_for_event: false },
    CommandListHostSynchronize => Call::Wait { is_for_event: false },
}

/// A changed description of a pool must outlive the prologue, so the call is pointed at the kept one.
fn keep(made: Option<Kept>, parameters: &Parameters, kept: &mut Option<Box<Kept>>) {
    // The word may hold anything before a prologue.
    std::mem::forget(std::mem::replace(kept, made.map(Box::new)));
    if let Some(Kept::Pool(description)) = kept.as_deref() {
        *parameters.at::<*const Description<2>>(1) = description;
    }
}

fn with_trace<T>(work: impl FnOnce(&mut Trace, &Driver) -> T) -> Option<T> {
    contain(|| DRIVER.get().map(|driver| work(&mut trace(), driver))).flatten()
}

impl Parameters {
    /// A prologue may change a parameter through it.
    #[allow(clippy::mut_from_ref)]
    fn at<T>(&self, place: usize) -> &mut T {
        // SAFETY: the call has a parameter of this type there, which only this thread uses.
        unsafe { &mut *(*self.0.add(place)).cast() }
    }

    fn word(&self, place: usize) -> usize {
        *self.at(place)
    }

    fn array<T>(&self, place: usize, count: usize) -> &[T] {
        // SAFETY: the parameter is null, or points to `count` values for the length of the call.
        if self.word(place) == 0 { &[] } else { unsafe { std::slice::from_raw_parts(*self.at(place), count) } }
    }

    /// The array that follows a count.
    fn handles(&self, count_place: usize) -> &[usize] {
        self.array(count_place + 1, *self.at::<u32>(count_place) as usize)
    }

    /// What the call wrote through a parameter.
    fn made(&self, place: usize) -> usize {
        self.array(place, 1).first().copied().unwrap_or(0)
    }
}

fn before(name: &'static str, call: Call, parameters: &Parameters, trace: &mut Trace, driver: &Driver) -> Option<Kept> {
    let first = parameters.word(0);
    let append = |trace: &mut Trace, what, event: usize| {
        Some(Kept::Started(trace.append(driver, first, what, parameters.at(event), parameters.handles(event + 1))))
    };
    match call {
        Call::Launch { is_indirect } => {
            let what = stack::claim_launch().map(What::Upper).unwrap_or_else(|| {
                let groups = (!is_indirect).then(|| parameters.array(2, 3).try_into().ok()).flatten();
                What::Launch(trace.kernel(parameters.word(1)), groups)
            });
            return append(trace, what, 3);
        }
        Call::Command(kind, event, bytes) => {
            let what = stack::claim_command(kind).map(What::Upper).unwrap_or_else(|| {
                let pointer = |place, has_it: bool| {
                    if has_it { Place::Pointer(parameters.word(place) as u64) } else { Place::None }
                };
                What::Command(
                    name,
                    Command {
                        bytes: bytes.map(|place| parameters.word(place) as u64),
                        destination: pointer(1, bytes.is_some()),
                        source: pointer(2, kind == CommandKind::Copy),
                        ..Command::new(Api::LevelZero, kind, QueueId::NONE)
                    },
                )
            });
            return append(trace, what, event);
        }
        Call::Execute => return Some(Kept::Started(trace.execute(driver, first, parameters.handles(1)))),
        // A wait with no time to wait is a poll.
        Call::Wait { is_for_event } if *parameters.at::<u64>(1) != 0 => {
            let waits_for = Vec::from_iter(trace.events.signals.get(&first).copied().filter(|_| is_for_event));
            let wait = Command::new(Api::LevelZero, CommandKind::Wait, trace.queue(first));
            let work =
                stack::command(&Command { name: text(name), blocking: Some(true), waits_for: &waits_for, ..wait });
            return Some(Kept::Wait(work, recorder::now_ns()));
        }
        Call::CreatePool => {
            // A pool that is shared between processes, or extended, may not allow timestamps.
            let is_plain = |pool: &&Description<2>| {
                pool.next == 0 && pool.fields[0] & !(POOL_HOST_VISIBLE | POOL_KERNEL_TIMESTAMP) == 0
            };
            let mut pool = *parameters.array::<Description<2>>(1, 1).first().filter(is_plain)?;
            pool.fields[0] |= POOL_HOST_VISIBLE | POOL_KERNEL_TIMESTAMP;
            return Some(Kept::Pool(pool));
        }
        Call::UnknownLaunch if !stack::is_inside() => trace.note_unknown_launch(),
        Call::ResetList { is_destroyed } => trace.reset_list(driver, first, is_destroyed),
        Call::DestroyKernel => _ = trace.kernels.remove(&first),
        Call::Free(place) => recorder::free_address(parameters.word(place) as u64),
        Call::ResetEvent => _ = trace.events.settle(driver, first),
        Call::DestroyEvent => trace.events.forget(driver, first),
        Call::DestroyContext => trace.events.destroy_own(driver, first),
        _ => {}
    }
    None
}

fn after(call: Call, parameters: &Parameters, result: u32, kept: Option<Kept>, trace: &mut Trace, driver: &Driver) {
    let first = parameters.word(0);
    let is_timed_pool = matches!(kept, Some(Kept::Pool(_)));
    let wait_began_ns = if let Some(Kept::Wait(_, began_ns)) = kept { Some(began_ns) } else { None };
    match kept {
        Some(Kept::Started(started)) if started.is_empty() && result != 0 && !matches!(call, Call::Execute) => {
            trace.retract(driver, first)
        }
        Some(Kept::Started(started)) => trace.returned(driver, started, result),
        Some(Kept::Wait(work, began_ns)) if result <= NOT_READY => recorder::end(work, &Ending::on_host(began_ns)),
        Some(Kept::Wait(work, _)) => recorder::end(work, &failure(result)),
        _ => {}
    }
    let sizes = || [1, 2, 3].map(|place| *parameters.at::<u32>(place));
    match (call, trace.kernels.get_mut(&first)) {
        _ if result != 0 => {}
        (Call::SetGroupSize, Some(kernel)) => kernel.group_size = Some(sizes()),
        (Call::SetOffset, Some(kernel)) => kernel.offset = sizes(),
        (Call::SetArgument, Some(kernel)) => {
            let (index, size) = (*parameters.at::<u32>(1) as usize, parameters.word(2));
            kernel.arguments.resize(kernel.arguments.len().max(index + 1), Slot::default());
            kernel.arguments[index] = Slot(size, (parameters.word(3) != 0).then(|| parameters.array(3, size).into()));
        }
        (Call::CreateKernel, _) => {
            // SAFETY: the description's fourth word is the kernel's name, which the driver has just read.
            let name = unsafe { CStr::from_ptr(parameters.array::<*const c_char>(1, 4)[3]) };
            trace.create_kernel(parameters.made(2), &name.to_string_lossy());
        }
        (Call::CreateQueue, _) => trace.create_queue(driver, parameters.made(3), first, parameters.word(1)),
        (Call::CreateList { is_immediate }, _) => {
            trace.create_list(driver, parameters.made(3), [first, parameters.word(1)], is_immediate)
        }
        (Call::Allocate(kind, size, address), _) => {
            let (size, address) = (Some(parameters.word(size) as u64), Some(parameters.made(address) as u64));
            stack::allocate(&Allocation { kind, size, address, device: DeviceId::NONE, label: None });
        }
        (Call::CreatePool, _) if is_timed_pool => _ = trace.events.timed.insert(parameters.made(4)),
        (Call::CreatePool, _) => _ = trace.events.timed.remove(&parameters.made(4)),
        (Call::CreateEvent, _) if trace.events.timed.contains(&first) => {
            _ = trace.events.timed.insert(parameters.made(2))
        }
        (Call::QueryEvent, _) => trace.events.read_one(driver, first),
        (Call::Wait { .. } | Call::QueryFence, _) => {
            trace.events.read_all(driver);
            if let Some(began_ns) = wait_began_ns.filter(|_| trace.queue(first) != QueueId::NONE) {
                recorder::synchronized(Drained::Queue(trace.queue(first)), began_ns);
            }
        }
        _ => {}
    }
}
