//! Follows one device through its work, in order, and says where its time went.

use launchtrace_proto::v1::Timing;

use crate::estimates::Sampling;
use crate::histogram::Histogram;
use crate::stream::{Class, Work};

/// A longer idle spell is a pause, in which the program was doing something else.
pub const MAX_STALL_NS: u64 = 5_000_000;

/// A short idle spell between two pieces of work.
#[derive(Clone, Copy)]
pub struct Stall {
    pub from_ns: i64,
    pub ns: u64,
    /// How many such spells it stands for under sampled timing.
    pub weight: u64,
}

impl Stall {
    pub fn weighted_ns(self) -> u64 {
        self.ns * self.weight
    }
}

/// How a row's times count for its device.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Use {
    /// It has no device times, or does not occupy the device.
    None,
    /// It has the times of a pass that an earlier row counted.
    Shared,
    Own,
}

/// The length of a union of intervals, which come in the order of their starts. What each adds counts
/// as often as its weight says.
#[derive(Default)]
pub struct Covered {
    pub ns: u64,
    until_ns: i64,
}

impl Covered {
    pub fn add(&mut self, from_ns: i64, until_ns: i64, weight: u64) {
        if until_ns > self.until_ns.max(from_ns) {
            self.ns = self.ns.saturating_add(until_ns.abs_diff(self.until_ns.max(from_ns)).saturating_mul(weight));
        }
        self.until_ns = self.until_ns.max(until_ns);
    }
}

#[derive(Default)]
pub struct DeviceTime {
    pub launches: u64,
    /// Those whose time on the device is not known, even as part of a replay's.
    pub untimed: u64,
    /// Whether the kernels of its graphs have times, which their replays' then repeat.
    pub has_timed_nodes: bool,
    pub first_ns: Option<i64>,
    pub busy: Covered,
    /// Busy with more than collectives, in which a rank also waits for the others.
    pub useful: Covered,
    pub computing: Covered,
    pub transferring: Covered,
    /// With two or more pieces of work running.
    pub overlapping: Covered,
    pub stalled_ns: u64,
    pub delays: Histogram<7>,
    pub sampling: Sampling,
    last_pass: Option<(i64, i64)>,
    /// When the latest work was queued that was timed, and that was left out.
    last_timed_ns: Option<i64>,
    last_left_out_ns: Option<i64>,
}

impl DeviceTime {
    /// Also gives the stall that the work ended, if any.
    pub fn add(&mut self, work: &Work, timing: Timing, weight: u64) -> (Use, Option<Stall>) {
        self.launches += work.launches();
        let occupies = !matches!(work.class, Class::Wait | Class::Other) && timing != Timing::Host;
        let runs_kernels = matches!(work.class, Class::Launch | Class::Replay);
        let times = work.started_ns().zip(work.ended_ns()).filter(|_| occupies);
        if runs_kernels && (times.is_some() || weight == 0) {
            self.sampling.add(weight);
        }
        let Some((started, ended)) = times else {
            self.untimed += u64::from(runs_kernels && weight > 0);
            self.last_left_out_ns = self.last_left_out_ns.max(work.queued_ns().filter(|_| occupies && weight == 0));
            return (Use::None, None);
        };
        self.has_timed_nodes |= work.class == Class::Node;
        if let Some(delay) = work.delay_ns().filter(|_| runs_kernels) {
            self.delays.add(delay);
        }
        if timing == Timing::Pass && self.last_pass.replace((started, ended)) == Some((started, ended)) {
            return (Use::Shared, None);
        }
        let free_ns = self.busy.until_ns;
        let idle_ns = if self.first_ns.is_some() && started > free_ns { started.abs_diff(free_ns) } else { 0 };
        // Work that was left out may have run meanwhile.
        let has_neighbour = self.last_left_out_ns.is_none() || self.last_left_out_ns < self.last_timed_ns;
        self.last_timed_ns = self.last_timed_ns.max(work.queued_ns());
        let is_stall = has_neighbour && (1..=MAX_STALL_NS).contains(&idle_ns);
        let stall = is_stall.then_some(Stall { from_ns: free_ns, ns: idle_ns, weight });
        self.stalled_ns = self.stalled_ns.saturating_add(stall.map_or(0, Stall::weighted_ns));
        self.first_ns.get_or_insert(started);
        // A replay and its own nodes are not two things at once.
        if work.class != Class::Node {
            self.overlapping.add(started, ended.min(free_ns), weight);
        }
        self.busy.add(started, ended, weight);
        let of_class = if work.class == Class::Transfer { &mut self.transferring } else { &mut self.computing };
        of_class.add(started, ended, weight);
        (Use::Own, stall)
    }

