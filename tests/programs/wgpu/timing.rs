//! Programs that strain the timestamp queries.

use wgpu::*;

use crate::gpu::{Counter, Gpu};

/// More dispatches than a query set has queries.
pub fn long_pass() {
    let gpu = Gpu::new(Features::empty());
    let counter = Counter::new(&gpu);
    gpu.queue.submit([counter.encode(&gpu, [1; 5000])]);
    assert_eq!(gpu.read(&counter.total), [10_000]);
}

/// 600 command buffers at once, of one group each; then, when those have ended, 600 of two groups,
/// one at a time.
pub fn many_command_buffers() {
    let gpu = Gpu::new(Features::empty());
    let counter = Counter::new(&gpu);
    gpu.queue.submit(Vec::from_iter((0..600).map(|_| counter.encode(&gpu, [1]))));
    for _ in 0..600 {
        gpu.wait();
        gpu.queue.submit([counter.encode(&gpu, [2])]);
    }
    assert_eq!(gpu.read(&counter.total), [3600]);
}

/// Two passes of two launches. It times the second itself, and prints the nanoseconds.
pub fn own_timestamps() {
    let gpu = Gpu::new(Features::TIMESTAMP_QUERY);
    assert_eq!(gpu.device.features() - Features::CORE_FEATURES_AND_LIMITS, Features::TIMESTAMP_QUERY);
    let counter = Counter::new(&gpu);
    let query_set =
        gpu.device.create_query_set(&QuerySetDescriptor { label: None, ty: QueryType::Timestamp, count: 2 });
    let ticks = gpu.buffer("ticks", 16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
    let timed = gpu.encode(|encoder| {
        let (beginning_of_pass_write_index, end_of_pass_write_index) = (Some(0), Some(1));
        let writes = ComputePassTimestampWrites {
            query_set: &query_set,
            beginning_of_pass_write_index,
            end_of_pass_write_index,
        };
        let descriptor = ComputePassDescriptor { label: Some("timed"), timestamp_writes: Some(writes) };
        counter.dispatch(&mut encoder.begin_compute_pass(&descriptor), [300, 400]);
        encoder.resolve_query_set(&query_set, 0..2, &ticks, 0);
    });
    gpu.queue.submit([counter.encode(&gpu, [100, 200]), timed]);

    assert_eq!(gpu.read(&counter.total), [2000]);
    let words = gpu.read(&ticks);
    let [begin, end] = [0, 2].map(|low| u64::from(words[low + 1]) << 32 | u64::from(words[low]));
    assert!(0 < begin && begin < end);
    println!("{}", ((end - begin) as f64 * f64::from(gpu.queue.get_timestamp_period())) as u64);
}
