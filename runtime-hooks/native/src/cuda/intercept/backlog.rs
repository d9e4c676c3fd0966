//! A stream's replays whose events have not been read, and when the program saw that each had ended.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use launchtrace_recorder::guard::lock;

use super::events::{Event, Replay};
use crate::cuda::driver::Handle;
use crate::cuda::translation::Stream;

/// More than the driver queues. Past it, replays are not timed.
const MOST_REPLAYS: usize = 1 << 12;

#[derive(Clone, Copy)]
pub struct Pending {
    pub replay: Replay,
    pub end: Event,
    /// When the program saw that the stream was past it.
    pub seen_ns: Option<u64>,
}

/// All the replays that a stream had been given at some moment.
#[derive(Clone)]
pub struct Position {
    backlog: Weak<Backlog>,
    count: u64,
}

impl Position {
    pub fn at_end_of(backlog: &Arc<Backlog>) -> Self {
        Self { backlog: Arc::downgrade(backlog), count: lock(&backlog.queue).count }
    }

    pub fn was_passed(&self, seen_ns: u64) {
        let Some(backlog) = self.backlog.upgrade() else { return };
        let mut queue = lock(&backlog.queue);
        let later = (queue.count - self.count) as usize;
        for pending in queue.replays.iter_mut().rev().skip(later).take_while(|pending| pending.seen_ns.is_none()) {
            pending.seen_ns = Some(seen_ns);
        }
    }
}

#[derive(Default)]
pub struct Backlog {
    pub context: Handle,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    count: u64,
    replays: VecDeque<Pending>,
    is_watched: bool,
}

impl Backlog {
    pub fn of(stream: &Stream) -> &Arc<Self> {
        let attach = || Box::new(Arc::new(Self { context: stream.context, ..Self::default() })) as _;
        stream.attachment.get_or_init(attach).downcast_ref().expect("a process has one mechanism")
    }

    /// Gives whether the sweeper must be told of this stream.
    pub fn add(&self, replay: Replay, end: Event) -> bool {
        let mut queue = lock(&self.queue);
        queue.count += 1;
        queue.replays.push_back(Pending { replay, end, seen_ns: None });
        !std::mem::replace(&mut queue.is_watched, true)
    }

    pub fn has_room(&self) -> bool {
        lock(&self.queue).replays.len() < MOST_REPLAYS
    }

    pub fn first_end(&self) -> Option<Event> {
        lock(&self.queue).replays.front().map(|pending| pending.end)
    }

    pub fn take_first(&self) -> Option<Pending> {
        lock(&self.queue).replays.pop_front()
    }

    /// Gives whether the sweeper can let go of it.
    pub fn retire_if_empty(&self) -> bool {
        let mut queue = lock(&self.queue);
        queue.is_watched = !queue.replays.is_empty();
        !queue.is_watched
    }
}

#[cfg(test)]
mod tests {
    use launchtrace_recorder::WorkId;

    use super::*;

    #[test]
    fn a_replay_has_the_first_time_at_which_a_later_position_was_passed() {
        let backlog = &Arc::new(Backlog::default());
        let add =
            |id| backlog.add(Replay { work: WorkId(id), start: Event::default(), queued_ns: 0 }, Event::default());
        assert!(add(1));
        let early = Position::at_end_of(backlog);
        assert!(!add(2));
        early.was_passed(500);
        Position::at_end_of(backlog).was_passed(900);
        add(3);
        early.was_passed(1000);
        assert!(!backlog.retire_if_empty());

        let seen = Vec::from_iter(std::iter::from_fn(|| backlog.take_first()).map(|it| (it.replay.work.0, it.seen_ns)));
        assert_eq!(seen, [(1, Some(500)), (2, Some(900)), (3, None)]);
        assert!(backlog.retire_if_empty() && add(4));
    }
}
