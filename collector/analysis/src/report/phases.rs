//! The stretches in which a GPU was bound by its memory or by its arithmetic, by its own counters.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use launchtrace_proto::v1::DeviceSample;
use launchtrace_store::{Result, Snapshot, Table};
use serde::Serialize;

use super::totals::Totals;
use crate::columns::{Row, for_each_row};
use crate::stream::Catalog;
use crate::text::{duration, shortened};

/// Below this for both, a GPU is mostly waiting for something else.
const LEAST_USE: f64 = 0.6;
/// The one must lead the other by this much.
const LEAST_LEAD: f64 = 0.15;
const MOST_PHASES: usize = 64;
/// A sample that follows another this soon lacks the counters, and the next one's cover its time too.
/// Taking a sample takes a while, hence the margin.
const TOO_SOON_NS: u64 = DeviceSample::SHORTEST_ACTIVITY_NS * 6 / 5;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Bound {
    Memory,
    Compute,
}

/// The counters are of the whole GPU, with all the processes on it.
#[derive(Serialize)]
pub struct Phase {
    gpu_id: String,
    gpu: String,
    bound_by: Bound,
    started_ns: i64,
    duration_ns: u64,
    /// From when the report's processes began to use that GPU.
    #[serde(skip)]
    after_ns: u64,
    /// Means, from 0 to 1. The second is of the tensor cores or of the busiest other arithmetic.
    memory_activity: f64,
    compute_activity: f64,
}

#[derive(Clone, Copy)]
struct Sample {
    sampled_ns: i64,
    /// Of the memory, and of the arithmetic.
    uses: Option<[f64; 2]>,
}

impl Sample {
    fn of(row: Row<'_>) -> Option<Self> {
        let compute = row.float("tensor_activity").zip(row.float("arithmetic_activity")).map(|(a, b)| a.max(b));
        Some(Self {
            sampled_ns: row.integer("sampled_ns")?,
            uses: row.float("memory_activity").zip(compute).map(Into::into),
        })
    }

    fn bound(&self) -> Option<Bound> {
        let [memory, compute] = self.uses?;
        let is_clear = memory.max(compute) >= LEAST_USE && (memory - compute).abs() >= LEAST_LEAD;
        is_clear.then_some(if memory > compute { Bound::Memory } else { Bound::Compute })
    }
}

/// The longest first.
pub fn phases(snapshot: &Snapshot, totals: &Totals, catalog: &Catalog) -> Result<Vec<Phase>> {
    let mut gpus = BTreeMap::<&str, (&str, [i64; 2], Vec<Sample>)>::new();
    for (lane, time) in catalog.lanes.iter().zip(&totals.lanes).filter(|(lane, _)| !lane.device.gpu_id.is_empty()) {
        let Some((first_ns, last_ns)) = time.first_ns.zip(time.last_ns()) else { continue };
        let (_, span, _) =
            gpus.entry(&lane.device.gpu_id).or_insert((&lane.device.name, [first_ns, last_ns], Vec::new()));
        *span = [span[0].min(first_ns), span[1].max(last_ns)];
    }
    if gpus.is_empty() || snapshot.trace_id().is_some() {
        return Ok(Vec::new());
    }
    let columns = "gpu_id sampled_ns memory_activity tensor_activity arithmetic_activity";
    for_each_row(snapshot, Table::DeviceSamples, columns, |row| {
        if let Some((_, [first_ns, last_ns], samples)) = row.text("gpu_id").and_then(|id| gpus.get_mut(id)) {
            samples.extend(Sample::of(row).filter(|sample| (*first_ns..=*last_ns).contains(&sample.sampled_ns)));
        }
    })?;
    let mut phases = Vec::new();
    for (gpu_id, (name, [first_ns, _], mut samples)) in gpus {
        samples.sort_by_key(|sample| sample.sampled_ns);
        samples
            .dedup_by(|later, kept| later.uses.is_none() && later.sampled_ns.abs_diff(kept.sampled_ns) < TOO_SOON_NS);
        // A sample tells of the time since the one before.
        let intervals = Vec::from_iter(samples.windows(2).map(|pair| (pair[0].sampled_ns, pair[1])));
        for alike in intervals.chunk_by(|a, b| a.1.bound() == b.1.bound()) {
            let ((started_ns, first), (_, last)) = (alike[0], alike[alike.len() - 1]);
            let mean =
                |part: usize| alike.iter().filter_map(|it| Some(it.1.uses?[part])).sum::<f64>() / alike.len() as f64;
            phases.extend(first.bound().map(|bound_by| Phase {
                gpu_id: gpu_id.to_owned(),
                gpu: name.to_owned(),
                bound_by,
                started_ns,
                duration_ns: last.sampled_ns.abs_diff(started_ns),
                after_ns: started_ns.abs_diff(first_ns),
                memory_activity: mean(0),
                compute_activity: mean(1),
            }));
        }
    }
    phases.sort_by_key(|phase| std::cmp::Reverse(phase.duration_ns));
    phases.truncate(MOST_PHASES);
    Ok(phases)
}

impl Display for Phase {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let bound = if self.bound_by == Bound::Memory { "memory bandwidth" } else { "arithmetic" };
        let (gpu, length, after) = (shortened(&self.gpu, 32), duration(self.duration_ns), duration(self.after_ns));
        let [memory, compute] = [self.memory_activity, self.compute_activity].map(|ratio| ratio * 100.0);
        write!(out, "for {length} from {after} on, {gpu} was bound by {bound}: ")?;
        write!(out, "its memory was {memory:.0}% busy, and its arithmetic {compute:.0}%")
    }
}
