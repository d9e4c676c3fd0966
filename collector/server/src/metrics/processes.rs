//! What each live process holds: allocations, and launches that have not ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use launchtrace_proto::referred;
use launchtrace_proto::v1::{Batch, Device, Executions, Process};

use super::model::{Families, Labels, label, seconds, with};
use super::workloads::Workloads;

/// A shipper sends a batch each minute, so a process that is quiet this long has gone elsewhere.
const SILENCE_NS: u64 = 180_000_000_000;
const MAX_PROCESSES: usize = 10_000;
const MAX_DEVICES: usize = 64;
/// For each process, of allocations and of launches.
const MAX_OPEN: usize = 100_000;

#[derive(Default)]
pub struct Live {
    /// The service, pod and container. Empty until its first whole batch.
    owner: Labels,
    devices: HashMap<u64, Labels>,
    /// For each device, the latest end that is counted as busy time.
    busy_until_ns: HashMap<u64, u64>,
    /// Each one's device and size.
    allocations: HashMap<u64, (u64, u64)>,
    /// Each one's time of queueing, device and kernel.
    running: HashMap<u64, (u64, u64, Arc<str>)>,
    heard_ns: u64,
}

impl Live {
    /// The labels of what it does on a device.
    pub fn workload(&self, device_id: u64) -> Labels {
        self.owner.iter().chain(self.devices.get(&device_id).into_iter().flatten()).cloned().collect()
    }

    /// `None` for a device past the limit.
    pub fn busy_until_ns(&mut self, device_id: u64) -> Option<&mut u64> {
        let has_room = self.busy_until_ns.len() < MAX_DEVICES || self.busy_until_ns.contains_key(&device_id);
        has_room.then(|| self.busy_until_ns.entry(device_id).or_default())
    }

    fn note_open_rows(&mut self, batch: &Batch) {
        for row in &batch.allocations {
            match row.open && self.allocations.len() < MAX_OPEN {
                true => self.allocations.insert(row.id, (row.device_id, row.size.unwrap_or(0))),
                false => self.allocations.remove(&row.id),
            };
        }
        if self.running.is_empty() && !batch.has_open_rows() {
            return;
        }
        // A name can be megabytes long, so its label is made once.
        let names = Vec::from_iter(batch.kernels.iter().map(|kernel| label(&kernel.name)));
        let kernel = |row| referred(&names, batch.shape(row).kernel).cloned().unwrap_or_default();
        self.note_work(batch, batch.launch_columns(), |row| Some(kernel(row)));
        self.note_work(batch, batch.command_columns(), |row| (batch.node_count(row) > 0).then(|| "(graph)".into()));
    }

    fn note_work(&mut self, batch: &Batch, columns: &Executions, name: impl Fn(usize) -> Option<Arc<str>>) {
        for (row, work) in (0..columns.id.len()).map(|row| (row, batch.execution(columns, row))) {
            let queued_ns = work.times.queued.filter(|_| work.outcome.open && self.running.len() < MAX_OPEN);
            match queued_ns.and_then(|queued_ns| Some((queued_ns, work.origin.device_id, name(row)?))) {
                Some(running) => self.running.insert(work.id, running),
                None => self.running.remove(&work.id),
            };
        }
    }
}

fn owner(process: &Process) -> Labels {
    let attribute = |key: &str| process.attributes.get(key).map(String::as_str).filter(|value| !value.is_empty());
    let service =
        Some(process.service.as_str()).filter(|name| !name.is_empty()).or(attribute("process.executable.name"));
    let container = attribute("k8s.container.name").or(attribute("container.id").map(|id| id.get(..12).unwrap_or(id)));
    let labels = [
        ("service", service.or(Some("unknown_service"))),
        ("pod", attribute("k8s.pod.name")),
        ("container", container),
    ];
    labels.into_iter().filter_map(|(name, value)| Some((name, label(value?)))).collect()
}

fn device_labels(device: &Device) -> Labels {
    let labels = [("device", &device.name), ("gpu", &device.gpu_id)].into_iter().filter(|(_, value)| !value.is_empty());
    labels.map(|(name, value)| (name, label(value))).collect()
}

#[derive(Default)]
pub struct Processes {
    live: HashMap<[u8; 16], Live>,
    /// Stands in for a process past the limit, for one batch.
    surplus: Live,
}

impl Processes {
    pub fn resuming(open: &[Batch], now_ns: u64) -> Self {
        let mut processes = Self::default();
        for batch in open {
            let new = || Live { heard_ns: now_ns, ..Live::default() };
            processes.live.entry(batch.process_id()).or_insert_with(new).note_open_rows(batch);
        }
        processes
    }

    pub fn note(&mut self, batch: &Batch, now_ns: u64) -> &mut Live {
        self.surplus = Live::default();
        let has_room = self.live.len() < MAX_PROCESSES || self.live.contains_key(&batch.process_id());
        let live = if has_room { self.live.entry(batch.process_id()).or_default() } else { &mut self.surplus };
        (live.owner, live.heard_ns) = (batch.process.as_ref().map(owner).unwrap_or_default(), now_ns);
        for device in &batch.devices {
            if live.devices.len() < MAX_DEVICES || live.devices.contains_key(&device.id) {
                live.devices.insert(device.id, device_labels(device));
            }
        }
        live.note_open_rows(batch);
        live
    }

    pub fn forget_if_ended(&mut self, batch: &Batch) {
        if batch.process.as_ref().is_some_and(|process| process.ended) {
            self.live.remove(&batch.process_id());
        }
    }

    pub fn sweep(&mut self, now_ns: u64) {
        self.live.retain(|_, live| now_ns.saturating_sub(live.heard_ns) < SILENCE_NS);
    }

    pub fn describe(&self, out: &mut Families, workloads: &Workloads, now_ns: u64) {
        let (mut allocated, mut oldest) = (BTreeMap::<Labels, u64>::new(), BTreeMap::<Labels, (u64, Arc<str>)>::new());
        let heard = || self.live.values().filter(|live| !live.owner.is_empty());
        for live in heard() {
            let mut by_device: HashMap<u64, u64> = live.devices.keys().map(|device| (*device, 0)).collect();
            for (device, size) in live.allocations.values() {
                by_device.entry(*device).and_modify(|sum| *sum = sum.saturating_add(*size)).or_insert(*size);
            }
            for (device, bytes) in by_device {
                let sum = allocated.entry(workloads.admitted(live.workload(device))).or_default();
                *sum = sum.saturating_add(bytes);
            }
            if let Some((queued_ns, device, kernel)) = live.running.values().min() {
                let first = (*queued_ns, kernel.clone());
                let known = oldest.entry(workloads.admitted(live.workload(*device))).or_insert(first.clone());
                *known = first.min(known.clone());
            }
        }
        out.gauge(("processes", "Traced processes that are alive."), &Labels::new(), heard().count() as f64);
        for (labels, bytes) in allocated {
            out.gauge(
                ("allocated_bytes", "Memory in allocations that have lived for two seconds."),
                &labels,
                bytes as f64,
            );
        }
        for (labels, (queued_ns, kernel)) in oldest {
            let metric = ("oldest_unfinished_launch_seconds", "The age of the oldest launch that has not ended.");
            out.gauge(metric, &with(&labels, "kernel", &kernel), seconds(now_ns.saturating_sub(queued_ns)));
        }
    }
}
