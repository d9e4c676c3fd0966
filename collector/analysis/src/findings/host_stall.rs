//! The device has nothing to do for long stretches, because the host is busy with something else.

use std::collections::BTreeMap;

use super::facts::{Facts, worst};
use super::host_time::{HostTime, Reason};
use super::libraries::Framework;
use super::silences::Silence;
use super::sql::BEFORE;
use super::{Check, Finding};
use crate::host_samples::Doing;
use crate::report::device_time::MAX_STALL_NS;
use crate::stream::Traced;
use crate::text::{count, duration, percent};

/// Parts of the paths of libraries, what a host is doing inside them, and what helps.
const ACTIVITIES: [(&[&str], &str, &str); 4] = [
    (
        &["/torch/utils/data/"],
        "the data loader",
        "Raise the DataLoader's `num_workers`, and set `pin_memory` and `persistent_workers`. Or make each sample \
        cheaper, by preparing the data once beforehand.",
    ),
    (
        &["/torch/serialization.py", "/torch/distributed/checkpoint/", "/safetensors/", "/orbax/"],
        "a checkpoint",
        "Save less often, or copy the state to the host and write it on another thread, as \
        `torch.distributed.checkpoint.async_save` does.",
    ),
    (
        &["/torch/_dynamo/convert_frame.py", "/triton/compiler/", "/jax/_src/compiler.py"],
        "a compiler",
        "Something compiles again, usually for a new shape. `TORCH_LOGS=recompiles` and `jax.log_compiles` say why. \
        Pad the inputs to a few sizes, or compile with `dynamic=True`.",
    ),
    (
        &["/transformers/tokenization_", "/tokenizers/", "/tiktoken/", "/sentencepiece/"],
        "a tokenizer",
        "Tokenize beforehand, or in the data loader's workers, so that it overlaps the device's work.",
    ),
];

/// By the outermost of those libraries, since a data loader may call a tokenizer.
fn activity(doing: &Doing) -> Option<(&'static str, &'static str)> {
    doing.called().iter().rev().filter_map(|frame| frame.file.as_deref()).find_map(|file| {
        let known = ACTIVITIES.into_iter().find(|(parts, ..)| parts.iter().any(|part| file.contains(part)));
        known.map(|(_, what, advice)| (what, advice))
    })
}

pub struct HostStall;

impl Check for HostStall {
    fn find(&self, facts: &Facts<'_>) -> Vec<Finding> {
        facts
            .hosts
            .iter()
            .filter(|(_, host)| host.is_stalling)
            .map(|(number, host)| finding(*number, host, facts))
            .collect()
    }
}

fn times(number: u64) -> String {
    if number == 1 { "once".into() } else { format!("{} times", count(number)) }
}

