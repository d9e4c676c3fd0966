//! What tracing adds to a dispatch that does next to nothing, on wgpu's default adapter.

use std::process::Command;
use std::time::Instant;

use pollster::block_on;
use wgpu::*;

const CHILD_MODE: &str = "LAUNCHTRACE_BENCH_MODE";
const MODES: [&str; 4] = ["untraced", "off", "pass", "dispatch"];
const DISPATCHES_PER_SUBMIT: [u32; 2] = [1, 100];
const SUBMITS_PER_ROUND: u32 = 20;
const ROUNDS: usize = 41;

const SHADER: &str = "
    @group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
    @compute @workgroup_size(1) fn count() { atomicAdd(&total, 1); }";

fn main() {
    if let Ok(mode) = std::env::var(CHILD_MODE) {
        return measure(&mode);
    }
    println!("Median ns a dispatch: on the host, to encode and submit; and in all, until it has ended.");
    println!("timing    a submit     host   in all");
    for mode in MODES {
        // Nothing ships these spools, so they are made large enough never to fill.
        let spools = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.env(CHILD_MODE, mode).env("LAUNCHTRACE_WGPU_TIMING", mode).env_remove("LAUNCHTRACE_ENDPOINT");
        child.env("LAUNCHTRACE_SPOOL_DIR", spools.path()).env("LAUNCHTRACE_SPOOL_SIZE", "40M");
        assert!(child.status().unwrap().success());
    }
}

fn measure(mode: &str) {
    let descriptor = InstanceDescriptor::new_without_display_handle_from_env();
    let instance = if mode == "untraced" { Instance::new(descriptor) } else { launchtrace_wgpu::instance(descriptor) };
    assert_eq!(instance.as_core().is_some(), mode == "untraced", "no spool could be made");
    let adapter = block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, queue) = block_on(adapter.request_device(&Default::default())).unwrap();

    let source = ShaderSource::Wgsl(SHADER.into());
    let pipeline = device.create_compute_pipeline(&ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let usage = BufferUsages::STORAGE;
    let total = device.create_buffer(&BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false });
    let entries = &[BindGroupEntry { binding: 0, resource: total.as_entire_binding() }];
    let layout = &pipeline.get_bind_group_layout(0);
    let group = device.create_bind_group(&BindGroupDescriptor { label: None, layout, entries });

    for dispatches in DISPATCHES_PER_SUBMIT {
        let round = |_| {
            let began = Instant::now();
            for _ in 0..SUBMITS_PER_ROUND {
                let mut encoder = device.create_command_encoder(&Default::default());
                let mut pass = encoder.begin_compute_pass(&Default::default());
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &group, &[]);
                (0..dispatches).for_each(|_| pass.dispatch_workgroups(1, 1, 1));
                drop(pass);
                queue.submit([encoder.finish()]);
            }
            let submitted = began.elapsed();
            device.poll(PollType::wait_indefinitely()).unwrap();
            [submitted, began.elapsed()].map(|time| (time / (SUBMITS_PER_ROUND * dispatches)).as_nanos())
        };
        let (host, in_all): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).map(<(_, _)>::from).unzip();
        let [host, in_all] = [host, in_all].map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
        println!("{mode:9} {dispatches:8} {host:8} {in_all:8}");
    }
}
