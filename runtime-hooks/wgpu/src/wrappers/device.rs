//! The device, which makes every other wrapper.

use std::pin::Pin;
use std::sync::Arc;

use launchtrace_recorder::{self as recorder, Drained};
use wgpu::custom::*;
use wgpu::{
    AccelerationStructureFlags, AdapterInfo, AllocatorReport, BindGroupDescriptor, BindGroupLayoutDescriptor,
    BlasGeometrySizeDescriptors, BufferDescriptor, CommandEncoderDescriptor, ComputePipelineDescriptor,
    CreateBlasDescriptor, CreateTlasDescriptor, ErrorFilter, ExternalTextureDescriptor, Features, InternalCounters,
    Limits, MeshPipelineDescriptor, PipelineCacheDescriptor, PipelineLayoutDescriptor, PollError, PollStatus,
    QuerySetDescriptor, QueryType, RayTracingPipelineDescriptor, RenderBundleEncoderDescriptor,
    RenderPipelineDescriptor, SamplerDescriptor, ShaderModuleDescriptor, ShaderModuleDescriptorPassthrough,
    ShaderRuntimeChecks, TextureDescriptor, TextureView, UncapturedErrorHandler, wgc, wgt,
};

use super::bind_group::{BindGroup, dynamic_bindings};
use super::compute_pass::ComputePipeline;
use super::drawing::RenderBundleEncoder;
use super::encoder::Encoder;
use super::instance::real_surface;
use super::memory::{Buffer, Texture};
use super::queue::Queue;
use super::{debug_as_real, forward};
use crate::handles;
use crate::trace::{Kernel, Notes, Shader, Tracer};

pub(super) struct Device {
    real: DispatchDevice,
    pub(super) tracer: Arc<Tracer>,
    shaders: Notes<wgc::pipeline::ShaderModule, Shader>,
    dynamic_bindings: Notes<wgc::binding_model::BindGroupLayout, Vec<u32>>,
}

debug_as_real!(Device);

impl Device {
    pub(super) fn new(tracer: Arc<Tracer>) -> Self {
        Self { real: tracer.real.clone(), tracer, shaders: Notes::default(), dynamic_bindings: Notes::default() }
    }

    fn note_shader(&self, real: DispatchShaderModule, shader: Shader) -> DispatchShaderModule {
        self.shaders.insert(handles::shader_module(&real).as_core(), shader);
        real
    }
}

impl DeviceInterface for Device {
    fn features(&self) -> Features {
        self.real.features() - self.tracer.hidden_features
    }

    fn queue(&self) -> DispatchQueue {
        Queue::wrap(self.real.queue(), self.tracer.clone())
    }

    fn create_shader_module(
        &self,
        descriptor: ShaderModuleDescriptor<'_>,
        checks: ShaderRuntimeChecks,
    ) -> DispatchShaderModule {
        let shader = Shader::new(&descriptor.source);
        self.note_shader(self.real.create_shader_module(descriptor, checks), shader)
    }

    #[allow(unsafe_code)]
    unsafe fn create_shader_module_passthrough(
        &self,
        descriptor: &ShaderModuleDescriptorPassthrough<'_>,
    ) -> DispatchShaderModule {
        // SAFETY: the caller vouches for the shader, as it would to wgpu.
        let real = unsafe { self.real.create_shader_module_passthrough(descriptor) };
        self.note_shader(real, Shader::passthrough(descriptor))
    }

    fn create_compute_pipeline(&self, descriptor: &ComputePipelineDescriptor<'_>) -> DispatchComputePipeline {
        let real = self.real.create_compute_pipeline(descriptor);
        let shader = self.shaders.get(descriptor.module.as_core());
        let kernel = Arc::new(Kernel::new(shader.as_deref(), descriptor));
        DispatchComputePipeline::custom(ComputePipeline { real, kernel })
    }

    fn create_bind_group_layout(&self, descriptor: &BindGroupLayoutDescriptor<'_>) -> DispatchBindGroupLayout {
        let real = self.real.create_bind_group_layout(descriptor);
        let dynamic = dynamic_bindings(descriptor.entries);
        if !dynamic.is_empty() {
            self.dynamic_bindings.insert(handles::bind_group_layout(&real).as_core(), dynamic);
        }
        real
    }

    fn create_bind_group(&self, descriptor: &BindGroupDescriptor<'_>) -> DispatchBindGroup {
        let dynamic = self.dynamic_bindings.get(descriptor.layout.as_core());
        DispatchBindGroup::custom(BindGroup::create(&self.real, descriptor, dynamic.as_deref().map_or(&[], |d| d)))
    }

    fn create_buffer(&self, descriptor: &BufferDescriptor<'_>) -> DispatchBuffer {
        Buffer::create(&self.tracer, descriptor)
    }

    fn create_texture(&self, descriptor: &TextureDescriptor<'_>) -> DispatchTexture {
        Texture::create(&self.tracer, descriptor)
    }

