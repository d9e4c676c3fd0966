//! How many launches go between two marks. A mark costs the host about as much as half a launch.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use launchtrace_recorder::{ProcessLocal, config};

/// The streams that are in use share these.
const MOST_SUSPECTS: u32 = 16;
/// While spare marks last every launch gets one, which tells a short or slow program's culprit exactly.
const MOST_SPARE: u32 = 1024;
/// One comes back in this time, so they cost at most about a thousandth of it.
const SPARE_EVERY_MS: u32 = 2;

pub struct Pace {
    pub is_exact: bool,
    /// Under `CUDA_LAUNCH_BLOCKING` a kernel runs inside its own call, and that call gives its error.
    pub launches_block: bool,
    streams_in_use: AtomicU32,
    spare: AtomicU32,
    /// Since the last refill. Threads may overwrite each other's counts.
    refusals: AtomicU32,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            is_exact: std::env::var_os(config::FAULTS).is_some_and(|value| value == "exact"),
            launches_block: std::env::var_os("CUDA_LAUNCH_BLOCKING")
                .is_some_and(|value| !value.is_empty() && value != "0"),
            streams_in_use: AtomicU32::new(0),
            spare: AtomicU32::new(MOST_SPARE),
            refusals: AtomicU32::new(0),
        }
    }
}

#[inline]
pub fn pace() -> &'static Pace {
    static PACE: ProcessLocal<Pace> = ProcessLocal::new();
    PACE.get()
}

impl Pace {
    /// Whether a stream with so many kernels since its last mark gets one before those that are coming.
    #[inline]
    pub fn is_due(&self, unmarked: u32, coming: u32) -> bool {
        let suspects = unmarked.saturating_add(coming).saturating_mul(self.streams_in_use.load(Relaxed).max(1));
        unmarked > 0 && (self.launches_block || suspects > MOST_SUSPECTS || self.take_spare())
    }

    #[inline]
    fn take_spare(&self) -> bool {
        let is_taken = self.spare.try_update(Relaxed, Relaxed, |spare| spare.checked_sub(1)).is_ok();
        self.refusals.store(self.refusals.load(Relaxed).saturating_add((!is_taken).into()), Relaxed);
        is_taken
    }

    /// A program that wants more than come back gets none: a few would cost it time, and seldom name its culprit.
    pub fn refill(&self, elapsed_ms: u32) {
        let earned = elapsed_ms / SPARE_EVERY_MS;
        if self.refusals.swap(0, Relaxed) <= earned {
            _ = self.spare.try_update(Relaxed, Relaxed, |spare| Some(MOST_SPARE.min(spare + earned)));
        }
    }

    pub fn count_stream(&self, is_in_use: bool) {
        if is_in_use {
            self.streams_in_use.fetch_add(1, Relaxed);
        } else {
            self.streams_in_use.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_marks_come_back_only_to_a_program_that_they_are_enough_for() {
        let pace = Pace { launches_block: false, ..Pace::default() };
        let marks_in_period = |launches| {
            let marks = (0..launches).filter(|_| pace.is_due(1, 1)).count();
            pace.refill(50);
            marks
        };
        assert_eq!([5000, 26, 26, 25, 25, 0, 0, 100].map(marks_in_period), [1024, 0, 0, 0, 25, 0, 0, 75]);
    }
}
