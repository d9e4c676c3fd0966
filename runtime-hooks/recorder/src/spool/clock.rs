//! A thread's clock for stamping events, which seldom asks the system's.
//!
//! Reading the monotonic clock was the largest part of a launch. So after each reading the thread
//! counts on from it by the processor's ticks, for about a tenth of a millisecond. That keeps a stamp
//! within tens of nanoseconds, and no fault of the ticks can put it off by more than that span.

/// How many ticks one reading serves for.
const SPAN_TICKS: u64 = 1 << 18;
/// A reading that took longer was interrupted, or the ticks are emulated, and it dates no tick.
const SLOWEST_READING_TICKS: u64 = 1 << 10;
/// Of the nanoseconds in a tick.
const FRACTION_BITS: u32 = 24;
/// No processor ticks this slowly, so the count must have been set back.
const LONGEST_TICK: u64 = 2 << FRACTION_BITS;

#[derive(Clone, Copy)]
pub struct Clock {
    /// The last reading that dates a tick.
    read_ns: u64,
    read_at_tick: u64,
    /// Between the last two such readings, so it follows a clock that is being slewed.
    tick_length: u64,
    /// 0 while the ticks are not to be used.
    span_ticks: u64,
    last_ns: u64,
}

impl Clock {
    pub const UNREAD: Self = Self { read_ns: 0, read_at_tick: 0, tick_length: 0, span_ticks: 0, last_ns: 0 };

    /// Never less than the time before.
    #[inline]
    pub fn now_ns(&mut self, ticks: impl Fn() -> u64, system_ns: impl FnOnce() -> u64) -> u64 {
        let tick = ticks();
        let since = tick.wrapping_sub(self.read_at_tick);
        let now_ns = match since < self.span_ticks {
            true => self.read_ns + ((since * self.tick_length) >> FRACTION_BITS),
            false => self.read(tick, system_ns(), ticks()),
        };
        self.last_ns = self.last_ns.max(now_ns);
        self.last_ns
    }

    /// The reading is dated by the tick after it, so stamps err early: nothing starts before it is queued.
    #[inline(never)]
    fn read(&mut self, tick_before: u64, now_ns: u64, tick_after: u64) -> u64 {
        let since = tick_after.wrapping_sub(self.read_at_tick);
        if tick_after.wrapping_sub(tick_before) < SLOWEST_READING_TICKS && since >= SPAN_TICKS {
            let elapsed = now_ns.saturating_sub(self.read_ns).checked_mul(1 << FRACTION_BITS);
            let tick_length = elapsed.map(|elapsed| elapsed / since).filter(|_| self.read_ns != 0);
            self.tick_length = tick_length.filter(|length| *length <= LONGEST_TICK).unwrap_or(0);
            self.span_ticks = if self.tick_length == 0 { 0 } else { SPAN_TICKS };
            (self.read_ns, self.read_at_tick) = (now_ns, tick_after);
        }
        now_ns
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Stamps at random moments, and gives how far off they were and how many asked the system.
    fn stamp_all(seed: u64, ticks_at: impl Fn(u64) -> u64) -> (std::ops::Range<i64>, usize) {
        let (mut random, mut clock) = (fastrand::Rng::with_seed(seed), Clock::UNREAD);
        let (true_ns, readings) = (Cell::new(1u64 << 40), Cell::new(0));
        let pass = |ns| true_ns.replace(true_ns.get() + ns) + ns;
        let (mut errors, mut last_ns) = (0..0, 0);
        for _ in 0..100_000 {
            let pause = [3000; 500].get(random.usize(..=500)).copied().unwrap_or(5_000_000_000);
            pass(random.u64(..pause));
            let interruption = if random.u8(..) == 0 { 50_000 } else { 0 };
            let read = || (readings.set(readings.get() + 1), pass(interruption), pass(20)).2;
            let stamp = clock.now_ns(|| ticks_at(pass(8)), read);
            assert!(stamp >= std::mem::replace(&mut last_ns, stamp));
            let error = stamp as i64 - true_ns.get() as i64;
            errors = errors.start.min(error)..errors.end.max(error);
        }
        (errors, readings.get())
    }

    #[test]
    fn stamps_are_close_and_never_late_and_seldom_ask_the_system() {
        for megahertz in [800, 2700, 5000] {
            let (errors, readings) = stamp_all(megahertz, |ns| ns / 1000 * megahertz + ns % 1000 * megahertz / 1000);
            assert!(errors.start > -20 && errors.end <= 0 && readings < 5000, "{errors:?} {readings}");
        }
    }

    #[test]
    fn without_ticks_each_stamp_is_a_reading() {
        assert_eq!(stamp_all(1, |_| 0), (-8..0, 100_000));
    }

    #[test]
    fn ticks_that_jump_do_bounded_harm() {
        let (errors, _) = stamp_all(2, |ns| ns * 3 + (ns / 700_000 % 5) * 300_000);
        assert!(errors.start > -530_000 && errors.end < 530_000, "{errors:?}");
    }
}
