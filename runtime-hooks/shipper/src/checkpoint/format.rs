//! Checkpoint format 2. After its first line come frames: a length and a CRC-32, each a little-endian
//! `u32`, and then a [`Frame`] in protobuf. The frames up to the last that has a [`Commit`] count.
//!
//! Fields may be added under new tags. A reader passes over those that it does not know.

use launchtrace_proto::v1;
use prost::{Message, Oneof};

#[derive(Message)]
pub struct Frame {
    /// Each takes the place of any with its id.
    #[prost(message, repeated, tag = "1")]
    pub names: Vec<Name>,
    #[prost(message, repeated, tag = "2")]
    pub allocations: Vec<Allocation>,
    #[prost(uint32, repeated, tag = "3")]
    pub removed_names: Vec<u32>,
    #[prost(uint64, repeated, tag = "4")]
    pub removed_allocations: Vec<u64>,
    #[prost(message, optional, tag = "5")]
    pub commit: Option<Commit>,
}

/// All that changes with every pass.
#[derive(Message)]
pub struct Commit {
    /// The number of the last pass, and of its batch.
    #[prost(uint64, tag = "1")]
    pub sequence: u64,
    /// An encoded batch. It has no process if there is nothing to send.
    #[prost(bytes, tag = "2")]
    pub batch: Vec<u8>,
    /// The spool's cursors after the pass, as the spool itself writes them.
    #[prost(bytes, tag = "3")]
    pub advance: Vec<u8>,
    /// Each batch repeats them.
    #[prost(message, repeated, tag = "4")]
    pub devices: Vec<v1::Device>,
    /// Paused launches and commands, then sampled ones.
    #[prost(uint64, repeated, tag = "5")]
    pub reported_skips: Vec<u64>,
    #[prost(message, required, tag = "6")]
    pub pending: Pending,
}

/// What the joiner still waits for. Times are on the process's monotonic clock.
#[derive(Message)]
pub struct Pending {
    /// An encoded batch.
    #[prost(bytes, tag = "1")]
    pub open_rows: Vec<u8>,
    /// The ids of those that were sent open.
    #[prost(uint64, repeated, tag = "2")]
    pub sent: Vec<u64>,
    #[prost(btree_map = "uint64, uint64", tag = "3")]
    pub proved_ns: std::collections::BTreeMap<u64, u64>,
    #[prost(uint64, optional, tag = "4")]
    pub next_due_ns: Option<u64>,
    #[prost(message, repeated, tag = "5")]
    pub early: Vec<Early>,
    /// For each device, host time less device time, as a little-endian `i128`.
    #[prost(btree_map = "uint64, bytes", tag = "6")]
    pub clock_offsets: std::collections::BTreeMap<u64, Vec<u8>>,
    /// Names that are retired, though events that use them may yet come.
    #[prost(uint32, repeated, tag = "7")]
    pub retired: Vec<u32>,
    /// Likewise for addresses.
    #[prost(message, repeated, tag = "8")]
    pub ended_tenancies: Vec<Tenancy>,
    #[prost(uint64, tag = "9")]
    pub latest_ns: u64,
    #[prost(bool, tag = "10")]
    pub lost_state: bool,
    #[prost(bool, tag = "11")]
    pub has_forgotten_names: bool,
}

/// Something that the process defined, and that its events refer to by `id`.
#[derive(Clone, Message)]
pub struct Name {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(oneof = "Named", tags = "2, 3, 4, 5, 6, 7")]
    pub named: Option<Named>,
}

#[derive(Clone, Oneof)]
pub enum Named {
    #[prost(string, tag = "2")]
    Text(String),
    #[prost(message, boxed, tag = "3")]
    Kernel(Box<Kernel>),
    #[prost(message, tag = "4")]
    Queue(Queue),
    /// A graph's nodes, as the spool had them.
    #[prost(bytes, tag = "5")]
    Graph(Vec<u8>),
    #[prost(message, boxed, tag = "6")]
    Module(Box<Module>),
    #[prost(message, boxed, tag = "7")]
    Site(Box<Site>),
}

