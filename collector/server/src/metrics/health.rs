//! Each GPU's latest sample.

use std::collections::BTreeMap;

use foldhash::HashMap;
use launchtrace_proto::v1::{Batch, DeviceSample, Gpu, ThrottleReason};

use super::model::{Families, label, with};

const MAX_GPUS: usize = 1024;
/// A GPU with no sample for this long has no series.
const STALE_NS: u64 = 120_000_000_000;

/// With when each arrived.
#[derive(Default)]
pub struct Health(BTreeMap<String, (Gpu, DeviceSample, u64)>);

impl Health {
    pub fn add(&mut self, batch: &Batch, now_ns: u64) {
        let latest = HashMap::from_iter(batch.samples.iter().map(|sample| (&sample.gpu_id, sample)));
        for gpu in batch.gpus.iter().take(MAX_GPUS) {
            let has_room = self.0.len() < MAX_GPUS || self.0.contains_key(&gpu.id);
            if let Some(sample) = latest.get(&gpu.id).copied().filter(|_| has_room) {
                self.0.insert(gpu.id.clone(), (gpu.clone(), sample.clone(), now_ns));
            }
        }
    }

    pub fn sweep(&mut self, now_ns: u64) {
        self.0.retain(|_, (_, _, arrived_ns)| now_ns.saturating_sub(*arrived_ns) < STALE_NS);
    }

    pub fn describe(&self, out: &mut Families) {
        for (gpu, sample, _) in self.0.values() {
            let labels = vec![("device", label(&gpu.name)), ("gpu", label(&gpu.id)), ("host", label(&gpu.host))];
            let whole = |number: Option<u64>| number.map(|number| number as f64);
            let gauges = [
                ("gpu_power_watts", "The power that it draws.", sample.power_watts),
                ("gpu_power_limit_watts", "The power limit in force.", sample.power_limit_watts),
                ("gpu_power_limit_min_watts", "The least that the limit can be set to.", sample.power_limit_min_watts),
                ("gpu_power_limit_max_watts", "The most that the limit can be set to.", sample.power_limit_max_watts),
                ("gpu_clock_hertz", "The clock of its compute units.", whole(sample.clock_hz)),
                ("gpu_memory_clock_hertz", "The clock of its memory.", whole(sample.memory_clock_hz)),
                ("gpu_temperature_celsius", "The temperature of its chip.", sample.temperature_celsius),
                ("gpu_utilization_ratio", "The share of time that it was busy.", sample.utilization),
                ("gpu_fan_speed_ratio", "The share of its fan's full speed.", sample.fan_speed_ratio),
                ("gpu_memory_bytes", "Its memory in all.", whole(gpu.memory_bytes)),
                ("gpu_memory_free_bytes", "Its free memory.", whole(sample.memory_free_bytes)),
            ];
            gauges.into_iter().for_each(|(name, help, value)| out.gauge((name, help), &labels, value));
            for (bit, reason) in ThrottleReason::NAMES.into_iter().enumerate() {
                let holds = sample.throttle_reasons.map(|sum| f64::from(sum >> bit & 1));
                out.gauge(
                    ("gpu_throttled", "1 while its clock is held down for a reason."),
                    &with(&labels, "reason", reason),
                    holds,
                );
            }
        }
    }
}