    fn create_query_set(&self, descriptor: &QuerySetDescriptor<'_>) -> DispatchQuerySet {
        let hidden = self.tracer.hidden_features.contains(Features::TIMESTAMP_QUERY);
        if hidden && matches!(descriptor.ty, QueryType::Timestamp) && self.tracer.core.is_valid() {
            let missing = wgc::device::MissingFeatures(Features::TIMESTAMP_QUERY);
            let error = wgc::resource::CreateQuerySetError::from(missing);
            self.tracer.core.handle_error(error, descriptor.label, "Device::create_query_set");
            return self.tracer.invalid_query_set(descriptor.label);
        }
        self.real.create_query_set(descriptor)
    }

    fn create_blas(
        &self,
        descriptor: &CreateBlasDescriptor<'_>,
        sizes: BlasGeometrySizeDescriptors,
    ) -> (Option<u64>, DispatchBlas) {
        if descriptor.flags.contains(AccelerationStructureFlags::ALLOW_COMPACTION) {
            // Its callbacks go straight to wgpu, so from now on only the program may poll.
            self.tracer.polling.stop();
        }
        self.real.create_blas(descriptor, sizes)
    }

    fn create_command_encoder(&self, descriptor: &CommandEncoderDescriptor<'_>) -> DispatchCommandEncoder {
        DispatchCommandEncoder::custom(Encoder::new(self.real.create_command_encoder(descriptor), &self.tracer))
    }

    fn create_render_bundle_encoder(
        &self,
        descriptor: &RenderBundleEncoderDescriptor<'_>,
    ) -> DispatchRenderBundleEncoder {
        let real = self.real.create_render_bundle_encoder(descriptor);
        DispatchRenderBundleEncoder::custom(RenderBundleEncoder { real })
    }

    fn set_device_lost_callback(&self, callback: BoxDeviceLostCallback) {
        let polling = self.tracer.polling.clone();
        self.real.set_device_lost_callback(Box::new(move |reason, message| {
            polling.run_for_program(move || callback(reason, message));
        }));
    }

    fn poll(&self, poll_type: wgt::PollType<u64>) -> Result<PollStatus, PollError> {
        let wait = poll_type.is_wait().then(|| self.tracer.begin_wait("poll"));
        let status = self.real.poll(poll_type);
        if let Some(wait) = wait {
            if matches!(status, Ok(PollStatus::QueueEmpty)) {
                recorder::synchronized(Drained::Queue(self.tracer.queue), wait.began_ns);
            }
            match status {
                Ok(_) => wait.succeed(),
                Err(PollError::Timeout) => wait.fail("timeout"),
                Err(_) => wait.fail("refused"),
            }
        }
        self.tracer.polling.program_polled();
        status
    }

    fn destroy(&self) {
        // What has ended so far can still be read; after this, nothing can.
        self.tracer.polling.poll_for_trace();
        self.tracer.note_destroyed();
        self.real.destroy();
    }

    #[allow(unsafe_code)]
    unsafe fn create_pipeline_cache(&self, descriptor: &PipelineCacheDescriptor<'_>) -> DispatchPipelineCache {
        // SAFETY: the caller vouches for the cached data, as it would to wgpu.
        unsafe { self.real.create_pipeline_cache(descriptor) }
    }

    #[allow(unsafe_code)]
    unsafe fn start_graphics_debugger_capture(&self) {
        // SAFETY: the caller keeps the debugger's rules, as it would with wgpu.
        unsafe { self.real.start_graphics_debugger_capture() }
    }

    #[allow(unsafe_code)]
    unsafe fn stop_graphics_debugger_capture(&self) {
        // SAFETY: the caller keeps the debugger's rules, as it would with wgpu.
        unsafe { self.real.stop_graphics_debugger_capture() }
    }

    forward! {
        fn limits(&self) -> Limits;
        fn is_surface_supported(&self, surface: &DispatchSurface => real_surface) -> bool;
        fn adapter_info(&self) -> AdapterInfo;
        fn create_pipeline_layout(&self, descriptor: &PipelineLayoutDescriptor<'_>) -> DispatchPipelineLayout;
        fn create_render_pipeline(&self, descriptor: &RenderPipelineDescriptor<'_>) -> DispatchRenderPipeline;
        fn create_mesh_pipeline(&self, descriptor: &MeshPipelineDescriptor<'_>) -> DispatchRenderPipeline;
        fn create_ray_tracing_pipeline(&self, descriptor: &RayTracingPipelineDescriptor<'_>)
            -> DispatchRayTracingPipeline;
        fn create_external_texture(&self, descriptor: &ExternalTextureDescriptor<'_>, planes: &[&TextureView])
            -> DispatchExternalTexture;
        fn create_tlas(&self, descriptor: &CreateTlasDescriptor<'_>) -> DispatchTlas;
        fn create_sampler(&self, descriptor: &SamplerDescriptor<'_>) -> DispatchSampler;
        fn on_uncaptured_error(&self, handler: Arc<dyn UncapturedErrorHandler>);
        fn push_error_scope(&self, filter: ErrorFilter) -> u32;
        fn pop_error_scope(&self, index: u32) -> Pin<Box<dyn PopErrorScopeFuture>>;
        fn get_internal_counters(&self) -> InternalCounters;
        fn generate_allocator_report(&self) -> Option<AllocatorReport>;
    }
}
