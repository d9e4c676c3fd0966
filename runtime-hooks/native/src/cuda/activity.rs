//! Reads CUPTI's activity records.
//!
//! Each version of a record only appends fields, so one set of offsets serves CUDA 12 and 13.

/// `CUpti_ActivityKind`.
pub mod kind {
    pub const MEMCPY: u32 = 1;
    pub const MEMSET: u32 = 2;
    pub const CONCURRENT_KERNEL: u32 = 10;
    pub const PEER_MEMCPY: u32 = 22;
    pub const GRAPH_TRACE: u32 = 51;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Kernel,
    /// A graph's kernel, by CUPTI's id for the node.
    Node(u64),
    /// A copy or memset of this many bytes.
    Transfer(u64),
    Replay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    pub subject: Subject,
    pub correlation: u32,
    /// 0 if the work had not started when a flush was forced; `ended` likewise.
    pub started: u64,
    pub ended: u64,
}

/// Reads the record that `bytes` begins with, if it is of a kind that the hook enables.
pub fn parse(bytes: &[u8]) -> Option<Activity> {
    let half = |offset: usize| Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?));
    let word = |offset: usize| Some(u64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?));
    let (subject, correlation_at, times_at) = match half(0)? {
        kind::CONCURRENT_KERNEL => {
            (Some(word(144)?).filter(|node| *node != 0).map_or(Subject::Kernel, Subject::Node), 92, 16)
        }
        kind::MEMCPY | kind::MEMSET => (Subject::Transfer(word(8)?), 44, 16),
        kind::PEER_MEMCPY => (Subject::Transfer(word(8)?), 60, 16),
        kind::GRAPH_TRACE => (Subject::Replay, 4, 8),
        _ => return None,
    };
    Some(Activity { subject, correlation: half(correlation_at)?, started: word(times_at)?, ended: word(times_at + 8)? })
}
