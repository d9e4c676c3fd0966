//! The mode without CUPTI, whose mere presence slows a graph's replay.
//!
//! The program calls the hook in place of the driver. A replay is timed by a pair of the hook's own
//! [`events`]. Other work is not, since a pair costs more than a launch does. It waits in its
//! stream's [`backlog`] until something proves it complete, and the [`sweeper`] then ends it.

mod backlog;
mod events;
mod sweeper;

use std::sync::Arc;

use launchtrace_recorder::{self as recorder, CommandKind, Ending, ProcessLocal, TimingSource, WorkId};
use smallvec::SmallVec;

pub use backlog::Backlog;
use backlog::{Entry, Mark, Position, Replay};

use super::calls::{Awaited, ContextEnd, Effect, Handle, Request, Site};
use super::dispatch::{self, Open};
use super::ffi::driver;
use super::state;
use super::streams::Stream;
use crate::handles::Handles;

#[derive(Default)]
struct Shared {
    events: events::Events,
    sweeper: sweeper::Sweeper,
    /// Where each of the program's own events was last recorded.
    recorded: Handles<Position>,
}

#[inline]
fn shared() -> &'static Shared {
    static SHARED: ProcessLocal<Shared> = ProcessLocal::new();
    SHARED.get()
}

/// A call that the driver is about to get.
pub struct Call {
    open: Option<Open>,
    sequel: Sequel,
}

/// What is left to do once the driver has answered. Positions are taken before it is asked, since
/// another thread may add to a stream meanwhile.
enum Sequel {
    Nothing,
    Untimed(Handle, WorkId),
    Timed(Handle, Replay),
    Read(WorkId, Position),
    Proof(SmallVec<[Position; 2]>),
    EventAt(Handle, Position),
    PrimaryReleased { device: u32, context: Handle },
}

#[inline]
pub fn entered(site: Site, request: Request<'_>) -> Call {
    let queued_on = match &request {
        Request::Launch { stream, .. } | Request::Replay { stream, .. } => *stream,
        Request::Transfer(transfer) => transfer.stream,
        _ => {
            let sequel = prepare(site, &request);
            return Call { open: dispatch::entered(site, request), sequel };
        }
    };
    let is_replay = matches!(request, Request::Replay { .. });
    let is_read = matches!(request, Request::Transfer(transfer)
        if transfer.kind == CommandKind::Read && transfer.blocking == Some(true) && transfer.bytes != Some(0));
    let open = dispatch::entered(site, request);
    let sequel = match open {
        Some(Open::Queued(work)) if work == WorkId::NONE || work.is_skipped() => Sequel::Nothing,
        Some(Open::Queued(work)) if is_read => Sequel::Read(work, position(site, queued_on)),
        Some(Open::Queued(work)) if is_replay => start_timing(site, queued_on, work),
        Some(Open::Queued(work)) => Sequel::Untimed(queued_on, work),
        _ => Sequel::Nothing,
    };
    Call { open, sequel }
}

/// For the calls that queue no work.
#[inline]
fn prepare(site: Site, request: &Request<'_>) -> Sequel {
    let streams = &state().streams;
    match *request {
        Request::Wait(awaited) | Request::Poll(awaited) => {
            return Sequel::Proof(match awaited {
                Awaited::Stream(stream) => [position(site, stream)].into_iter().collect(),
                Awaited::Event(event) => shared().recorded.get(event).into_iter().collect(),
                Awaited::Context(0) => shared().sweeper.positions_in(site.context),
                Awaited::Context(context) => shared().sweeper.positions_in(context),
            });
        }
        Request::RecordEvent { event, stream } if !streams.is_capturing(stream) => {
            return Sequel::EventAt(event, position(site, stream));
        }
        Request::RecordEvent { event, .. } | Request::DestroyEvent(event) => drop(shared().recorded.release(event)),
        // No later call on this stream can prove its work complete.
        Request::DestroyStream(handle) => {
            let unproved = streams.known(handle).filter(|stream| stream.backlog.has_unproved());
            if let Some(stream) = unproved.filter(|_| !streams.is_capturing(handle)) {
                add_mark(site, handle, &stream, None);
            }
        }
        Request::EndContext(end) => return end_context(end),
        _ => {}
    }
    Sequel::Nothing
}

