//! The thread that reads the hook's events, and ends the work that is proved complete.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use launchtrace_recorder::{self as recorder, Clock, Ending, TimingSource};
use smallvec::SmallVec;

use super::backlog::{Entry, Mark, Position};
use super::shared;
use crate::background;
use crate::cuda::calls::Handle;
use crate::cuda::ffi::{EventState, driver};
use crate::cuda::streams::Stream;
use crate::guard::{contain, lock, lock_within};

const PERIOD: Duration = Duration::from_millis(20);
/// How long an exit can be held up by a driver that does not answer.
const EXIT_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sweeper {
    watch: Mutex<Watch>,
    stopped: Condvar,
    /// Held by whoever takes marks from the backlogs.
    turn: Mutex<()>,
}

#[derive(Default)]
struct Watch {
    streams: Vec<Arc<Stream>>,
    thread: Option<Thread>,
    is_exiting: bool,
}

impl Sweeper {
    #[inline]
    pub fn watch_if(&'static self, is_new: bool, stream: &Arc<Stream>) {
        if is_new {
            self.watch(stream);
        }
    }

    #[cold]
    fn watch(&'static self, stream: &Arc<Stream>) {
        /// A forked child inherits the handler.
        static HAS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);
        if !HAS_EXIT_HANDLER.swap(true, Relaxed) {
            background::at_exit(finish);
        }
        let mut watch = lock(&self.watch);
        watch.streams.push(stream.clone());
        match &watch.thread {
            Some(thread) if watch.streams.len() == 1 => thread.unpark(),
            None if !watch.is_exiting => watch.thread = background::spawn(|| self.run()).ok(),
            _ => {}
        }
    }

    pub fn positions_in(&self, context: Handle) -> SmallVec<[Position; 2]> {
        lock(&self.watch).streams.iter().filter(|stream| stream.context == context).map(Position::at_end_of).collect()
    }

    pub fn forget_context(&self, context: Handle) {
        lock(&self.watch).streams.retain(|stream| stream.context != context);
    }

    /// A replay that is still running loses its times.
    pub fn destroy_events(&self) {
        self.in_turn(|streams| {
            sweep(streams);
            for stream in streams {
                std::iter::from_fn(|| stream.backlog.take_mark()).for_each(|(mark, _)| discard(stream, mark));
            }
            shared().events.destroy_all();
        });
    }

    fn in_turn(&self, work: impl FnOnce(&[Arc<Stream>])) {
        let _turn = lock(&self.turn);
        let streams = lock(&self.watch).streams.clone();
        driver().beside_captures(|| work(&streams));
    }

    fn run(&self) {
        loop {
            if Self::may_sleep(&lock(&self.watch)) {
                thread::park();
            }
            if !lock(&self.watch).is_exiting {
                thread::park_timeout(PERIOD);
            }
            let is_last = lock(&self.watch).is_exiting;
            contain(|| self.in_turn(sweep));

            let mut watch = lock(&self.watch);
            // Nothing can prove the work of a stream that is gone, but a mark in it.
            let is_hopeless = |stream: &Arc<Stream>| Arc::strong_count(stream) == 1 && !stream.backlog.has_marks();
            watch.streams.retain(|stream| !stream.backlog.retire_if_empty() && !is_hopeless(stream));
            if is_last {
                watch.thread = None;
                return self.stopped.notify_all();
            }
        }
    }

    fn may_sleep(watch: &Watch) -> bool {
        watch.streams.is_empty() && !watch.is_exiting
    }
}

/// The thread does the last sweep, because the exiting one may be inside the driver.
extern "C" fn finish() {
    contain(|| {
        let sweeper = &shared().sweeper;
        let Some(mut watch) = lock_within(&sweeper.watch, EXIT_WAIT) else { return };
        watch.is_exiting = true;
        if let Some(thread) = &watch.thread {
            thread.unpark();
            drop(sweeper.stopped.wait_timeout_while(watch, EXIT_WAIT, |watch| watch.thread.is_some()));
        }
    });
}

fn sweep(streams: &[Arc<Stream>]) {
    streams.iter().for_each(|stream| read_marks(stream));
    // What one stream waited for may prove the work of another that has had its turn.
    while streams.iter().fold(false, |has_spread, stream| end_proved(stream) | has_spread) {}
    for backlog in streams.iter().map(|stream| &stream.backlog) {
        if backlog.has_unproved() && !backlog.has_marks() {
            backlog.wish_for_mark();
        }
    }
}

fn read_marks(stream: &Stream) {
    let (events, backlog) = (&shared().events, &stream.backlog);
    while let Some(state) = backlog.first_mark().map(|mark| driver().event_state(mark.event))
        && state != EventState::Pending
        && let Some((mark, seen_ns)) = backlog.take_mark()
    {
        if state == EventState::Failed {
            discard(stream, mark);
            continue;
        }
        let seen_ns = seen_ns.unwrap_or_else(recorder::now_ns);
        backlog.prove(mark.covers, seen_ns);
        if let Some(replay) = mark.replay {
            let ending = match events.times(stream.context, replay, mark.event, seen_ns) {
                Some(times) => Ending { clock: Clock::Host, ..Ending::timed(times) },
                None => Ending::untimed(TimingSource::Lost),
            };
            recorder::end(replay.work, &ending);
        }
        events.give_back(stream.context, mark.event);
    }
}

fn discard(stream: &Stream, mark: Mark) {
    let events = [mark.event].into_iter().chain(mark.replay.map(|replay| replay.start));
    events.for_each(|event| shared().events.give_back(stream.context, event));
}

/// Gives whether the proof spread to another stream.
fn end_proved(stream: &Stream) -> bool {
    let (proved, mut has_spread) = (stream.backlog.take_proved(), false);
    let seen_ns = recorder::now_ns();
    for entry in proved {
        match entry {
            Entry::Work(work) => recorder::end_seen_at(work, &Ending::untimed(TimingSource::Skipped), seen_ns),
            Entry::Awaited(position) => {
                position.prove(seen_ns);
                has_spread = true;
            }
        }
    }
    has_spread
}
