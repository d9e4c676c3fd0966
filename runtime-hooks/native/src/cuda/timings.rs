//! Joins activity records to the work that they time, by correlation id.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use launchtrace_recorder::{self as recorder, Clock, Ending, Times, TimingSource, WorkId};

use super::Map;
use super::activity::{Activity, Subject};
use crate::guard::lock;

/// Correlation ids count up, so work seldom finds its seat taken.
const SEATS: usize = 1 << 16;
/// Some work never gets a record, such as a copy between host addresses.
const MOST_DISPLACED: usize = 1 << 16;

/// Where each of a graph's kernels comes in a replay, by CUPTI's id for its node.
pub struct NodePositions {
    by_id: Map<u64, u32>,
    count: u32,
}

impl NodePositions {
    pub fn new(ids: impl Iterator<Item = Option<u64>>) -> Self {
        let mut positions = Self { by_id: Map::default(), count: 0 };
        for id in ids {
            positions.by_id.extend(id.map(|id| (id, positions.count)));
            positions.count += 1;
        }
        positions
    }

    pub fn count(&self) -> u32 {
        self.count
    }
}

/// The records that a piece of work still waits for.
pub enum Expected {
    Kernel,
    Replay,
    /// The driver may split a transfer.
    Bytes(u64),
    Nodes {
        positions: Arc<NodePositions>,
        missing: u32,
    },
}

impl Expected {
    pub fn nodes(positions: &Arc<NodePositions>) -> Self {
        Self::Nodes { positions: positions.clone(), missing: positions.count }
    }
}

struct Pending {
    correlation: u32,
    work: WorkId,
    expected: Expected,
    /// What its records so far have covered.
    started: u64,
    ended: u64,
}

enum Progress {
    NotItsRecord,
    Partial,
    Finished,
}

impl Pending {
    fn apply(&mut self, activity: &Activity, end: &mut impl FnMut(WorkId, &Ending)) -> Progress {
        if self.correlation != activity.correlation {
            return Progress::NotItsRecord;
        }
        // Without an end the work may still be running, or have faulted, so it is left unfinished.
        let is_whole = activity.started != 0 && activity.ended >= activity.started;
        let is_last = match (&mut self.expected, activity.subject) {
            (Expected::Kernel, Subject::Kernel) | (Expected::Replay, Subject::Replay) => true,
            (Expected::Bytes(missing), Subject::Transfer(bytes)) => {
                *missing = missing.saturating_sub(bytes);
                *missing == 0
            }
            (Expected::Nodes { positions, missing }, Subject::Node(id)) => {
                let Some(position) = positions.by_id.get(&id) else { return Progress::NotItsRecord };
                if is_whole {
                    end(WorkId(self.work.0 + 1 + u64::from(*position)), &timed(activity.started, activity.ended));
                }
                *missing = missing.saturating_sub(1);
                *missing == 0
            }
            _ => return Progress::NotItsRecord,
        };
        self.started = self.started.min(if is_whole { activity.started } else { 0 });
        self.ended = self.ended.max(activity.ended);
        if is_last && self.started != 0 {
            end(self.work, &timed(self.started, self.ended));
        }
        if is_last { Progress::Finished } else { Progress::Partial }
    }
}

fn timed(started: u64, ended: u64) -> Ending {
    let times = Times { started, ended, ..Times::default() };
    Ending { source: TimingSource::Device, clock: Clock::Host, times, error: None }
}

pub struct Timings {
    seats: Box<[Mutex<Option<Pending>>]>,
    displaced: Mutex<BTreeMap<(u32, WorkId), Pending>>,
    unexpected_kernels: AtomicU64,
}

impl Default for Timings {
    fn default() -> Self {
        let seats = (0..SEATS).map(|_| Mutex::default()).collect();
        Self { seats, displaced: Mutex::default(), unexpected_kernels: AtomicU64::new(0) }
    }
}

impl Timings {
    #[inline]
    pub fn expect(&self, correlation: u32, work: WorkId, expected: Expected) {
        let mut seat = lock(self.seat(correlation));
        if let Some(earlier) = seat.replace(Pending { correlation, work, expected, started: u64::MAX, ended: 0 }) {
            self.displace(earlier);
        }
    }

