//! Adds work up by device, kernel, shape, range and kind of command.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use launchtrace_proto::v1::{Status, Timing};

use super::device_time::{DeviceTime, Use};
use super::kernel_counters::CounterTotals;
use crate::findings::Step;
use crate::histogram::Histogram;
use crate::sites::BySite;
use crate::sizes::{Sizes, add_known};
use crate::stream::{Catalog, Class, Work, entry};

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub count: u64,
    pub sizes: Sizes,
    /// `None` if nothing in it was timed.
    pub device_ns: Option<u64>,
}

impl Sum {
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.sizes.add(other.sizes);
        add_known(&mut self.device_ns, other.device_ns);
    }
}

/// Some launches, among which a pass counts once.
#[derive(Clone, Copy, Default)]
pub struct Launched {
    pub sum: Sum,
    /// Its lane and its start.
    last_pass: Option<(u32, i64)>,
}

impl Launched {
    /// Gives what the work added.
    pub fn add(&mut self, work: &Work, catalog: &Catalog, usage: Use) -> Sum {
        let pass = (catalog.outcome(work).timing == Timing::Pass).then(|| (catalog.place(work).lane, work.at_ns));
        let is_counted = pass.is_some() && std::mem::replace(&mut self.last_pass, pass) == pass;
        let device_ns = catalog.weighted_ns(work).filter(|_| usage != Use::None && !is_counted);
        let sum = Sum { count: work.launches(), sizes: Sizes::default(), device_ns };
        self.sum.add(sum);
        sum
    }

    pub fn has_pass_times(&self) -> bool {
        self.last_pass.is_some()
    }
}

#[derive(Default)]
pub struct KernelTotals {
    pub launched: Launched,
    pub failed: u64,
    pub unfinished: u64,
    pub is_estimate: bool,
    pub counters: CounterTotals,
}

/// Launches that should each take about as long.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Alike {
    pub lane: u32,
    pub shape: u32,
    pub throttled: Option<bool>,
}

#[derive(Default)]
pub struct AlikeTotals {
    pub sum: Sum,
    /// Coarse, so that those of all shapes stay in the processor's cache.
    pub durations: Histogram<7>,
    pub sites: BySite,
    /// That of the latest launch.
    pub call: u32,
}

#[derive(Default)]
pub struct Totals {
    pub lanes: Vec<DeviceTime>,
    pub kernels: Vec<KernelTotals>,
    pub alike: IndexMap<Alike, AlikeTotals, RandomState>,
    /// For each shape, where in `alike` its latest launch was counted. The next most often is too.
    latest_alike: Vec<usize>,
    /// Launches by the path of their innermost range, and those in no range.
    pub paths: Vec<Sum>,
    pub outside_ranges: Sum,
    pub actions: Vec<Sum>,
    /// Complete launches with no time, by [`Timing`].
    pub untimed: Vec<u64>,
}

impl Totals {
    /// Follows the work's device. The rest is left to [`Self::add`], which can run beside the checks.
    pub fn step<'a>(&mut self, work: &'a Work, catalog: &'a Catalog) -> Step<'a> {
        let (place, outcome) = (catalog.place(work), catalog.outcome(work));
        let lane = entry(&mut self.lanes, place.lane);
        let (usage, stall) = lane.add(work, outcome.timing, outcome.weight);
        if let Some(ended_ns) = work.ended_ns().filter(|_| usage == Use::Own)
            && !(work.is_launch() && catalog.kernel(work).is_collective)
        {
            lane.useful.add(work.at_ns, ended_ns, outcome.weight);
        }
        Step { work, catalog, usage, stall }
    }

    pub fn add(&mut self, &Step { work, catalog, usage, .. }: &Step<'_>) {
        let (place, outcome) = (catalog.place(work), catalog.outcome(work));
        let device_ns = catalog.weighted_ns(work).filter(|_| usage == Use::Own);
        let sum = Sum { count: work.launches(), sizes: Sizes::default(), device_ns };
        // A replay's time is its nodes' too, and counts for the range through the replay.
        if work.is_launch() || work.class == Class::Replay {
            let of_range = place.path.map_or(&mut self.outside_ranges, |path| entry(&mut self.paths, path));
            of_range.add(Sum { device_ns: device_ns.filter(|_| work.class != Class::Node), ..sum });
        }
        if work.is_launch() {
            self.add_launch(work, catalog, usage);
        } else if outcome.status != Status::Failed {
            entry(&mut self.actions, work.what).add(Sum { count: 1, sizes: Sizes::of(work.bytes()), device_ns });
        }
    }

    fn add_launch(&mut self, work: &Work, catalog: &Catalog, usage: Use) {
        let (lane, outcome) = (catalog.place(work).lane, catalog.outcome(work));
        let kernel = entry(&mut self.kernels, catalog.shape(work).kernel);
        let sum = kernel.launched.add(work, catalog, usage);
        let key = Alike { lane, shape: work.what, throttled: outcome.throttled };
        let latest = entry(&mut self.latest_alike, work.what);
        if self.alike.get_index(*latest).is_none_or(|(known, _)| *known != key) {
            let found = self.alike.entry(key);
            *latest = found.index();
            found.or_default();
        }
        let alike = &mut self.alike[*latest];
        alike.sum.add(sum);
        alike.sites.add(catalog.call(work).site, sum.count, sum.device_ns);
        alike.call = work.call;
        if let Some((percents, ns)) = outcome.counters.zip(sum.device_ns) {
            kernel.counters.add(percents, ns);
        }
        kernel.is_estimate |= outcome.weight != 1;
        match (outcome.status, sum.device_ns.and(work.duration_ns())) {
            (Status::Complete, _) if outcome.weight == 0 => {}
            (Status::Complete, Some(ns)) => alike.durations.add_times(ns, outcome.weight),
            (Status::Complete, None) if usage == Use::None => {
                *entry(&mut self.untimed, outcome.timing as u32) += sum.count;
            }
            (Status::Complete, None) => {}
            (Status::Failed, _) => kernel.failed += sum.count,
            (Status::Unspecified, _) => kernel.unfinished += sum.count,
        }
    }
}
