//! CUPTI's PM sampling, which reads a whole GPU's counters at a fixed interval.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ops::Range;

use super::library::cupti;
use super::search::name_starts_with;
use crate::cuda::driver::library;

pub const INTERVAL_NS: u64 = 200_000;
/// A reading that finds more loses the rest. Each takes about 16 KB of the host's memory.
const MOST_SAMPLES: usize = 2048;
const DEVICE_BUFFER_BYTES: usize = 64 << 20;
const METRICS: [&CStr; 3] = [
    c"sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed",
    c"dram__read_throughput.avg.pct_of_peak_sustained_elapsed",
    c"dram__write_throughput.avg.pct_of_peak_sustained_elapsed",
];
const FOR_PM_SAMPLING: usize = 1;
const BY_TIME: usize = 1;

pub struct Sample {
    pub during_ns: Range<u64>,
    /// Of the tensor cores, and of the memory's bandwidth.
    pub percents: [f64; 2],
}

/// It samples until it is dropped.
pub struct Sampler {
    host: usize,
    object: usize,
    image: Vec<u8>,
}

type Function = Option<unsafe extern "C" fn(*mut usize) -> u32>;

/// Each function takes a struct of its own size, a null pointer and fields of a word each. Gives the
/// fields as the function left them.
///
/// # Safety
/// `fields` are those of the function's struct, whose size leaves out its last `padding` bytes.
unsafe fn call_padded<const N: usize>(function: Function, fields: [usize; N], padding: usize) -> Option<[usize; N]> {
    #[repr(C)]
    struct Parameters<const N: usize>([usize; 2], [usize; N]);
    let mut parameters = Parameters([size_of::<Parameters<N>>() - padding, 0], fields);
    // SAFETY: the caller's promise.
    (unsafe { function?((&raw mut parameters).cast()) } == 0).then_some(parameters.1)
}

unsafe fn call<const N: usize>(function: Function, fields: [usize; N]) -> Option<[usize; N]> {
    // SAFETY: as for `call_padded`.
    unsafe { call_padded(function, fields, 0) }
}

fn start_of<T>(items: &mut [T]) -> usize {
    items.as_mut_ptr() as usize
}

fn zeroed(size: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).ok()?;
    bytes.resize(size, 0);
    Some(bytes)
}

/// CUPTI loads these by their bare names, which finds none in a pip wheel.
pub fn load_libraries() {
    if let Some(cupti) = crate::libraries::loaded_paths().into_iter().find(|path| name_starts_with(path, "libcupti.so"))
    {
        library::load(&cupti.with_file_name("libnvperf_host.so"), c"NVPW_InitializeHost");
        library::load(&cupti.with_file_name("libnvperf_target.so"), c"NVPW_InitializeTarget");
    }
}

impl Sampler {
    /// It takes over half a second.
    pub fn start(device: u32) -> Option<Self> {
        let (cupti, device, mut names) = (cupti(), device as usize, METRICS.map(CStr::as_ptr));
        // SAFETY: the fields are those of cupti_pmsampling.h and cupti_profiler_host.h, and each list has
        // the length that is given with it.
        unsafe {
            call(cupti.cuptiProfilerInitialize, [])?;
            let [_, chip] = call(cupti.cuptiDeviceGetChipName, [device, 0])?;
            let [_, size, _] = call(cupti.cuptiPmSamplingGetCounterAvailability, [device, 0, 0])?;
            let mut available = zeroed(size)?;
            call(cupti.cuptiPmSamplingGetCounterAvailability, [device, size, start_of(&mut available)])?;
            let [.., host] =
                call(cupti.cuptiProfilerHostInitialize, [FOR_PM_SAMPLING, chip, start_of(&mut available), 0])?;
            // Metrics that are added apart would each need a pass of their own.
            call(cupti.cuptiProfilerHostConfigAddMetrics, [host, start_of(&mut names), names.len()])?;
            let [_, size] = call(cupti.cuptiProfilerHostGetConfigImageSize, [host, 0])?;
            let mut config = zeroed(size)?;
            call(cupti.cuptiProfilerHostGetConfigImage, [host, size, start_of(&mut config)])?;

            let [_, object] = call(cupti.cuptiPmSamplingEnable, [device, 0])?;
            let mut sampler = Self { host, object, image: Vec::new() };
            let settings = [object, size, start_of(&mut config), DEVICE_BUFFER_BYTES, INTERVAL_NS as usize, BY_TIME];
            call(cupti.cuptiPmSamplingSetConfig, settings)?;
            let wanted = [object, start_of(&mut names), names.len(), MOST_SAMPLES, 0];
            let [.., size] = call(cupti.cuptiPmSamplingGetCounterDataSize, wanted)?;
            sampler.image = zeroed(size)?;
            call(cupti.cuptiPmSamplingCounterDataImageInitialize, [object, size, start_of(&mut sampler.image)])?;
            call(cupti.cuptiPmSamplingStart, [object])?;
            // It is not said how long CUPTI reads these.
            std::mem::forget((available, config));
            Some(sampler)
        }
    }

    /// The samples since the last reading. After a failure CUPTI gives no more.
    pub fn read(&mut self) -> Option<Vec<Sample>> {
        let (cupti, mut names) = (cupti(), METRICS.map(CStr::as_ptr));
        let (image, size) = (start_of(&mut self.image), self.image.len());
        // SAFETY: as in `start`.
        unsafe {
            call_padded(cupti.cuptiPmSamplingDecodeData, [self.object, image, size, 0], 3)?;
            let [.., count] = call(cupti.cuptiPmSamplingGetCounterDataInfo, [image, size, 0, 0, 0])?;
            let samples = (0..count).filter_map(|index| {
                let place = [self.object, image, size, index, 0, 0];
                let [.., started, ended] = call(cupti.cuptiPmSamplingCounterDataGetSampleInfo, place)?;
                let mut values = [f64::NAN; METRICS.len()];
                let asked = [self.host, image, size, index, start_of(&mut names), names.len(), start_of(&mut values)];
                call(cupti.cuptiProfilerHostEvaluateToGpuValues, asked)?;
                let [tensor, read, written] = values;
                Some(Sample { during_ns: started as u64..ended as u64, percents: [tensor, read + written] })
            });
            let samples = samples.collect();
            call(cupti.cuptiPmSamplingCounterDataImageInitialize, [self.object, size, image])?;
            Some(samples)
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: the object is this sampler's, and is not used again.
        unsafe {
            call(cupti().cuptiPmSamplingStop, [self.object]);
            call(cupti().cuptiPmSamplingDisable, [self.object]);
        }
    }
}
