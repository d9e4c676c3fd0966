//! From the records of one process to its rows. A pure state machine: it reads no clock or file,
//! and asks [`Symbols`] for the names of native frames.

mod addresses;
mod allocations;
mod arguments;
mod attribution;
mod clocks;
mod draft;
mod known;
mod names;
mod saving;
mod signature;
mod stacks;
mod table;
mod updates;
mod values;
mod waiting;
mod weights;

use std::ops::Range;

use launchtrace_proto::Row;
use launchtrace_proto::v1::{self, Batch};
use launchtrace_recorder::record::{self, Definition, Event};
use launchtrace_recorder::spool::{Losses, Pass, Skips};
use launchtrace_recorder::{Api, Device, DeviceId, Queue, QueueId};

use allocations::Allocations;
pub use attribution::OwnCode;
use clocks::{Bounds, Clocks};
use draft::{Draft, Rows};
use known::Known;
use names::{Names, owned};
use updates::Update;
use waiting::{PATIENCE_NS, Proofs, Waiting};
use weights::Weights;

use crate::checkpoint::format::{self, Named};
use crate::symbols::Symbols;

/// News whose row has not come after this many passes is of a row that was dropped.
const MAX_EARLY_PASSES: u8 = 64;

/// What holds for the whole of a pass. Times are on the process's monotonic clock.
pub struct Circumstances<'a> {
    pub now_ns: u64,
    pub wall_offset_ns: i64,
    /// Whether the process is dead and this pass has the last of its records.
    pub is_last: bool,
    pub inherited: Option<&'a v1::TraceContext>,
    pub keeps_values: bool,
    pub samples_timing: bool,
    pub symbols: &'a dyn Symbols,
    pub own_code: &'a OwnCode,
    /// What was left out on request in this pass.
    pub skips: Skips,
}

#[derive(Default)]
pub struct Joiner {
    names: Names,
    allocations: Allocations,
    clocks: Clocks,
    /// Graphs and texts that are retired, though events that use them may yet come.
    retired: Vec<u32>,
    open_rows: Batch,
    waiting: Waiting,
    /// Not saved: a successor only lacks an estimate for the little that was left out last.
    weights: Weights,
    /// News that came before its row, and how many passes it has waited.
    early: Vec<(Update, u8)>,
    /// The latest time in any record so far, after which a newly found gap may have begun.
    latest_ns: u64,
    /// Set by a shipper that took over without its predecessor's latest state.
    lost_state: bool,
}

/// The records of a pass that could not be read.
#[derive(Default)]
struct Unread {
    is_damaged: bool,
    /// Of kinds that only a newer shipper knows.
    unknown: u64,
}

impl Joiner {
    /// Keeps the definitions, and forgets the rows that a lost batch may have sent.
    pub fn lose_state(&mut self) {
        self.allocations = Allocations::default();
        (self.open_rows, self.waiting, self.lost_state) = (Batch::default(), Waiting::default(), true);
    }

    /// Whether a pass with no news would give rows.
    pub fn is_due(&self, now_ns: u64) -> bool {
        self.waiting.next_due_ns.is_some_and(|due_ns| due_ns <= now_ns)
            || self.allocations.has_overdue(now_ns.saturating_sub(PATIENCE_NS))
    }

