//! Kernels and command lists, and the operations that a list holds.

use launchtrace_recorder::{self as recorder, *};

use crate::texts::text;

/// An argument as it was set: its size, and its bytes unless they were null.
#[derive(Clone, Default)]
pub struct Slot(pub usize, pub Option<Box<[u8]>>);

impl Slot {
    fn argument(&self) -> Argument<'_> {
        match self {
            Self(_, Some(bytes)) => Argument::Untyped(bytes),
            // Never set; or either a null pointer or that much local memory.
            Self(0 | 8, None) => Argument::Unknown,
            Self(size, None) => Argument::Local(*size as u64),
        }
    }
}

#[derive(Clone, Default)]
pub struct KernelState {
    pub id: KernelId,
    /// Its name, until the spool has had room for it.
    pub undefined: Option<String>,
    pub group_size: Option<[u32; 3]>,
    pub offset: [u32; 3],
    pub arguments: Vec<Slot>,
}

pub enum What {
    /// The kernel as it stood, and the number of groups unless that is read on the device.
    Launch(KernelState, Option<[u32; 3]>),
    /// With the name of its call.
    Command(&'static str, Command<'static>),
    /// An upper hook has the row. It is timed at the first execution.
    Upper(WorkId),
}

pub struct Operation {
    pub what: What,
    /// The event that it signals, or 0.
    pub event: usize,
    pub is_our_event: bool,
    pub wait_events: Vec<usize>,
    pub scope: Scope,
}

#[derive(Default)]
pub struct List {
    pub context: usize,
    pub device: usize,
    /// An immediate list is a queue of its own.
    pub immediate: Option<QueueId>,
    pub operations: Vec<Operation>,
}

impl Operation {
    /// Records one execution.
    pub fn record(&mut self, queue: QueueId, waits_for: &[WorkId]) -> WorkId {
        // A list that is executed again and again serves whoever executes it.
        let scope = Some(recorder::scope()).filter(|scope| *scope != Scope::default()).or(Some(self.scope));
        match &mut self.what {
            What::Upper(work) => std::mem::take(work),
            What::Command(name, command) => {
                recorder::command(&Command { name: text(name), queue, waits_for, scope, ..*command })
            }
            What::Launch(KernelState { id, group_size, offset, arguments, .. }, groups) => {
                let offset = offset.map(u64::from);
                let geometry = match (*groups, *group_size) {
                    (Some(groups), Some(local)) => Geometry::from_sizes(work_items(groups, local), local, offset),
                    (_, local) => Geometry { local, offset, ..Geometry::default() },
                };
                let launch = Launch { waits_for, scope, ..Launch::new(*id, queue, geometry) };
                recorder::launch(&launch, arguments.iter().map(Slot::argument))
            }
        }
    }
}
