//! Memory is freed, only to be allocated again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::allocations::{Allocation, Allocations};
use super::facts::Facts;
use super::libraries::Framework;
use super::{Check, Finding, Step};
use crate::sizes::Sizes;
use crate::stream::{Traced, entry};
use crate::text::{count, duration, launches};

const LEAST_ALLOCATIONS: u64 = 100;
/// Fewer allocations than one to this many launches are lost among them.
const MOST_LAUNCHES_EACH: u64 = 50;

#[derive(Default)]
struct Process {
    /// Those that are not yet past, last first. `None` until the first stall.
    ahead_ns: Option<Vec<i64>>,
    stalled_ns: u64,
}

pub struct AllocationChurn {
    allocations: Arc<Allocations>,
    processes: Vec<Process>,
}

impl AllocationChurn {
    pub fn new(allocations: Arc<Allocations>) -> Self {
        Self { allocations, processes: Vec::new() }
    }
}

/// The most that were live at once. A pool of that many would have served for all.
fn peak(allocations: &[Allocation]) -> usize {
    let mut live = BinaryHeap::new();
    let count_live = |allocation: &Allocation| {
        while live.peek().is_some_and(|Reverse(freed_ns)| *freed_ns <= allocation.allocated_ns) {
            live.pop();
        }
        live.push(Reverse(allocation.freed_ns.unwrap_or(i64::MAX)));
        live.len()
    };
    allocations.iter().map(count_live).max().unwrap_or(0)
}

impl Check for AllocationChurn {
    fn watch(&mut self, &Step { work, catalog, stall, .. }: &Step<'_>) -> bool {
        let Some(stall) = stall else { return false };
        let number = catalog.place(work).process;
        let process = entry(&mut self.processes, number);
        let ahead_ns = process.ahead_ns.get_or_insert_with(|| {
            let allocations = self.allocations.of(&catalog.processes[number as usize].id).iter();
            allocations.rev().filter(|it| it.freed_ns.is_some()).map(|it| it.allocated_ns).collect()
        });
        while ahead_ns.pop_if(|ns| *ns < stall.from_ns).is_some() {}
        let is_allocating = ahead_ns.last().is_some_and(|ns| *ns <= work.at_ns);
        process.stalled_ns += if is_allocating { stall.weighted_ns() } else { 0 };
        is_allocating
    }

    fn find(&self, facts: &Facts<'_>) -> Vec<Finding> {
        let found = facts.launching_processes().into_iter().filter_map(|(number, launched)| {
            let traced = &facts.catalog.processes[number as usize];
            let allocations = self.allocations.of(&traced.id);
            let (made, most_live) = (allocations.len() as u64, peak(allocations) as u64);
            if made - most_live < LEAST_ALLOCATIONS.max(launched / MOST_LAUNCHES_EACH).max(most_live) {
                return None;
            }
            let stalled_ns = self.processes.get(number as usize).map_or(0, |process| process.stalled_ns);
            let sizes = Sizes::from_iter(allocations.iter().map(Allocation::bytes));
            let overall = format!(
                "For {}, {} made {} allocations{}, and never had more than {} at once.",
                launches(launched),
                traced.title(),
                count(made),
                sizes.text().map(|size| format!(" of {size} in all")).unwrap_or_default(),
                count(most_live),
            );
            let freed = Vec::from_iter(allocations.iter().filter(|it| it.freed_ns.is_some()));
            let (source, commonest) = self.allocations.commonest(&freed, "the freed ones");
            let stalls =
                format!("The device's short idle spells in which one was made come to {}.", duration(stalled_ns));
            Some(Finding {
                kind: "allocation-churn",
                title: "allocation churn: memory is freed only to be allocated again".into(),
                time_at_stake_ns: Some(stalled_ns),
                is_idle_time: true,
                process_id: traced.id.clone(),
                evidence: [Some(overall), commonest, Some(stalls)].into_iter().flatten().collect(),
                rank: traced.process.rank,
                source,
                sql: sql(traced, facts),
                advice: match facts.libraries.framework(number) {
                    Some(Framework::PyTorch) => {
                        "PyTorch keeps freed memory for later unless it is told not to, or runs out. Take \
                        `torch.cuda.empty_cache()` out of the loop, or use less memory at the peak."
                    }
                    _ => "Allocate before the loop and use the buffers again, or take them from a pool.",
                }
                .into(),
                ..Finding::default()
            })
        });
        found.collect()
    }
}

fn sql(traced: &Traced, facts: &Facts<'_>) -> String {
    let [weight, no_weight] = [", weight", ", NULL AS weight"].map(|part| facts.scope.if_sampled(part));
    let idle = facts.scope.total_of_work("stall_ns");
    format!(
        "{},\n\
         made AS (SELECT * FROM allocations WHERE {}),\n\
         live AS (SELECT sum(step) OVER (ORDER BY ns) AS at_once\n  \
         FROM (SELECT allocated_ns AS ns, 1 AS step FROM made UNION ALL SELECT freed_ns, -1 FROM made)),\n\
         stalls AS (SELECT stall_ns{weight}, max(made_ns) OVER (ORDER BY ns) >= ns - stall_ns AS is_allocating\n  \
         FROM (SELECT started_ns AS ns, stall_ns{weight}, NULL AS made_ns FROM work\n    \
         UNION ALL SELECT allocated_ns AS ns, 0{no_weight}, allocated_ns FROM made WHERE freed_ns IS NOT NULL))\n\
         SELECT * FROM (SELECT source, size, count(*) AS allocations FROM made WHERE freed_ns IS NOT NULL GROUP BY 1, 2),\n  \
         (SELECT count(*) AS all_allocations, sum(size) AS all_bytes FROM made), (SELECT max(at_once) AS at_once FROM live),\n  \
         (SELECT {idle} AS idle_ns FROM stalls WHERE is_allocating) ORDER BY allocations DESC",
        facts.scope.with_work(&facts.scope.of_processes(&[traced], "queued_ns")),
        facts.scope.of_processes(&[traced], "allocated_ns"),
    )
}
