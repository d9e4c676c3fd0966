//! Sums up one batch, for each of its devices.

use std::collections::BTreeMap;

use foldhash::HashMap;
use launchtrace_proto::v1::{Action, Batch, Executions, Outcome, Status, Timing};
use launchtrace_proto::{cell, referred};

/// How many nodes a batch may count again, for graphs that it replays on several devices. Past that a
/// graph's launches count under no device, so that the time does not grow as replays times nodes.
const MAX_REPEATED_NODES: usize = 1 << 20;

/// A number for each [`Status`].
pub type ByStatus = [u64; 3];

pub fn add_to(totals: &mut ByStatus, more: ByStatus) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
}

/// What one batch did on one device.
#[derive(Default)]
pub struct Work {
    /// By reference to the batch's kernels.
    pub kernels: HashMap<u32, Launches>,
    pub intervals: Vec<(u64, u64)>,
    /// The device time of the work that sampled timing left out.
    pub estimated_ns: u64,
    /// By reference to the request's name among the batch's texts.
    pub requests: HashMap<u32, RequestTime>,
    pub throttled: u64,
    pub transferred: [u64; Action::TRANSFERS.len()],
}

#[derive(Default)]
pub struct Launches {
    pub by_status: ByStatus,
    pub timed: Vec<Timed>,
    pub last_shape: u32,
}

#[derive(Clone, Copy)]
pub struct Timed {
    pub row: usize,
    pub duration_ns: u64,
    /// How many launches it stands for.
    pub weight: u64,
}

#[derive(Default)]
pub struct RequestTime {
    pub device_ns: u64,
    /// The launches of a pass all have its times, which count once.
    last_pass: (u64, u64),
}

/// The little that is counted of a launch or command. Following all its references would cost more than the counting.
struct Ended<'a> {
    row: usize,
    device: u64,
    request: u32,
    outcome: &'a Outcome,
    interval: Option<(u64, u64)>,
}

impl<'a> Ended<'a> {
    fn all(batch: &'a Batch, columns: &'a Executions) -> impl Iterator<Item = Self> {
        const UNFINISHED: Outcome = Outcome {
            status: 0,
            timing: 0,
            error: 0,
            open: false,
            throttle_reasons: None,
            under_way: false,
            timing_weight: None,
            tensor_percent: None,
            memory_percent: None,
        };
        let rows = (0..columns.id.len()).map(|row| {
            let (start, end) = (cell(&columns.started_ns, row), cell(&columns.ended_ns, row));
            let origin = referred(&batch.origins, cell(&columns.origin, row));
            Self {
                row,
                device: origin.map_or(0, |origin| origin.device_id),
                request: origin.map_or(0, |origin| origin.request),
                outcome: referred(&batch.outcomes, cell(&columns.outcome, row)).unwrap_or(&UNFINISHED),
                interval: (0 < start && start <= end).then(|| (batch.epoch_ns + start, batch.epoch_ns + end)),
            }
        });
        rows.filter(|row| !row.outcome.open)
    }
}

impl Work {
    #[inline]
    fn launches_of(&mut self, batch: &Batch, shape: u32) -> &mut Launches {
        let launches = self.kernels.entry(referred(&batch.shapes, shape).map_or(0, |shape| shape.kernel)).or_default();
        launches.last_shape = shape;
        launches
    }

    #[inline]
    fn add_time(&mut self, work: &Ended<'_>, launches: u64) {
        let is_on_device = matches!(work.outcome.timing(), Timing::Device | Timing::Pass);
        self.intervals.extend(work.interval.filter(|_| is_on_device));
        let weight = work.outcome.weight();
        if let Some((start, end)) = work.interval.filter(|_| weight > 1) {
            self.estimated_ns = self.estimated_ns.saturating_add((end - start).saturating_mul(weight - 1));
        }
        self.throttled += if work.outcome.throttle_reasons.unwrap_or(0) == 0 { 0 } else { launches };
        if let Some((start, end)) = work.interval.filter(|_| work.request != 0 && launches > 0 && is_on_device) {
            let request = self.requests.entry(work.request).or_default();
            let is_pass = work.outcome.timing() == Timing::Pass;
            if !is_pass || std::mem::replace(&mut request.last_pass, (start, end)) != (start, end) {
                request.device_ns = request.device_ns.saturating_add((end - start).saturating_mul(weight));
            }
        }
    }

    pub fn by_device(batch: &Batch) -> HashMap<u64, Self> {
        let mut all = HashMap::<u64, Self>::default();
        // By graph, and then by device.
        let mut replays = BTreeMap::<u32, HashMap<u64, ByStatus>>::new();
        for launch in Ended::all(batch, batch.launch_columns()) {
            let work = all.entry(launch.device).or_default();
            work.add_time(&launch, 1);
            let launches = work.launches_of(batch, batch.launch_references(launch.row).0);
            launches.by_status[launch.outcome.status() as usize] += 1;
            let (row, weight) = (launch.row, launch.outcome.weight());
            launches.timed.extend(launch.interval.map(|(start, end)| Timed { row, duration_ns: end - start, weight }));
        }
        for command in Ended::all(batch, batch.command_columns()) {
            let (device, action, status) = (command.device, batch.action(command.row), command.outcome.status());
            let work = all.entry(device).or_default();
            work.add_time(&command, batch.node_count(command.row) as u64);
            let kind = Action::TRANSFERS.iter().position(|kind| batch.text(action.kind) == Some(kind));
            if let Some(kind) = kind.filter(|_| status != Status::Failed) {
                work.transferred[kind] = work.transferred[kind].saturating_add(action.bytes.unwrap_or(0));
            }
            if action.graph != 0 {
                replays.entry(action.graph).or_default().entry(device).or_default()[status as usize] += 1;
            }
        }
        let mut spare_nodes = MAX_REPEATED_NODES;
        for (graph, mut by_device) in replays {
            let nodes = referred(&batch.graphs, graph).map_or(&[][..], |graph| &graph.shape);
            match spare_nodes.checked_sub((by_device.len() - 1) * nodes.len()) {
                Some(left) => spare_nodes = left,
                None => {
                    let mut all_replays = ByStatus::default();
                    by_device.drain().for_each(|(_, replays)| add_to(&mut all_replays, replays));
                    by_device.insert(0, all_replays);
                }
            }
            for (device, replays) in by_device {
                let work = all.entry(device).or_default();
                nodes.iter().for_each(|shape| add_to(&mut work.launches_of(batch, *shape).by_status, replays));
            }
        }
        all
    }
}
