//! One stream's work that is not known to be complete, and the marks between it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use launchtrace_recorder::guard::lock;
use launchtrace_recorder::{self as recorder, Ending, QueueId, Standing, TimingSource, WorkId, prefetch};
use smallvec::SmallVec;

use super::cells;
use super::graph_marks::NodeMarks;
use super::pace::{Pace, pace};
use crate::cuda::calls::Timing;
use crate::cuda::driver::{Cell, Handle, driver};

/// Far more than the driver queues, so only a stream without marks comes to this.
const MOST_ENTRIES: usize = 1 << 16;
/// Even a stream of copies or of dependent launches gets a mark after so many, which ends its untimed work.
const MOST_UNMARKED: u64 = 1024;
/// How many entries ahead a stream asks for memory, which was last in the sweeping thread's core.
const PREFETCHED_ENTRY: usize = 4;

thread_local! {
    static THREAD_ID: u32 = recorder::spool::thread_id();
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Launch,
    /// It may begin before the launch ahead of it has ended, which a mark between them would prevent.
    DependentLaunch,
    /// `u32::MAX` if it is not known how many it has.
    Replay {
        kernels: u32,
    },
    Transfer,
    /// A transfer whose call returns only once it is complete.
    Read,
}

/// The nodes of a replay, where each has a row of its own.
pub struct NodeRows {
    pub count: u32,
    /// Else their endings are the track's to record.
    pub are_timed: bool,
    pub marks: Option<Arc<NodeMarks>>,
}

pub struct Queued {
    pub work: WorkId,
    pub sort: Sort,
    pub nodes: Option<Box<NodeRows>>,
    pub timing: Timing,
}

/// All that a stream had been given at some moment.
#[derive(Clone, Copy)]
pub struct Position {
    pub queue: QueueId,
    pub count: u64,
    /// The last mark by then. Until that is reached, neither is this.
    pub mark: u64,
}

/// Ties a call's return to its entry.
#[derive(Clone, Copy)]
pub struct Ticket {
    number: u64,
    sort: Sort,
    is_alone: bool,
}

enum Step {
    Work {
        queued: Queued,
        thread_id: u32,
        is_accepted: bool,
        is_told: bool,
    },
    /// The stream waits here for another.
    Awaits(Position),
    Refused,
}

struct Entry {
    step: Step,
    /// The last mark that the driver had when the call began.
    behind: u64,
}

pub struct Track {
    pub queue: QueueId,
    pub context: Handle,
    cell: Option<Cell>,
    pub(super) pace: &'static Pace,
    /// Never locked across a driver call.
    state: Mutex<State>,
}

/// Entries are numbered from 0, and a mark is known by how many it covers.
#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    count: u64,
    open_calls: u32,
    /// So many are in the driver. Calls of several threads can reach it in any order.
    given: u64,
    /// The last mark that was begun, and the last that the driver took.
    marking: u64,
    marked: u64,
    is_marking: bool,
    unmarked_kernels: u32,
    /// So many are complete.
    proved: u64,
    /// The program has asked after so many.
    asked: u64,
    /// A wait for the whole context, and how many it will prove.
    context_wait: Option<(u64, u64)>,
    /// Launches on other streams have waited in vain for so many.
    given_up: u64,
    /// The nodes that were running at the last reading, and since when nothing has changed.
    running_nodes: Vec<u32>,
    still_since: Option<Instant>,
    is_in_use: bool,
    was_used: bool,
}

impl State {
    fn first(&self) -> u64 {
        self.count - self.entries.len() as u64
    }

    #[inline(always)]
    fn push(&mut self, step: Step) {
        if self.entries.len() == MOST_ENTRIES {
            self.entries.pop_front();
        }
        let entry = self.entries.push_back_mut(Entry { step, behind: self.marked });
        prefetch::to_write(std::ptr::from_mut(entry).wrapping_add(PREFETCHED_ENTRY).addr(), size_of::<Entry>());
        self.count += 1;
        self.note_given();
    }

    #[inline]
    fn note_given(&mut self) {
        if self.open_calls == 0 {
            self.given = self.count;
        }
    }

    /// Gives whether the tracker must be told of the stream.
    #[inline]
    fn note_use(&mut self) -> bool {
        self.was_used = true;
        !std::mem::replace(&mut self.is_in_use, true)
    }

    fn prove(&mut self, count: u64) {
        if count > self.proved {
            (self.proved, self.still_since) = (count, None);
        }
    }
}

impl Track {
    /// `can_mark` says that the stream's context is the calling thread's.
    pub fn new(queue: QueueId, context: Handle, can_mark: bool) -> Self {
        let cell = can_mark.then(|| cells::take(context)).flatten();
        Self { queue, context, cell, pace: pace(), state: Mutex::default() }
    }

