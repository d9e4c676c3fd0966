//! The bytes of records, in the host's byte order and unaligned.
//!
//! *Events* are written by each thread to chunks of its own, and may be dropped. One begins with
//! its size as a `u16` and its kind as a `u8`. *Definitions* form one stream per process, which
//! events refer to. One begins with its size as a `u32` and its kind as a `u8`.
//!
//! Within a version, records can grow in three ways, and a reader passes over what it does not know:
//! by a field in [`Details`], by a field at the end of a record that has no list there, and by a new
//! kind of record or argument. Anything else needs a new [`FORMAT_VERSION`], and with it a new name for
//! the recorder's C entry point. Every record of format 1 is one of format 2.

mod decode;
pub(crate) mod encode;
mod touched;

use bytemuck::{Pod, Zeroable};

pub use decode::*;
pub use touched::Touched;

use crate::config::ArgumentDetail;
use crate::details::Details;
use crate::vocabulary::*;

/// The version of the spool's layout and of the records in it.
pub const FORMAT_VERSION: u32 = 2;
pub const FORMATS_READ: std::ops::RangeInclusive<u32> = 1..=FORMAT_VERSION;
/// The size of a chunk, and so the most that an event can take.
pub const CHUNK_BYTES: usize = 32 << 10;
/// Longer names are cut.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// Only this much of an argument's value is searched for pointers.
pub const MAX_VALUE_BYTES: usize = 8 << 10;
/// Longer wait lists are cut.
pub const MAX_WAITS: usize = 2048;
/// Enough for any event of fixed size.
pub(crate) const UPDATE_SIZE: usize = 96;
/// The most kernel nodes of one graph that are counted.
pub const MAX_NODES: u32 = 1 << 20;

/// Set in a position in the definition stream while allocations are being dropped, when a pointer
/// could be tied to the wrong one.
pub const MEMORY_UNKNOWN: u64 = 1 << 63;

/// What the recorder knows of an event, and the hook need not.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Stamp {
    pub id: u64,
    pub now_ns: u64,
    pub definitions: u64,
    pub scope: Scope,
    pub thread_id: u32,
    pub detail: ArgumentDetail,
}

/// Kinds below this may be added, and a reader passes over them. Any other is a sign of damage.
const FIRST_INVALID_KIND: u8 = 64;

mod event_kind {
    pub const LAUNCH: u8 = 1;
    pub const COMMAND: u8 = 2;
    pub const END: u8 = 3;
    pub const RESIZE: u8 = 4;
    pub const SYNCHRONIZED: u8 = 5;
    pub const CALIBRATION: u8 = 6;
    pub const OPEN_RANGE: u8 = 7;
    pub const CLOSE_RANGE: u8 = 8;
    /// A node count, a graph and a flag, and then a whole command.
    pub const REPLAY: u8 = 9;
    pub const COLLECTIVE: u8 = 10;
    pub const HOST_SAMPLE: u8 = 11;
    pub const PASSED: u8 = 12;
    pub const STANDING: u8 = 13;
    pub const COUNTERS: u8 = 14;
}

mod definition_kind {
    pub const TEXT: u8 = 1;
    pub const KERNEL: u8 = 2;
    pub const DEVICE: u8 = 3;
    pub const QUEUE: u8 = 4;
    pub const ALLOCATION: u8 = 5;
    pub const FREE: u8 = 6;
    pub const ALLOCATION_LABEL: u8 = 7;
    pub const GAP: u8 = 8;
    pub const MEMORY_LOST: u8 = 9;
    /// Its nodes are written as launch events, with the node's id for the launch's.
    pub const GRAPH: u8 = 10;
    pub const RETIREMENT: u8 = 11;
    pub const KERNEL_SOURCE: u8 = 12;
    pub const MODULE: u8 = 13;
    pub const STACK: u8 = 14;
}

