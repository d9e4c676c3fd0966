//! Follows lists from their making to their execution.

use std::sync::{Mutex, MutexGuard};

use foldhash::HashMap;
use launchtrace_recorder::{self as recorder, *};

use super::events::{Events, Timer, Watch};
use super::ffi::Driver;
use super::lists::{KernelState, List, Operation, What};
use crate::guard::lock;
use crate::texts::text;

/// Finished work is looked for after this many executions, so that our events are used again.
const READ_INTERVAL: u64 = 64;

/// Work that was recorded before a call which has not returned.
pub type Started = Vec<Watch>;

#[derive(Default)]
pub struct Trace {
    pub kernels: HashMap<usize, KernelState>,
    pub events: Events,
    lists: HashMap<usize, List>,
    queues: HashMap<usize, QueueId>,
    timers: HashMap<usize, Timer>,
    contexts: HashMap<usize, ContextId>,
    kernel_ids: HashMap<String, KernelId>,
    executions: u64,
    has_unknown_launches: bool,
}

static TRACE: ProcessLocal<Mutex<Trace>> = ProcessLocal::new();

/// The tracing layer does not report the calls that a callback makes, so it may be held across them.
pub fn trace() -> MutexGuard<'static, Trace> {
    lock(TRACE.get())
}

impl Trace {
    pub fn note_unknown_launch(&mut self) {
        if !std::mem::replace(&mut self.has_unknown_launches, true) {
            recorder::gap("level_zero_launch_call", recorder::now_ns(), None);
        }
    }

    pub fn create_kernel(&mut self, handle: usize, name: &str) {
        self.kernels.insert(handle, KernelState { undefined: Some(name.to_owned()), ..KernelState::default() });
    }

    /// The kernel as it now stands, which is defined at its first launch.
    pub fn kernel(&mut self, handle: usize) -> KernelState {
        let Some(kernel) = self.kernels.get_mut(&handle) else { return KernelState::default() };
        if let Some(name) = &kernel.undefined {
            let id = self.kernel_ids.entry(name.clone()).or_default();
            if *id == KernelId::NONE {
                *id = recorder::kernel(&Kernel {
                    api: Api::LevelZero,
                    backend: None,
                    name,
                    label: None,
                    parameters: &[],
                });
            }
            kernel.id = *id;
            kernel.undefined.take_if(|_| *id != KernelId::NONE);
        }
        kernel.clone()
    }

    /// A tile has a handle of its own, and so is a device of its own.
    pub fn timer(&mut self, driver: &Driver, handle: usize) -> Timer {
        *self.timers.entry(handle).or_insert_with(|| driver.describe_device(handle))
    }

    fn new_queue(&mut self, driver: &Driver, context: usize, device: usize) -> QueueId {
        let (device, context) =
            (self.timer(driver, device).device, *self.contexts.entry(context).or_insert_with(recorder::context));
        recorder::queue(&Queue { api: Api::LevelZero, device, context, in_order: None, label: None })
    }

    pub fn create_queue(&mut self, driver: &Driver, handle: usize, context: usize, device: usize) {
        let queue = self.new_queue(driver, context, device);
        self.queues.insert(handle, queue);
    }

    pub fn queue(&self, handle: usize) -> QueueId {
        self.queues.get(&handle).copied().or_else(|| self.lists.get(&handle)?.immediate).unwrap_or_default()
    }

    pub fn create_list(&mut self, driver: &Driver, handle: usize, [context, device]: [usize; 2], is_immediate: bool) {
        let immediate = is_immediate.then(|| self.new_queue(driver, context, device));
        self.queues.remove(&handle);
        self.lists.insert(handle, List { context, device, immediate, operations: Vec::new() });
    }

