//! Hands each call other than a launch to its translator.

use std::sync::Arc;

use launchtrace_recorder::{CommandKind, QueueId, WorkId, pause};

use super::commands::{self, Wait};
use super::functions::functions;
use super::graphs::{NodePositions, Replayed, graphs};
use super::memory::memory;
use super::streams::{Stream, streams};
use super::{failures, origins, tracking};
use crate::cuda::calls::{Effect, Request, Site};
use crate::cuda::driver::{Handle, is_registering};
use crate::cuda::progress::{NodeRows, Position, Proof, Queued, Sort, Ticket, is_fault, tracker};

/// The work of a call that has not returned.
#[derive(Clone, Copy)]
pub enum Open {
    /// The ids after a replay's are those of its `node_rows`, which each need an ending.
    Queued {
        work: WorkId,
        node_rows: u32,
        stream: Handle,
        ticket: Option<Ticket>,
    },
    Wait(Wait, Option<Proof>),
    Poll(Proof),
    /// An event, and where it is being recorded.
    Recording(Handle, Position),
    /// A source graph has the hook's marks in it.
    MarkedSource,
    /// A launch on this stream, which is being captured.
    Captured(Handle),
}

impl Open {
    fn has_row(self) -> bool {
        matches!(self, Self::Queued { work, .. } | Self::Wait(Wait { work, .. }, _) if work.has_row())
    }
}

/// What the device will do for a row.
pub enum Expected {
    Kernel,
    Bytes(u64),
    /// A replay, as a whole.
    Replay,
    /// A replay's kernels, one by one.
    Nodes(Arc<NodePositions>),
}

/// Records a call before the driver has it. Work that is only captured has no row.
pub fn entered(site: Site, request: Request, expect: impl FnOnce(WorkId, Expected)) -> Option<Open> {
    let streams = streams();
    let open = |stream: &Stream, handle, work, sort, nodes: Option<Box<NodeRows>>| {
        let node_rows = nodes.as_ref().map_or(0, |nodes| nodes.count);
        let queued = Queued { work, sort, nodes, timing: site.timing };
        (work, Open::Queued { work, node_rows, stream: handle, ticket: tracking::enter(site, stream, handle, queued) })
    };
    let ((work, open), expected) = match request {
        Request::Replay { stream: handle, graph } if !streams.is_capturing(handle) => {
            streams.with(site, handle, |stream| {
                let Replayed { work, kernels, node_rows, timed_nodes } = graphs().replay(site, stream, graph);
                let opened = open(stream, handle, work, Sort::Replay { kernels }, node_rows);
                (opened, Some(timed_nodes.map_or(Expected::Replay, Expected::Nodes)))
            })
        }
        Request::Transfer(transfer) if !streams.is_capturing(transfer.stream) => {
            let sort = if transfer.waits_for_stream() { Sort::Read } else { Sort::Transfer };
            let opened = streams.with(site, transfer.stream, |stream| {
                let work = commands::transfer(site, stream, &transfer);
                open(stream, transfer.stream, work, sort, None)
            });
            // A migration may move no bytes at all.
            (opened, transfer.bytes.filter(|_| transfer.kind != CommandKind::Migrate).map(Expected::Bytes))
        }
        Request::Wait(awaited) => {
            return Some(Open::Wait(commands::wait(site, awaited), tracking::ask_after(site, awaited)));
        }
        Request::Poll(awaited) => return tracking::ask_after(site, awaited).map(Open::Poll),
        Request::RecordEvent { event, stream } => {
            tracker().events.release(event);
            let position = (!streams.is_capturing(stream)).then(|| tracking::position(site, stream))?;
            return Some(Open::Recording(event, position?));
        }
        Request::Instantiate { source, is_for_device: false } => {
            return tracking::mark_source(site, source, None).then_some(Open::MarkedSource);
        }
        Request::UpdateGraph { graph, source } => {
            return tracking::mark_source(site, source, Some(graph)).then_some(Open::MarkedSource);
        }
        _ => {
            release(request);
            return None;
        }
    };
    if let Some(expected) = expected {
        expect(work, expected);
    }
    Some(open)
}

