//! Reads all streams' tracks, and says what was under way at a fault or a standstill.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use launchtrace_recorder::guard::{lock, lock_within};
use launchtrace_recorder::poller::{Poller, Source};
use launchtrace_recorder::{ProcessLocal, QueueId};

use super::cells;
use super::pace::pace;
use super::track::{Position, Queued, Ticket, Track};
use crate::cuda::driver::Handle;
use crate::handles::{Handles, Map};

/// Less than a row waits before it is shown as unfinished.
const STANDSTILL: Duration = Duration::from_secs(1);
/// How long a launch waits for another stream that makes no progress. That one may be waiting for it.
const TURN_WAIT: Duration = Duration::from_secs(1);
const SPIN: Duration = Duration::from_millis(1);

/// Whether the driver's result says that a kernel has ruined the context.
#[inline]
pub fn is_fault(result: u32) -> bool {
    matches!(result, 214 | 700 | 702 | 710 | 714..=719)
}

/// What a wait or a poll proves if it succeeds.
#[derive(Clone, Copy)]
pub enum Proof {
    Position(Position),
    Context { wait: u64 },
}

#[derive(Default)]
pub struct Tracker {
    /// Those that are in use or have work. It is locked before any of them.
    tracks: Mutex<Tracks>,
    /// Where each of the program's events was last recorded.
    pub events: Handles<Position>,
    context_waits: AtomicU64,
    /// Held while tracks are read, so that a thread which is about to abort waits for the verdict.
    has_faulted: Mutex<bool>,
    turn: Mutex<()>,
}

#[derive(Default)]
struct Tracks {
    by_queue: Map<QueueId, Arc<Track>>,
    is_polled: bool,
}

#[inline]
pub fn tracker() -> &'static Arc<Tracker> {
    static TRACKER: ProcessLocal<Arc<Tracker>> = ProcessLocal::new();
    TRACKER.get()
}

impl Tracker {
    /// Notes work that the driver is about to get on the stream `handle`, which is not being captured.
    #[inline(always)]
    pub fn enter(track: &Arc<Track>, handle: Handle, queued: Queued) -> Ticket {
        let is_marked_replay = || queued.nodes.as_ref().is_some_and(|nodes| nodes.marks.is_some());
        let _turn = track.pace.is_exact.then(|| tracker().wait_for_turn(track, is_marked_replay()));
        let (ticket, is_new) = track.enter(handle, queued);
        if is_new {
            tracker().watch(track);
        }
        ticket
    }