    pub fn reset_list(&mut self, driver: &Driver, handle: usize, is_destroyed: bool) {
        let Some(list) = self.lists.get_mut(&handle) else { return };
        for operation in list.operations.drain(..).filter(|operation| operation.is_our_event) {
            self.events.settle(driver, operation.event);
            self.events.give_back(driver, list.context, operation.event);
        }
        if is_destroyed {
            self.lists.remove(&handle);
        }
    }

    /// Before an append. If the program gave no `event`, ours is put there.
    pub fn append(
        &mut self,
        driver: &Driver,
        handle: usize,
        what: What,
        event: &mut usize,
        waits: &[usize],
    ) -> Started {
        let Some(mut list) = self.lists.remove(&handle) else { return Vec::new() };
        let mut operation =
            Operation { what, event: *event, is_our_event: false, wait_events: waits.to_vec(), scope: scope() };
        let is_recorded = !matches!(operation.what, What::Upper(WorkId::NONE));
        let work = list.immediate.map(|queue| self.record(&mut operation, queue));
        if *event == 0 && is_recorded && !work.is_some_and(WorkId::is_skipped) {
            *event = self.events.take(driver, list.context);
            (operation.event, operation.is_our_event) = (*event, *event != 0);
        }
        let started = match work {
            Some(work) => {
                let watch = self.start(driver, &operation, work, list.device);
                vec![Watch { owner: operation.is_our_event.then_some(list.context), ..watch }]
            }
            None => {
                list.operations.push(operation);
                Vec::new()
            }
        };
        self.lists.insert(handle, list);
        started
    }

    /// An append to a regular list was refused.
    pub fn retract(&mut self, driver: &Driver, handle: usize) {
        let Some(list) = self.lists.get_mut(&handle) else { return };
        if let Some(operation) = list.operations.pop().filter(|operation| operation.is_our_event) {
            self.events.give_back(driver, list.context, operation.event);
        }
    }

    /// Before a queue is given `lists`.
    pub fn execute(&mut self, driver: &Driver, queue: usize, lists: &[usize]) -> Started {
        let (queue, mut started) = (self.queue(queue), Vec::new());
        for handle in lists {
            let Some(mut list) = self.lists.remove(handle) else { continue };
            for operation in &mut list.operations {
                let work = self.record(operation, queue);
                started.push(self.start(driver, operation, work, list.device));
            }
            self.lists.insert(*handle, list);
        }
        started
    }

    fn record(&self, operation: &mut Operation, queue: QueueId) -> WorkId {
        let waits_for: Vec<_> =
            operation.wait_events.iter().filter_map(|event| self.events.signals.get(event).copied()).collect();
        operation.record(queue, &waits_for)
    }

    /// Makes the operation's event ready to time `work`.
    fn start(&mut self, driver: &Driver, operation: &Operation, work: WorkId, device: usize) -> Watch {
        let mut event = operation.event;
        let was_idle = event == 0 || self.events.settle(driver, event);
        match operation.is_our_event {
            // The list is still running from before, so the event cannot tell the executions apart.
            true if !was_idle => event = 0,
            true => driver.reset_event(event),
            false if work != WorkId::NONE => _ = self.events.signals.insert(event, work),
            false => {}
        }
        Watch { work, event, timer: self.timer(driver, device), is_ours: operation.is_our_event, owner: None }
    }

    /// After the call that started them.
    pub fn returned(&mut self, driver: &Driver, started: Started, result: u32) {
        for watch in started.into_iter().filter(|watch| watch.work != WorkId::NONE) {
            if result != 0 {
                recorder::end(watch.work, &failure(result));
                watch.owner.inspect(|context| self.events.give_back(driver, *context, watch.event));
            } else if watch.event != 0 {
                self.events.watch(watch);
            }
            self.executions += 1;
            if self.executions.is_multiple_of(READ_INTERVAL) {
                self.events.read_oldest(driver);
            }
        }
    }
}

pub fn failure(result: u32) -> Ending {
    Ending::failed(text(&format!("ze_result {result:#x}")))
}
