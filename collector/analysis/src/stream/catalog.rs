//! What the numbers in a [`Work`] stand for.

use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use launchtrace_proto::v1::{Device, Process, Status, Timing};
use launchtrace_store::{Result, Scan, Snapshot};

use super::ranges::Ranges;
use super::requests::Requests;
use super::{Class, Work};
use crate::columns::Row;
use crate::name_limit::{FURTHER_KERNELS, NameLimit};
use crate::sites::{Site, Sites};
use crate::text::shortened;
use crate::{Window, names};

/// Further shapes lose their geometry, so that memory stays bounded.
const MAX_SHAPES: usize = 1 << 18;
/// Further calls lose their stack, and keep their site.
const MAX_CALLS: usize = 1 << 18;

pub struct Traced {
    /// As the tables show it.
    pub id: String,
    pub process: Process,
    devices: Vec<Device>,
}

/// One process's use of one device.
pub struct Lane {
    pub process: u32,
    pub device_id: Option<i64>,
    /// All unknown if it was never described.
    pub device: Device,
}

pub struct Kernel {
    pub name: Option<String>,
    pub label: Option<String>,
    /// Whether it was launched under SYCL's own tracing.
    pub is_sycl: bool,
    /// Whether it is NCCL's or RCCL's. Those spin on the device until every rank has come.
    pub is_collective: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub kernel: u32,
    pub global: Option<[u64; 3]>,
    pub local: Option<[u64; 3]>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Action {
    pub class: Class,
    pub kind: String,
    /// The API's own name for the call, or else its kind.
    pub name: String,
    /// Whether the host waits for it.
    pub blocks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub process: u32,
    pub lane: u32,
    pub queue_id: Option<i64>,
    /// The innermost range's path.
    pub path: Option<u32>,
    pub request: u32,
}

/// The code that asked for some work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call {
    pub site: u32,
    /// In the work's process.
    pub stack_id: Option<i64>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Outcome {
    pub status: Status,
    pub timing: Timing,
    pub error: Option<String>,
    pub throttled: Option<bool>,
    pub throttle_reasons: Option<String>,
    pub is_under_way: bool,
    /// How many pieces of work its duration stands for. It is 0 only if sampled timing left it out.
    pub weight: u64,
    /// The percentages of the tensor cores and of the memory that were busy.
    pub counters: Option<[u8; 2]>,
}

#[derive(Default)]
pub struct Catalog {
    /// In the order of their starts.
    pub processes: Vec<Traced>,
    pub lanes: Vec<Lane>,
    pub kernels: Vec<Kernel>,
    pub shapes: IndexSet<Shape, RandomState>,
    pub actions: IndexSet<Action, RandomState>,
    pub places: IndexSet<Place, RandomState>,
    pub outcomes: IndexSet<Outcome, RandomState>,
    pub calls: IndexSet<Call, RandomState>,
    pub sites: Sites,
    pub requests: Requests,
    pub ranges: Ranges,
    pub scans: Vec<Scan>,
    process_numbers: HashMap<String, u32>,
    lane_numbers: HashMap<(u32, Option<i64>), u32>,
    /// By name, and then by label.
    kernel_numbers: HashMap<String, HashMap<Option<String>, u32>>,
    kernel_limit: NameLimit,
}

fn number<T: Hash + Eq>(list: &mut IndexSet<T, RandomState>, value: T) -> u32 {
    list.insert_full(value).0 as u32
}

impl Catalog {
    pub(super) fn new(snapshot: &Snapshot, window: Window) -> Result<Self> {
        let traced = |process: &Process| Traced {
            id: hex::encode(&process.id),
            devices: snapshot.devices_of(&process.id.as_slice().try_into().unwrap_or_default()).to_vec(),
            process: process.clone(),
        };
        let mut processes = Vec::from_iter(snapshot.processes().map(traced));
        processes.sort_by(|a, b| (a.process.started_ns, &a.id).cmp(&(b.process.started_ns, &b.id)));
        let process_numbers = processes.iter().map(|traced| traced.id.clone()).zip(0..).collect();
        let ranges = Ranges::read(snapshot, window, &process_numbers)?;
        Ok(Self { processes, process_numbers, ranges, ..Self::default() })
    }

