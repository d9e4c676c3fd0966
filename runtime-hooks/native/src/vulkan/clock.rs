//! Turns timestamps, which wrap at their valid bits, into nanoseconds that never do.

const FRACTION_BITS: u32 = 32;

pub struct Clock {
    unused_bits: u32,
    period_ns: f64,
    /// The period in fixed point, since a float cannot hold a whole timestamp.
    scaled_period: u128,
    /// An unwrapped timestamp, and about when on the host's clock it was taken.
    anchor: Option<(u64, u64)>,
}

impl Clock {
    pub fn new(valid_bits: u32, period_ns: f32) -> Self {
        let period_ns = f64::from(period_ns);
        let scaled_period = (period_ns * (1u64 << FRACTION_BITS) as f64) as u128;
        Self { unused_bits: 64 - valid_bits.clamp(1, 64), period_ns, scaled_period, anchor: None }
    }

    /// `ticks` must have been taken within half a wrap of `host_ns`.
    #[inline]
    pub fn nanoseconds(&mut self, ticks: u64, host_ns: u64) -> u64 {
        let ticks = if self.unused_bits == 0 { ticks } else { self.unwrap(ticks, host_ns) };
        (u128::from(ticks).wrapping_mul(self.scaled_period) >> FRACTION_BITS) as u64
    }

    fn unwrap(&mut self, ticks: u64, host_ns: u64) -> u64 {
        // Starting one wrap in leaves room for an earlier timestamp that is read later.
        let mask = u64::MAX >> self.unused_bits;
        let (anchor, anchor_ns) = self.anchor.unwrap_or(((ticks & mask) + mask + 1, host_ns));
        let expected = anchor.wrapping_add((host_ns.saturating_sub(anchor_ns) as f64 / self.period_ns) as u64);
        let error = (ticks.wrapping_sub(expected) << self.unused_bits).cast_signed() >> self.unused_bits;
        let unwrapped = expected.wrapping_add_signed(error);
        self.anchor = Some((unwrapped, host_ns));
        unwrapped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_survive_wraps_long_idleness_and_noise_in_the_invalid_bits() {
        let mut rng = fastrand::Rng::with_seed(9);
        for (valid_bits, period_ns) in [(36, 83.333f32), (36, 1.0), (48, 0.5), (64, 1.0), (64, 10.0)] {
            let mut clock = Clock::new(valid_bits, period_ns);
            let (first, mut elapsed) = (rng.u64(..1 << 58), 0);
            let origin_ns = clock.nanoseconds(first, 0);
            for _ in 0..2000 {
                elapsed += rng.u64(..1 << 38) >> rng.u32(..38);
                let elapsed_ns = (elapsed as f64 * f64::from(period_ns)) as u64;
                let ticks = (first + elapsed) ^ rng.u64(..).checked_shl(valid_bits).unwrap_or(0);
                let found_ns = clock.nanoseconds(ticks, elapsed_ns + rng.u64(..1_000_000_000)) - origin_ns;
                assert!(found_ns.abs_diff(elapsed_ns) <= 2, "{valid_bits} bits: {found_ns} for {elapsed_ns}");
            }
        }
    }
}
