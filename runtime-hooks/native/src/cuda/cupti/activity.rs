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
    /// Only of a kernel.
    pub device: Option<u32>,
    /// 0 if the work had not started when a flush was forced; `ended` likewise.
    pub started: u64,
    pub ended: u64,
}

impl Activity {
    /// Without an end the work may still be running, or have faulted, so it is left unfinished.
    pub fn is_whole(&self) -> bool {
        self.started != 0 && self.ended >= self.started
    }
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
    let device = half(40).filter(|_| matches!(subject, Subject::Kernel | Subject::Node(_)));
    Some(Activity {
        subject,
        device,
        correlation: half(correlation_at)?,
        started: word(times_at)?,
        ended: word(times_at + 8)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captured_records_read_as_they_do_through_cuptis_structs() {
        let lines: Vec<_> = include_str!("../../../../../tests/programs/cuda/h200_records.txt").lines().collect();
        assert_eq!(lines.len(), 6);
        for line in lines {
            let words: Vec<_> = line.split(' ').collect();
            let [detail, correlation, started, ended] = [1, 2, 3, 4].map(|at| words[at].parse::<u64>().unwrap());
            let byte = |at| u8::from_str_radix(&words[5][at..at + 2], 16).unwrap();
            let bytes: Vec<_> = (0..words[5].len()).step_by(2).map(byte).collect();
            let subject = match (words[0], detail) {
                ("kernel", 0) => Subject::Kernel,
                ("kernel", node) => Subject::Node(node),
                ("transfer", bytes) => Subject::Transfer(bytes),
                _ => Subject::Replay,
            };
            let device = (words[0] == "kernel").then_some(0);
            assert_eq!(
                parse(&bytes),
                Some(Activity { subject, device, correlation: correlation as u32, started, ended })
            );
            assert_eq!(parse(&bytes[..20]), None);
        }
    }
}