    pub fn process_number(&self, id: &str) -> Option<u32> {
        self.process_numbers.get(id).copied()
    }

    pub fn shape(&self, launch: &Work) -> &Shape {
        &self.shapes[launch.what as usize]
    }

    pub fn kernel(&self, launch: &Work) -> &Kernel {
        &self.kernels[self.shape(launch).kernel as usize]
    }

    pub fn action(&self, command: &Work) -> &Action {
        &self.actions[command.what as usize]
    }

    pub fn place(&self, work: &Work) -> &Place {
        &self.places[work.place as usize]
    }

    pub fn outcome(&self, work: &Work) -> &Outcome {
        &self.outcomes[work.outcome as usize]
    }

    /// The work's duration, with that of all the work that it stands for.
    #[inline]
    pub fn weighted_ns(&self, work: &Work) -> Option<u64> {
        work.duration_ns().map(|ns| ns.saturating_mul(self.outcome(work).weight))
    }

    pub fn call(&self, work: &Work) -> &Call {
        &self.calls[work.call as usize]
    }

    pub fn site(&self, work: &Work) -> Site {
        self.sites.site(self.call(work).site)
    }

    pub fn process_of(&self, lane: &Lane) -> &Traced {
        &self.processes[lane.process as usize]
    }

    /// A name to show for each kernel.
    pub fn short_names(&self) -> Vec<String> {
        let titles = Vec::from_iter(self.kernels.iter().map(Kernel::title));
        names::short_names(&titles, names::NAME_CHARS)
    }

    pub(super) fn add_shape(&mut self, row: Row<'_>, is_busy: impl FnOnce() -> bool) -> u32 {
        let (name, label) = (row.text("kernel").unwrap_or_default(), row.string("kernel_label"));
        let Some(kernel) = self.kernel_number(name, label, is_busy) else {
            let known = self.kernel_numbers.get(FURTHER_KERNELS).and_then(|labels| labels.get(&None)).copied();
            let kernel = known.unwrap_or_else(|| self.add_kernel(FURTHER_KERNELS, None));
            return number(&mut self.shapes, Shape { kernel, global: None, local: None });
        };
        self.kernels[kernel as usize].is_sycl |= row.text("api") == Some("sycl");
        let size = |[x, y, z]: [&str; 3]| Some([row.integer(x)?, row.integer(y)?, row.integer(z)?].map(|n| n as u64));
        let (global, local) = (size(["global_x", "global_y", "global_z"]), size(["local_x", "local_y", "local_z"]));
        let shape = Shape { kernel, global, local };
        let has_room = self.shapes.len() < MAX_SHAPES || self.shapes.contains(&shape);
        number(&mut self.shapes, if has_room { shape } else { Shape { kernel, global: None, local: None } })
    }

    fn kernel_number(&mut self, name: &str, label: Option<String>, is_busy: impl FnOnce() -> bool) -> Option<u32> {
        let known = self.kernel_numbers.get(name).and_then(|labels| labels.get(&label)).copied();
        known.or_else(|| self.kernel_limit.admits(name.len(), is_busy).then(|| self.add_kernel(name, label)))
    }

    fn add_kernel(&mut self, name: &str, label: Option<String>) -> u32 {
        let number = self.kernels.len() as u32;
        self.kernel_numbers.entry(name.to_owned()).or_default().insert(label.clone(), number);
        self.kernels.push(Kernel {
            name: Some(name.to_owned()).filter(|name| !name.is_empty()),
            label,
            is_sycl: false,
            is_collective: is_collective(name),
        });
        number
    }

    pub(super) fn add_action(&mut self, row: Row<'_>) -> u32 {
        number(&mut self.actions, Action::new(row))
    }

    /// A command's row has no function or model code.
    pub(super) fn add_call(&mut self, row: Row<'_>, is_busy: impl FnOnce() -> bool) -> u32 {
        let texts = ["source", "function", "model_code", "operator"];
        let texts = texts.map(|name| row.batch.column_by_name(name).and_then(|_| row.text(name)));
        let call = Call { site: self.sites.add(texts, is_busy), stack_id: row.integer("stack_id") };
        let has_room = self.calls.len() < MAX_CALLS || self.calls.contains(&call);
        number(&mut self.calls, if has_room { call } else { Call { stack_id: None, ..call } })
    }