fn finding(process: u32, host: &HostTime<'_>, facts: &Facts<'_>) -> Finding {
    let (catalog, traced) = (facts.catalog, &facts.catalog.processes[process as usize]);
    let mut alike = BTreeMap::<_, (&Silence, u64, u64)>::new();
    for silence in host.of(Reason::Stall) {
        let (_, stalls, ns) = alike.entry(silence.between(catalog)).or_insert((silence, 0, 0));
        (*stalls, *ns) = (*stalls + 1, *ns + silence.ns());
    }
    let (stalls, stalled_ns) = (host.of(Reason::Stall).count() as u64, host.ns(Reason::Stall));
    let overall = format!(
        "With nothing left to run, {} paused between its GPU calls {}, for {} in all. That is {} of its time, leaving start-up aside.",
        traced.title(),
        times(stalls),
        duration(stalled_ns),
        percent(stalled_ns, host.steady_ns()),
    );
    let named = worst(alike.into_values(), |(.., ns)| *ns);
    let lines = named.iter().map(|(silence, stalls, ns)| {
        format!("{} lost, {}, {}", duration(*ns), times(*stalls), silence.describe(catalog, facts.names))
    });
    let stretches = host.of(Reason::Stall).map(|silence| silence.from_ns..silence.until_ns);
    let doing = facts.job.samples.mostly(&traced.id, stretches).filter(|doing| doing.ns >= stalled_ns / 4);
    let seen =
        doing.as_ref().map(|doing| format!("For at least {} of that it was {}.", duration(doing.ns), doing.describe()));
    let remedy = match facts.libraries.framework(process) {
        Some(Framework::PyTorch) => {
            "If it takes a batch from a DataLoader, raise `num_workers`, and set `pin_memory` and `persistent_workers`. \
            Move other work, such as tokenizing or saving a checkpoint, to another thread or process."
        }
        Some(Framework::Jax) => {
            "Under `jax.jit`, a new shape or static argument compiles again, which `jax.log_compiles` shows. Move \
            other work, such as loading data, to another thread or process."
        }
        Some(Framework::Tinygrad) => {
            "Without `TinyJit`, tinygrad plans each step anew. Move other work, such as loading data, to another \
            thread or process."
        }
        None => "Move it to another thread or process, or queue the next work before it so that the two overlap.",
    };
    let next_call = || catalog.sites.site(named.first()?.0.after.site).source;
    let is_brief = host.long_stalls_ns() < stalled_ns / 2;
    let doubt = if is_brief { " Stalls this short also come from a machine with too few free cores." } else { "" };
    Finding {
        kind: "host-stall",
        title: match doing.as_ref().and_then(activity) {
            Some((what, _)) => format!("the device waits for {what}"),
            None if stalls == 1 => "the host stalls once, and the device waits for it".into(),
            None => "the host stalls again and again, and the device waits for it".into(),
        },
        time_at_stake_ns: Some(stalled_ns),
        is_idle_time: true,
        process_id: traced.id.clone(),
        rank: traced.process.rank,
        source: doing.as_ref().map(|doing| doing.source.clone()).or_else(next_call),
        evidence: std::iter::once(overall).chain(seen).chain(lines).collect(),
        sql: sql(traced, host, facts),
        advice: match doing.as_ref().and_then(activity) {
            Some((_, advice)) => advice.to_owned(),
            None => format!("Look at what the program does or waits for between those calls. {remedy}{doubt}"),
        },
        ..Finding::default()
    }
}

fn sql(traced: &Traced, host: &HostTime<'_>, facts: &Facts<'_>) -> String {
    let condition = facts.scope.of_processes(&[traced], "queued_ns");
    format!(
        "WITH calls AS (SELECT launch_id AS id, kernel AS name, source, concat(model_code, operator) AS inner_code, stack_id, trace_id, queued_ns, ended_ns\n    \
         FROM launches WHERE {condition} AND replay_id IS NULL\n    \
         UNION ALL SELECT command_id, coalesce(name, kind), source, concat(operator), stack_id, trace_id, queued_ns, ended_ns\n    \
         FROM commands WHERE {condition}),\n\
         gaps AS (SELECT *, lag(name) OVER w AS name_before, lag(source) OVER w AS source_before,\n    \
         lag(trace_id) OVER w AS trace_before, row_number() OVER (PARTITION BY name, source, inner_code,\n      \
         CASE WHEN source IS NULL THEN stack_id END ORDER BY queued_ns) AS nth,\n    \
         max(coalesce(ended_ns, queued_ns)) OVER (ORDER BY queued_ns, id {BEFORE}) AS from_ns\n  \
         FROM calls WINDOW w AS (ORDER BY queued_ns, id))\n\
         SELECT name_before, source_before, name, source, count(*) AS stalls, sum(queued_ns - from_ns) AS lost_ns\n\
         FROM gaps WHERE queued_ns - from_ns > {MAX_STALL_NS} AND nth > 1 AND (trace_id IS NOT DISTINCT FROM trace_before)\n  \
         AND from_ns >= {} AND queued_ns <= {}\n\
         GROUP BY 1, 2, 3, 4 HAVING max(queued_ns) > {} ORDER BY lost_ns DESC",
        host.time_ns.start, host.time_ns.end, host.started_up_ns,
    )
}
