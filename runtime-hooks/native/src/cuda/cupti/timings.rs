//! Joins activity records to the work that they time, by correlation id.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use launchtrace_recorder::guard::lock;
use launchtrace_recorder::{self as recorder, Clock, Ending, ProcessLocal, Times, TimingSource, WorkId};

use super::activity::{Activity, Subject};
use super::{counters, nodes};
use crate::cuda::translation::Expected;

/// Correlation ids count up, so work seldom finds its seat taken.
const SEATS: usize = 1 << 16;
/// Some work never gets a record, such as a copy between host addresses.
const MOST_DISPLACED: usize = 1 << 16;
/// A device queues about a thousand launches on each of at most 32 connections.
const MOST_IN_FLIGHT: u64 = 1 << 15;

struct Pending {
    correlation: u32,
    work: WorkId,
    expected: Expected,
    /// The bytes or nodes whose records are still to come. The driver may split a transfer.
    missing: u64,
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
    #[inline]
    fn new(correlation: u32, work: WorkId, expected: Expected) -> Self {
        let (missing, has_known_span) = match &expected {
            Expected::Kernel | Expected::Replay => (1, true),
            Expected::Bytes(bytes) => (*bytes, true),
            Expected::Nodes(positions) => (positions.count().into(), positions.are_all),
        };
        Self { correlation, work, expected, missing, started: if has_known_span { u64::MAX } else { 0 }, ended: 0 }
    }

    fn apply(&mut self, activity: &Activity, end: &mut impl FnMut(WorkId, &Ending)) -> Progress {
        if self.correlation != activity.correlation {
            return Progress::NotItsRecord;
        }
        let is_whole = activity.is_whole();
        let covered = match (&self.expected, activity.subject) {
            (Expected::Kernel, Subject::Kernel) | (Expected::Replay, Subject::Replay) => 1,
            (Expected::Bytes(_), Subject::Transfer(bytes)) => bytes,
            (Expected::Nodes(positions), Subject::Node(id)) => {
                let Some(position) = positions.of(id) else { return Progress::NotItsRecord };
                if is_whole {
                    end(WorkId(self.work.0 + 1 + u64::from(position)), &timed(activity.started, activity.ended));
                }
                1
            }
            _ => return Progress::NotItsRecord,
        };
        self.missing = self.missing.saturating_sub(covered);
        let is_last = self.missing == 0;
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
    /// Threads that count at once may miss one, which is cheaper than a locked addition.
    expected_since_last_record: AtomicU64,
    unexpected_kernels: AtomicU64,
}

#[inline]
pub fn timings() -> &'static Timings {
    static TIMINGS: ProcessLocal<Timings> = ProcessLocal::new();
    TIMINGS.get()
}

impl Default for Timings {
    fn default() -> Self {
        let seats = (0..SEATS).map(|_| Mutex::default()).collect();
        Self {
            seats,
            displaced: Mutex::default(),
            expected_since_last_record: AtomicU64::new(0),
            unexpected_kernels: AtomicU64::new(0),
        }
    }
}

