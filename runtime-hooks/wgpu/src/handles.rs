//! Turns a back end's value into the public handle that descriptors ask for.
//!
//! wgpu has no constructor for that, but it builds a handle around whatever a custom back end
//! returns. A [`Courier`] is a back end that returns one value, given to it beforehand.

use std::any::Any;
use std::future::ready;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use wgpu::custom::*;
use wgpu::*;

/// The result of one of wgpu-core's futures, which are all ready when made.
pub(crate) fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

pub(crate) fn buffer(real: &DispatchBuffer) -> Buffer {
    let unread = BufferDescriptor { label: None, size: 0, usage: BufferUsages::empty(), mapped_at_creation: false };
    Device::from_custom(Courier::of(real)).create_buffer(&unread)
}

pub(crate) fn texture(real: &DispatchTexture, descriptor: &TextureDescriptor<'_>) -> Texture {
    Device::from_custom(Courier::of(real)).create_texture(descriptor)
}

pub(crate) fn query_set(real: &DispatchQuerySet) -> QuerySet {
    let unread = QuerySetDescriptor { label: None, ty: QueryType::Timestamp, count: 0 };
    Device::from_custom(Courier::of(real)).create_query_set(&unread)
}

pub(crate) fn shader_module(real: &DispatchShaderModule) -> ShaderModule {
    let unread = ShaderModuleDescriptor { label: None, source: ShaderSource::Wgsl("".into()) };
    Device::from_custom(Courier::of(real)).create_shader_module(unread)
}

pub(crate) fn bind_group_layout(real: &DispatchBindGroupLayout) -> BindGroupLayout {
    let unread = BindGroupLayoutDescriptor { label: None, entries: &[] };
    Device::from_custom(Courier::of(real)).create_bind_group_layout(&unread)
}

pub(crate) fn core_device(real: &(DispatchDevice, DispatchQueue)) -> Option<Arc<wgc::device::Device>> {
    let adapter = Adapter::from_custom(Courier::of(real));
    at_once(adapter.request_device(&DeviceDescriptor::default()))?.ok()?.0.as_core()
}

#[allow(unsafe_code)]
pub(crate) fn surface(real: &DispatchSurface) -> Result<Surface<'static>, CreateSurfaceError> {
    let unread = SurfaceTargetUnsafe::RawHandle {
        raw_display_handle: None,
        raw_window_handle: rwh::WebWindowHandle::new(1).into(),
    };
    // SAFETY: the courier never looks at the target, and `real` already has a valid one.
    unsafe { Instance::from_custom(Courier::of(real)).create_surface_unsafe(unread) }
}

#[derive(Debug)]
struct Courier(Box<dyn Any + Send + Sync>);

impl Courier {
    fn of<T: Clone + Send + Sync + 'static>(parcel: &T) -> Self {
        Self(Box::new(parcel.clone()))
    }

    fn deliver<T: Clone + 'static>(&self) -> T {
        self.0.downcast_ref::<T>().expect("each function above asks for the type that it gave").clone()
    }
}

