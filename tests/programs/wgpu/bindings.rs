//! Programs whose arguments, sizes and transfers the tests know.

use wgpu::*;

use crate::gpu::{Gpu, bytes, pipeline_descriptor};

const EVERY_KIND: &str = "
    struct Settings { shift: i32, gain: f32, corner: vec2<u32> }
    override side: u32 = 1;
    var<immediate> settings: Settings;
    @group(0) @binding(0) var<uniform> first: vec4<u32>;
    @group(0) @binding(1) var<storage, read_write> sums: array<u32>;
    @group(0) @binding(2) var<uniform> second: vec4<u32>;
    @group(0) @binding(3) var<uniform> unused: vec4<u32>;
    @group(1) @binding(0) var picture: texture_2d<f32>;
    @group(1) @binding(1) var nearest: sampler;

    @compute @workgroup_size(side * 2, side)
    fn gather(@builtin(global_invocation_id) id: vec3<u32>) {
        if all(id == vec3(0)) {
            let red = textureSampleLevel(picture, nearest, vec2(0.5), 0).r;
            sums[0] = first.x + second.x + u32(red * settings.gain) + u32(-settings.shift) + settings.corner.y;
        }
    }";

pub fn every_kind() {
    let gpu = Gpu::new(Features::IMMEDIATES);
    let entry = |binding, ty| BindGroupLayoutEntry { binding, visibility: ShaderStages::COMPUTE, ty, count: None };
    let buffer = |ty, has_dynamic_offset| BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None };
    let layout =
        |entries: &[_]| gpu.device.create_bind_group_layout(&BindGroupLayoutDescriptor { label: None, entries });
    // Out of order, since dynamic offsets go by binding number.
    let buffers_layout = layout(&[
        entry(2, buffer(BufferBindingType::Uniform, true)),
        entry(0, buffer(BufferBindingType::Uniform, true)),
        entry(1, buffer(BufferBindingType::Storage { read_only: false }, false)),
        entry(3, buffer(BufferBindingType::Uniform, false)),
    ]);
    let sample_type = TextureSampleType::Float { filterable: true };
    let picture_layout = layout(&[
        entry(0, BindingType::Texture { sample_type, view_dimension: TextureViewDimension::D2, multisampled: false }),
        entry(1, BindingType::Sampler(SamplerBindingType::Filtering)),
    ]);
    let pipeline = gpu.device.create_compute_pipeline(&ComputePipelineDescriptor {
        label: Some("gathering"),
        layout: Some(&gpu.device.create_pipeline_layout(&PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&buffers_layout), Some(&picture_layout)],
            immediate_size: 16,
        })),
        compilation_options: PipelineCompilationOptions { constants: &[("side", 3.0)], ..Default::default() },
        ..pipeline_descriptor(&gpu.shader(EVERY_KIND))
    });

    let table = gpu.filled("table", &Vec::from_iter(0..512), BufferUsages::UNIFORM);
    let sums = gpu.buffer("sums", 1024, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let picture = gpu.texture("picture", TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_DST);
    let rows = TexelCopyBufferLayout { bytes_per_row: Some(32), ..Default::default() };
    gpu.queue.write_texture(picture.as_image_copy(), &[255; 128], rows, picture.size());
    let range =
        |buffer, offset, size| BindingResource::Buffer(BufferBinding { buffer, offset, size: BufferSize::new(size) });
    let buffers = gpu.bind(
        &buffers_layout,
        &[range(&table, 256, 16), range(&sums, 768, 0), range(&table, 0, 32), range(&table, 0, 16)],
    );
    let (view, sampler) = (picture.create_view(&Default::default()), gpu.device.create_sampler(&Default::default()));
    let pictures =
        gpu.bind(&picture_layout, &[BindingResource::TextureView(&view), BindingResource::Sampler(&sampler)]);

    let encode = |label| {
        gpu.encode_pass(label, |pass| {
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &buffers, &[512, 1024]);
            pass.set_bind_group(1, &pictures, &[]);
            pass.set_immediates(8, &bytes(&[5, 6]));
            pass.set_immediates(0, &bytes(&[(-7_i32).cast_unsigned(), 2.5_f32.to_bits()]));
            pass.dispatch_workgroups(4, 5, 2);
        })
    };
    drop(encode("never submitted"));
    let work = encode("submitted");
    // The command buffer is now all that keeps the table alive.
    drop((buffers, table));
    gpu.queue.submit([work]);
    assert_eq!(gpu.read(&sums)[768 / 4], (256 + 512) / 4 + 1024 / 4 + 2 + 7 + 6);
}