    /// Notes work that the driver is about to get on the stream `handle`. Also gives whether the
    /// tracker must be told of the stream.
    #[inline(always)]
    pub(super) fn enter(&self, handle: Handle, queued: Queued) -> (Ticket, bool) {
        let (mut state, sort) = (lock(&self.state), queued.sort);
        let is_new = state.note_use();
        let (kernels, may_mark) = match sort {
            Sort::Launch => (1, true),
            Sort::Replay { kernels } => (kernels.max(1), true),
            Sort::DependentLaunch => (1, false),
            Sort::Transfer | Sort::Read => (0, false),
        };
        let is_overdue = self.cell.is_some() && state.count - state.marked.max(state.proved) >= MOST_UNMARKED;
        if is_overdue || (may_mark && self.pace.is_due(state.unmarked_kernels, kernels)) {
            state = self.mark_with(state, handle);
        }
        let ticket = Ticket { number: state.count, sort, is_alone: state.open_calls == 0 };
        state.open_calls += 1;
        state.unmarked_kernels = self.cell.map_or(0, |_| state.unmarked_kernels.saturating_add(kernels));
        let thread_id = THREAD_ID.with(|id| *id);
        state.push(Step::Work { queued, thread_id, is_accepted: false, is_told: false });
        (ticket, is_new)
    }

    #[inline]
    pub fn leave(&self, handle: Handle, ticket: Ticket, has_succeeded: bool) {
        let mut state = lock(&self.state);
        let place = ticket.number.checked_sub(state.first());
        match place.and_then(|place| state.entries.get_mut(place as usize)) {
            Some(Entry { step: Step::Work { is_accepted, .. }, .. }) if has_succeeded => *is_accepted = true,
            Some(entry) => entry.step = Step::Refused,
            None => {}
        }
        state.open_calls = state.open_calls.saturating_sub(1);
        state.note_given();
        // Nothing may follow a replay for a long time, so it gets now the mark that the next launch would bring.
        let is_replay_due =
            || matches!(ticket.sort, Sort::Replay { .. }) && self.pace.is_due(state.unmarked_kernels, 1);
        if has_succeeded && ticket.sort == Sort::Read && ticket.is_alone {
            state.prove(ticket.number + 1);
        } else if has_succeeded && (self.pace.is_exact || is_replay_due()) {
            drop(self.mark_with(state, handle));
        }
    }

    /// Only a thread that is passing the stream to the driver may do this, and not under a capture.
    pub fn mark(&self, handle: Handle) {
        drop(self.mark_with(lock(&self.state), handle));
    }

    /// One thread marks at a time, so that the counts reach the device in order.
    #[inline(never)]
    fn mark_with<'a>(&'a self, mut state: MutexGuard<'a, State>, handle: Handle) -> MutexGuard<'a, State> {
        let Some(cell) = self.cell.filter(|_| !state.is_marking && state.given > state.marked) else { return state };
        state.unmarked_kernels = 0;
        let count = state.given;
        if count <= state.proved {
            return state;
        }
        (state.marking, state.is_marking) = (count, true);
        drop(state);
        let is_taken = driver().write_in_stream(handle, cell, count as u32);
        let mut state = lock(&self.state);
        state.is_marking = false;
        if is_taken {
            state.marked = count;
        }
        state
    }

    /// Gives whether the tracker must be told of the stream.
    pub(super) fn await_position(&self, position: Position) -> bool {
        let mut state = lock(&self.state);
        state.push(Step::Awaits(position));
        state.note_use()
    }

    pub fn position(&self) -> Position {
        let state = lock(&self.state);
        Position { queue: self.queue, count: state.given, mark: state.marked }
    }

    pub(super) fn ask_after(&self, count: u64) {
        let mut state = lock(&self.state);
        state.asked = state.asked.max(count);
    }

    pub(super) fn prove(&self, count: u64) {
        lock(&self.state).prove(count);
    }

    pub(super) fn begin_context_wait(&self, wait: u64) {
        let mut state = lock(&self.state);
        (state.context_wait, state.asked) = (Some((wait, state.given)), state.given);
    }

    pub(super) fn end_context_wait(&self, wait: u64) {
        let mut state = lock(&self.state);
        if let Some((_, count)) = state.context_wait.take_if(|(latest, _)| *latest == wait) {
            state.prove(count);
        }
    }

    fn read(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        // The cell has only the low half of a count.
        let short_by = self.cell.map(|cell| (state.marking as u32).wrapping_sub(cell.read()));
        let reached = short_by.map_or(0, |short_by| state.marking.saturating_sub(short_by.into()));
        state.prove(reached);
        state
    }

    pub(super) fn proved(&self) -> u64 {
        lock(&self.state).proved
    }

    pub(super) fn has_unswept(&self) -> bool {
        let state = lock(&self.state);
        state.proved > state.first()
    }

    /// How many are complete, if it has work that is worth waiting for.
    pub(super) fn progress_if_running(&self) -> Option<u64> {
        let state = self.read();
        let is_running = state.proved < state.marking || (state.open_calls > 0 && self.cell.is_some());
        (is_running && state.proved >= state.given_up).then_some(state.proved)
    }

    pub(super) fn give_up_waiting(&self) {
        let mut state = lock(&self.state);
        state.given_up = state.count.max(state.proved + 1);
    }

