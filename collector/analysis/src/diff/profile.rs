//! One side of a comparison: each kernel's launches, by geometry.

use std::collections::BTreeMap;

use launchtrace_proto::v1::{Status, Timing};
use launchtrace_store::{Result, Snapshot};
use serde::Serialize;

use super::typical::{Sample, Typical};
use crate::Window;
use crate::estimates::Sampling;
use crate::gaps::Gaps;
use crate::report::device_time::DeviceTime;
use crate::stream::{self, Class, entry};

/// What a graph's replays go by, since their kernels have no times of their own.
const REPLAYS: &str = "(graph replays)";

/// A kernel's name and label.
pub type Name = (Option<String>, Option<String>);
/// Global and local sizes.
pub type Geometry = (Option<[u64; 3]>, Option<[u64; 3]>);

#[derive(Default)]
pub struct Launches {
    pub count: u64,
    pub device_ns: u64,
    /// How many the durations stand for.
    pub weight: u64,
    pub durations: Sample,
    last_pass: Option<i64>,
}

pub type Kernel = BTreeMap<Geometry, Launches>;

/// How long it all took, with the host's part.
#[derive(Serialize)]
pub struct Elapsed {
    /// From the first start on any device to the last end.
    pub wall_ns: Option<u64>,
    /// Of each process's devices within their own spans, added up. `None` if untimed work may look like it.
    pub idle_ns: Option<u64>,
}

impl Elapsed {
    fn new(lanes: &[DeviceTime], gaps: &Gaps) -> Self {
        let (first_ns, last_ns) =
            (lanes.iter().filter_map(|it| it.first_ns).min(), lanes.iter().filter_map(DeviceTime::last_ns).max());
        let idle_ns = lanes.iter().filter_map(|it| it.idle_ns()).reduce(u64::saturating_add);
        let is_known = lanes.iter().all(DeviceTime::knows_its_stalls) && !gaps.lacks("launches");
        Self {
            wall_ns: first_ns.zip(last_ns).map(|(first, last)| last.abs_diff(first)),
            idle_ns: idle_ns.filter(|_| is_known),
        }
    }
}

pub struct Profile {
    pub(super) kernels: BTreeMap<Name, Kernel>,
    pub(super) launches: u64,
    pub(super) elapsed: Elapsed,
    pub(super) sampling: Option<Sampling>,
    pub(super) gaps: Gaps,
}

impl Profile {
    pub fn new(snapshot: &Snapshot, window: Window) -> Result<Self> {
        let (mut by_shape, mut replays) = (Vec::<Launches>::new(), Launches::default());
        let mut lanes = Vec::<DeviceTime>::new();
        let catalog = stream::visit(snapshot, window, |work, catalog| {
            let outcome = catalog.outcome(work);
            entry(&mut lanes, catalog.place(work).lane).add(work, outcome.timing, outcome.weight);
            let launches = match work.class {
                Class::Launch | Class::Node => entry(&mut by_shape, work.what),
                Class::Replay => &mut replays,
                _ => return,
            };
            launches.count += work.launches().max(1);
            let pass = (outcome.timing == Timing::Pass).then_some(work.at_ns);
            let is_counted = pass.is_some() && std::mem::replace(&mut launches.last_pass, pass) == pass;
            if let Some(ns) = work.duration_ns().filter(|_| outcome.status == Status::Complete && !is_counted) {
                launches.durations.add(ns);
                launches.device_ns = launches.device_ns.saturating_add(ns.saturating_mul(outcome.weight));
                launches.weight += outcome.weight;
            }
        })?;
        let (mut kernels, launches) = (BTreeMap::<Name, Kernel>::new(), by_shape.iter().map(|it| it.count).sum());
        for (shape, launches) in catalog.shapes.iter().zip(by_shape) {
            let kernel = &catalog.kernels[shape.kernel as usize];
            let name = (kernel.name.clone(), kernel.label.clone());
            kernels.entry(name).or_default().insert((shape.global, shape.local), launches);
        }
        if replays.count > 0 && lanes.iter().all(|lane| !lane.has_timed_nodes) {
            kernels.insert((Some(REPLAYS.into()), None), Kernel::from([((None, None), replays)]));
        }
        let gaps = Gaps::read(snapshot, window)?;
        let sampling = Sampling::of(lanes.iter().map(|lane| lane.sampling));
        Ok(Self { kernels, launches, elapsed: Elapsed::new(&lanes, &gaps), sampling, gaps })
    }
}

impl Launches {
    /// What all that were timed or estimated take, at the typical time each.
    pub fn typical_total(&self) -> Option<Typical> {
        Some(self.durations.typical()? * self.weight as f64)
    }
}

pub fn device_ns<'a>(launches: impl Iterator<Item = &'a Launches>) -> Option<u64> {
    launches.filter(|it| it.durations.count > 0).map(|it| it.device_ns).reduce(u64::saturating_add)
}