    /// Takes in a pass, and gives the rows that are ready, in a batch with no identity yet.
    pub fn join(&mut self, pass: &Pass, at: &Circumstances<'_>) -> Batch {
        let (mut rows, long_retired) = (Rows::new(std::mem::take(&mut self.open_rows)), self.retired.len());
        let (during, mut unread) = (self.latest_ns..at.now_ns, Unread { is_damaged: pass.is_damaged, unknown: 0 });
        self.add_stacks(pass, at, &during, &mut rows);
        self.add_definitions(pass, at.now_ns, &mut rows, &mut unread);
        let (mut updates, mut waited): (Vec<_>, Vec<_>) = self.early.drain(..).unzip();
        let proofs = self.add_events(pass, at, &mut rows, &mut updates, &mut unread);
        waited.resize(updates.len(), 0);

        let applied = updates::apply(&updates, &mut rows, &self.names, &mut self.clocks);
        let may_yet_come = |passes: u8| passes == 0 || (!pass.is_whole && passes < MAX_EARLY_PASSES);
        let unapplied = updates.into_iter().zip(waited).zip(applied).filter(|(_, applied)| !applied);
        self.early
            .extend(unapplied.filter_map(|((update, passes), _)| may_yet_come(passes).then_some((update, passes + 1))));

        self.add_gaps(pass, &unread, &during, &mut rows);
        self.add_skips(at, &during, &mut rows);
        if at.is_last {
            self.allocations.add_all(&self.names, &mut rows);
        }
        self.keep_within_bounds(pass, &during, &mut rows);
        self.allocations.add_overdue(at.now_ns.saturating_sub(PATIENCE_NS), &self.names, &mut rows);
        // What had ended before a whole pass began can be used by no later event.
        if pass.is_whole {
            self.allocations.addresses.forget_until(pass.definitions_start);
            self.retired.drain(..long_retired).for_each(|id| self.names.retire(id));
        }

        self.weights.assign(&mut rows, at.now_ns, at.is_last, at.samples_timing);
        let overdue = self.waiting.review(&mut rows, &proofs, at.now_ns, at.is_last);
        let waits = |row: Row, is_open: bool| is_open && !matches!(row, Row::Allocation(_));
        self.open_rows = rows.batch.select(waits);
        let ready = rows.batch.retain(|row, is_open| !waits(row, is_open) || overdue.contains(&row));
        to_wall_time(ready, at.wall_offset_ns)
    }

    /// They go first, since an allocation's row shows its stack.
    fn add_stacks(&mut self, pass: &Pass, at: &Circumstances<'_>, during: &Range<u64>, rows: &mut Rows) {
        let mut defined = Vec::new();
        for definition in record::definitions(&pass.definitions).filter_map(|(_, definition)| definition) {
            match definition {
                Definition::Text(id, text) => self.names.define(id.0, Named::Text(text.to_owned())),
                Definition::Module(id, record::Module { path, build_id, inode }) => {
                    let module = format::Module { path: path.to_owned(), build_id: build_id.to_vec(), inode };
                    self.names.define(id, Named::Module(Box::new(module)));
                }
                Definition::Stack { id, frames, is_cut } => defined.push(stacks::Defined { id, frames, is_cut }),
                _ => {}
            }
        }
        let without_rows = stacks::add(&defined, at.symbols, at.own_code, &mut self.names, rows);
        rows.count_gap("too_many_stacks", "frames", during, without_rows);
    }

    fn add_definitions(&mut self, pass: &Pass, now_ns: u64, rows: &mut Rows, unread: &mut Unread) {
        for (end, definition) in record::definitions(&pass.definitions) {
            let position = pass.definitions_start.saturating_add(end as u64);
            let Some(definition) = definition else {
                unread.is_damaged = true;
                continue;
            };
            match definition {
                Definition::Text(..) | Definition::Module(..) | Definition::Stack { .. } => {}
                Definition::Kernel(id, kernel, parameters) => self.names.define_kernel(id, &kernel, &parameters),
                Definition::Device(id, api, device) => rows.batch.devices.push(device_row(id, api, &device)),
                Definition::Queue(id, queue) => {
                    let (device, context) = (queue.device.0, queue.context.0);
                    self.names.define(id.0, Named::Queue(format::Queue { device, context }));
                    rows.batch.queues.push(queue_row(id, &queue));
                }
                Definition::Allocation { id, allocation, details, now_ns } => {
                    self.allocations.allocate(id, &allocation, details, now_ns, position)
                }
                Definition::Free { id, address, now_ns } => {
                    self.allocations.free(id, address, now_ns, position, &self.names, rows)
                }
                Definition::AllocationLabel(id, label) => self.allocations.label(id, label, now_ns),
                Definition::Gap { reason, what, began_ns, ended_ns, count } => {
                    rows.add_gap(reason, what, began_ns..ended_ns, count)
                }
                Definition::Graph(id, nodes) => self.names.define(id.0, Named::Graph(nodes.to_vec())),
                Definition::KernelSource(id, source) => self.names.locate_kernel(id, source),
                Definition::Retirement(id) => self.retired.push(id),
                Definition::MemoryLost(touched) => self.allocations.untie_touched(touched.as_ref(), position),
                Definition::Unknown => unread.unknown += 1,
            }
        }
    }