    pub(super) fn add_place(&mut self, process_id: &str, ids: [Option<i64>; 3], request: u32) -> u32 {
        let [device_id, queue_id, range_id] = ids;
        // A sender may call a process a monitor, and give it launches all the same.
        let process = self.process_number(process_id).unwrap_or_else(|| {
            self.process_numbers.insert(process_id.to_owned(), self.processes.len() as u32);
            let process = Process { id: hex::decode(process_id).unwrap_or_default(), ..Process::default() };
            self.processes.push(Traced { id: process_id.to_owned(), process, devices: Vec::new() });
            self.processes.len() as u32 - 1
        });
        let lane = *self.lane_numbers.entry((process, device_id)).or_insert_with(|| {
            let devices = self.processes[process as usize].devices.iter();
            let device = devices.rev().find(|device| Some(device.id as i64) == device_id).cloned().unwrap_or_default();
            self.lanes.push(Lane { process, device_id, device });
            self.lanes.len() as u32 - 1
        });
        let path = range_id.and_then(|id| self.ranges.path_of(process, id));
        number(&mut self.places, Place { process, lane, queue_id, path, request })
    }

    pub(super) fn add_outcome(&mut self, row: Row<'_>) -> u32 {
        let status = [Status::Complete, Status::Failed].into_iter().find(|it| Some(it.name()) == row.text("status"));
        let timing = (0..).map_while(|code| Timing::try_from(code).ok()).find(|it| it.name() == row.text("timing"));
        // Only launches have these columns.
        let percent =
            |name| Some((row.batch.column_by_name(name).and_then(|_| row.float(name))? * 100.0).round() as u8);
        let outcome = Outcome {
            status: status.unwrap_or_default(),
            timing: timing.unwrap_or_default(),
            error: row.string("error"),
            throttled: row.flag("throttled"),
            throttle_reasons: row.string("throttle_reasons"),
            is_under_way: row.flag("under_way") == Some(true),
            weight: row.integer("timing_weight").map_or(1, |weight| weight.clamp(0, u32::MAX.into()) as u64),
            counters: percent("tensor_activity").zip(percent("memory_activity")).map(Into::into),
        };
        number(&mut self.outcomes, outcome)
    }
}

impl Action {
    pub fn new(row: Row<'_>) -> Self {
        let kind = row.text("kind").unwrap_or("other");
        let class = match kind {
            "read" | "write" | "copy" | "fill" | "map" | "unmap" | "migrate" => Class::Transfer,
            "graph" => Class::Replay,
            "wait" => Class::Wait,
            _ => Class::Other,
        };
        let (name, blocks) = (row.text("name").unwrap_or(kind), row.flag("blocking").unwrap_or(class == Class::Wait));
        Self { class, kind: kind.to_owned(), name: name.to_owned(), blocks }
    }
}

pub fn is_collective(kernel: &str) -> bool {
    ["nccl", "rccl"].iter().any(|library| kernel.trim_start_matches("void ").starts_with(library))
}

/// What a person knows it by.
pub fn process_title(process: &Process) -> String {
    match (process.rank, process.pid) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("pid {pid}"),
        (None, None) => format!("process {}", hex::encode(&process.id)),
    }
}

impl Kernel {
    pub fn title(&self) -> String {
        names::title(self.name.as_deref().unwrap_or_default(), self.label.as_deref().unwrap_or_default())
    }
}

impl Traced {
    pub fn title(&self) -> String {
        process_title(&self.process)
    }

    pub fn uses_gpu(&self, gpu_id: &str) -> bool {
        self.devices.iter().any(|device| device.gpu_id == gpu_id)
    }
}

impl Lane {
    pub fn device_name(&self) -> String {
        if self.device.name.is_empty() { "an unknown device".into() } else { shortened(&self.device.name, 32) }
    }
}