    /// Records what is complete. Gives the positions on other streams that this proves.
    pub(super) fn sweep(&self) -> Vec<Position> {
        let (mut lasts, mut awaited, mut node_ids) = (SmallVec::<[(u32, WorkId); 2]>::new(), Vec::new(), Vec::new());
        let (mut state, mut untimed) = (self.read(), Vec::new());
        let complete = state.proved.saturating_sub(state.first()) as usize;
        for entry in state.entries.drain(..complete) {
            match entry.step {
                Step::Work { queued: Queued { work, nodes, timing, .. }, thread_id, .. } => {
                    untimed.extend((timing != Timing::Timed).then_some((work, timing)));
                    let last = WorkId(work.0 + nodes.as_ref().map_or(0, |nodes| nodes.count.into()));
                    node_ids.extend(nodes.filter(|nodes| !nodes.are_timed).map(|_| work.0 + 1..=last.0));
                    match lasts.iter_mut().find(|(thread, _)| *thread == thread_id) {
                        Some(known) => known.1 = last,
                        None => lasts.push((thread_id, last)),
                    }
                }
                Step::Awaits(position) => awaited.push(position),
                Step::Refused => {}
            }
        }
        drop(state);
        let (seen_ns, left_out, skipped) =
            (recorder::now_ns(), Ending::left_out(), Ending::untimed(TimingSource::Skipped));
        for (work, timing) in untimed {
            recorder::end_seen_at(work, if timing == Timing::LeftOut { &left_out } else { &skipped }, seen_ns);
        }
        node_ids.into_iter().flatten().for_each(|id| recorder::end_seen_at(WorkId(id), &skipped, seen_ns));
        lasts.into_iter().for_each(|(thread_id, work)| recorder::passed(self.queue, thread_id, work));
        awaited
    }

    /// `None` unless it has had work and made no progress for `long`. Then whether that work is surely
    /// incomplete, or at least awaited: the last work of a stream that nobody asks after has no mark.
    pub(super) fn standstill(&self, long: Duration) -> Option<bool> {
        let state = &mut *lock(&self.state);
        let Some(front) = state.entries.front_mut() else {
            state.still_since = None;
            return None;
        };
        if let Step::Work { queued: Queued { nodes: Some(nodes), .. }, is_told, .. } = &mut front.step
            && let Some(running) = nodes.marks.as_ref().map(|marks| marks.running())
            && running != state.running_nodes
        {
            (state.running_nodes, state.still_since, *is_told) = (running, None, false);
        }
        let is_awaited = state.proved < state.marked.max(state.asked) || state.open_calls > 0;
        (state.still_since.get_or_insert_with(Instant::now).elapsed() >= long).then_some(is_awaited)
    }

    /// Whether it has had to forget work that may be incomplete.
    pub(super) fn has_overflowed(&self) -> bool {
        let state = lock(&self.state);
        state.proved < state.first()
    }

    /// Records the work that may have begun and is not complete. Call it just after [`Self::sweep`].
    /// `is_short_of` says whether another stream is surely short of a position.
    pub(super) fn tell_under_way(&self, is_short_of: impl Fn(&Position) -> bool, anew: bool) {
        let (mut state, mut told) = (lock(&self.state), Vec::new());
        let reached = state.proved;
        for entry in state.entries.iter_mut().take_while(|entry| entry.behind <= reached) {
            match &mut entry.step {
                Step::Awaits(position) if is_short_of(position) => break,
                Step::Work { queued, is_accepted, is_told, .. } if *is_accepted || self.pace.launches_block => {
                    let was_told = std::mem::replace(is_told, true);
                    if !was_told || anew {
                        told.extend(queued.standings());
                    }
                }
                _ => {}
            }
        }
        drop(state);
        told.into_iter().for_each(|(work, standing)| recorder::standing(work, standing));
    }

    /// For a stream whose work will never end.
    pub(super) fn abandon(&self) {
        let mut state = lock(&self.state);
        state.entries.clear();
        state.proved = state.count;
    }

    /// Ends a period. Gives whether the tracker can let go of it.
    pub(super) fn retire_if_idle(&self) -> bool {
        let mut state = lock(&self.state);
        if !std::mem::take(&mut state.was_used) && std::mem::take(&mut state.is_in_use) {
            self.pace.count_stream(false);
        }
        !state.is_in_use && state.entries.is_empty()
    }
}

impl Queued {
    fn standings(&self) -> Vec<(WorkId, Standing)> {
        let marks = self.nodes.as_ref().and_then(|nodes| nodes.marks.as_ref());
        let count = self.nodes.as_ref().map_or(0, |nodes| nodes.count as usize);
        let nodes = marks.and_then(|marks| marks.standings()).unwrap_or_else(|| vec![Some(Standing::UnderWay); count]);
        let all = [Some(Standing::UnderWay)].into_iter().chain(nodes);
        (self.work.0..).zip(all).filter_map(|(id, standing)| Some((WorkId(id), standing?))).collect()
    }
}