    fn add_events(
        &mut self,
        pass: &Pass,
        at: &Circumstances<'_>,
        rows: &mut Rows,
        updates: &mut Vec<Update>,
        unread: &mut Unread,
    ) -> Proofs {
        let (names, addresses) = (&self.names, &self.allocations.addresses);
        let known =
            Known { names, addresses, inherited: at.inherited, keeps_values: at.keeps_values, own_code: at.own_code };
        let (mut draft, mut proofs) = (Draft::new(rows, known), Proofs::default());
        for event in record::events(&pass.events) {
            let Some(event) = event else {
                unread.is_damaged = true;
                continue;
            };
            if let Event::Launch(work, _) | Event::Command(work, ..) = &event {
                proofs.queued(work.thread_id, work.queued_ns);
                self.latest_ns = self.latest_ns.max(work.queued_ns);
            }
            match event {
                Event::Launch(work, body) => draft.add_launch(&work, body),
                Event::Command(work, command, details, None) => draft.add_command(&work, &command, details, 0),
                Event::Command(work, command, details, Some(replay)) => {
                    draft.add_replay(&work, &command, details, replay)
                }
                Event::Synchronized { drained, thread_id, began_ns } => {
                    proofs.synchronized(drained, thread_id, began_ns)
                }
                Event::Passed { work, queue, thread_id } => self.waiting.pass(queue, thread_id, work),
                Event::Standing(work, _) => {
                    // Its row is to be sent again.
                    self.waiting.sent.remove(&work.0);
                    updates.extend(Update::from_event(&event))
                }
                Event::Calibration { device, device_ns, host_before_ns, host_after_ns } => {
                    let bounds = Bounds::new(&[device_ns], host_before_ns, host_after_ns);
                    bounds.map(|bounds| self.clocks.observe(device.0.into(), bounds));
                }
                Event::OpenRange { range, name, parent, thread_id, now_ns } => {
                    draft.add_range(range, name, parent, thread_id, now_ns)
                }
                Event::Collective { launch, now_ns, collective } => draft.add_collective(launch, &collective, now_ns),
                Event::HostSample(sample) => draft.add_host_sample(&sample),
                Event::End { .. } | Event::Counters(..) | Event::Resize { .. } | Event::CloseRange { .. } => {
                    updates.extend(Update::from_event(&event))
                }
                Event::Unknown => unread.unknown += 1,
            }
        }
        proofs
    }

    fn keep_within_bounds(&mut self, pass: &Pass, during: &Range<u64>, rows: &mut Rows) {
        let position = pass.definitions_start.saturating_add(pass.definitions.len() as u64);
        let unfollowed = self.allocations.end_pass(position, &self.names, rows);
        rows.count_gap("too_many_allocations", "releases", during, unfollowed);
        rows.count_gap("too_many_names", "names", during, self.names.end_pass());
    }

    fn add_skips(&mut self, at: &Circumstances<'_>, during: &Range<u64>, rows: &mut Rows) {
        for (reason, counts) in ["paused", "sampled"].into_iter().zip(at.skips) {
            for (what, count) in ["launches", "commands"].into_iter().zip(counts).filter(|(_, count)| *count > 0) {
                rows.count_gap(reason, what, during, count);
                self.latest_ns = self.latest_ns.max(at.now_ns);
            }
        }
    }

