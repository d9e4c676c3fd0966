//! What a hook can say about a program, whatever its API.

use bytemuck::{Pod, Zeroable};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($width:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(pub $width);

        impl $name {
            /// Stands for an unknown one, and becomes null in the tables.
            pub const NONE: Self = Self(0);
        }
    )*};
}

ids! {
    /// A launch or a command.
    WorkId(u64);
    /// A buffer, image or range of addresses, from its creation to its release.
    AllocationId(u64);
    /// A named interval that the program opened.
    RangeId(u64);
    /// A kernel's name and parameters.
    KernelId(u32);
    QueueId(u32);
    /// One version of a graph's kernel nodes.
    GraphId(u32);
    ContextId(u32);
    DeviceId(u32);
    /// A string that was written to the spool once.
    TextId(u32);
    /// A thread's Python and native frames.
    StackId(u32);
}

/// Declares a one-byte enum whose names are the ones that the tables show.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident = $code:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $name { $($(#[$note])* $variant = $code,)* }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            pub fn from_code(code: u8) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

named! {
    Api {
        Wgpu = 1 "wgpu",
        Vulkan = 2 "vulkan",
        OpenCl = 3 "opencl",
        Sycl = 4 "sycl",
        LevelZero = 5 "level_zero",
        Cuda = 6 "cuda",
        Hip = 7 "hip",
        OpenMp = 8 "openmp",
        /// A runtime that reports its own launches through the C API.
        Custom = 9 "custom",
    }
}

named! {
    CommandKind {
        Read = 1 "read",
        Write = 2 "write",
        Copy = 3 "copy",
        Fill = 4 "fill",
        Map = 5 "map",
        Unmap = 6 "unmap",
        Marker = 7 "marker",
        Barrier = 8 "barrier",
        /// The host waits for a queue or for events.
        Wait = 9 "wait",
        Migrate = 10 "migrate",
        /// An event that the program itself completes.
        UserEvent = 11 "user_event",
        HostTask = 12 "host_task",
        Graph = 13 "graph",
        Free = 14 "free",
        Other = 15 "other",
    }
}

named! {
    AllocationKind {
        Buffer = 1 "buffer",
        Image = 2 "image",
        Svm = 3 "svm",
        Device = 4 "device",
        Host = 5 "host",
        /// Memory that migrates between host and device.
        Shared = 6 "shared",
        Pipe = 7 "pipe",
    }
}

named! {
    /// The type of a scalar, or of each element of a vector.
    ScalarType {
        I8 = 1 "i8",
        U8 = 2 "u8",
        I16 = 3 "i16",
        U16 = 4 "u16",
        I32 = 5 "i32",
        U32 = 6 "u32",
        I64 = 7 "i64",
        U64 = 8 "u64",
        F16 = 9 "f16",
        F32 = 10 "f32",
        F64 = 11 "f64",
    }
}

named! {
    /// How a piece of work was timed, or why it was not.
    TimingSource {
        Device = 1 "device",
        /// The times are those of the whole pass that the launch was in.
        Pass = 2 "pass",
        Unsupported = 3 "unsupported",
        /// The hook chose not to time it.
        Skipped = 4 "skipped",
        Lost = 5 "lost",
        /// It ran on the host, as a wait does.
        Host = 6 "host",
    }
}

named! {
    /// What keeps further groups of a kernel off a compute unit.
    OccupancyLimit {
        Registers = 1 "registers",
        SharedMemory = 2 "shared_memory",
        /// The groups are so small that the unit holds as many as it can.
        GroupCount = 3 "group_count",
        /// One more group would be more warps than the unit holds.
        GroupSize = 4 "group_size",
    }
}

/// A W3C trace context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct TraceContext {
    /// All zero where there is no context.
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    /// The `traceparent` flags; bit 0 is "sampled".
    pub flags: u32,
}

/// On whose behalf work is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Scope {
    /// The innermost open range.
    pub range: RangeId,
    /// The outermost, which is the root of a trace if there is no context.
    pub root_range: RangeId,
    /// The innermost context that the program set.
    pub context: TraceContext,
    /// Non-zero if `range` was opened inside `context`, and so is the nearer parent.
    pub range_is_parent: u32,
    /// The `traceparent`s of further requests that the work serves, separated by commas.
    pub links: TextId,
    /// The route or the name of the request that `context` is part of.
    pub request: TextId,
}

impl Scope {
    /// This scope, inside `context`.
    pub fn with_context(self, context: TraceContext) -> Self {
        Self { context, range_is_parent: 0, ..self }
    }

