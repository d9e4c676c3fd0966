//! What the programs have in common.

use pollster::block_on;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::*;

pub struct Gpu {
    pub device: Device,
    pub queue: Queue,
}

pub fn instance() -> Instance {
    let descriptor = InstanceDescriptor::new_without_display_handle_from_env();
    if std::env::args().any(|argument| argument == "--alone") {
        Instance::new(descriptor)
    } else {
        launchtrace_wgpu::instance(descriptor)
    }
}

pub fn adapter(instance: &Instance, compatible_surface: Option<&Surface<'_>>) -> Adapter {
    block_on(util::initialize_adapter_from_env_or_default(instance, compatible_surface))
        .expect("no adapter; install mesa-vulkan-drivers")
}

impl Gpu {
    pub fn new(features: Features) -> Self {
        Self::on(&adapter(&instance(), None), features)
    }

    pub fn on(adapter: &Adapter, required_features: Features) -> Self {
        let max_immediate_size = if required_features.contains(Features::IMMEDIATES) { 64 } else { 0 };
        let required_limits = Limits { max_immediate_size, ..Limits::downlevel_defaults() };
        let descriptor = DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();
        Self { device, queue }
    }

    pub fn buffer(&self, label: &str, size: u64, usage: BufferUsages) -> Buffer {
        self.device.create_buffer(&BufferDescriptor { label: Some(label), size, usage, mapped_at_creation: false })
    }

    pub fn filled(&self, label: &str, words: &[u32], usage: BufferUsages) -> Buffer {
        self.device.create_buffer_init(&BufferInitDescriptor { label: Some(label), contents: &bytes(words), usage })
    }

    /// Eight texels by four, of four bytes each.
    pub fn texture(&self, label: &str, usage: TextureUsages) -> Texture {
        self.device.create_texture(&TextureDescriptor {
            label: Some(label),
            size: Extent3d { width: 8, height: 4, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: TextureDimension::D2,
            format: TextureFormat::Rgba8Unorm,
            usage,
            view_formats: &[],
            texture_binding_view_dimension: None,
        })
    }

    pub fn shader(&self, source: &str) -> ShaderModule {
        self.device
            .create_shader_module(ShaderModuleDescriptor { label: None, source: ShaderSource::Wgsl(source.into()) })
    }

    /// The shader's only entry point, with the layout that it implies.
    pub fn pipeline(&self, source: &str) -> ComputePipeline {
        self.device.create_compute_pipeline(&pipeline_descriptor(&self.shader(source)))
    }

    /// Binds the resources from 0 up.
    pub fn bind(&self, layout: &BindGroupLayout, resources: &[BindingResource<'_>]) -> BindGroup {
        let entries: Vec<_> = (0..)
            .zip(resources.iter().cloned())
            .map(|(binding, resource)| BindGroupEntry { binding, resource })
            .collect();
        self.device.create_bind_group(&BindGroupDescriptor { label: None, layout, entries: &entries })
    }

    pub fn encode(&self, encode: impl FnOnce(&mut CommandEncoder)) -> CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encode(&mut encoder);
        encoder.finish()
    }

    pub fn encode_pass(&self, label: &str, encode: impl FnOnce(&mut ComputePass<'_>)) -> CommandBuffer {
        let descriptor = ComputePassDescriptor { label: Some(label), timestamp_writes: None };
        self.encode(|encoder| encode(&mut encoder.begin_compute_pass(&descriptor)))
    }

    pub fn wait(&self) {
        self.device.poll(PollType::wait_indefinitely()).unwrap();
    }

    pub fn read(&self, buffer: &Buffer) -> Vec<u32> {
        let staging = self.buffer("staging", buffer.size(), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        self.queue.submit([self.encode(|encoder| encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, None))]);
        staging.map_async(MapMode::Read, .., Result::unwrap);
        self.wait();
        let words =
            staging.get_mapped_range(..).unwrap().as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect();
        staging.unmap();
        words
    }
}

/// The kernel `count`, whose groups are two invocations that each add one to a total.
pub struct Counter {
    pipeline: ComputePipeline,
    group: BindGroup,
    pub total: Buffer,
}

impl Counter {
    pub fn new(gpu: &Gpu) -> Self {
        let pipeline = gpu.pipeline(
            "@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
            @compute @workgroup_size(2) fn count() { atomicAdd(&total, 1); }",
        );
        let total = gpu.buffer("total", 4, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        let group = gpu.bind(&pipeline.get_bind_group_layout(0), &[total.as_entire_binding()]);
        Self { pipeline, group, total }
    }

    /// One dispatch for each number of groups.
    pub fn dispatch(&self, pass: &mut ComputePass<'_>, groups: impl IntoIterator<Item = u32>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        groups.into_iter().for_each(|groups| pass.dispatch_workgroups(groups, 1, 1));
    }

    pub fn encode(&self, gpu: &Gpu, groups: impl IntoIterator<Item = u32>) -> CommandBuffer {
        gpu.encode_pass("counting", |pass| self.dispatch(pass, groups))
    }
}

pub fn pipeline_descriptor(module: &ShaderModule) -> ComputePipelineDescriptor<'_> {
    ComputePipelineDescriptor {
        label: None,
        layout: None,
        module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    }
}

pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}