/// The counts change between the dispatches of one pass, and `tally` relies on state that was set
/// before them.
pub fn indirect() {
    let gpu = Gpu::new(Features::IMMEDIATES);
    let grow = gpu.pipeline(
        "@group(0) @binding(0) var<storage, read_write> counts: array<u32>;
        @compute @workgroup_size(1) fn grow() { counts[67] += 1; }",
    );
    let tally = gpu.pipeline(
        "var<immediate> weight: u32;
        @group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
        @group(1) @binding(0) var<uniform> factor: u32;
        @compute @workgroup_size(4, 2) fn tally() { atomicAdd(&total, weight * factor); }",
    );
    let changing = [vec![0; 67], vec![0, 3, 2]].concat();
    let changing = gpu.filled("changing", &changing, BufferUsages::INDIRECT | BufferUsages::STORAGE);
    let fixed = gpu.filled("fixed", &[0, 7, 1, 5], BufferUsages::INDIRECT);
    assert_eq!(fixed.usage(), BufferUsages::INDIRECT);
    let total = gpu.buffer("total", 4, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let factor = gpu.filled("factor", &[10], BufferUsages::UNIFORM);
    let whole = |pipeline: &ComputePipeline, group, buffer: &Buffer| {
        gpu.bind(&pipeline.get_bind_group_layout(group), &[buffer.as_entire_binding()])
    };

    gpu.queue.submit([gpu.encode_pass("waves", |pass| {
        for _ in 0..100 {
            pass.set_pipeline(&grow);
            pass.set_bind_group(0, &whole(&grow, 0, &changing), &[]);
            pass.dispatch_workgroups(1, 1, 1);
            pass.set_pipeline(&tally);
            pass.set_bind_group(0, &whole(&tally, 0, &total), &[]);
            pass.set_bind_group(1, &whole(&tally, 1, &factor), &[]);
            pass.set_immediates(0, &bytes(&[3]));
            pass.dispatch_workgroups_indirect(&changing, 67 * 4);
        }
        pass.dispatch_workgroups_indirect(&fixed, 4);
    })]);
    assert_eq!(gpu.read(&total), [((1..=100).sum::<u32>() * 3 * 2 + 7 * 5) * 8 * 3 * 10]);
}

pub fn transfers() {
    let gpu = Gpu::new(Features::CLEAR_TEXTURE);
    let both_ways = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    let (from, to) = (gpu.buffer("from", 1024, both_ways), gpu.buffer("to", 2048, both_ways));
    let image = gpu.texture("image", TextureUsages::COPY_SRC | TextureUsages::COPY_DST);
    let other = gpu.texture("other image", TextureUsages::COPY_SRC | TextureUsages::COPY_DST);
    let rows = |buffer, offset| TexelCopyBufferInfo {
        buffer,
        layout: TexelCopyBufferLayout { offset, bytes_per_row: Some(256), rows_per_image: None },
    };

    gpu.queue.write_buffer(&from, 16, &bytes(&[1, 2, 3]));
    gpu.queue.write_buffer_with(&from, 28, BufferSize::new(4).unwrap()).unwrap().copy_from_slice(&bytes(&[4]));
    gpu.queue.submit([gpu.encode(|encoder| {
        encoder.copy_buffer_to_buffer(&from, 16, &to, 32, 16);
        encoder.clear_buffer(&to, 36, Some(4));
        encoder.copy_buffer_to_texture(rows(&from, 0), image.as_image_copy(), image.size());
        encoder.copy_texture_to_texture(image.as_image_copy(), other.as_image_copy(), image.size());
        encoder.copy_texture_to_buffer(other.as_image_copy(), rows(&to, 1024), image.size());
        encoder.clear_texture(&image, &Default::default());
    })]);
    let words = gpu.read(&to);
    assert_eq!((&words[8..12], &words[260..264]), (&[1, 0, 3, 4][..], &[1, 2, 3, 4][..]));

    from.destroy();
    std::mem::forget((from, to));
}

/// The driver gets SPIR-V that neither wgpu nor the tracer reads.
#[allow(unsafe_code)]
pub fn passthrough() {
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    let source = "@group(0) @binding(0) var<storage, read_write> answer: u32;
        @compute @workgroup_size(1) fn opaque() { answer = 42; }";
    let module = naga::front::wgsl::parse_str(source).unwrap();
    let analysis = Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module).unwrap();
    let options = naga::back::spv::Options { fake_missing_bindings: true, ..Default::default() };
    let spirv = naga::back::spv::write_vec(&module, &analysis, &options, None).unwrap();

    let gpu = Gpu::new(Features::PASSTHROUGH_SHADERS);
    let entry_points = vec![PassthroughShaderEntryPoint { name: "opaque".into(), workgroup_size: (0, 0, 0) }].into();
    let descriptor =
        ShaderModuleDescriptorPassthrough { spirv: Some(spirv.into()), entry_points, ..Default::default() };
    // SAFETY: naga made the SPIR-V from a valid shader, whose one binding the layout matches.
    let module = unsafe { gpu.device.create_shader_module_passthrough(descriptor) };
    let ty = BufferBindingType::Storage { read_only: false };
    let ty = BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    let entries = &[BindGroupLayoutEntry { binding: 0, visibility: ShaderStages::COMPUTE, ty, count: None }];
    let group_layout = gpu.device.create_bind_group_layout(&BindGroupLayoutDescriptor { label: None, entries });
    let bind_group_layouts = &[Some(&group_layout)];
    let layout =
        gpu.device.create_pipeline_layout(&PipelineLayoutDescriptor { bind_group_layouts, ..Default::default() });
    let descriptor = ComputePipelineDescriptor { layout: Some(&layout), ..pipeline_descriptor(&module) };
    let pipeline = gpu.device.create_compute_pipeline(&descriptor);

    let answer = gpu.buffer("answer", 4, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    gpu.queue.submit([gpu.encode_pass("unread", |pass| {
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &gpu.bind(&group_layout, &[answer.as_entire_binding()]), &[]);
        pass.dispatch_workgroups(1, 1, 1);
    })]);
    assert_eq!(gpu.read(&answer), [42]);
}
