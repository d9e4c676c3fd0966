//! Pausing and sampling: words in the spool's header, which the process reads at each launch.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// What was left out on request, by reason (paused, sampled) and then class (launches, commands).
pub type Skips = [[u64; 2]; 2];
pub const PAUSED: usize = 0;

/// All zeros records everything.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    /// Set by a process that heeds `leaves_out`.
    is_heeded: AtomicU32,
    /// One less than the number of launches of which one is recorded. `u32::MAX` records none.
    leaves_out: AtomicU32,
    /// Until this time on the process's monotonic clock, all is recorded and timed. 0 once that is past.
    full_until_ns: AtomicU64,
    /// The bits of the share of work that the process times otherwise. 0 if its hook knows of neither.
    timing_share: AtomicU32,
}

/// These count in `Header::dropped` too, so a shipper that does not know them still has the total.
#[derive(Default)]
#[repr(C)]
pub struct Skipped([[AtomicU64; 2]; 2]);

impl Control {
    pub fn heed(&self, is_paused: bool, timing_share: f32) {
        self.set_one_in((!is_paused).into());
        self.timing_share.store(timing_share.to_bits(), Relaxed);
        self.is_heeded.store(1, Relaxed);
    }

    /// One in this many is recorded; 0 for none. `None` if the process takes no notice.
    pub fn one_in(&self) -> Option<u32> {
        (self.is_heeded.load(Relaxed) == 1).then(|| self.leaves_out.load(Relaxed).wrapping_add(1))
    }

    pub fn set_one_in(&self, one_in: u32) {
        self.leaves_out.store(one_in.wrapping_sub(1), Relaxed);
    }

    /// As it was set at the start. `None` for a hook that times all in any case.
    pub fn usual_timing_share(&self) -> Option<f32> {
        Some(f32::from_bits(self.timing_share.load(Relaxed))).filter(|share| *share > 0.0)
    }

    pub fn full_until_ns(&self) -> u64 {
        self.full_until_ns.load(Relaxed)
    }

    pub fn set_full_until(&self, until_ns: u64) {
        self.full_until_ns.store(until_ns, Relaxed);
    }

    /// It asks for the time only while a deadline is set.
    #[inline]
    fn is_full(&self, now_ns: impl FnOnce() -> u64) -> bool {
        match self.full_until_ns() {
            0 => false,
            until_ns if now_ns() < until_ns => true,
            past_ns => self.full_until_ns.compare_exchange(past_ns, 0, Relaxed, Relaxed).is_err(),
        }
    }

    /// The share of work to time now, which is 0 only in a pause.
    #[inline]
    pub fn timing_share(&self, now_ns: impl FnOnce() -> u64) -> f32 {
        match self.leaves_out.load(Relaxed) {
            _ if self.is_full(now_ns) => 1.0,
            u32::MAX => 0.0,
            _ => self.usual_timing_share().unwrap_or(1.0),
        }
    }

    /// Why the work with this id is to be left out, as an index into [`Skips`].
    #[inline]
    pub fn reason_to_skip(&self, id: u64, now_ns: u64) -> Option<usize> {
        match self.leaves_out.load(Relaxed) {
            0 => None,
            _ if self.is_full(|| now_ns) => None,
            u32::MAX => Some(PAUSED),
            // Every nth would pick the same kernels of a loop each time round.
            others => (!scrambled(id).is_multiple_of(u64::from(others) + 1)).then_some(1),
        }
    }
}

fn scrambled(id: u64) -> u64 {
    let round = |value: u64| (value ^ value >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(id)) >> 24
}

impl Skipped {
    pub fn add(&self, reason: usize, class: usize, count: u64) {
        self.0[reason][class].fetch_add(count, Release);
    }

    pub fn load(&self) -> Skips {
        self.0.each_ref().map(|classes| classes.each_ref().map(|count| count.load(Acquire)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spell_of_full_timing_overrides_a_pause_and_then_gives_way_to_it() {
        let control = Control::default();
        control.heed(true, 0.25);
        let at = |now_ns| (control.reason_to_skip(1, now_ns), control.timing_share(|| now_ns));
        assert_eq!(at(5), (Some(0), 0.0));
        control.set_full_until(100);
        assert_eq!([at(99), at(100)], [(None, 1.0), (Some(0), 0.0)]);
        control.set_one_in(1);
        assert_eq!((at(101), control.full_until_ns()), ((None, 0.25), 0));
    }

    #[test]
    fn a_sample_takes_its_share_of_each_kernel_in_a_loop() {
        let control = Control::default();
        for one_in in [2, 10, 64] {
            control.set_one_in(one_in);
            for kernel in 0..u64::from(one_in) {
                let ids = (0..2000 * u64::from(one_in)).map(|round| round * u64::from(one_in) + kernel);
                let kept = ids.filter(|id| control.reason_to_skip(*id, 0).is_none()).count();
                assert!((1800..2200).contains(&kept), "one in {one_in}: {kept}");
            }
        }
    }
}
