//! Gives a kernel the mean of its GPU's samples that lie wholly within its run.
//!
//! A kernel's record and its samples come in either order. A row is closed by its ending, so that waits
//! for the samples.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use launchtrace_recorder::guard::lock;
use launchtrace_recorder::poller::{Poller, Source};
use launchtrace_recorder::record::Counters;
use launchtrace_recorder::{self as recorder, Ending, ProcessLocal, Times, WorkId};

use super::library::cupti;
use super::pm_sampling::{INTERVAL_NS, Sample, Sampler};
use crate::cuda::driver::driver;
use crate::handles::Map;

const VARIABLE: &str = "LAUNCHTRACE_KERNEL_COUNTERS";
/// Those of about four seconds. A longer kernel has the mean of its end.
const MOST_SAMPLES: usize = 20_000;
/// An ending waits no longer than this for its samples.
const PATIENCE_NS: u64 = 500_000_000;

pub fn are_wanted() -> bool {
    static ARE_WANTED: OnceLock<bool> = OnceLock::new();
    *ARE_WANTED.get_or_init(|| std::env::var_os(VARIABLE).is_some_and(|value| value == "1"))
}

/// Records a kernel's ending, now or once its counters are known. A GPU's first kernel starts its sampling.
pub fn end(device: u32, work: WorkId, ending: &Ending) {
    static GPUS: ProcessLocal<Mutex<Map<u32, Arc<Gpu>>>> = ProcessLocal::new();
    let watch = || {
        let gpu = Arc::new(Gpu { device, sampler: Mutex::default(), history: Mutex::default() });
        Gpu::poller().watch(gpu.clone());
        gpu
    };
    let gpu = lock(GPUS.get()).entry(device).or_insert_with(watch).clone();
    let mut history = lock(&gpu.history);
    if history.is_awaited(&ending.times) {
        history.waiting.push((work, *ending));
    } else {
        history.end(work, ending);
    }
}

#[derive(Default)]
struct History {
    is_growing: bool,
    /// In order.
    samples: VecDeque<Sample>,
    waiting: Vec<(WorkId, Ending)>,
}

impl History {
    fn known_until_ns(&self) -> u64 {
        self.samples.back().map_or(0, |last| last.during_ns.end)
    }

    /// CUPTI gives some samples no times, and during a loan they have the profiler's clock.
    fn add(&mut self, sample: Sample, now_ns: u64) {
        let is_in_order = self.known_until_ns() < sample.during_ns.end && sample.during_ns.end <= now_ns;
        if is_in_order && !sample.during_ns.is_empty() && sample.percents.iter().all(|it| it.is_finite()) {
            self.samples.drain(..self.samples.len().saturating_sub(MOST_SAMPLES - 1));
            self.samples.push_back(sample);
        }
    }

    fn is_awaited(&self, times: &Times) -> bool {
        self.is_growing && times.ended > self.known_until_ns() && times.ended - times.started >= INTERVAL_NS
    }

    fn mean(&self, times: &Times) -> Option<Counters> {
        let first = self.samples.partition_point(|sample| sample.during_ns.start < times.started);
        let within = self.samples.range(first..).take_while(|sample| sample.during_ns.end <= times.ended);
        let count = Some(within.clone().count()).filter(|count| *count > 0)?;
        let mean = |part: usize| within.clone().map(|sample| sample.percents[part]).sum::<f64>() / count as f64;
        let [tensor_percent, memory_percent] = [0, 1].map(|part| mean(part).round().min(100.0) as u8);
        Some(Counters { tensor_percent, memory_percent })
    }

    fn end(&self, work: WorkId, ending: &Ending) {
        self.mean(&ending.times).inspect(|counters| recorder::counters(work, *counters));
        recorder::end(work, ending);
    }

    fn end_waiting(&mut self, now_ns: u64) {
        for (work, ending) in std::mem::take(&mut self.waiting) {
            if self.is_awaited(&ending.times) && now_ns < ending.times.ended.saturating_add(PATIENCE_NS) {
                self.waiting.push((work, ending));
            } else {
                self.end(work, &ending);
            }
        }
    }
}

#[derive(Default)]
enum Sampling {
    #[default]
    NotBegun,
    Running(Sampler),
    Over,
}

fn give_up(reason: &str) -> Sampling {
    cupti().clear_error();
    recorder::gap(reason, recorder::now_ns(), Some(0));
    Sampling::Over
}

struct Gpu {
    device: u32,
    /// Only the poller's thread locks it.
    sampler: Mutex<Sampling>,
    history: Mutex<History>,
}

impl Gpu {
    /// One start at a time, so that the GPUs which are sampled already are read in between.
    fn start(&self) -> Sampling {
        static NEXT_START_NS: AtomicU64 = AtomicU64::new(0);
        if recorder::now_ns() < NEXT_START_NS.load(Relaxed) {
            return Sampling::NotBegun;
        }
        let sampler = Sampler::start(self.device);
        NEXT_START_NS.store(recorder::now_ns() + Self::PERIOD.as_nanos() as u64, Relaxed);
        // The libraries have registered exit handlers by now, and the last poll must come before those.
        Self::poller().stop_at_exit();
        sampler.map_or_else(|| give_up("cupti_counters_refused"), Sampling::Running)
    }

    fn advance(&self, is_last: bool) {
        let (mut sampling, mut samples) = (lock(&self.sampler), Vec::new());
        driver().beside_captures(|| {
            match &mut *sampling {
                Sampling::NotBegun if !is_last => *sampling = self.start(),
                Sampling::Running(sampler) => match sampler.read() {
                    Some(read) => samples = read,
                    None => *sampling = give_up("cupti_counters_stopped"),
                },
                _ => {}
            }
            if is_last {
                *sampling = Sampling::Over;
            }
        });
        let (mut history, now_ns) = (lock(&self.history), recorder::now_ns());
        history.is_growing = matches!(*sampling, Sampling::Running(_));
        if history.samples.is_empty() && !samples.is_empty() && !is_last {
            // The first evaluation may have registered more.
            Self::poller().stop_at_exit();
        }
        samples.into_iter().for_each(|sample| history.add(sample, now_ns));
        history.end_waiting(now_ns);
    }
}

impl Source for Gpu {
    const PERIOD: Duration = Duration::from_millis(100);
    /// It may still be starting.
    const EXIT_WAIT: Duration = Duration::from_secs(1);

    fn poller() -> &'static Poller<Self> {
        static POLLER: Poller<Gpu> = Poller::new();
        &POLLER
    }

    fn poll(&self) {
        self.advance(false);
    }

    fn poll_at_exit(&self, _: Instant) {
        self.advance(true);
    }

    fn retire_if_idle(&self) -> bool {
        matches!(*lock(&self.sampler), Sampling::Over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sound_samples_that_lie_wholly_within_a_kernel_count() {
        let mut history = History::default();
        let given =
            [(10..20, 90.0), (0..0, 1.0), (20..30, 50.0), (9000..9010, 1.0), (30..40, 20.0), (40..50, f64::NAN)];
        for (during_ns, tensor) in given {
            history.add(Sample { during_ns, percents: [tensor, 101.0] }, 1000);
        }
        let mean = |started, ended| history.mean(&Times { started, ended, ..Times::default() });
        assert_eq!(mean(11, 60), Some(Counters { tensor_percent: 35, memory_percent: 100 }));
        assert_eq!(mean(10, 39).map(|it| it.tensor_percent), Some(70));
        assert_eq!([mean(21, 39), mean(40, 9999)], [None; 2]);
    }
}
