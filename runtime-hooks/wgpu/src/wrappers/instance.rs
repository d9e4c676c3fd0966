//! The way to a device: instance, adapter and surface.

use std::future::ready;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};

use wgpu::custom::*;
use wgpu::{
    AdapterInfo, Backends, CreateSurfaceError, DeviceDescriptor, DisplayHdrInfo, DownlevelCapabilities, Features,
    InstanceDescriptor, Limits, PresentationTimestamp, RequestAdapterOptions, SurfaceCapabilities,
    SurfaceConfiguration, SurfaceStatus, SurfaceTargetUnsafe, TextureDescriptor, TextureFormat, TextureFormatFeatures,
    WgslLanguageFeatures, wgt,
};

use super::device::Device;
use super::queue::Queue;
use super::{debug_as_real, forward};
use crate::handles;
use crate::trace::{Timing, Tracer, lock};

type Tracers = Arc<Mutex<Vec<Weak<Tracer>>>>;

pub(crate) struct Instance {
    real: DispatchInstance,
    tracers: Tracers,
}

struct Adapter {
    real: DispatchAdapter,
    tracers: Tracers,
}

struct Surface {
    real: DispatchSurface,
    handle: wgpu::Surface<'static>,
}

debug_as_real!(Instance, Adapter, Surface);

impl InstanceInterface for Instance {
    fn new(descriptor: InstanceDescriptor) -> Self {
        Self { real: DispatchInstance::Core(InstanceInterface::new(descriptor)), tracers: Tracers::default() }
    }

    #[allow(unsafe_code)]
    unsafe fn create_surface(&self, target: SurfaceTargetUnsafe) -> Result<DispatchSurface, CreateSurfaceError> {
        // SAFETY: the caller vouches for the target, as it would to wgpu.
        let real = unsafe { self.real.create_surface(target) }?;
        Ok(DispatchSurface::custom(Surface { handle: handles::surface(&real)?, real }))
    }

    fn request_adapter(&self, options: &RequestAdapterOptions<'_, '_>) -> Pin<Box<dyn RequestAdapterFuture>> {
        let compatible_surface = options
            .compatible_surface
            .map(|surface| surface.as_custom::<Surface>().map_or(surface, |surface| &surface.handle));
        let request = self.real.request_adapter(&RequestAdapterOptions { compatible_surface, ..options.clone() });
        let tracers = self.tracers.clone();
        Box::pin(async move { request.await.map(|real| DispatchAdapter::custom(Adapter { real, tracers })) })
    }

    fn enumerate_adapters(&self, backends: Backends) -> Pin<Box<dyn EnumerateAdapterFuture>> {
        let request = self.real.enumerate_adapters(backends);
        let tracers = self.tracers.clone();
        let wrap = move |real| DispatchAdapter::custom(Adapter { real, tracers: tracers.clone() });
        Box::pin(async move { request.await.into_iter().map(wrap).collect() })
    }

    fn poll_all_devices(&self, force_wait: bool) -> bool {
        let tracers: Vec<_> = lock(&self.tracers).iter().filter_map(Weak::upgrade).collect();
        let waits: Vec<_> = tracers.iter().filter(|_| force_wait).map(|tracer| tracer.begin_wait("poll_all")).collect();
        let all_idle = self.real.poll_all_devices(force_wait);
        waits.into_iter().for_each(|wait| wait.succeed());
        tracers.iter().for_each(|tracer| tracer.polling.program_polled());
        all_idle
    }

    forward! {
        fn wgsl_language_features(&self) -> WgslLanguageFeatures;
    }
}

impl Adapter {
    /// Opens a device that has the features that `timing` needs, besides the program's.
    fn open(&self, asked: &DeviceDescriptor<'_>, timing: Timing) -> Option<(DispatchDevice, DispatchQueue)> {
        let required_features = asked.required_features | timing.features();
        let descriptor = DeviceDescriptor { required_features, ..asked.clone() };
        let open = || handles::at_once(self.real.request_device(&descriptor));
        let real = launchtrace_recorder::claiming_devices(open)?.ok()?;
        let tracer = Arc::new(Tracer::new(&real, asked, timing)?);

        let mut tracers = lock(&self.tracers);
        tracers.retain(|tracer| tracer.strong_count() > 0);
        tracers.push(Arc::downgrade(&tracer));
        Some((DispatchDevice::custom(Device::new(tracer.clone())), Queue::wrap(real.1, tracer)))
    }
}

impl AdapterInterface for Adapter {
    fn request_device(&self, asked: &DeviceDescriptor<'_>) -> Pin<Box<dyn RequestDeviceFuture>> {
        let timing = Timing::choose(self.real.features());
        match self.open(asked, timing).or_else(|| self.open(asked, Timing::Unsupported)) {
            Some(opened) => Box::pin(ready(Ok(opened))),
            // The program's own request is at fault, and this gives it wgpu's own error.
            None => self.real.request_device(asked),
        }
    }

    forward! {
        fn is_surface_supported(&self, surface: &DispatchSurface => real_surface) -> bool;
        fn features(&self) -> Features;
        fn limits(&self) -> Limits;
        fn downlevel_capabilities(&self) -> DownlevelCapabilities;
        fn get_info(&self) -> AdapterInfo;
        fn get_texture_format_features(&self, format: TextureFormat) -> TextureFormatFeatures;
        fn get_presentation_timestamp(&self) -> PresentationTimestamp;
        fn cooperative_matrix_properties(&self) -> Vec<wgt::CooperativeMatrixProperties>;
        fn ray_tracing_invocation_reorder_mode(&self) -> wgt::RayTracingInvocationReorderMode;
    }
}

impl SurfaceInterface for Surface {
    fn configure(&self, device: &DispatchDevice, configuration: &SurfaceConfiguration) {
        let Some(device) = device.as_custom::<Device>() else { return self.real.configure(device, configuration) };
        self.real.configure(&device.tracer.real, configuration);
        device.tracer.polling.program_polled();
    }

    forward! {
        fn get_capabilities(&self, adapter: &DispatchAdapter => real_adapter) -> SurfaceCapabilities;
        fn display_hdr_info(&self, adapter: &DispatchAdapter => real_adapter) -> DisplayHdrInfo;
        fn get_current_texture(&self, descriptor: Option<TextureDescriptor<'static>>)
            -> (Option<DispatchTexture>, SurfaceStatus, DispatchSurfaceOutputDetail);
    }
}

fn real_adapter(adapter: &DispatchAdapter) -> &DispatchAdapter {
    adapter.as_custom::<Adapter>().map_or(adapter, |adapter| &adapter.real)
}

pub(super) fn real_surface(surface: &DispatchSurface) -> &DispatchSurface {
    surface.as_custom::<Surface>().map_or(surface, |surface| &surface.real)
}
