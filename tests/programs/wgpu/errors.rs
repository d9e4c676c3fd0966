//! A program that makes mistakes and prints all that it can see of wgpu.

use std::sync::Arc;

use pollster::block_on;
use wgpu::*;

use crate::gpu::{Counter, Gpu, adapter, instance};

fn timestamps(gpu: &Gpu) -> QuerySet {
    gpu.device.create_query_set(&QuerySetDescriptor { label: Some("mine"), ty: QueryType::Timestamp, count: 2 })
}

fn error_of(gpu: &Gpu, action: impl FnOnce()) -> Option<String> {
    let scope = gpu.device.push_error_scope(ErrorFilter::Validation);
    action();
    block_on(scope.pop()).map(|error| error.to_string())
}

pub fn print_what_is_seen() {
    let instance = instance();
    let adapter = adapter(&instance, None);
    let required_limits = Limits { max_bind_groups: 1000, ..Limits::default() };
    let greedy = block_on(adapter.request_device(&DeviceDescriptor { required_limits, ..Default::default() }));
    println!("{:?}\n{}", adapter.features(), greedy.unwrap_err());

    let gpu = Gpu::on(&adapter, Features::empty());
    println!("{:?}\n{:?}", gpu.device.features(), gpu.device.limits());
    gpu.device.on_uncaptured_error(Arc::new(|error| println!("uncaptured: {error}")));
    gpu.device.set_device_lost_callback(|reason, _| println!("lost: {reason:?}"));
    let counter = Counter::new(&gpu);
    let counts = gpu.filled("counts", &[1, 1, 1], BufferUsages::INDIRECT);
    let target = gpu.buffer("target", 16, BufferUsages::COPY_DST | BufferUsages::MAP_READ);
    let show = |name: &str, action: &dyn Fn()| println!("{name}: {:?}", error_of(&gpu, action));

    show("good work", &|| println!("{:?}", gpu.queue.submit([counter.encode(&gpu, [1])])));
    show("timestamps", &|| drop(timestamps(&gpu)));
    show("bad shader", &|| drop(gpu.pipeline("@compute fn broken( {}")));
    show("bad usage", &|| drop(gpu.buffer("bad", 16, BufferUsages::INDIRECT | BufferUsages::MAP_READ)));
    show("write past the end", &|| gpu.queue.write_buffer(&target, 16, &[0; 4]));
    show("copy without COPY_SRC", &|| {
        drop(gpu.encode(|encoder| encoder.copy_buffer_to_buffer(&counts, 0, &target, 0, 12)))
    });
    show("no pipeline", &|| drop(gpu.encode_pass("empty", |pass| pass.dispatch_workgroups(1, 1, 1))));
    show("counts past the end", &|| {
        gpu.encode_pass("overrun", |pass| {
            counter.dispatch(pass, []);
            pass.dispatch_workgroups_indirect(&counts, 4);
        });
    });
    show("pass left open", &|| {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default()).forget_lifetime();
        counter.dispatch(&mut pass, [1]);
        drop((encoder.finish(), pass));
    });
    println!("too many groups: {:?}", gpu.queue.submit([counter.encode(&gpu, [100_000])]));

    target.map_async(MapMode::Read, .., |result| println!("aborted map: {result:?}"));
    target.unmap();
    println!("total: {:?}", gpu.read(&counter.total));
    println!("{:?} {}", gpu.device.poll(PollType::Poll), instance.poll_all(true));
    gpu.device.destroy();
    gpu.wait();

    // wgpu words these two differently under the tracer, but refuses them as well.
    let gpu = Gpu::on(&adapter, Features::TIMESTAMP_QUERY);
    let in_pass = error_of(&gpu, || drop(gpu.encode_pass("own", |pass| pass.write_timestamp(&timestamps(&gpu), 0))));
    let in_encoder = error_of(&gpu, || drop(gpu.encode(|encoder| encoder.write_timestamp(&timestamps(&gpu), 0))));
    assert!(in_pass.unwrap().contains("TIMESTAMP_QUERY_INSIDE_PASSES"));
    assert!(in_encoder.unwrap().contains("TIMESTAMP_QUERY_INSIDE_ENCODERS"));
}
