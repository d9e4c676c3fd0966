//! Reads the hook's events in the background, and gives the replays their times.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use launchtrace_recorder::guard::lock_within;
use launchtrace_recorder::poller::{Poller, Source};
use launchtrace_recorder::{self as recorder, Clock, Ending, ProcessLocal, TimingSource};
use smallvec::SmallVec;

use super::backlog::{Backlog, Pending, Position};
use super::events::events;
use crate::cuda::driver::{EventState, Handle, driver};

/// How long one sweep waits for another, which may be stuck in the driver.
const TURN_WAIT: Duration = Duration::from_millis(500);

static POLLER: Poller<Backlog> = Poller::new();
/// Held by whoever takes replays from the backlogs.
static TURN: ProcessLocal<Mutex<()>> = ProcessLocal::new();

impl Source for Backlog {
    const PERIOD: Duration = Duration::from_millis(20);

    fn poller() -> &'static Poller<Self> {
        &POLLER
    }

    fn poll(&self) {
        if self.first_end().is_some()
            && let Some(_turn) = lock_within(TURN.get(), TURN_WAIT)
        {
            driver().beside_captures(|| read_times(self));
        }
    }

    fn poll_at_exit(&self, _: Instant) {
        self.poll();
    }

    fn retire_if_idle(&self) -> bool {
        self.retire_if_empty()
    }
}

pub fn positions_in(context: Handle) -> SmallVec<[Position; 2]> {
    POLLER.sources(|backlog| (backlog.context == context).then(|| Position::at_end_of(backlog)))
}

/// A replay that is still running loses its times. So do all, if a sweep does not return: the
/// program's call must go on, and the events are then left to end with their context.
pub fn destroy_events() {
    let backlogs: Vec<_> = POLLER.sources(|backlog| Some(backlog.clone()));
    match lock_within(TURN.get(), TURN_WAIT) {
        Some(_turn) => driver().beside_captures(|| {
            for backlog in &backlogs {
                read_times(backlog);
                std::iter::from_fn(|| backlog.take_first()).for_each(|pending| discard(backlog, pending));
            }
            events().give_up_all().into_iter().for_each(|event| driver().destroy_event(event));
        }),
        None => drop(events().give_up_all()),
    }
}

fn read_times(backlog: &Backlog) {
    let events = events();
    while let Some(state) = backlog.first_end().map(|end| events.state(end))
        && state != EventState::Pending
        && let Some(pending @ Pending { replay, end, seen_ns }) = backlog.take_first()
    {
        if state == EventState::Failed {
            discard(backlog, pending);
            continue;
        }
        let ending = match events.times(backlog.context, replay, end, seen_ns.unwrap_or_else(recorder::now_ns)) {
            Some(times) => Ending { clock: Clock::Host, ..Ending::timed(times) },
            None => Ending::untimed(TimingSource::Lost),
        };
        recorder::end(replay.work, &ending);
        events.give_back(backlog.context, end);
    }
}

fn discard(backlog: &Backlog, pending: Pending) {
    [pending.end, pending.replay.start].into_iter().for_each(|event| events().give_back(backlog.context, event));
}
