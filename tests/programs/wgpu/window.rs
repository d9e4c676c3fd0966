//! Draws in an X11 window, with a colour that a kernel made, and asks the X server what it shows.

use wgpu::*;

use crate::gpu::{Gpu, adapter, instance};

const SIDE: u32 = 64;

const DRAWING: &str = "
    @group(0) @binding(0) var<uniform> colour: vec4<f32>;
    @vertex fn place(@location(0) at: vec2<f32>) -> @builtin(position) vec4<f32> { return vec4(at, 0, 1); }
    @fragment fn shade() -> @location(0) vec4<f32> { return colour; }";

pub fn draw() {
    let window = xlib::Window::open(SIDE);
    let instance = instance();
    let surface = window.surface(&instance);
    let for_this_window = RequestAdapterOptions { compatible_surface: Some(&surface), ..Default::default() };
    pollster::block_on(instance.request_adapter(&for_this_window)).expect("no adapter can draw in the window");
    let adapter = adapter(&instance, Some(&surface));
    assert!(adapter.is_surface_supported(&surface));
    let gpu = Gpu::on(&adapter, Features::empty());
    let configuration = surface.get_default_config(&adapter, SIDE, SIDE).unwrap();
    surface.configure(&gpu.device, &configuration);

    let colour = gpu.buffer("colour", 16, BufferUsages::STORAGE | BufferUsages::UNIFORM);
    let paint = gpu.pipeline(
        "@group(0) @binding(0) var<storage, read_write> colour: vec4<f32>;
        @compute @workgroup_size(1) fn mix_green() { colour = vec4(0, 1, 0, 1); }",
    );
    gpu.queue.submit([gpu.encode_pass("mixing", |pass| {
        pass.set_pipeline(&paint);
        pass.set_bind_group(0, &gpu.bind(&paint.get_bind_group_layout(0), &[colour.as_entire_binding()]), &[]);
        pass.dispatch_workgroups(1, 1, 1);
    })]);

    // The top left corner is drawn directly, and the bottom right one by a bundle.
    let corners = [-1.0, 1.0, -1.0, 0.0, 0.0, 1.0, 1.0, -1.0, 1.0, 0.0, 0.0, -1.0].map(f32::to_bits);
    let corners = gpu.filled("corners", &corners, BufferUsages::VERTEX);
    let indices = gpu.filled("indices", &[3, 4, 5], BufferUsages::INDEX);
    let first_three = gpu.filled("draw", &[3, 1, 0, 0], BufferUsages::INDIRECT);
    let pipeline = render_pipeline(&gpu, configuration.format);
    let group = gpu.bind(&pipeline.get_bind_group_layout(0), &[colour.as_entire_binding()]);
    let mut bundle = gpu.device.create_render_bundle_encoder(&RenderBundleEncoderDescriptor {
        color_formats: &[Some(configuration.format)],
        sample_count: 1,
        ..Default::default()
    });
    bundle.set_pipeline(&pipeline);
    bundle.set_bind_group(0, &group, &[]);
    bundle.set_vertex_buffer(0, corners.slice(..));
    bundle.set_index_buffer(indices.slice(..), IndexFormat::Uint32);
    bundle.draw_indexed(0..3, 0, 0..1);
    let bundle = bundle.finish(&Default::default());

    let CurrentSurfaceTexture::Success(frame) = surface.get_current_texture() else { panic!("no frame") };
    gpu.queue.submit([gpu.encode(|encoder| {
        let view = &frame.texture.create_view(&Default::default());
        let ops = Operations { load: LoadOp::Clear(Color::BLUE), store: StoreOp::Store };
        let color_attachments =
            &[Some(RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops })];
        let mut pass = encoder.begin_render_pass(&RenderPassDescriptor { color_attachments, ..Default::default() });
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.set_vertex_buffer(0, corners.slice(..));
        pass.draw_indirect(&first_three, 0);
        pass.execute_bundles([&bundle]);
    })]);
    gpu.queue.present(frame);
    gpu.wait();

    // The driver may hand the frame to the server a little after it has ended.
    for _ in (0..3000).take_while(|_| window.pixel(SIDE / 2, SIDE / 2) == 0) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let [top_left, middle, bottom_right] = [4, SIDE / 2, SIDE - 4].map(|at| window.pixel(at, at));
    println!("{top_left:06x} {middle:06x} {bottom_right:06x}");
}

