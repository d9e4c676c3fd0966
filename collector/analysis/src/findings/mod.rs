//! The faults that a report looks for. Each is one [`Check`], in a file of its own.

mod allocation_churn;
mod allocations;
mod blocking_loop;
mod facts;
mod few_groups;
mod host_stall;
mod host_time;
mod idle;
mod lagging_process;
mod late_rank;
mod launch_bound;
mod leak;
mod libraries;
mod pace;
mod pageable_copies;
mod silences;
mod sql;
mod throttling;
mod uneven_groups;

use std::cmp::Reverse;
use std::fmt::{self, Formatter};
use std::sync::Arc;

use launchtrace_store::{Result, Snapshot};
use serde::Serialize;

use self::allocations::Allocations;
use self::facts::{DeviceFacts, Facts, total};
use self::host_time::HostTime;
pub use self::idle::IdleCauses;
use self::pace::Pace;
use self::silences::Silences;
use self::sql::Scope;
use crate::Window;
use crate::job::Job;
use crate::report::device_time::{DeviceTime, Stall, Use};
use crate::report::totals::Totals;
use crate::sites::Name;
use crate::stream::{Catalog, Class, Work, entry};
use crate::text::{counted, duration, wrapped};

/// A launch this short is mostly overhead, whatever its geometry.
const TINY_NS: u64 = 100_000;
/// Less than this is not worth a person's attention.
const LEAST_NS: u64 = 1_000_000;

#[derive(Default, Serialize)]
pub struct Finding {
    /// Stable, for programs to match.
    kind: &'static str,
    title: String,
    /// `None` where the cost is not time.
    time_at_stake_ns: Option<u64>,
    /// Whether the device did nothing in that time.
    #[serde(skip)]
    is_idle_time: bool,
    /// Where it is worst.
    process_id: String,
    rank: Option<u32>,
    /// The line of the user's code behind the first of the evidence.
    source: Option<Name>,
    /// How many other processes or devices have it too.
    also_in: usize,
    evidence: Vec<String>,
    /// The whole names of the kernels in the evidence.
    kernels: Vec<String>,
    /// It holds no text of the program's, so it is safe to paste between double quotes.
    sql: String,
    advice: String,
    /// The device that it is of, unless it is of the whole process.
    #[serde(skip)]
    lane: Option<usize>,
}

/// One piece of work, in its process's order.
pub struct Step<'a> {
    pub work: &'a Work,
    pub catalog: &'a Catalog,
    pub usage: Use,
    /// The stall that it ended.
    pub stall: Option<Stall>,
}

trait Check: Send {
    /// For a check that needs more than the totals. Gives whether its finding would explain the stall.
    fn watch(&mut self, _: &Step<'_>) -> bool {
        false
    }

