//! Runs the spool's own writer and reader under loom, which tries each order of their atomic
//! operations that the memory model allows. Here are stand-ins for what lies around them.
#![cfg(test)]
// The spool's files have more than the protocol.
#![allow(dead_code)]

macro_rules! thread_local {
    (static $name:ident: $type:ty = const $value:block;) => {
        loom::thread_local!(
            static $name: $type = $value;
        );
    };
}

mod scenarios;
mod spool;

use launchtrace_recorder::{config, prefetch};

mod pause {
    pub fn is_exempt() -> bool {
        false
    }
}

mod vocabulary {
    pub use launchtrace_recorder::Scope;

    pub struct WorkId;

    impl WorkId {
        pub const SKIPPED: u64 = 1 << 62;
    }
}

/// An event is one byte: a command, which from `REPLAY` up also stands for `NODES` launches.
mod record {
    pub use launchtrace_recorder::record::{FORMAT_VERSION, FORMATS_READ, MEMORY_UNKNOWN};

    pub const CHUNK_BYTES: usize = 4;
    pub const REPLAY: u8 = 100;
    /// Enough that one replay is all of a thread's last launches.
    pub const NODES: u32 = 256;

    #[derive(Default)]
    pub struct Stamp {
        pub id: u64,
        pub now_ns: u64,
        pub definitions: u64,
        pub scope: crate::vocabulary::Scope,
        pub thread_id: u32,
        pub detail: crate::config::ArgumentDetail,
    }

    pub fn count_classes(events: &[u8]) -> (usize, [u64; 3]) {
        let replays = events.iter().filter(|event| **event >= REPLAY).count() as u64;
        (events.len(), [replays * u64::from(NODES), events.len() as u64, 0])
    }

    #[derive(Default)]
    pub struct Touched;

    impl Touched {
        pub fn add(&mut self, _: &[u8]) {}
    }

    pub mod encode {
        pub fn memory_lost(_: &super::Touched) -> Vec<u8> {
            vec![u8::MAX]
        }
    }
}

mod entry {
    #[derive(Clone, Copy, PartialEq)]
    #[repr(u8)]
    pub enum Class {
        Launch,
        Command,
        Range,
        Update,
    }

    #[derive(Clone, Copy, PartialEq)]
    pub enum Keep {
        Name,
        Memory,
        Stack,
    }

    #[derive(Default)]
    pub struct Reservation {
        pub bytes: *mut u8,
        pub stamp: crate::record::Stamp,
    }
}
