//! When CUPTI times work under sampled timing. It can only be switched on and off for the whole
//! process, at the cost of dozens of launches, so its bursts go by the clock.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use launchtrace_recorder as recorder;

const BURST: Duration = Duration::from_millis(50);
/// Everything is timed until this long after the first kernel, so that a short program has its times.
const START_UP_NS: u64 = 1_000_000_000;
/// Or for this long, if no kernel comes.
const LONGEST_START_UP_NS: u64 = 60_000_000_000;

pub struct Bursts {
    has_had_kernel: AtomicBool,
    start_up_ends_ns: AtomicU64,
}

impl Default for Bursts {
    fn default() -> Self {
        let start_up_ends_ns = AtomicU64::new(recorder::now_ns() + LONGEST_START_UP_NS);
        Self { has_had_kernel: AtomicBool::new(false), start_up_ends_ns }
    }
}

impl Bursts {
    /// A new kernel begins a burst, so that rare phases are seen.
    pub fn is_due(&self, share: f32, has_new_kernel: bool) -> bool {
        if has_new_kernel && !self.has_had_kernel.swap(true, Relaxed) {
            self.start_up_ends_ns.store(recorder::now_ns() + START_UP_NS, Relaxed);
        }
        has_new_kernel
            || recorder::now_ns() < self.start_up_ends_ns.load(Relaxed)
            || is_in_burst(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), share)
    }
}

/// Time is cut into cycles, and each has one burst at a random place. That is the same in every process,
/// so the ranks of a job are slowed together, and time the same steps.
fn is_in_burst(since_1970: Duration, share: f32) -> bool {
    let burst_ms = BURST.as_millis() as u64;
    let cycle_ms = (burst_ms as f32 / share) as u64;
    let now_ms = since_1970.as_millis() as u64;
    let shift_ms = FixedState::default().hash_one(now_ms / cycle_ms) % cycle_ms;
    share > 0.0 && (now_ms + shift_ms) % cycle_ms < burst_ms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_take_the_share_of_every_phase_of_a_periodic_program() {
        for (share, period_ms) in [(0.03, 1666), (0.1, 500), (0.5, 100), (1.0, 50)] {
            let mut timed = [0; 5];
            let times = (0..20_000_000).step_by(7).filter(|ms| is_in_burst(Duration::from_millis(*ms), share));
            times.for_each(|ms| timed[(ms % period_ms * 5 / period_ms) as usize] += 1);
            let expected = 20_000_000.0 / 7.0 / 5.0 * share;
            assert!(timed.iter().all(|count| (*count as f32 / expected - 1.0).abs() < 0.1), "{share}: {timed:?}");
        }
        assert!(!is_in_burst(Duration::ZERO, 0.0));
    }
}
