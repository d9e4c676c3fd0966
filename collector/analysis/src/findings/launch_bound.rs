//! The device is starved: it finishes each tiny launch before the next has come.

use foldhash::HashMap;
use launchtrace_proto::v1::Process;

use super::facts::{Facts, total, worst};
use super::libraries::Framework;
use super::sql::Scope;
use super::{Check, Finding, LEAST_NS, Step, TINY_NS};
use crate::sites::BySite;
use crate::stream::{Class, Kernel, entry};
use crate::text::{duration, launches, percent};

const LEAST_LAUNCHES: u64 = 100;
/// Twice what SYCL's own tracing was measured to add to a launch, and for each byte of its kernel's name.
const SYCL_TRACING_NS: u64 = 30_000;
const SYCL_TRACING_NS_PER_BYTE: u64 = 16;

/// A stall up to this long may be launchtrace's doing, and says nothing about the program.
pub fn tracing_cost_ns(kernel: &Kernel) -> u64 {
    let name_bytes = kernel.name.as_ref().map_or(0, String::len) as u64;
    if kernel.is_sycl { SYCL_TRACING_NS + SYCL_TRACING_NS_PER_BYTE * name_bytes } else { 0 }
}

/// The tiny launches of a kernel that the device had to wait for.
#[derive(Default)]
struct Awaited {
    count: u64,
    run_ns: u64,
    stalled_ns: u64,
    sites: BySite,
}

#[derive(Default)]
pub struct LaunchBound {
    /// By lane, and then by kernel.
    awaited: Vec<HashMap<u32, Awaited>>,
}

impl Check for LaunchBound {
    fn watch(&mut self, &Step { work, catalog, stall, .. }: &Step<'_>) -> bool {
        if let Some((stall, run_ns @ ..=TINY_NS)) = stall.zip(work.duration_ns())
            && work.class == Class::Launch
            && stall.ns > tracing_cost_ns(catalog.kernel(work))
        {
            let kernels = entry(&mut self.awaited, catalog.place(work).lane);
            let awaited = kernels.entry(catalog.shape(work).kernel).or_default();
            awaited.count += stall.weight;
            awaited.run_ns += run_ns * stall.weight;
            awaited.stalled_ns += stall.weighted_ns();
            awaited.sites.add(catalog.call(work).site, stall.weight, Some(stall.weighted_ns()));
            return true;
        }
        false
    }

    fn find(&self, facts: &Facts<'_>) -> Vec<Finding> {
        facts.of_each_device(|device| {
            let kernels = self.awaited.get(device.number).filter(|_| device.time.knows_its_stalls())?;
            // Then the hook itself keeps launches apart.
            if device.traced.process.attributes.get(Process::FAULTS).is_some_and(|faults| faults == "exact") {
                return None;
            }
            let sum = |of: fn(&Awaited) -> u64| total(kernels.values().map(of));
            let (count, run_ns, stalled_ns) = (sum(|it| it.count), sum(|it| it.run_ns), sum(|it| it.stalled_ns));
            let working_ns = device.time.working_ns();
            if count < LEAST_LAUNCHES || stalled_ns < LEAST_NS.max(facts.time_in_use_ns(device) / 3) {
                return None;
            }
            let named = worst(kernels, |(_, awaited)| awaited.stalled_ns);
            let overall = format!(
                "The device of {} waited for {} that ran {} each, after {} of idling each. That is {} of its working time.",
                device.traced.title(),
                launches(count),
                duration(run_ns / count),
                duration(stalled_ns / count),
                percent(stalled_ns, working_ns),
            );
            let of_kernel = |(kernel, awaited): &(&u32, &Awaited)| {
                let (name, idle) = (&facts.names[**kernel as usize], duration(awaited.stalled_ns));
                format!("{name}: {idle} idle before {}{}", launches(awaited.count), facts.origin(&awaited.sites))
            };
            Some(Finding {
                kind: "launch-bound",
                title: "launch-bound: the device is starved by tiny launches".into(),
                time_at_stake_ns: Some(stalled_ns),
                is_idle_time: true,
                evidence: std::iter::once(overall).chain(named.iter().map(of_kernel)).collect(),
                kernels: facts.whole_names(named.iter().map(|(kernel, _)| **kernel)),
                source: named.first().and_then(|(_, awaited)| facts.source(&awaited.sites)),
                sql: sql(facts.scope, &facts.scope.of_device(device), kernels.keys().any(|it| facts.catalog.kernels[*it as usize].is_sycl)),
                advice: advice(facts.libraries.framework(device.lane.process)).into(),
                ..Finding::default()
            })
        })
    }
}

fn sql(scope: &Scope, condition: &str, is_sycl: bool) -> String {
    let sycl = format!("{SYCL_TRACING_NS} + {SYCL_TRACING_NS_PER_BYTE} * octet_length(kernel)");
    format!(
        "{}\n\
         SELECT kernel, {} AS launches, {} AS run_ns, {} AS idle_ns\n\
         FROM work WHERE kind = 'launch' AND replay_id IS NULL AND duration_ns <= {TINY_NS} AND stall_ns > {}\n\
         GROUP BY kernel ORDER BY 4 DESC",
        scope.with_work(condition),
        scope.count_of_work(),
        scope.total_of_work("duration_ns"),
        scope.total_of_work("stall_ns"),
        if is_sycl { &sycl } else { "0" },
    )
}

fn advice(framework: Option<Framework>) -> &'static str {
    match framework {
        Some(Framework::PyTorch) => {
            "Let `torch.compile` fuse the small operators, and replay each step as a CUDA graph, with its mode \
            `reduce-overhead` or with `torch.cuda.graph`. A larger batch also gives each launch more to do."
        }
        Some(Framework::Jax) => {
            "Put the whole step under one `jax.jit`, and its loop in `jax.lax.scan`. A larger batch also gives each \
            launch more to do."
        }
        Some(Framework::Tinygrad) => {
            "Put the step under `TinyJit`, and realize tensors less often so that more of them fuse. A larger batch \
            also gives each launch more to do."
        }
        None => {
            "Do more in each launch: batch the inputs, or fuse neighbouring kernels. Or record the sequence once, as \
            a graph or a command buffer, and replay it."
        }
    }
}