    /// Sets `bit` for each step whose stall it would explain.
    fn watch_all(&mut self, steps: &[Step<'_>], claims: &mut [u32], bit: u32) {
        steps.iter().zip(claims).for_each(|(step, claims)| *claims |= u32::from(self.watch(step)) << bit);
    }

    /// One finding for each process or device that has the fault.
    fn find(&self, facts: &Facts<'_>) -> Vec<Finding>;
}

pub struct Checks {
    all: Vec<Box<dyn Check>>,
    scope: Scope,
    paces: Vec<Pace>,
    silences: Silences,
    /// For each lane, the time of its stalls by the checks that would explain them, a bit for each.
    claimed_ns: Vec<Vec<u64>>,
}

impl Checks {
    pub fn new(snapshot: &Snapshot, window: Window) -> Result<Self> {
        let mut all = Vec::<Box<dyn Check>>::new();
        // One trace's work says nothing of what else the process and its device did.
        if snapshot.trace_id().is_none() {
            let allocations = Arc::new(Allocations::read(snapshot, window)?);
            all = vec![
                Box::new(launch_bound::LaunchBound::default()),
                Box::new(blocking_loop::BlockingLoop::default()),
                Box::new(allocation_churn::AllocationChurn::new(allocations.clone())),
                Box::new(host_stall::HostStall),
                Box::new(leak::Leak(allocations)),
                Box::new(lagging_process::LaggingProcess),
                Box::new(late_rank::LateRank),
                Box::new(pageable_copies::PageableCopies::read(snapshot, window)?),
            ];
        }
        all.push(Box::new(uneven_groups::UnevenGroups));
        all.push(Box::new(few_groups::FewGroups));
        all.push(Box::new(throttling::Throttling));
        let scope = Scope { window, trace_id: snapshot.trace_id().map(String::from), is_sampled: false };
        Ok(Self { all, scope, paces: Vec::new(), silences: Silences::default(), claimed_ns: Vec::new() })
    }

    pub fn watch(&mut self, steps: &[Step<'_>]) {
        let mut claims = vec![0; steps.len()];
        self.all.iter_mut().zip(0..).for_each(|(check, bit)| check.watch_all(steps, &mut claims, bit));
        steps.iter().zip(claims).for_each(|(step, claims)| self.note(step, claims));
    }

    fn note(&mut self, step: &Step<'_>, claims: u32) {
        let (work, place) = (step.work, step.catalog.place(step.work));
        if let Some(queued_ns) = work.queued_ns().filter(|_| matches!(work.class, Class::Launch | Class::Replay)) {
            entry(&mut self.paces, place.process).add(queued_ns);
        }
        self.silences.watch(step);
        if let Some(stall) = step.stall {
            *entry(entry(&mut self.claimed_ns, place.lane), claims) += stall.weighted_ns();
        }
    }

    /// The worst case of each kind, with the most time at stake first, and the causes of each lane's idle time.
    pub fn findings(
        &self,
        snapshot: &Snapshot,
        (totals, job): (&Totals, &Job),
        catalog: &Catalog,
        names: &[String],
    ) -> Result<(Vec<Finding>, Vec<Option<IdleCauses>>)> {
        let scope = Scope { is_sampled: totals.lanes.iter().any(|it| it.sampling.is_sampled()), ..self.scope.clone() };
        let mut facts = Facts::new(snapshot, (totals, job), catalog, names, &scope, &self.paces)?;
        // Calls that are not there would look like silence.
        if self.scope.trace_id.is_none() && !job.gaps.lacks("launches") && !job.gaps.lacks("commands") {
            facts.hosts = HostTime::of_each(&facts.devices, &self.silences, &self.paces, catalog);
        }
        let by_check = Vec::from_iter(self.all.iter().map(|check| check.find(&facts)));
        let causes = facts.devices.iter().map(|device| {
            let readying_ns = self.silences.readying_ns(device.number);
            IdleCauses::new(device, self.found_ns(device, &by_check), readying_ns, &facts)
        });
        let causes = causes.collect();
        let mut found = Vec::from_iter(by_check.into_iter().flatten());
        found.iter_mut().for_each(|finding| finding.note_sampling(&facts.devices));
        // A late rank holds up all the others, so nothing that they do is worth mending before it.
        found.sort_by_key(|finding| Reverse((finding.kind == late_rank::KIND, finding.time_at_stake_ns)));
        let mut worst = Vec::<Finding>::new();
        for finding in found {
            match worst.iter_mut().find(|worse| worse.kind == finding.kind) {
                Some(worse) => worse.also_in += 1,
                None => worst.push(finding),
            }
        }
        Ok((worst, causes))
    }

    /// The time of a device's stalls that one or more findings explain.
    fn found_ns(&self, device: &DeviceFacts<'_>, by_check: &[Vec<Finding>]) -> u64 {
        let is_own =
            |it: &&Finding| it.lane.map_or_else(|| it.process_id == device.traced.id, |lane| lane == device.number);
        let (mut checks, mut at_stake_ns) = (0, 0);
        for (found, bit) in by_check.iter().zip(0..) {
            for finding in found.iter().filter(is_own) {
                checks |= 1 << bit;
                at_stake_ns = total([at_stake_ns, finding.time_at_stake_ns.unwrap_or(0)]);
            }
        }
        let claimed = self.claimed_ns.get(device.number).into_iter().flatten().zip(0..);
        total(claimed.filter(|(_, claims)| claims & checks != 0).map(|(ns, _)| *ns)).min(at_stake_ns)
    }
}

impl Finding {
    fn note_sampling(&mut self, devices: &[DeviceFacts<'_>]) {
        let is_own = |device: &&DeviceFacts<'_>| device.traced.id == self.process_id;
        let mut sampled = devices.iter().filter(is_own).filter(|device| device.time.sampling.is_sampled()).peekable();
        if self.time_at_stake_ns.is_some() && sampled.peek().is_some() {
            // The host is slower while it times, so the stalls that were seen can overstate the rest.
            let limit_ns = if self.is_idle_time { DeviceTime::idle_ns } else { DeviceTime::span_ns };
            let most_ns = total(sampled.filter_map(|device| limit_ns(device.time)));
            self.time_at_stake_ns = self.time_at_stake_ns.min(Some(most_ns));
            self.evidence.push("Timing was sampled, so these figures are estimates.".into());
        }
    }

    /// `query` is the command that runs its SQL.
    pub fn write(&self, out: &mut Formatter<'_>, query: &str) -> fmt::Result {
        let stake = self.time_at_stake_ns.map(|ns| format!(" ({} at stake)", duration(ns)));
        writeln!(out, "{}{}", self.title, stake.unwrap_or_default())?;
        self.evidence.iter().try_for_each(|line| writeln!(out, "{}", wrapped("   - ", line)))?;
        if self.also_in > 0 {
            let others = counted(self.also_in as u64, "other process or device has", "other processes or devices have");
            writeln!(out, "   - {others} it too.")?;
        }
        writeln!(out, "{}", wrapped("   Try: ", &self.advice))?;
        writeln!(out, "   See: {query} \"\n     {}\"", self.sql.replace('\n', "\n     "))
    }
}
