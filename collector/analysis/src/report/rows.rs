//! The report's tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::device_time::DeviceTime;
use super::kernel_counters::KernelCounters;
use super::totals::{Sum, Totals};
use crate::findings::IdleCauses;
use crate::histogram::Histogram;
use crate::sites::{BySite, Share, Site};
use crate::sizes::Sizes;
use crate::stream::{Catalog, Class, Lane, entry};

/// The buckets of a kernel's histogram are this many to a doubling.
const BUCKETS_PER_OCTAVE: f64 = 8.0;
const SITES_LISTED: usize = 8;

#[derive(Serialize)]
pub struct RunRow {
    pub run_id: String,
    pub name: Option<String>,
}

#[derive(Serialize)]
pub struct DeviceRow {
    pub process_id: String,
    pub process: String,
    pub device_id: Option<i64>,
    pub name: Option<String>,
    pub launches: u64,
    pub span_ns: Option<u64>,
    pub busy_ns: Option<u64>,
    pub idle_ns: Option<u64>,
    /// The part of it in spells too long to be stalls.
    pub paused_ns: Option<u64>,
    /// `None` where untimed or missing work may look like idle time.
    pub idle_causes: Option<IdleCauses>,
    /// The part of the busy time in which only collectives ran.
    pub collective_ns: Option<u64>,
    pub kernel_ns: Option<u64>,
    pub transfer_ns: Option<u64>,
    pub overlap_ns: Option<u64>,
    pub median_queue_delay_ns: Option<u64>,
    pub p99_queue_delay_ns: Option<u64>,
}

#[derive(Serialize)]
pub struct KernelRow {
    pub kernel: Option<String>,
    pub kernel_label: Option<String>,
    pub short_name: String,
    pub launches: u64,
    pub failed: u64,
    pub unfinished: u64,
    pub device_ns: Option<u64>,
    pub has_pass_times: bool,
    /// Whether its times rest on a sample of its launches.
    pub is_estimate: bool,
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    /// The commonest geometry, and how many there are.
    pub global: Option<[u64; 3]>,
    pub local: Option<[u64; 3]>,
    pub geometries: usize,
    /// Each bucket's least duration and its count.
    pub histogram: Vec<(u64, u64)>,
    /// Those with most of its time.
    pub sites: Vec<SiteRow>,
    /// The first of them that is known, in words.
    pub launched_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<KernelCounters>,
}

#[derive(Serialize)]
pub struct SiteRow {
    #[serde(flatten)]
    pub site: Site,
    pub launches: u64,
    pub device_ns: Option<u64>,
}

/// With the launches of the ranges inside.
#[derive(Serialize)]
pub struct RangeRow {
    pub name: String,
    pub count: u64,
    pub wall_ns: Option<u64>,
    pub launches: u64,
    pub device_ns: Option<u64>,
}

#[derive(Serialize)]
pub struct CommandRow {
    pub kind: String,
    pub count: u64,
    #[serde(flatten)]
    pub sizes: Sizes,
    pub device_ns: Option<u64>,
}

/// `causes` are by lane.
pub fn devices(totals: &Totals, catalog: &Catalog, causes: Vec<Option<IdleCauses>>) -> Vec<DeviceRow> {
    let row = |((lane, time), idle_causes): ((&Lane, &DeviceTime), _)| {
        let (traced, span_ns) = (catalog.process_of(lane), time.span_ns());
        // An estimate can come out too high.
        let part = |ns: u64| span_ns.map(|span| span.min(ns));
        DeviceRow {
            process_id: traced.id.clone(),
            process: traced.title(),
            device_id: lane.device_id,
            name: Some(lane.device.name.clone()).filter(|name| !name.is_empty()),
            launches: time.launches,
            span_ns,
            busy_ns: part(time.busy.ns),
            idle_ns: time.idle_ns(),
            paused_ns: span_ns.map(|span| span.saturating_sub(time.working_ns())),
            idle_causes,
            collective_ns: part(time.busy.ns.saturating_sub(time.useful.ns)),
            kernel_ns: part(time.computing.ns),
            transfer_ns: part(time.transferring.ns),
            overlap_ns: part(time.overlapping.ns),
            median_queue_delay_ns: time.delays.percentile(50),
            p99_queue_delay_ns: time.delays.percentile(99),
        }
    };
    let used = catalog
        .lanes
        .iter()
        .zip(&totals.lanes)
        .zip(causes)
        .filter(|((_, time), _)| time.launches > 0 || time.first_ns.is_some());
    let mut used = Vec::from_iter(used);
    used.sort_by_key(|((lane, _), _)| (catalog.process_of(lane).process.rank, lane.process, lane.device_id));
    used.into_iter().map(row).collect()
}