macro_rules! never_called {
    ($(fn $name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name(&self $(, _: $type)*) $(-> $result)? {
            unreachable!("a courier does not leave its module")
        }
    )*};
    ($(unsafe fn $name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {$(
        unsafe fn $name(&self $(, _: $type)*) $(-> $result)? {
            unreachable!("a courier does not leave its module")
        }
    )*};
}

#[allow(unsafe_code)]
impl InstanceInterface for Courier {
    fn new(_: InstanceDescriptor) -> Self {
        Self::of(&())
    }

    unsafe fn create_surface(&self, _: SurfaceTargetUnsafe) -> Result<DispatchSurface, CreateSurfaceError> {
        Ok(self.deliver())
    }

    never_called! {
        fn request_adapter(&RequestAdapterOptions<'_, '_>) -> Pin<Box<dyn RequestAdapterFuture>>;
        fn poll_all_devices(bool) -> bool;
        fn wgsl_language_features() -> WgslLanguageFeatures;
        fn enumerate_adapters(Backends) -> Pin<Box<dyn EnumerateAdapterFuture>>;
    }
}

impl AdapterInterface for Courier {
    fn request_device(&self, _: &DeviceDescriptor<'_>) -> Pin<Box<dyn RequestDeviceFuture>> {
        Box::pin(ready(Ok(self.deliver())))
    }

    never_called! {
        fn is_surface_supported(&DispatchSurface) -> bool;
        fn features() -> Features;
        fn limits() -> Limits;
        fn downlevel_capabilities() -> DownlevelCapabilities;
        fn get_info() -> AdapterInfo;
        fn get_texture_format_features(TextureFormat) -> TextureFormatFeatures;
        fn get_presentation_timestamp() -> PresentationTimestamp;
        fn cooperative_matrix_properties() -> Vec<wgt::CooperativeMatrixProperties>;
        fn ray_tracing_invocation_reorder_mode() -> wgt::RayTracingInvocationReorderMode;
    }
}

#[allow(unsafe_code)]
impl DeviceInterface for Courier {
    fn create_buffer(&self, _: &BufferDescriptor<'_>) -> DispatchBuffer {
        self.deliver()
    }

    fn create_texture(&self, _: &TextureDescriptor<'_>) -> DispatchTexture {
        self.deliver()
    }

    fn create_query_set(&self, _: &QuerySetDescriptor<'_>) -> DispatchQuerySet {
        self.deliver()
    }

    fn create_shader_module(&self, _: ShaderModuleDescriptor<'_>, _: ShaderRuntimeChecks) -> DispatchShaderModule {
        self.deliver()
    }

    fn create_bind_group_layout(&self, _: &BindGroupLayoutDescriptor<'_>) -> DispatchBindGroupLayout {
        self.deliver()
    }

    never_called! {
        fn features() -> Features;
        fn limits() -> Limits;
        fn is_surface_supported(&DispatchSurface) -> bool;
        fn adapter_info() -> AdapterInfo;
        fn queue() -> DispatchQueue;
        fn create_bind_group(&BindGroupDescriptor<'_>) -> DispatchBindGroup;
        fn create_pipeline_layout(&PipelineLayoutDescriptor<'_>) -> DispatchPipelineLayout;
        fn create_render_pipeline(&RenderPipelineDescriptor<'_>) -> DispatchRenderPipeline;
        fn create_mesh_pipeline(&MeshPipelineDescriptor<'_>) -> DispatchRenderPipeline;
        fn create_compute_pipeline(&ComputePipelineDescriptor<'_>) -> DispatchComputePipeline;
        fn create_ray_tracing_pipeline(&RayTracingPipelineDescriptor<'_>) -> DispatchRayTracingPipeline;
        fn create_external_texture(&ExternalTextureDescriptor<'_>, &[&TextureView]) -> DispatchExternalTexture;
        fn create_blas(&CreateBlasDescriptor<'_>, BlasGeometrySizeDescriptors) -> (Option<u64>, DispatchBlas);
        fn create_tlas(&CreateTlasDescriptor<'_>) -> DispatchTlas;
        fn create_sampler(&SamplerDescriptor<'_>) -> DispatchSampler;
        fn create_command_encoder(&CommandEncoderDescriptor<'_>) -> DispatchCommandEncoder;
        fn create_render_bundle_encoder(&RenderBundleEncoderDescriptor<'_>) -> DispatchRenderBundleEncoder;
        fn set_device_lost_callback(BoxDeviceLostCallback);
        fn on_uncaptured_error(Arc<dyn UncapturedErrorHandler>);
        fn push_error_scope(ErrorFilter) -> u32;
        fn pop_error_scope(u32) -> Pin<Box<dyn PopErrorScopeFuture>>;
        fn poll(wgt::PollType<u64>) -> Result<PollStatus, PollError>;
        fn get_internal_counters() -> InternalCounters;
        fn generate_allocator_report() -> Option<AllocatorReport>;
        fn destroy();
    }

    never_called! {
        unsafe fn create_shader_module_passthrough(&ShaderModuleDescriptorPassthrough<'_>) -> DispatchShaderModule;
        unsafe fn create_pipeline_cache(&PipelineCacheDescriptor<'_>) -> DispatchPipelineCache;
        unsafe fn start_graphics_debugger_capture();
        unsafe fn stop_graphics_debugger_capture();
    }
}
