//! Queues, and the debug labels that are open on them.

use std::sync::{Arc, Mutex, OnceLock};

use ash::vk;
use launchtrace_recorder::{self as recorder, Api, QueueId, RangeId, Scope, TextId};

use super::key;
use super::tracer::Tracer;
use crate::guard::lock;
use crate::handles::Handles;

/// A program that never ends its labels would otherwise grow the stack without bound.
const MAX_LABEL_DEPTH: usize = 256;

#[derive(Default)]
pub struct Queues(Handles<Arc<Queue>>);

pub struct Queue {
    pub handle: vk::Queue,
    pub family: u32,
    /// Used by the time the queue first has work, or never.
    pub label: Mutex<Option<String>>,
    pub labels: Mutex<Labels>,
    id: OnceLock<QueueId>,
}

/// A label that one command buffer begins may be ended by a later one, so both kinds are the queue's.
#[derive(Default)]
pub struct Labels {
    pub of_queue: Stack,
    pub of_commands: Stack,
}

#[derive(Default)]
pub struct Stack {
    ranges: Vec<RangeId>,
    too_deep: usize,
}

impl Queues {
    pub fn add(&self, handle: vk::Queue, family: u32) {
        let (label, labels, id) = Default::default();
        self.0.get_or_insert(key(handle), || Arc::new(Queue { handle, family, label, labels, id }));
    }

    pub fn get(&self, handle: vk::Queue) -> Option<Arc<Queue>> {
        self.0.get(key(handle))
    }
}

impl Queue {
    pub fn id(&self, tracer: &Tracer) -> QueueId {
        *self.id.get_or_init(|| {
            let (device, context, label) = (tracer.device, tracer.context, lock(&self.label));
            let label = label.as_deref();
            recorder::queue(&recorder::Queue { api: Api::Vulkan, device, context, in_order: Some(false), label })
        })
    }
}

impl Labels {
    /// `None` outside any label.
    pub fn scope(&self) -> Option<Scope> {
        let innermost = self.of_commands.ranges.last().or(self.of_queue.ranges.last())?;
        Some(recorder::scope().with_range(*innermost))
    }
}

impl Stack {
    pub fn begin(&mut self, name: TextId, parent: Option<Scope>) {
        if self.ranges.len() < MAX_LABEL_DEPTH {
            self.ranges.push(recorder::open_range(name, parent.unwrap_or_else(recorder::scope)));
        } else {
            self.too_deep += 1;
        }
    }

    /// The range for the caller to close.
    pub fn end(&mut self) -> Option<RangeId> {
        match self.too_deep.checked_sub(1) {
            Some(fewer) => {
                self.too_deep = fewer;
                None
            }
            None => self.ranges.pop(),
        }
    }
}