pub fn kernels(totals: &Totals, catalog: &Catalog, names: &[String]) -> Vec<KernelRow> {
    let (mut by_shape, mut durations) = (Vec::<HashMap<u32, u64>>::new(), Vec::<Histogram<7>>::new());
    let mut sites = Vec::<BySite>::new();
    for (alike, counted) in &totals.alike {
        let kernel = catalog.shapes[alike.shape as usize].kernel;
        *entry(&mut by_shape, kernel).entry(alike.shape).or_default() += counted.sum.count;
        entry(&mut durations, kernel).merge(&counted.durations);
        entry(&mut sites, kernel).merge(&counted.sites);
    }
    let site_row =
        |share: Share| SiteRow { site: catalog.sites.site(share.site), launches: share.count, device_ns: share.ns };
    let row = |number: usize| {
        let (kernel, counted) = (&catalog.kernels[number], &totals.kernels[number]);
        let commonest = by_shape[number].iter().max_by_key(|(shape, count)| (**count, Reverse(**shape)));
        let shape = commonest.map(|(shape, _)| catalog.shapes[*shape as usize]);
        KernelRow {
            kernel: kernel.name.clone(),
            kernel_label: kernel.label.clone(),
            short_name: names[number].clone(),
            launches: counted.launched.sum.count,
            failed: counted.failed,
            unfinished: counted.unfinished,
            device_ns: counted.launched.sum.device_ns,
            has_pass_times: counted.launched.has_pass_times(),
            is_estimate: counted.is_estimate,
            median_ns: durations[number].percentile(50),
            p99_ns: durations[number].percentile(99),
            global: shape.and_then(|shape| shape.global),
            local: shape.and_then(|shape| shape.local),
            geometries: by_shape[number].len(),
            histogram: coarse(&durations[number]),
            sites: sites[number].ranked().into_iter().take(SITES_LISTED).map(site_row).collect(),
            launched_from: sites[number].describe(&catalog.sites, Site::brief),
            counters: counted.counters.means(),
        }
    };
    let mut rows = Vec::from_iter((0..totals.kernels.len()).map(row));
    rows.sort_by_key(|row| Reverse((row.device_ns, row.launches)));
    rows
}

fn coarse(durations: &Histogram<7>) -> Vec<(u64, u64)> {
    let mut buckets = BTreeMap::<u64, u64>::new();
    for (ns, count) in durations.buckets() {
        let least = (((ns as f64).log2() * BUCKETS_PER_OCTAVE).floor() / BUCKETS_PER_OCTAVE).exp2();
        *buckets.entry(least.ceil() as u64).or_default() += count;
    }
    buckets.into_iter().collect()
}

pub fn ranges(totals: &Totals, catalog: &Catalog) -> Vec<RangeRow> {
    let mut sums = vec![Sum::default(); catalog.ranges.names.len()];
    for (path, sum) in (0..).zip(&totals.paths) {
        let mut names = Vec::from_iter(catalog.ranges.names_of(path));
        names.sort_unstable();
        names.dedup();
        names.into_iter().for_each(|name| sums[name as usize].add(*sum));
    }
    let rows = catalog.ranges.names.iter().zip(sums).map(|((name, named), sum)| RangeRow {
        name: name.clone(),
        count: named.count,
        wall_ns: named.wall_ns,
        launches: sum.count,
        device_ns: sum.device_ns,
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse((row.device_ns, row.wall_ns)));
    rows
}

/// The commands of one class, by kind.
pub fn commands(totals: &Totals, catalog: &Catalog, class: Class) -> Vec<CommandRow> {
    let mut by_kind = BTreeMap::<&str, Sum>::new();
    let actions = catalog.actions.iter().zip(&totals.actions);
    for (action, sum) in actions.filter(|(action, sum)| action.class == class && sum.count > 0) {
        by_kind.entry(&action.kind).or_default().add(*sum);
    }
    let row = |(kind, Sum { count, sizes, device_ns }): (&str, Sum)| CommandRow {
        kind: kind.into(),
        count,
        sizes,
        device_ns,
    };
    let mut rows = Vec::from_iter(by_kind.into_iter().map(row));
    rows.sort_by_key(|row| Reverse(row.device_ns));
    rows
}