/// Forgets what the call gives up, before the driver can hand it out again.
fn release(request: Request) {
    match request {
        // A graph's own memory keeps its address for every replay.
        Request::Free { stream: Some(stream), .. } if streams().is_capturing(stream) => {}
        Request::Free { address, .. } => memory().free(address, 1),
        Request::Unmap { address, size } => memory().free(address, size),
        Request::DestroyArray(array) => memory().destroy_array(array),
        Request::DestroyStream(stream) => {
            tracking::mark_last_work(stream);
            streams().destroy(stream);
        }
        Request::DestroyEvent(event) => {
            tracker().events.release(event);
            streams().destroy_event(event);
        }
        Request::BeginCapture(stream) => tracking::mark_last_work(stream),
        Request::DestroyGraph(graph) => graphs().destroy(graph),
        _ => {}
    }
}

/// `result` is the driver's, and 0 for success.
#[inline(never)]
pub fn returned(site: Site, open: Option<Open>, result: u32) {
    if is_fault(result) && tracker().judge_fault() && !open.is_some_and(Open::has_row) {
        pause::exempt(|| failures::record_call(site, QueueId::NONE, None, result));
    }
    match open {
        Some(Open::Queued { work, node_rows, stream, ticket }) => {
            ticket.inspect(|ticket| tracking::leave(site, stream, *ticket, result == 0));
            if result != 0 {
                failures::refuse(work, node_rows, result);
            }
        }
        Some(Open::MarkedSource) => tracking::restore_source(result == 0),
        Some(Open::Wait(wait, _)) if result != 0 => failures::refuse(wait.work, 0, result),
        _ if result != 0 => {}
        Some(Open::Wait(wait, proof)) => {
            wait.succeed();
            proof.inspect(|proof| tracker().accept(*proof));
        }
        Some(Open::Poll(proof)) => tracker().accept(proof),
        Some(Open::Recording(event, position)) => tracker().events.insert(event, position),
        Some(Open::Captured(stream)) => origins::captured(stream),
        None => {}
    }
}

pub fn took_effect(site: Site, effect: &Effect<'_>) {
    match *effect {
        Effect::Allocated { .. } if is_registering() => {}
        Effect::OutOfMemory(bytes) => failures::record_allocation(site, bytes),
        Effect::Allocated { kind, address, size, ends_with_context } => {
            memory().allocate(site, kind, address, size, ends_with_context);
        }
        Effect::ArrayCreated(array) => memory().create_array(site, array),
        Effect::CodeUnloaded => functions().forget_handles(),
        Effect::CaptureBegan => streams().begin_capture(),
        Effect::CaptureEnded => streams().end_capture(),
        Effect::EventRecorded { event, stream } => streams().record_event(site, stream, event),
        Effect::EventAwaited { event, stream } => {
            streams().await_event(site, stream, event);
            tracking::await_event(site, stream, event);
        }
        Effect::KernelNodeAdded(node) => origins::added(node),
        Effect::GraphCloned { original, copy } => origins::copied(original, copy),
        Effect::GraphEmbedded { original, node } => origins::embedded(original, node),
        Effect::Instantiated { graph, source } => graphs().instantiate(graph, source, tracking::take_marks()),
        Effect::GraphUpdated { graph, source } => graphs().update(graph, None, source),
        Effect::ChildNodeSet { graph, node, source } => graphs().update(graph, Some(node), source),
        Effect::KernelNodeSet { graph, node, kernel } => graphs().set_kernel(graph, node, &kernel),
        Effect::NodeEnabled { graph, node, is_enabled } => graphs().enable(graph, node, is_enabled),
    }
}

pub fn context_is_ending(context: Handle) {
    tracker().forget_context(context);
    memory().free_context(context);
    streams().destroy_context(context);
    functions().forget_handles();
}
