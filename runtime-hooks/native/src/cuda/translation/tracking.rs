//! Tells the marks of progress what the program queues, and what it waits for.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use launchtrace_recorder::sampling;

use super::graphs::graphs;
use super::streams::{Stream, streams};
use crate::cuda::calls::{Awaited, Site};
use crate::cuda::driver::Handle;
use crate::cuda::progress::{
    GraphMarks, Position, Proof, Queued, Scaffold, Sort, Ticket, Track, Tracker, pace, tracker,
};

thread_local! {
    /// Of the source graph that the driver is copying for this thread.
    static SCAFFOLD: Cell<Option<Scaffold>> = const { Cell::new(None) };
    static MARKS: Cell<Option<GraphMarks>> = const { Cell::new(None) };
}

#[inline]
fn track_of(site: Site, stream: &Stream) -> &Arc<Track> {
    stream.track.get_or_init(|| Arc::new(Track::new(stream.queue, stream.context, stream.context == site.context)))
}

/// Work that has no row is not followed.
#[inline(always)]
pub fn enter(site: Site, stream: &Stream, handle: Handle, queued: Queued) -> Option<Ticket> {
    if queued.work.has_row() {
        stream.has_unmarked_work.store(true, Relaxed);
        return Some(Tracker::enter(track_of(site, stream), handle, queued));
    }
    if queued.sort != Sort::DependentLaunch && stream.has_unmarked_work.load(Relaxed) {
        mark_if_paused(stream, handle);
    }
    None
}

/// The first work in a pause brings the mark that ends the last work from before it.
#[inline(never)]
fn mark_if_paused(stream: &Stream, handle: Handle) {
    if sampling::share() == 0.0 && stream.has_unmarked_work.swap(false, Relaxed) {
        stream.track.get().inspect(|track| track.mark(handle));
    }
}

#[inline]
pub fn leave(site: Site, handle: Handle, ticket: Ticket, has_succeeded: bool) {
    streams().with(site, handle, |stream| _ = stream.track.get().inspect(|it| it.leave(handle, ticket, has_succeeded)));
}

pub fn position(site: Site, handle: Handle) -> Option<Position> {
    streams().with(site, handle, |stream| Some(stream.track.get()?.position()))
}

/// Call it before the driver is asked, since another thread may add to a stream meanwhile.
pub fn ask_after(site: Site, awaited: Awaited) -> Option<Proof> {
    let tracker = tracker();
    Some(match awaited {
        Awaited::Stream(handle) => tracker.ask_after(position(site, handle)?),
        Awaited::Event(event) => tracker.ask_after(tracker.events.get(event)?),
        Awaited::Context(context) => tracker.ask_after_context(if context == 0 { site.context } else { context }),
    })
}

pub fn await_event(site: Site, handle: Handle, event: Handle) {
    if !streams().is_capturing(handle) {
        streams().with(site, handle, |stream| tracker().await_event(track_of(site, stream), event));
    }
}

/// For a stream that is about to be destroyed or captured, and so may never get another mark.
pub fn mark_last_work(handle: Handle) {
    let stream = streams().known(handle).filter(|_| !streams().is_capturing(handle));
    stream.as_ref().and_then(|stream| stream.track.get()).inspect(|track| track.mark(handle));
}

/// Marks the nodes of `source` until [`restore_source`], if that is wanted. `updated` is the executable
/// graph that is to take their contents. Gives whether it did.
pub fn mark_source(site: Site, source: Handle, updated: Option<Handle>) -> bool {
    let insert = || {
        let earlier = if let Some(graph) = updated { Some(graphs().marks(graph)?) } else { None };
        let (marks, scaffold) = GraphMarks::insert(site.context, source, earlier.as_deref())?;
        SCAFFOLD.try_with(|kept| kept.set(Some(scaffold))).ok()?;
        MARKS.try_with(|kept| kept.set(updated.is_none().then_some(marks))).ok()
    };
    pace().is_exact && source != 0 && insert().is_some()
}

pub fn restore_source(has_succeeded: bool) {
    drop(SCAFFOLD.try_with(Cell::take));
    if !has_succeeded {
        take_marks();
    }
}

/// Those of the graph that this thread has just instantiated.
pub fn take_marks() -> Option<GraphMarks> {
    MARKS.try_with(Cell::take).ok()?
}