    pub fn last_ns(&self) -> Option<i64> {
        self.first_ns.and(Some(self.busy.until_ns).max(self.last_left_out_ns))
    }

    /// From the first start to the last end.
    pub fn span_ns(&self) -> Option<u64> {
        Some(self.first_ns?.abs_diff(self.last_ns()?))
    }

    /// The span without the busy time, whose estimate can be the longer of the two.
    pub fn idle_ns(&self) -> Option<u64> {
        Some(self.span_ns()?.saturating_sub(self.busy.ns))
    }

    /// The span without its pauses.
    pub fn working_ns(&self) -> u64 {
        self.busy.ns.saturating_add(self.stalled_ns)
    }

    /// Untimed launches leave holes that only look like stalls.
    pub fn knows_its_stalls(&self) -> bool {
        self.untimed + self.sampling.unestimated() <= self.launches / 10
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_times_are_those_that_a_tally_of_every_nanosecond_gives() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let mut work = || {
                let class = [Class::Launch, Class::Transfer, Class::Wait][random.usize(..3)];
                Work::timed(class, random.i64(1..200), random.i64(0..30))
            };
            let mut works = Vec::from_iter((0..20).map(|_| work()));
            works.sort_by_key(Work::order);
            let mut time = DeviceTime::default();
            works.iter().for_each(|work| _ = time.add(work, Timing::Device, 1));

            let tally = |classes: &[Class], least: usize| {
                let runs = |work: &Work, at| {
                    classes.contains(&work.class) && (work.at_ns..work.ended_ns().unwrap()).contains(&at)
                };
                (0..240).filter(|at| works.iter().filter(|work| runs(work, *at)).count() >= least).count() as u64
            };
            let both = [Class::Launch, Class::Transfer];
            assert_eq!((time.busy.ns, time.overlapping.ns), (tally(&both, 1), tally(&both, 2)));
            assert_eq!((time.computing.ns, time.transferring.ns), (tally(&both[..1], 1), tally(&both[1..], 1)));
            assert_eq!(time.span_ns(), Some(time.working_ns()));
        }
    }

    #[test]
    fn a_hole_that_sampling_left_is_no_stall_and_a_stall_in_a_burst_stands_for_others() {
        let mut time = DeviceTime::default();
        for (start, weight) in [(100, 1), (200, 0), (300, 0), (400, 2), (500, 2)] {
            let work = Work::timed(Class::Launch, start, if weight == 0 { -1 } else { 10 });
            time.add(&work, Timing::Device, weight);
        }
        assert_eq!((time.busy.ns, time.stalled_ns, time.span_ns()), (50, 2 * 90, Some(410)));
        assert!(time.knows_its_stalls());
    }

    #[test]
    fn the_launches_of_a_pass_count_once() {
        let mut time = DeviceTime::default();
        let uses = [10, 10, 10, 50].map(|start| time.add(&Work::timed(Class::Launch, start, 30), Timing::Pass, 1).0);
        assert_eq!(uses, [Use::Own, Use::Shared, Use::Shared, Use::Own]);
        assert_eq!((time.launches, time.busy.ns, time.overlapping.ns, time.stalled_ns), (4, 60, 0, 10));
    }
}
