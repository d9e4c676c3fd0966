//! How well a GPU's parts were used between two samples, from the counters that NVML has for Hopper and later.

use std::time::{Duration, Instant};

use launchtrace_proto::v1::DeviceSample;
use nvml_wrapper::Device;
use nvml_wrapper::enums::gpm::GpmMetricId::{self, *};
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};

const ARITHMETIC: [GpmMetricId; 4] = [Fp16Util, Fp32Util, Fp64Util, IntegerUtil];
const SHORTEST_SPAN: Duration = Duration::from_nanos(DeviceSample::SHORTEST_ACTIVITY_NS);

pub struct Activity {
    is_supported: bool,
    earlier: Option<GpmSample<'static>>,
    read_at: Instant,
}

impl Activity {
    pub fn new(device: &Device<'static>) -> Self {
        let is_supported = device.gpm_support().unwrap_or(false);
        let earlier = is_supported.then(|| device.gpm_sample().ok()).flatten();
        Self { is_supported, earlier, read_at: Instant::now() }
    }

    pub fn added_to(&mut self, device: &Device<'static>, sample: DeviceSample) -> DeviceSample {
        if !self.is_supported || self.read_at.elapsed() <= SHORTEST_SPAN {
            return sample;
        }
        let earlier = std::mem::replace(&mut self.earlier, device.gpm_sample().ok());
        self.read_at = Instant::now();
        let Some((earlier, now)) = earlier.as_ref().zip(self.earlier.as_ref()) else { return sample };
        let asked = [[SmUtil, SmOccupancy, AnyTensorUtil, DramBwUtil], ARITHMETIC].concat();
        let answers = gpm_metrics_get(device.nvml(), earlier, now, &asked).unwrap_or_default();
        let ratio = |id| {
            let percent = answers.iter().flatten().find(|answer| answer.metric_id == id)?.value;
            (0.0..=100.0).contains(&percent).then_some(percent / 100.0)
        };
        DeviceSample {
            sm_activity: ratio(SmUtil),
            sm_occupancy: ratio(SmOccupancy),
            tensor_activity: ratio(AnyTensorUtil),
            arithmetic_activity: ARITHMETIC.into_iter().filter_map(ratio).reduce(f64::max),
            memory_activity: ratio(DramBwUtil),
            ..sample
        }
    }
}