/// An executable or a library.
#[derive(Clone, Message)]
pub struct Module {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(bytes, tag = "2")]
    pub build_id: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub inode: u64,
}

/// What rows show of a stack. Its frames have been sent.
#[derive(Clone, Message)]
pub struct Site {
    #[prost(string, tag = "1")]
    pub source: String,
    #[prost(string, tag = "2")]
    pub function: String,
    #[prost(string, tag = "3")]
    pub operator: String,
    #[prost(string, tag = "4")]
    pub model_code: String,
}

#[derive(Clone, Message)]
pub struct Kernel {
    #[prost(message, required, tag = "1")]
    pub described: v1::Kernel,
    #[prost(message, repeated, tag = "2")]
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Message)]
pub struct Parameter {
    #[prost(message, required, tag = "1")]
    pub described: v1::Parameter,
    /// The code of a `ScalarType`, or 0, and how many of those a value has.
    #[prost(uint32, tag = "2")]
    pub element: u32,
    #[prost(uint32, tag = "3")]
    pub lanes: u32,
    /// Whether its type may have padding, which is whatever lay on the stack.
    #[prost(bool, tag = "4")]
    pub may_be_padded: bool,
}

#[derive(Clone, Copy, Message)]
pub struct Queue {
    #[prost(uint32, tag = "1")]
    pub device: u32,
    #[prost(uint32, tag = "2")]
    pub context: u32,
}

/// One that is live.
#[derive(Clone, Message)]
pub struct Allocation {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// The code of an `AllocationKind`.
    #[prost(uint32, tag = "2")]
    pub kind: u32,
    #[prost(uint64, optional, tag = "3")]
    pub size: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    pub address: Option<u64>,
    #[prost(uint32, tag = "5")]
    pub device: u32,
    #[prost(string, tag = "6")]
    pub label: String,
    #[prost(uint64, tag = "7")]
    pub allocated_ns: u64,
    /// The place in the definition stream from which pointers are tied to it; 0 if they are not.
    #[prost(uint64, tag = "8")]
    pub tied_from: u64,
    /// When its row changed, if that has not been sent; else 0.
    #[prost(uint64, tag = "9")]
    pub unsent_since_ns: u64,
    #[prost(uint32, tag = "10")]
    pub stack: u32,
}

/// An allocation's hold on some addresses, between two places in the definition stream.
#[derive(Clone, Copy, Message)]
pub struct Tenancy {
    #[prost(uint64, tag = "1")]
    pub allocation: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub size: u64,
    #[prost(uint64, tag = "4")]
    pub from: u64,
    #[prost(uint64, tag = "5")]
    pub until: u64,
}

/// News that came before its row.
#[derive(Message)]
pub struct Early {
    #[prost(uint64, tag = "1")]
    pub row: u64,
    #[prost(uint32, tag = "2")]
    pub passes_waited: u32,
    #[prost(oneof = "News", tags = "3, 4, 5, 6, 7")]
    pub news: Option<News>,
}

#[derive(Oneof)]
pub enum News {
    #[prost(message, tag = "3")]
    Ended(Ending),
    /// The global size.
    #[prost(message, tag = "4")]
    Resized(v1::Size),
    /// When a range was closed.
    #[prost(uint64, tag = "5")]
    Closed(u64),
    /// Else it is under way.
    #[prost(bool, tag = "6")]
    IsOver(bool),
    /// The percentages of the tensor cores and of the memory.
    #[prost(bytes, tag = "7")]
    Counters(Vec<u8>),
}

#[derive(Message)]
pub struct Ending {
    #[prost(uint64, tag = "1")]
    pub seen_ns: u64,
    /// The code of a `TimingSource`.
    #[prost(uint32, tag = "2")]
    pub source: u32,
    #[prost(bool, tag = "3")]
    pub on_device: bool,
    #[prost(uint64, repeated, tag = "4")]
    pub times: Vec<u64>,
    #[prost(uint32, optional, tag = "5")]
    pub error: Option<u32>,
}