    /// This scope, inside `range`.
    pub fn with_range(self, range: RangeId) -> Self {
        let root_range = if self.range == RangeId::NONE { range } else { self.root_range };
        Self { range, root_range, range_is_parent: 1, ..self }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Device<'a> {
    pub name: Option<&'a str>,
    pub vendor: Option<&'a str>,
    pub driver: Option<&'a str>,
    pub uuid: Option<[u8; 16]>,
    /// As `domain:bus:device.function`.
    pub pci_address: Option<&'a str>,
    pub compute_units: Option<u32>,
    pub memory_bytes: Option<u64>,
    /// The work-items of a warp, wave front or subgroup; of the smallest, where it has several sizes.
    pub subgroup_size: Option<u32>,
}

/// A device's vendor, by the id that Vulkan gives it.
pub fn vendor_name(id: u32) -> Option<String> {
    Some(match id {
        0 => return None,
        0x1002 => "AMD".into(),
        0x10de => "NVIDIA".into(),
        0x8086 => "Intel".into(),
        0x10005 => "Mesa".into(),
        other => format!("{other:#06x}"),
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Queue<'a> {
    pub api: Api,
    pub device: DeviceId,
    pub context: ContextId,
    pub in_order: Option<bool>,
    pub label: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Kernel<'a> {
    pub api: Api,
    /// The API beneath `api`, where the hook knows it.
    pub backend: Option<Api>,
    /// May be mangled; the shipper makes it readable.
    pub name: &'a str,
    /// A second name that the program gave it, such as a pipeline's label.
    pub label: Option<&'a str>,
    /// By position. May be shorter than a launch's arguments, or empty.
    pub parameters: &'a [Parameter<'a>],
}

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Parameter<'a> {
    pub name: Option<&'a str>,
    /// The type as the kernel's source spells it.
    pub type_name: Option<&'a str>,
    /// How to read a value's bytes: the element type and count (3 for a padded `float3`).
    pub scalar: Option<(ScalarType, u8)>,
    pub group: Option<u32>,
    pub binding: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Allocation<'a> {
    pub kind: AllocationKind,
    pub size: Option<u64>,
    /// Its first address, where pointers can point into it. The shipper ties them to it.
    pub address: Option<u64>,
    pub device: DeviceId,
    pub label: Option<&'a str>,
}

/// Sizes in work-items. `x` varies fastest, and unused dimensions are 1 (0 for the offset).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Geometry {
    /// 0 where unknown.
    pub dimensions: u8,
    /// `None` until [`resize`](crate::resize) gives it, for an indirect launch.
    pub global: Option<[u64; 3]>,
    /// `None` where the driver chooses.
    pub local: Option<[u32; 3]>,
    pub offset: [u64; 3],
}

impl Geometry {
    /// For an API that always takes three sizes, and so has no number of dimensions.
    #[inline]
    pub fn from_sizes(global: [u64; 3], local: [u32; 3], offset: [u64; 3]) -> Self {
        Self { dimensions: dimensions_in_use(global, offset), global: Some(global), local: Some(local), offset }
    }
}

/// The axes up to the last that has a size other than 1, or an offset.
#[inline]
pub fn dimensions_in_use(global: [u64; 3], offset: [u64; 3]) -> u8 {
    (1..3).rfind(|&axis| global[axis] != 1 || offset[axis] != 0).map_or(1, |last| last as u8 + 1)
}

/// The size of so many groups.
#[inline]
pub fn work_items(groups: [u32; 3], local: [u32; 3]) -> [u64; 3] {
    std::array::from_fn(|axis| u64::from(groups[axis]) * u64::from(local[axis]))
}

/// One argument of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// Never set, or unreadable.
    Unknown,
    /// A scalar or vector.
    Scalar(&'a [u8]),
    /// A struct passed by value. Its size and the pointers found in it are kept.
    Struct(&'a [u8]),
    /// Bytes whose type the API does not tell: a pointer if they point into an allocation, else
    /// a scalar up to 8 bytes, else a struct.
    Untyped(&'a [u8]),
    /// An address, which the shipper ties to its allocation.
    Pointer(u64),
    /// An address that the hook itself has tied to its allocation, or to none.
    TiedPointer {
        address: u64,
        allocation: AllocationId,
        offset: u64,
    },
    /// A range of a buffer that the hook itself has tied to its allocation.
    Buffer {
        allocation: AllocationId,
        offset: u64,
        size: Option<u64>,
    },
    /// A buffer bound with a dynamic offset, which `offset` already includes.
    DynamicBuffer {
        allocation: AllocationId,
        offset: u64,
        size: Option<u64>,
        dynamic_offset: u32,
    },
    Image {
        allocation: AllocationId,
        size: Option<u64>,
    },
    /// Bytes of memory local to each group.
    Local(u64),
    Sampler,
}

#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub kernel: KernelId,
    pub queue: QueueId,
    pub geometry: Geometry,
    pub waits_for: &'a [WorkId],
    /// `None` for the calling thread's.
    pub scope: Option<Scope>,
    /// Such as the label of the pass it is in.
    pub label: TextId,
    pub resources: Option<Resources>,
}

impl Launch<'_> {
    /// A launch of which nothing more is known.
    #[inline]
    pub fn new(kernel: KernelId, queue: QueueId, geometry: Geometry) -> Self {
        Self { kernel, queue, geometry, waits_for: &[], scope: None, label: TextId::NONE, resources: None }
    }
}