fn render_pipeline(gpu: &Gpu, format: TextureFormat) -> RenderPipeline {
    let module = &gpu.shader(DRAWING);
    let attributes = &vertex_attr_array![0 => Float32x2];
    let buffers = &[Some(VertexBufferLayout { array_stride: 8, step_mode: VertexStepMode::Vertex, attributes })];
    let targets = &[Some(format.into())];
    gpu.device.create_render_pipeline(&RenderPipelineDescriptor {
        label: None,
        layout: None,
        vertex: VertexState { module, entry_point: None, compilation_options: Default::default(), buffers },
        fragment: Some(FragmentState { module, entry_point: None, compilation_options: Default::default(), targets }),
        primitive: Default::default(),
        depth_stencil: None,
        multisample: Default::default(),
        multiview_mask: None,
        cache: None,
    })
}

#[allow(unsafe_code)]
mod xlib {
    use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
    use std::ptr::{self, NonNull};

    use libloading::Library;
    use wgpu::rwh::{XlibDisplayHandle, XlibWindowHandle};

    type Display = NonNull<c_void>;
    type Image = NonNull<c_void>;
    const Z_PIXMAP: c_int = 2;

    /// It stays open, and Xlib loaded, until the process ends.
    pub struct Window {
        xlib: &'static Library,
        display: Display,
        id: c_ulong,
    }

    macro_rules! call {
        ($xlib:expr, $name:ident($($value:expr => $type:ty),*) -> $result:ty) => {{
            let function = $xlib.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name).as_bytes());
            function.unwrap()($($value),*)
        }};
    }

    impl Window {
        /// A black square.
        pub fn open(side: u32) -> Self {
            // SAFETY: the signatures are those of Xlib.h, and the display is checked before its use.
            unsafe {
                let xlib = Box::leak(Box::new(Library::new("libX11.so.6").expect("install libx11-6")));
                let display = call!(xlib, XOpenDisplay(ptr::null() => *const c_char) -> Option<Display>).unwrap();
                let root = call!(xlib, XDefaultRootWindow(display => Display) -> c_ulong);
                let id = call!(xlib, XCreateSimpleWindow(
                    display => Display, root => c_ulong, 0 => c_int, 0 => c_int, side => c_uint, side => c_uint,
                    0 => c_uint, 0 => c_ulong, 0 => c_ulong
                ) -> c_ulong);
                call!(xlib, XMapWindow(display => Display, id => c_ulong) -> c_int);
                call!(xlib, XSync(display => Display, 0 => c_int) -> c_int);
                Self { xlib, display, id }
            }
        }

        pub fn surface(&self, instance: &wgpu::Instance) -> wgpu::Surface<'static> {
            let target = wgpu::SurfaceTargetUnsafe::RawHandle {
                raw_display_handle: Some(XlibDisplayHandle::new(Some(self.display), 0).into()),
                raw_window_handle: XlibWindowHandle::new(self.id).into(),
            };
            // SAFETY: neither the display nor the window is ever closed.
            unsafe { instance.create_surface_unsafe(target) }.unwrap()
        }

        /// As `0xRRGGBB`.
        pub fn pixel(&self, x: u32, y: u32) -> c_ulong {
            // SAFETY: the signatures are those of Xlib.h, and the image is checked before its use.
            unsafe {
                let image = call!(self.xlib, XGetImage(
                    self.display => Display, self.id => c_ulong, x.cast_signed() => c_int, y.cast_signed() => c_int,
                    1 => c_uint, 1 => c_uint, 0xff_ffff => c_ulong, Z_PIXMAP => c_int
                ) -> Option<Image>);
                call!(self.xlib, XGetPixel(image.unwrap() => Image, 0 => c_int, 0 => c_int) -> c_ulong)
            }
        }
    }
}