fn position(site: Site, stream: Handle) -> Position {
    state().streams.with(site.context, stream, Position::at_end_of)
}

fn start_timing(site: Site, handle: Handle, work: WorkId) -> Sequel {
    let queued_ns = recorder::now_ns();
    match state().streams.with(site.context, handle, |stream| record_event(site, handle, stream)) {
        Some(start) => Sequel::Timed(handle, Replay { work, start, queued_ns }),
        None => Sequel::Untimed(handle, work),
    }
}

/// An event is made in the thread's context, and can be recorded only on that context's streams.
fn record_event(site: Site, handle: Handle, stream: &Stream) -> Option<Handle> {
    (stream.context == site.context && stream.backlog.has_room_for_mark())
        .then(|| shared().events.record(site.context, handle))?
}

/// Gives whether it could.
fn add_mark(site: Site, handle: Handle, stream: &Arc<Stream>, replay: Option<Replay>) -> bool {
    let covers = stream.backlog.count();
    let Some(event) = record_event(site, handle, stream) else { return false };
    shared().sweeper.watch_if(stream.backlog.add_mark(Mark { event, covers, replay }), stream);
    true
}

#[inline]
fn add_untimed(site: Site, handle: Handle, stream: &Arc<Stream>, work: WorkId) {
    shared().sweeper.watch_if(stream.backlog.add(Entry::Work(work)), stream);
    if stream.backlog.take_wish_for_mark() {
        add_mark(site, handle, stream, None);
    }
}

fn end_context(end: ContextEnd) -> Sequel {
    // An event dies with its context, and a release does not say beforehand whether it is the last.
    shared().sweeper.destroy_events();
    let ending = match end {
        ContextEnd::Destroy(context) => Some(context),
        ContextEnd::DestroyGreen(green) => driver().context_of_green(green),
        ContextEnd::Reset { device } => driver().primary_context(device),
        ContextEnd::Release { device } => {
            let context = driver().primary_context(device);
            return context.map_or(Sequel::Nothing, |context| Sequel::PrimaryReleased { device, context });
        }
        ContextEnd::Detach => None,
    };
    ending.into_iter().for_each(forget_context);
    Sequel::Nothing
}

fn forget_context(context: Handle) {
    shared().sweeper.forget_context(context);
    dispatch::context_is_ending(context);
}

impl Call {
    /// `result` is the driver's, and 0 for success.
    #[inline]
    pub fn returned(self, site: Site, result: u32) {
        let streams = &state().streams;
        match self.sequel {
            Sequel::Timed(_, replay) if result != 0 => shared().events.give_back(site.context, replay.start),
            _ if result != 0 => {}
            Sequel::Nothing => {}
            Sequel::Untimed(handle, work) => {
                streams.with(site.context, handle, |stream| add_untimed(site, handle, stream, work));
            }
            Sequel::Timed(handle, replay) => streams.with(site.context, handle, |stream| {
                if !add_mark(site, handle, stream, Some(replay)) {
                    shared().events.give_back(site.context, replay.start);
                    add_untimed(site, handle, stream, replay.work);
                }
            }),
            Sequel::Read(work, earlier) => {
                earlier.prove(recorder::now_ns());
                recorder::end(work, &Ending::untimed(TimingSource::Skipped));
            }
            Sequel::Proof(positions) => positions.iter().for_each(|position| position.prove(recorder::now_ns())),
            Sequel::EventAt(event, position) => shared().recorded.insert(event, position),
            Sequel::PrimaryReleased { device, context } if !driver().has_primary_context(device) => {
                forget_context(context)
            }
            Sequel::PrimaryReleased { .. } => {}
        }
        dispatch::returned(site, self.open, result);
    }
}

pub fn took_effect(site: Site, effect: &Effect<'_>) {
    let streams = &state().streams;
    if let Effect::EventAwaited { event, stream } = *effect
        && let Some(awaited) = shared().recorded.get(event).filter(|_| !streams.is_capturing(stream))
    {
        streams.with(site.context, stream, |stream| {
            shared().sweeper.watch_if(stream.backlog.add(Entry::Awaited(awaited.clone())), stream);
        });
    }
}
