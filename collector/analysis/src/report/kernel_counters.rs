//! How busy a GPU's tensor cores and its memory were while each kernel ran.

use serde::Serialize;

#[derive(Default)]
pub struct CounterTotals {
    launches: u64,
    ns: f64,
    percent_ns: [f64; 2],
}

/// Means from 0 to 1, over the time of the launches that have counters.
#[derive(Clone, Copy, Serialize)]
pub struct KernelCounters {
    pub launches: u64,
    pub tensor_activity: f64,
    pub memory_activity: f64,
}

impl CounterTotals {
    pub fn add(&mut self, percents: [u8; 2], ns: u64) {
        self.launches += 1;
        self.ns += ns as f64;
        self.percent_ns.iter_mut().zip(percents).for_each(|(sum, percent)| *sum += f64::from(percent) * ns as f64);
    }

    pub fn means(&self) -> Option<KernelCounters> {
        let [tensor_activity, memory_activity] = self.percent_ns.map(|sum| sum / self.ns / 100.0);
        (self.ns > 0.0).then_some(KernelCounters { launches: self.launches, tensor_activity, memory_activity })
    }
}