impl Timings {
    #[inline]
    pub fn expect(&self, correlation: u32, work: WorkId, expected: Expected) {
        self.expected_since_last_record.store(self.expected_since_last_record.load(Relaxed) + 1, Relaxed);
        let mut seat = lock(self.seat(correlation));
        if let Some(earlier) = seat.replace(Pending::new(correlation, work, expected)) {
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

    /// For work that the driver refused, and so will never time.
    #[cold]
    pub fn forget(&self, correlation: u32, work: WorkId) {
        lock(self.seat(correlation)).take_if(|pending| pending.work == work);
    }

    /// Records what `activity` tells.
    pub fn record(&self, activity: &Activity) {
        self.expected_since_last_record.store(0, Relaxed);
        let end = |work, ending: &Ending| match activity.device.filter(|_| counters::are_wanted()) {
            Some(device) => counters::end(device, work, ending),
            None => recorder::end(work, ending),
        };
        let is_missed = match activity.subject {
            _ if self.apply(activity, end) => false,
            Subject::Kernel => true,
            Subject::Node(id) => {
                !nodes::record_body(id, activity.is_whole().then(|| timed(activity.started, activity.ended)))
            }
            Subject::Transfer(_) | Subject::Replay => false,
        };
        if is_missed {
            self.unexpected_kernels.fetch_add(1, Relaxed);
        }
    }

    /// Calls `end` for the work that `activity` completes. False if no work expects it.
    fn apply(&self, activity: &Activity, mut end: impl FnMut(WorkId, &Ending)) -> bool {
        let mut seat = lock(self.seat(activity.correlation));
        // One runtime call may make several driver calls under one id, and the earlier goes first.
        let mut displaced = lock(&self.displaced);
        let same_id = (activity.correlation, WorkId::NONE)..=(activity.correlation, WorkId(u64::MAX));
        for (&key, pending) in displaced.range_mut(same_id) {
            match pending.apply(activity, &mut end) {
                Progress::NotItsRecord => {}
                Progress::Partial => return true,
                Progress::Finished => return displaced.remove(&key).is_some(),
            }
        }
        drop(displaced);
        match seat.as_mut().map_or(Progress::NotItsRecord, |pending| pending.apply(activity, &mut end)) {
            Progress::Finished => seat.take().is_some(),
            Progress::Partial => true,
            Progress::NotItsRecord => false,
        }
    }

    /// Whether more work has been queued since the last record than can still be running. If other threads'
    /// records still come, it is whether times are about to be lost for want of seats.
    pub fn are_overdue(&self) -> bool {
        self.expected_since_last_record.load(Relaxed) > MOST_IN_FLIGHT
            || lock(&self.displaced).len() > MOST_DISPLACED / 2
    }

    /// Call it after a forced flush, when no record of earlier work can come.
    pub fn give_up_overdue(&self) {
        lock(&self.displaced).clear();
        self.expected_since_last_record.store(0, Relaxed);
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
    use std::sync::Arc;

    use super::*;
    use crate::cuda::translation::NodePositions;

    fn apply(timings: &Timings, subject: Subject, correlation: u32, started: u64, ended: u64) -> Vec<[u64; 3]> {
        let mut endings = Vec::new();
        let activity = Activity { subject, device: None, correlation, started, ended };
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
        timings.record(&Activity { subject: Subject::Kernel, device: None, correlation: 5, started: 40, ended: 41 });
        assert_eq!(timings.take_unexpected_kernels(), 1);
    }

    #[test]
    fn records_are_overdue_when_none_come_or_when_only_some_do() {
        for (answered_every, first_overdue) in [(u32::MAX, MOST_IN_FLIGHT as u32 + 1), (2, 2 * SEATS as u32 + 1)] {
            let timings = Timings::default();
            let is_overdue_after = |&correlation: &u32| {
                timings.expect(correlation, WorkId(correlation.into()), Expected::Kernel);
                if correlation % answered_every == 0 {
                    timings.record(&Activity {
                        subject: Subject::Kernel,
                        device: None,
                        correlation,
                        started: 0,
                        ended: 0,
                    });
                }
                timings.are_overdue()
            };
            assert_eq!((1..1 << 18).find(is_overdue_after), Some(first_overdue));
            timings.give_up_overdue();
            assert!(!timings.are_overdue());
        }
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
        let (timings, positions) = (Timings::default(), NodePositions::new([Some(80), Some(90)].into_iter(), true));
        timings.expect(1, WorkId(10), Expected::Nodes(Arc::new(positions)));
        assert!(apply(&timings, Subject::Node(80), 1, 5, 0).is_empty());
        assert_eq!(apply(&timings, Subject::Node(90), 1, 5, 6), [[12, 5, 6]]);
    }
}