    /// Of two kernels that run at once either may have faulted, so a context's streams take turns.
    /// A marked replay waits for its own stream too, so that it finds room in the driver's queue.
    #[cold]
    fn wait_for_turn(&self, own: &Track, is_marked_replay: bool) -> Option<MutexGuard<'_, ()>> {
        let turn = lock_within(&self.turn, TURN_WAIT);
        let is_ahead =
            |other: &&Arc<Track>| other.context == own.context && (is_marked_replay || other.queue != own.queue);
        for other in self.all().iter().filter(is_ahead) {
            let mut last = (None, Instant::now());
            while let progress @ Some(_) = other.progress_if_running() {
                match last.1.elapsed() {
                    _ if progress != last.0 => last = (progress, Instant::now()),
                    waited if waited >= TURN_WAIT => other.give_up_waiting(),
                    waited if waited >= SPIN => std::thread::sleep(SPIN / 10),
                    _ => std::thread::yield_now(),
                }
            }
        }
        turn
    }

    pub fn await_event(self: &Arc<Self>, track: &Arc<Track>, event: Handle) {
        let other = self.events.get(event).filter(|position| position.queue != track.queue);
        if other.is_some_and(|position| track.await_position(position)) {
            self.watch(track);
        }
    }

    #[cold]
    fn watch(self: &Arc<Self>, track: &Arc<Track>) {
        pace().count_stream(true);
        let mut tracks = lock(&self.tracks);
        tracks.by_queue.insert(track.queue, track.clone());
        if !std::mem::replace(&mut tracks.is_polled, true) {
            drop(tracks);
            Self::poller().watch(self.clone());
        }
    }

    fn all(&self) -> Vec<Arc<Track>> {
        lock(&self.tracks).by_queue.values().cloned().collect()
    }

    fn with_track(&self, queue: QueueId, visit: impl FnOnce(&Track)) {
        if let Some(track) = lock(&self.tracks).by_queue.get(&queue) {
            visit(track);
        }
    }

    pub fn ask_after(&self, position: Position) -> Proof {
        self.with_track(position.queue, |track| track.ask_after(position.count));
        Proof::Position(position)
    }

    pub fn ask_after_context(&self, context: Handle) -> Proof {
        let (wait, tracks) = (self.context_waits.fetch_add(1, Relaxed), lock(&self.tracks));
        tracks.by_queue.values().filter(|it| it.context == context).for_each(|it| it.begin_context_wait(wait));
        Proof::Context { wait }
    }

    pub fn accept(&self, proof: Proof) {
        match proof {
            Proof::Position(position) => self.with_track(position.queue, |track| track.prove(position.count)),
            Proof::Context { wait } => lock(&self.tracks).by_queue.values().for_each(|it| it.end_context_wait(wait)),
        }
    }

    /// What one stream waited for may prove the work of another, which is then swept again.
    fn sweep(&self) -> Vec<Arc<Track>> {
        let tracks = self.all();
        loop {
            let awaited = Vec::from_iter(tracks.iter().flat_map(|track| track.sweep()));
            awaited.iter().for_each(|position| self.accept(Proof::Position(*position)));
            if awaited.is_empty() || tracks.iter().all(|track| !track.has_unswept()) {
                return tracks;
            }
        }
    }

    /// Says nothing where it could not name all that may be running.
    fn tell_under_way(all: &[Arc<Track>], told: &[Arc<Track>], anew: bool) {
        let proved = Map::from_iter(all.iter().map(|track| (track.queue, track.proved())));
        let is_short_of = |position: &Position| proved.get(&position.queue).is_some_and(|count| *count < position.mark);
        if !all.iter().any(|track| track.has_overflowed()) {
            told.iter().for_each(|track| track.tell_under_way(is_short_of, anew));
        }
    }

    /// Call it before the program learns of the fault, since it may then die at once. Any context's
    /// call can give the error. Gives whether the fault is news.
    #[cold]
    pub fn judge_fault(&self) -> bool {
        let mut has_faulted = lock(&self.has_faulted);
        let is_news = !std::mem::replace(&mut *has_faulted, true);
        if is_news {
            let tracks = self.sweep();
            Self::tell_under_way(&tracks, &tracks, true);
            tracks.iter().for_each(|track| track.abandon());
        }
        is_news
    }

    pub fn forget_context(&self, context: Handle) {
        let mut has_faulted = lock(&self.has_faulted);
        self.sweep().iter().filter(|track| track.context == context).for_each(|track| track.abandon());
        cells::forget_context(context);
        *has_faulted = false;
    }
}

impl Source for Tracker {
    const PERIOD: Duration = Duration::from_millis(50);

    fn poller() -> &'static Poller<Self> {
        static POLLER: Poller<Tracker> = Poller::new();
        &POLLER
    }

    /// A stream may stand still for the sake of one that nobody asks after, so all still ones are told of.
    fn poll(&self) {
        pace().refill(Self::PERIOD.as_millis() as u32);
        let has_faulted = lock(&self.has_faulted);
        let (tracks, mut still, mut is_awaited) = (self.sweep(), Vec::new(), false);
        for track in &tracks {
            let standstill = track.standstill(STANDSTILL);
            still.extend(standstill.map(|_| track.clone()));
            is_awaited |= standstill == Some(true);
        }
        if is_awaited && !*has_faulted {
            Self::tell_under_way(&tracks, &still, false);
        }
    }

    fn poll_at_exit(&self, _: Instant) {
        let _reading = lock(&self.has_faulted);
        self.sweep();
    }

    fn retire_if_idle(&self) -> bool {
        let mut tracks = lock(&self.tracks);
        tracks.by_queue.retain(|_, track| !track.retire_if_idle());
        tracks.is_polled = !tracks.by_queue.is_empty();
        !tracks.is_polled
    }
}
