//! Keeps the spans of all traces together under a rate.

use std::collections::BTreeMap;

use foldhash::HashMap;

/// Just past the rate, one span in 2^this is kept. It halves each time the load doubles.
const FIRST_SAMPLE_BITS: u32 = 4;
const OUTLIER_FACTOR: u64 = 8;
const REMEMBERED_SECONDS: usize = 3600;
const REMEMBERED_NAMES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kept {
    /// The rate has not been reached.
    All,
    Failure,
    Outlier,
    /// One in 2^this.
    Sampled(u32),
}

impl Kept {
    /// Our `tracestate` entry. The `ot` key is for decisions on whole traces, and this is not one.
    pub fn trace_state(self) -> Option<String> {
        match self {
            Self::All => None,
            Self::Failure => Some("launchtrace=kept:failure".into()),
            Self::Outlier => Some("launchtrace=kept:outlier".into()),
            Self::Sampled(bits) => Some(format!("launchtrace=kept:sample;one_in:{}", 1u64 << bits)),
        }
    }
}

pub struct Candidate {
    /// When the work was queued, so that a backlog is thinned as it would have been live.
    pub second: u64,
    pub name_hash: u64,
    /// Uniform, and the same on a resend.
    pub key_hash: u64,
    pub duration_ns: Option<u64>,
    pub has_failed: bool,
}

#[derive(Default)]
struct Second {
    offered: u64,
    /// Failures and outliers get an allowance of their own, as large as the rate.
    notable: u64,
}

pub struct Thinning {
    per_second: u64,
    seconds: BTreeMap<u64, Second>,
    /// A moving mean of the durations, by name.
    usual_ns: HashMap<u64, u64>,
}

impl Thinning {
    pub fn new(per_second: u64) -> Self {
        Self { per_second, seconds: BTreeMap::new(), usual_ns: HashMap::default() }
    }

    pub fn judge(&mut self, span: &Candidate) -> Option<Kept> {
        if self.per_second == 0 {
            return Some(Kept::All);
        }
        let is_outlier = span.duration_ns.is_some_and(|duration| self.is_outlier(span.name_hash, duration));
        if self.seconds.len() > REMEMBERED_SECONDS {
            self.seconds.retain(|second, _| second.abs_diff(span.second) < REMEMBERED_SECONDS as u64 / 4);
        }
        let second = self.seconds.entry(span.second).or_default();
        second.offered += 1;
        let Some(doublings) = ((second.offered - 1) / self.per_second).checked_ilog2() else { return Some(Kept::All) };
        if (span.has_failed || is_outlier) && second.notable < self.per_second {
            second.notable += 1;
            return Some(if span.has_failed { Kept::Failure } else { Kept::Outlier });
        }
        let bits = (FIRST_SAMPLE_BITS + doublings).min(63);
        (span.key_hash.leading_zeros() >= bits).then_some(Kept::Sampled(bits))
    }

    fn is_outlier(&mut self, name_hash: u64, duration_ns: u64) -> bool {
        if self.usual_ns.len() > REMEMBERED_NAMES {
            self.usual_ns.clear();
        }
        let usual = self.usual_ns.entry(name_hash).or_insert(duration_ns);
        let is_outlier = duration_ns / OUTLIER_FACTOR > *usual;
        *usual = *usual - *usual / 16 + duration_ns / 16;
        is_outlier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_rate_failures_outliers_and_a_weighted_sample_remain() {
        let (mut thinning, mut rng) = (Thinning::new(1000), fastrand::Rng::with_seed(4));
        let mut judge = |duration_ns, has_failed| {
            thinning.judge(&Candidate { second: 7, name_hash: 1, key_hash: rng.u64(..), duration_ns, has_failed })
        };
        let kept: Vec<_> = (0..100_000).filter_map(|_| judge(Some(5000), false)).collect();
        assert_eq!(kept.iter().filter(|kept| **kept == Kept::All).count(), 1000);
        assert!(kept.len() < 1500);
        let estimate: u64 = kept.iter().map(|kept| if let Kept::Sampled(bits) = kept { 1 << bits } else { 1 }).sum();
        assert!(estimate.abs_diff(100_000) < 25_000, "{estimate}");
        assert_eq!([judge(None, true), judge(Some(500_000), false)], [Some(Kept::Failure), Some(Kept::Outlier)]);
    }
}