    #[cold]
    fn displace(&self, pending: Pending) {
        let mut displaced = lock(&self.displaced);
        if displaced.len() >= MOST_DISPLACED {
            displaced.pop_first();
        }
        displaced.insert((pending.correlation, pending.work), pending);
    }

    /// Ends work that the driver refused, and so will never time.
    #[cold]
    pub fn refuse(&self, correlation: u32, work: WorkId, failure: &Ending) {
        let pending = lock(self.seat(correlation)).take_if(|pending| pending.work == work);
        if let Some(Pending { expected: Expected::Nodes { positions, .. }, .. }) = pending {
            (1..=positions.count).for_each(|node| recorder::end(WorkId(work.0 + u64::from(node)), failure));
        }
        recorder::end(work, failure);
    }

    /// Calls `end` for the work that `activity` completes.
    pub fn apply(&self, activity: &Activity, mut end: impl FnMut(WorkId, &Ending)) {
        let mut seat = lock(self.seat(activity.correlation));
        // One runtime call may make several driver calls under one id, and the earlier goes first.
        let mut displaced = lock(&self.displaced);
        let same_id = (activity.correlation, WorkId::NONE)..=(activity.correlation, WorkId(u64::MAX));
        for (&key, pending) in displaced.range_mut(same_id) {
            match pending.apply(activity, &mut end) {
                Progress::NotItsRecord => {}
                Progress::Partial => return,
                Progress::Finished => return drop(displaced.remove(&key)),
            }
        }
        drop(displaced);
        match seat.as_mut().map_or(Progress::NotItsRecord, |pending| pending.apply(activity, &mut end)) {
            Progress::Finished => *seat = None,
            Progress::NotItsRecord if activity.subject == Subject::Kernel => {
                self.unexpected_kernels.fetch_add(1, Relaxed);
            }
            Progress::NotItsRecord | Progress::Partial => {}
        }
    }

    /// How many kernels ran, since this was last asked, whose launch the hook did not see.
    pub fn take_unexpected_kernels(&self) -> u64 {
        self.unexpected_kernels.swap(0, Relaxed)
    }

    #[inline]
    fn seat(&self, correlation: u32) -> &Mutex<Option<Pending>> {
        &self.seats[correlation as usize % SEATS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(timings: &Timings, subject: Subject, correlation: u32, started: u64, ended: u64) -> Vec<[u64; 3]> {
        let mut endings = Vec::new();
        let activity = Activity { subject, correlation, started, ended };
        timings.apply(&activity, |work, ending| endings.push([work.0, ending.times.started, ending.times.ended]));
        endings
    }

    #[test]
    fn work_that_shares_a_seat_or_an_id_gets_its_own_times() {
        let (timings, far) = (Timings::default(), 5 + SEATS as u32);
        for (work, correlation) in [(1, 5), (2, 5), (3, far)] {
            timings.expect(correlation, WorkId(work), Expected::Kernel);
        }
        assert_eq!(apply(&timings, Subject::Kernel, far, 30, 31), [[3, 30, 31]]);
        assert_eq!(apply(&timings, Subject::Kernel, 5, 10, 11), [[1, 10, 11]]);
        assert_eq!(apply(&timings, Subject::Kernel, 5, 20, 21), [[2, 20, 21]]);
        assert!(apply(&timings, Subject::Kernel, 5, 40, 41).is_empty());
        assert_eq!(timings.take_unexpected_kernels(), 1);
    }

    #[test]
    fn a_split_transfer_ends_with_its_last_part() {
        let timings = Timings::default();
        timings.expect(1, WorkId(7), Expected::Bytes(100));
        assert!(apply(&timings, Subject::Transfer(60), 1, 10, 20).is_empty());
        assert_eq!(apply(&timings, Subject::Transfer(40), 1, 25, 30), [[7, 10, 30]]);
    }

    #[test]
    fn a_node_without_an_end_leaves_itself_and_its_replay_unfinished() {
        let (timings, positions) = (Timings::default(), NodePositions::new([Some(80), Some(90)].into_iter()));
        timings.expect(1, WorkId(10), Expected::nodes(&Arc::new(positions)));
        assert!(apply(&timings, Subject::Node(80), 1, 5, 0).is_empty());
        assert_eq!(apply(&timings, Subject::Node(90), 1, 5, 6), [[12, 5, 6]]);
    }
}