mod argument_kind {
    pub const UNKNOWN: u8 = 0;
    pub const SCALAR: u8 = 1;
    pub const STRUCT: u8 = 2;
    pub const UNTYPED: u8 = 3;
    pub const POINTER: u8 = 4;
    pub const BUFFER: u8 = 5;
    pub const DYNAMIC_BUFFER: u8 = 6;
    pub const IMAGE: u8 = 7;
    pub const LOCAL: u8 = 8;
    pub const SAMPLER: u8 = 9;
    /// A scalar whose value was not asked for.
    pub const WITHHELD: u8 = 10;
    pub const TIED_POINTER: u8 = 11;
    /// Each kind from here on is followed by its size, as a `u32`.
    pub const FIRST_SIZED: u8 = 12;
}

/// Stands for `None` in a number that may well be zero.
const ABSENT: u64 = u64::MAX;

/// Begins a launch or command. A [`Scope`] follows if `flags` says so, then the wait list.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct WorkHead {
    id: WorkId,
    queued_ns: u64,
    definitions: u64,
    thread_id: u32,
    queue: QueueId,
    waits: u16,
    flags: u8,
}

const HAS_SCOPE: u8 = 1;
const WAITS_CUT: u8 = 2;

/// What a launch is. Its offset, resources and details follow if `flags` says so, then its arguments.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct LaunchShape {
    kernel: KernelId,
    label: TextId,
    global: [u64; 3],
    local: [u32; 3],
    argument_count: u32,
    dimensions: u8,
    flags: u8,
}

const HAS_GLOBAL: u8 = 1;
const HAS_LOCAL: u8 = 2;
const HAS_OFFSET: u8 = 4;
const HAS_RESOURCES: u8 = 8;
const HAS_DETAILS: u8 = 16;

/// They follow their size, as a `u8`.
const DETAILS_SIZE: usize = 1 + size_of::<Details>();
const _: () = assert!(DETAILS_SIZE <= 256);

/// Registers, shared memory and the cluster's size, with `u32::MAX` where unknown.
type StoredResources = [u32; 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replay {
    pub graph: GraphId,
    pub node_count: u32,
    pub nodes_are_timed: bool,
}

/// What a thread was doing while its process made no GPU call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostSample {
    pub thread_id: u32,
    pub sampled_ns: u64,
    pub is_running: bool,
    pub stack: StackId,
}

/// How busy a device's tensor cores and its memory were.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Counters {
    pub tensor_percent: u8,
    pub memory_percent: u8,
}

/// A frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// `line` is 0 where unknown.
    Python { file: TextId, function: TextId, line: u32 },
    /// The address is within the call, and in the module's own terms.
    Native { module: u32, address: u64 },
}

/// An executable or a library.
#[derive(Clone, Copy, Debug)]
pub struct Module<'a> {
    pub path: &'a str,
    /// Empty if it has none.
    pub build_id: &'a [u8],
    pub inode: u64,
}

/// Writes one event into the bytes that were reserved for it.
pub(crate) struct Cursor<'a> {
    bytes: &'a mut [u8],
    used: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, used: size_of::<u16>() }
    }

    /// Fills in the event's size, and gives it.
    #[inline]
    pub fn finish(self) -> usize {
        self.bytes[..2].copy_from_slice(&(self.used as u16).to_ne_bytes());
        self.used
    }

    #[inline]
    fn room(&self) -> usize {
        self.bytes.len() - self.used
    }

    #[inline]
    fn put(&mut self, value: impl Pod) {
        self.put_bytes(bytemuck::bytes_of(&value));
    }

    #[inline]
    fn put_bytes(&mut self, value: &[u8]) {
        if let Some(target) = self.take(value.len()) {
            target.copy_from_slice(value);
        }
    }

    /// The next bytes, if there is room.
    #[inline]
    fn take(&mut self, length: usize) -> Option<&mut [u8]> {
        let place = self.bytes.get_mut(self.used..self.used + length)?;
        self.used += length;
        Some(place)
    }
}

#[cfg(test)]
mod tests;
