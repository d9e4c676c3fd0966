//! Hands each call to its translator.

use launchtrace_recorder::{self as recorder, WorkId};

use super::calls::{Effect, Handle, Request, Site};
use super::commands::{self, Wait};
use super::{launches, names, state};

/// The work of a call that has not returned.
#[derive(Clone, Copy)]
pub enum Open {
    Queued(WorkId),
    Wait(Wait),
}

#[inline]
pub fn entered(site: Site, request: Request<'_>) -> Option<Open> {
    let state = state();
    let mut open = None;
    match request {
        Request::Launch { stream, kernel } => open = launches::launch(site, stream, &kernel).map(Open::Queued),
        Request::Replay { stream, graph } => open = state.graphs.replay(site, stream, graph).map(Open::Queued),
        Request::Transfer(transfer) => open = commands::transfer(site, &transfer).map(Open::Queued),
        Request::Wait(awaited) => open = Some(Open::Wait(commands::wait(site, awaited))),
        // A graph's own memory keeps its address for every replay.
        Request::Free { stream: Some(stream), .. } if state.streams.is_capturing(stream) => {}
        Request::Free { address, .. } => state.memory.free(address, 1),
        Request::Unmap { address, size } => state.memory.free(address, size),
        Request::DestroyArray(array) => state.memory.destroy_array(array),
        Request::DestroyStream(stream) => state.streams.destroy(stream),
        Request::DestroyEvent(event) => state.streams.destroy_event(event),
        Request::DestroyGraph(graph) => state.graphs.destroy(graph),
        Request::Instantiate => state.graphs.begin_instantiation(),
        Request::Poll(_) | Request::RecordEvent { .. } | Request::EndContext(_) => {}
    }
    open
}

/// `result` is the driver's, and 0 for success.
#[inline]
pub fn returned(site: Site, open: Option<Open>, result: u32) {
    match open {
        Some(Open::Queued(work)) if result != 0 => {
            state().timings.refuse(site.correlation, work, &names::failure(result))
        }
        Some(Open::Wait(wait)) if result != 0 => recorder::end(wait.work, &names::failure(result)),
        Some(Open::Wait(wait)) => wait.succeed(),
        Some(Open::Queued(_)) | None => {}
    }
}

pub fn took_effect(site: Site, effect: Effect<'_>) {
    let state = state();
    match effect {
        Effect::Allocated { kind, address, size, ends_with_context } => {
            state.memory.allocate(site.context, kind, address, size, ends_with_context);
        }
        Effect::ArrayCreated(array) => state.memory.create_array(site.context, array),
        Effect::CodeUnloaded => state.functions.forget_handles(),
        Effect::CaptureBegan => state.streams.begin_capture(),
        Effect::CaptureEnded => state.streams.end_capture(),
        Effect::EventRecorded { event, stream } => state.streams.record_event(site.context, stream, event),
        Effect::EventAwaited { event, stream } => state.streams.await_event(site.context, stream, event),
        Effect::Instantiated { graph, source } => state.graphs.instantiate(graph, source),
        Effect::GraphUpdated { graph, source } => state.graphs.update(graph, None, source),
        Effect::ChildNodeSet { graph, node, source } => state.graphs.update(graph, Some(node), source),
        Effect::KernelNodeSet { graph, node, kernel } => state.graphs.set_kernel(graph, node, &kernel),
        Effect::NodeEnabled { graph, node, is_enabled } => state.graphs.enable(graph, node, is_enabled),
    }
}

pub fn context_is_ending(context: Handle) {
    let state = state();
    state.memory.free_context(context);
    state.streams.destroy_context(context);
    state.functions.forget_handles();
}