/// What a launch takes of the device, beside its geometry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// For each work-item.
    pub registers: Option<u32>,
    /// For each group: static and dynamic together.
    pub shared_memory_bytes: Option<u32>,
    /// Groups in a cluster.
    pub cluster: Option<[u32; 3]>,
}

/// A kernel in a graph.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    /// The same in every version of the graph. Not 0, and below 2^53.
    pub id: u64,
    pub kernel: KernelId,
    pub geometry: Geometry,
    pub resources: Option<Resources>,
    pub arguments: &'a [Argument<'a>],
}

/// One end of a transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// Plain host memory, or no place at all.
    #[default]
    None,
    Allocation {
        allocation: AllocationId,
        offset: Option<u64>,
    },
    /// An address, which the shipper ties to its allocation.
    Pointer(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub api: Api,
    pub kind: CommandKind,
    /// The API call, or the API's own name for the command's type.
    pub name: TextId,
    pub queue: QueueId,
    pub bytes: Option<u64>,
    pub blocking: Option<bool>,
    pub source: Place,
    pub destination: Place,
    pub waits_for: &'a [WorkId],
    /// `None` for the calling thread's.
    pub scope: Option<Scope>,
}

impl Command<'_> {
    /// A command of which nothing more is known.
    pub fn new(api: Api, kind: CommandKind, queue: QueueId) -> Self {
        Self {
            api,
            kind,
            name: TextId::NONE,
            queue,
            bytes: None,
            blocking: None,
            source: Place::None,
            destination: Place::None,
            waits_for: &[],
            scope: None,
        }
    }
}

/// The five times in nanoseconds, just as the driver gave them; 0 where it gave none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Times {
    pub queued: u64,
    pub submitted: u64,
    pub started: u64,
    pub ended: u64,
    pub completed: u64,
}

/// The clock that [`Times`] were read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// That of [`now_ns`](crate::now_ns).
    Host,
    /// That of the device of the work's queue. The shipper maps it to wall time.
    Device,
}

/// How a launch or command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub source: TimingSource,
    pub clock: Clock,
    pub times: Times,
    /// The error's name, if it failed or was refused.
    pub error: Option<TextId>,
}

impl Ending {
    /// It completed, at these times on the device's clock.
    pub fn timed(times: Times) -> Self {
        Self { source: TimingSource::Device, clock: Clock::Device, times, error: None }
    }

    /// It completed, and `reason` says why it has no times.
    pub fn untimed(reason: TimingSource) -> Self {
        Self { source: reason, ..Self::timed(Times::default()) }
    }

    /// It completed, and sampled timing chose not to time it. The timed work of its kind stands for it.
    pub fn left_out() -> Self {
        Self { clock: Clock::Host, ..Self::untimed(TimingSource::Skipped) }
    }

    /// It ran on the host from `started_ns` until now.
    pub fn on_host(started_ns: u64) -> Self {
        let times = Times { started: started_ns, ended: crate::now_ns(), ..Times::default() };
        Self { source: TimingSource::Host, clock: Clock::Host, times, error: None }
    }

    /// The driver refused it, or it failed on the device.
    pub fn failed(error: TextId) -> Self {
        Self { error: Some(error), ..Self::untimed(TimingSource::Skipped) }
    }
}

/// The queues that a synchronisation has drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drained {
    Queue(QueueId),
    Context(ContextId),
}

/// What is known of work that has had no [`Ending`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The device may have been running it when it faulted, or when it stood still.
    UnderWay,
    /// It is complete, and its times may yet come.
    Over,
}

impl WorkId {
    pub(crate) const SKIPPED: u64 = 1 << 62;

    /// Whether it was left out because recording is paused or sampled. It is still unique, and a
    /// hook need not time it.
    #[inline]
    pub fn is_skipped(self) -> bool {
        self.0 & Self::SKIPPED != 0
    }

    #[doc(hidden)]
    #[inline]
    pub fn has_row(self) -> bool {
        self != Self::NONE && !self.is_skipped()
    }
}

/// One rank's part in an exchange between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    /// The same on every rank.
    pub communicator: u64,
    /// Counts the communicator's collectives from 1. A send or a receive has none.
    pub sequence: Option<u64>,
    pub operation: TextId,
    pub bytes: Option<u64>,
    pub rank: u32,
    pub ranks: u32,
}
