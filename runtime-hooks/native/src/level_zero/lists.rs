//! Kernels and command lists, and the operations that a list holds.

use launchtrace_recorder::{self as recorder, *};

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
    pub group_size: Option<[u32; 3]>,
    pub offset: [u32; 3],
    pub arguments: Vec<Slot>,
}

pub enum What {
    /// The kernel as it stood, and the number of groups unless that is read on the device.
    Launch(KernelState, Option<[u32; 3]>),
    Command(Command<'static>),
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
            What::Command(command) => recorder::command(&Command { queue, waits_for, scope, ..*command }),
            What::Launch(KernelState { id, group_size, offset, arguments }, groups) => {
                let global = groups
                    .zip(*group_size)
                    .map(|(groups, size)| std::array::from_fn(|axis| u64::from(groups[axis]) * u64::from(size[axis])));
                let used_axes =
                    |global: [u64; 3]| (1..3).rfind(|axis| global[*axis] > 1).map_or(1, |last| last as u8 + 1);
                let geometry = Geometry {
                    dimensions: global.map_or(0, used_axes),
                    global,
                    local: *group_size,
                    offset: offset.map(u64::from),
                };
                let launch =
                    Launch { kernel: *id, queue, geometry, waits_for, scope, label: TextId::NONE, resources: None };
                recorder::launch(&launch, arguments.iter().map(Slot::argument))
            }
        }
    }
}
