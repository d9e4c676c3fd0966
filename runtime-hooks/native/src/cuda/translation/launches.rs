//! Records a kernel launch.
//!
//! A program's own work leaves the processor's caches cold between two launches, so what counts here is
//! how little code runs.

use launchtrace_recorder::{self as recorder, Details, Launch, QueueId, WorkId, pause};

use super::dispatch::{self, Open};
use super::functions::{functions, geometry};
use super::streams::streams;
use super::{collectives, tracking};
use crate::cuda::calls::{KernelLaunch, Site};
use crate::cuda::driver::KernelCall;
use crate::cuda::progress::{Queued, Sort};

/// Records it before the driver has it. One that is only captured has no row.
#[inline]
pub fn entered(site: Site, launch: &KernelLaunch<'_>) -> Open {
    let (streams, handle) = (streams(), launch.stream);
    if streams.is_capturing(handle) {
        return Open::Captured(handle);
    }
    streams.with(site, handle, |stream| {
        let work = stream.enqueue(|waits_for| {
            pause::skip_launch().unwrap_or_else(|| record(site, stream.queue, waits_for, &launch.kernel))
        });
        collectives::take_announced().inspect(|exchange| exchange.record(work));
        let sort = if launch.is_dependent { Sort::DependentLaunch } else { Sort::Launch };
        let ticket = tracking::enter(site, stream, handle, Queued { work, sort, nodes: None, timing: site.timing });
        Open::Queued { work, node_rows: 0, stream: handle, ticket }
    })
}

#[inline(never)]
fn record(site: Site, queue: QueueId, waits_for: &[WorkId], call: &KernelCall<'_>) -> WorkId {
    functions().with(site.context, call.function, |function| {
        let launch = Launch {
            resources: Some(function.resources(call)),
            waits_for,
            ..Launch::new(function.id, queue, geometry(call))
        };
        let details = || function.details(call, Details::here());
        recorder::launch_with(&launch, details, call.values.arguments(&function.description.slots))
    })
}

/// `result` is the driver's, and 0 for success.
#[inline]
pub fn returned(site: Site, open: Option<Open>, result: u32) {
    match (open, result) {
        (Some(Open::Queued { ticket: None, .. }), 0) => {}
        (Some(Open::Queued { stream, ticket: Some(ticket), .. }), 0) => tracking::leave(site, stream, ticket, true),
        _ => dispatch::returned(site, open, result),
    }
}
