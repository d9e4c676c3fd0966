//! Passes an intercepted call other than a launch to the translation, and times it if it is a replay.

use std::sync::Arc;

use launchtrace_recorder::poller::Source;
use launchtrace_recorder::{self as recorder, ProcessLocal, WorkId, sampling};
use smallvec::SmallVec;

use super::backlog::{Backlog, Position};
use super::events::{Replay, events};
use super::sweeper;
use crate::cuda::calls::{Awaited, ContextEnd, Request, Site, Timing};
use crate::cuda::driver::{Handle, driver};
use crate::cuda::translation::{self, Open, streams};
use crate::handles::Handles;

/// Where each of the program's own events was last recorded.
static RECORDED: ProcessLocal<Handles<Position>> = ProcessLocal::new();

/// A call that the driver is about to get.
#[derive(Default)]
pub struct Call {
    open: Option<Open>,
    sequel: Sequel,
}

/// What is left to do once the driver has answered. Positions are taken before it is asked, since
/// another thread may add to a stream meanwhile.
#[derive(Default)]
enum Sequel {
    #[default]
    Nothing,
    Timed(Handle, Replay),
    Passed(SmallVec<[Position; 2]>),
    EventAt(Handle, Position),
    PrimaryReleased {
        device: u32,
        context: Handle,
    },
}

pub fn entered(site: Site, request: Request) -> Call {
    let Request::Replay { stream, graph } = request else {
        let sequel = prepare(site, &request);
        return Call { open: translation::entered(site, request, |_, _| {}), sequel };
    };
    let timing = match sampling::is_timed(graph) {
        true if with_backlog(site, stream, |backlog| can_time(site, backlog)) => Timing::Timed,
        true => Timing::Never,
        false => Timing::LeftOut,
    };
    let open = translation::entered(Site { timing, ..site }, request, |_, _| {});
    let sequel = match open {
        Some(Open::Queued { work, .. }) if timing == Timing::Timed && work.has_row() => {
            start_timing(site, stream, work)
        }
        _ => Sequel::Nothing,
    };
    Call { open, sequel }
}

fn prepare(site: Site, request: &Request) -> Sequel {
    let end_of = |stream| with_backlog(site, stream, Position::at_end_of);
    match *request {
        Request::Wait(awaited) | Request::Poll(awaited) => Sequel::Passed(match awaited {
            Awaited::Stream(stream) => [end_of(stream)].into_iter().collect(),
            Awaited::Event(event) => RECORDED.get().get(event).into_iter().collect(),
            Awaited::Context(0) => sweeper::positions_in(site.context),
            Awaited::Context(context) => sweeper::positions_in(context),
        }),
        Request::Transfer(transfer) if transfer.waits_for_stream() => {
            Sequel::Passed([end_of(transfer.stream)].into_iter().collect())
        }
        Request::RecordEvent { event, stream } if !streams().is_capturing(stream) => {
            Sequel::EventAt(event, end_of(stream))
        }
        Request::RecordEvent { event, .. } | Request::DestroyEvent(event) => {
            RECORDED.get().release(event);
            Sequel::Nothing
        }
        Request::EndContext(end) => end_context(end),
        _ => Sequel::Nothing,
    }
}

fn with_backlog<R>(site: Site, stream: Handle, visit: impl Fn(&Arc<Backlog>) -> R) -> R {
    streams().with(site, stream, |stream| visit(Backlog::of(stream)))
}

/// An event is made in the thread's context, and can be recorded only on that context's streams.
fn can_time(site: Site, backlog: &Backlog) -> bool {
    backlog.context == site.context && backlog.has_room()
}

fn start_timing(site: Site, stream: Handle, work: WorkId) -> Sequel {
    let queued_ns = recorder::now_ns();
    let start = events().record(site.context, stream);
    start.map_or(Sequel::Nothing, |start| Sequel::Timed(stream, Replay { work, start, queued_ns }))
}

fn end_timing(site: Site, stream: Handle, replay: Replay) {
    let Some(end) = events().record(site.context, stream) else {
        return events().give_back(site.context, replay.start);
    };
    with_backlog(site, stream, |backlog| {
        if backlog.add(replay, end) {
            Backlog::poller().watch(backlog.clone());
        }
    });
}

fn end_context(end: ContextEnd) -> Sequel {
    // An event dies with its context, and a release does not say beforehand whether it is the last.
    sweeper::destroy_events();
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
    ending.into_iter().for_each(translation::context_is_ending);
    Sequel::Nothing
}

impl Call {
    /// `result` is the driver's, and 0 for success.
    pub fn returned(self, site: Site, result: u32) {
        match self.sequel {
            Sequel::Timed(_, replay) if result != 0 => events().give_back(site.context, replay.start),
            _ if result != 0 => {}
            Sequel::Timed(stream, replay) => end_timing(site, stream, replay),
            Sequel::Passed(positions) => positions.iter().for_each(|position| position.was_passed(recorder::now_ns())),
            Sequel::EventAt(event, position) => RECORDED.get().insert(event, position),
            Sequel::PrimaryReleased { device, context } if !driver().has_primary_context(device) => {
                translation::context_is_ending(context);
            }
            Sequel::PrimaryReleased { .. } | Sequel::Nothing => {}
        }
        translation::returned(site, self.open, result);
    }
}