    fn add_gaps(&mut self, pass: &Pass, unread: &Unread, during: &Range<u64>, rows: &mut Rows) {
        let Losses { launches, commands, ranges, definitions } = pass.losses;
        let lost = [("launches", launches), ("commands", commands), ("ranges", ranges), ("definitions", definitions)];
        lost.into_iter().for_each(|(what, count)| rows.count_gap("spool_full", what, during, count));
        rows.count_gap("hook_is_newer", "records", during, unread.unknown);
        if unread.is_damaged {
            rows.add_gap("spool_damaged", "launches", during.clone(), None);
        }
        if std::mem::take(&mut self.lost_state) {
            rows.add_gap("shipper_state_lost", "launches", during.clone(), None);
        }
    }
}

fn device_row(id: DeviceId, api: Api, device: &Device<'_>) -> v1::Device {
    v1::Device {
        id: id.0.into(),
        api: api.name().to_owned(),
        name: owned(device.name),
        vendor: owned(device.vendor),
        driver: owned(device.driver),
        uuid: device.uuid.map(Vec::from).unwrap_or_default(),
        pci_address: owned(device.pci_address),
        compute_units: device.compute_units,
        memory_bytes: device.memory_bytes,
        subgroup_size: device.subgroup_size,
        ..v1::Device::default()
    }
}

fn queue_row(id: QueueId, queue: &Queue<'_>) -> v1::Queue {
    v1::Queue {
        id: id.0.into(),
        api: queue.api.name().to_owned(),
        device_id: queue.device.0.into(),
        context_id: queue.context.0.into(),
        in_order: queue.in_order,
        label: owned(queue.label),
    }
}

/// Turns monotonic times into Unix times, those of launches and commands by way of the epoch.
fn to_wall_time(mut batch: Batch, wall_offset_ns: i64) -> Batch {
    let queued = [batch.launch_columns(), batch.command_columns()].into_iter().flat_map(|columns| &columns.queued_ns);
    let base_ns = queued.min().map_or(0, |earliest| earliest.saturating_sub(1));
    batch.epoch_ns = base_ns.saturating_add_signed(wall_offset_ns);
    let launches = batch.launches.iter_mut().flat_map(|launches| &mut launches.executions);
    let commands = batch.commands.iter_mut().flat_map(|commands| &mut commands.executions);
    for column in launches.chain(commands).flat_map(v1::Executions::time_columns_mut) {
        column.iter_mut().for_each(|time| *time = time.saturating_sub(base_ns));
        leave_out_if_zero(column);
    }
    if let Some(all) = &mut batch.arguments {
        [&mut all.address, &mut all.allocation_offset, &mut all.dynamic_offset_plus_one]
            .into_iter()
            .for_each(leave_out_if_zero);
    }
    let allocations = batch.allocations.iter_mut().flat_map(|row| [&mut row.allocated_ns, &mut row.freed_ns]);
    let ranges = batch.ranges.iter_mut().flat_map(|row| [&mut row.started_ns, &mut row.ended_ns]);
    let gaps = batch.gaps.iter_mut().flat_map(|row| [&mut row.started_ns, &mut row.ended_ns]);
    let collectives = batch.collectives.iter_mut().map(|row| &mut row.queued_ns);
    let host_samples = batch.host_samples.iter_mut().map(|row| &mut row.sampled_ns);
    for time in allocations.chain(ranges).chain(gaps).chain(collectives).chain(host_samples).filter(|time| **time != 0)
    {
        *time = time.saturating_add_signed(wall_offset_ns);
    }
    batch
}

fn leave_out_if_zero(column: &mut Vec<u64>) {
    if column.iter().all(|number| *number == 0) {
        column.clear();
    }
}
