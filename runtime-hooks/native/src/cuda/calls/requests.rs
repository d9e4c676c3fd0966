//! The driver calls that the hook follows, free of the driver's types.

use launchtrace_recorder::{AllocationKind, CommandKind};

use crate::cuda::driver::{Handle, KernelCall};

/// The driver's result for an allocation that there is no room for.
pub const OUT_OF_MEMORY: u32 = 2;
pub const LEGACY_STREAM: Handle = 1;
pub const PER_THREAD_STREAM: Handle = 2;

/// What is known of every call.
#[derive(Clone, Copy)]
pub struct Site {
    pub name: &'static str,
    /// The calling thread's context; 0 if it has none.
    pub context: Handle,
    /// A context's device, by whichever question the mechanism may ask here.
    pub device_of: fn(Handle) -> Option<u32>,
    /// Whether the mechanism would time each kernel of a graph that the call replays.
    pub times_nodes: bool,
    pub timing: Timing,
}

/// Whether the mechanism times a call's work. If not, the stream's marks have to end it.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Timed,
    /// By sampled timing.
    LeftOut,
    Never,
}

#[derive(Clone, Copy)]
pub enum Side {
    Unknown,
    Address(u64),
    Array(Handle),
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub kind: CommandKind,
    pub stream: Handle,
    pub source: Side,
    pub destination: Side,
    pub bytes: Option<u64>,
    pub blocking: Option<bool>,
}

impl Transfer {
    /// Whether its call returns only once the stream has carried it out.
    pub fn waits_for_stream(&self) -> bool {
        self.kind == CommandKind::Read && self.blocking == Some(true) && self.bytes != Some(0)
    }
}

#[derive(Clone, Copy)]
pub enum Awaited {
    Stream(Handle),
    Context(Handle),
    Event(Handle),
}

/// A call that ends a context, or may.
#[derive(Clone, Copy)]
pub enum ContextEnd {
    Destroy(Handle),
    DestroyGreen(Handle),
    Detach,
    Reset { device: u32 },
    Release { device: u32 },
}

/// Nearly every call is one of these, so they have a short way of their own through each layer.
pub struct KernelLaunch<'a> {
    pub stream: Handle,
    pub kernel: KernelCall<'a>,
    /// Whether it may begin before the launch ahead of it has ended.
    pub is_dependent: bool,
}

/// Any other call that is recorded before the driver has it.
pub enum Request {
    Replay {
        stream: Handle,
        graph: Handle,
    },
    Transfer(Transfer),
    Wait(Awaited),
    /// `stream` orders the release, if there is one.
    Free {
        address: u64,
        stream: Option<Handle>,
    },
    Unmap {
        address: u64,
        size: u64,
    },
    DestroyArray(Handle),
    DestroyStream(Handle),
    DestroyEvent(Handle),
    DestroyGraph(Handle),
    /// This and the rest leave no record, and matter only to a mechanism or to the marks of progress.
    Instantiate {
        source: Handle,
        is_for_device: bool,
    },
    UpdateGraph {
        graph: Handle,
        source: Handle,
    },
    BeginCapture(Handle),
    EnableCoreDumps,
    Poll(Awaited),
    RecordEvent {
        event: Handle,
        stream: Handle,
    },
    EndContext(ContextEnd),
}

/// A call that is recorded once it has taken effect.
pub enum Effect<'a> {
    /// Memory from a pool or a mapping outlives the context that made it.
    Allocated {
        kind: AllocationKind,
        address: u64,
        size: Option<u64>,
        ends_with_context: bool,
    },
    /// An allocation of so many bytes has failed.
    OutOfMemory(Option<u64>),
    ArrayCreated(Handle),
    CodeUnloaded,
    CaptureBegan,
    CaptureEnded,
    EventRecorded {
        event: Handle,
        stream: Handle,
    },
    EventAwaited {
        event: Handle,
        stream: Handle,
    },
    KernelNodeAdded(Handle),
    GraphCloned {
        original: Handle,
        copy: Handle,
    },
    /// A child-graph node of a source graph has got a copy of `original`.
    GraphEmbedded {
        original: Handle,
        node: Handle,
    },
    Instantiated {
        graph: Handle,
        source: Handle,
    },
    GraphUpdated {
        graph: Handle,
        source: Handle,
    },
    KernelNodeSet {
        graph: Handle,
        node: Handle,
        kernel: KernelCall<'a>,
    },
    ChildNodeSet {
        graph: Handle,
        node: Handle,
        source: Handle,
    },
    NodeEnabled {
        graph: Handle,
        node: Handle,
        is_enabled: bool,
    },
}
