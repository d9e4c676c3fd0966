//! Buffers and textures.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use launchtrace_recorder::{AllocationKind, CommandKind};
use wgpu::custom::*;
use wgpu::{
    BufferDescriptor, BufferUsages, Extent3d, MapMode, MapRangeError, TexelCopyBufferInfo, TexelCopyTextureInfo,
    TextureAspect, TextureDescriptor, TextureDimension, TextureFormat, TextureUsages, TextureViewDescriptor,
    TextureViewDimension,
};

use super::{debug_as_real, forward};
use crate::handles;
use crate::trace::{Allocation, Spot, Tracer, Transfer};

pub(super) struct Buffer {
    pub(super) real: DispatchBuffer,
    pub(super) handle: wgpu::Buffer,
    pub(super) allocation: Arc<Allocation>,
    usage: BufferUsages,
    /// Set if the real buffer has `COPY_SRC` only so that indirect group counts can be read.
    uncopyable: Option<Box<Uncopyable>>,
    tracer: Arc<Tracer>,
}

/// Stands in for a buffer in the program's copies from it, so that wgpu still refuses them.
struct Uncopyable {
    label: Option<String>,
    twin: OnceLock<(DispatchBuffer, wgpu::Buffer)>,
}

pub(super) struct Texture {
    real: DispatchTexture,
    handle: wgpu::Texture,
    pub(super) allocation: Arc<Allocation>,
}

debug_as_real!(Buffer, Texture);

impl Buffer {
    pub(super) fn create(tracer: &Arc<Tracer>, asked: &BufferDescriptor<'_>) -> DispatchBuffer {
        let readable = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        let adds_copy = asked.usage.contains(BufferUsages::INDIRECT) && !asked.usage.intersects(readable);
        let usage = if adds_copy { asked.usage | BufferUsages::COPY_SRC } else { asked.usage };
        let Some(real) = tracer.quietly(|| tracer.real.create_buffer(&BufferDescriptor { usage, ..*asked })) else {
            return tracer.real.create_buffer(asked);
        };
        let label = asked.label;
        DispatchBuffer::custom(Self {
            handle: handles::buffer(&real),
            real,
            allocation: Allocation::new(AllocationKind::Buffer, Some(asked.size), tracer.device, label),
            usage: asked.usage,
            uncopyable: adds_copy.then(|| Box::new(Uncopyable { label: label.map(Into::into), twin: OnceLock::new() })),
            tracer: tracer.clone(),
        })
    }

    fn as_copy_source(&self) -> (&DispatchBuffer, &wgpu::Buffer) {
        let Some(uncopyable) = &self.uncopyable else { return (&self.real, &self.handle) };
        let (real, handle) = uncopyable.twin.get_or_init(|| {
            let (label, size) = (uncopyable.label.as_deref(), self.real.size());
            let descriptor = BufferDescriptor { label, size, usage: self.usage, mapped_at_creation: false };
            let real = self.tracer.real.create_buffer(&descriptor);
            (real.clone(), handles::buffer(&real))
        });
        (real, handle)
    }
}

impl BufferInterface for Buffer {
    fn map_async(&self, mode: MapMode, range: Range<u64>, callback: BufferMapCallback) {
        let mapped = self.allocation.at(Some(range.start));
        let (source, destination) = if mode == MapMode::Read { (mapped, None) } else { (None, mapped) };
        let bytes = range.end.checked_sub(range.start);
        let map = Transfer { kind: CommandKind::Map, name: "map_async", bytes, source, destination };
        let map = self.tracer.begin_call(&map);

        let polling = self.tracer.polling.clone();
        let pause = polling.pause();
        let finish = move |result: Result<_, _>| {
            if result.is_ok() {
                map.succeed()
            } else {
                map.fail("map failed")
            }
            drop(pause);
            polling.run_for_program(move || callback(result));
        };
        self.real.map_async(mode, range, Box::new(finish));
    }

    fn unmap(&self) {
        let destination = self.allocation.at(None);
        let unmap = Transfer { kind: CommandKind::Unmap, name: "unmap", bytes: None, source: None, destination };
        let unmap = self.tracer.begin_call(&unmap);
        self.real.unmap();
        unmap.succeed();
    }

    fn destroy(&self) {
        self.allocation.release();
        self.real.destroy();
    }

    fn usage(&self) -> BufferUsages {
        self.usage
    }

    forward! {
        fn get_mapped_range(&self, range: Range<u64>) -> Result<DispatchBufferMappedRange, MapRangeError>;
        fn size(&self) -> u64;
    }
}

impl Texture {
    pub(super) fn create(tracer: &Tracer, asked: &TextureDescriptor<'_>) -> DispatchTexture {
        let Some(real) = tracer.quietly(|| tracer.real.create_texture(asked)) else {
            return tracer.real.create_texture(asked);
        };
        let level_bytes = |level| texel_bytes(asked.format, TextureAspect::All, asked.mip_level_size(level)?);
        let bytes = (0..asked.mip_level_count).map(level_bytes).sum::<Option<u64>>();
        let size = bytes.map(|bytes| bytes * u64::from(asked.sample_count));
        let allocation = Allocation::new(AllocationKind::Image, size, tracer.device, asked.label);
        DispatchTexture::custom(Self { handle: handles::texture(&real, asked), real, allocation })
    }
}

impl TextureInterface for Texture {
    fn destroy(&self) {
        self.allocation.release();
        self.real.destroy();
    }

    #[allow(unsafe_code)]
    unsafe fn mark_externally_initialized(&self) {
        // SAFETY: the caller vouches for the contents, as it would to wgpu.
        unsafe { self.real.mark_externally_initialized() }
    }

    forward! {
        fn create_view(&self, descriptor: &TextureViewDescriptor<'_>) -> DispatchTextureView;
        fn size(&self) -> Extent3d;
        fn mip_level_count(&self) -> u32;
        fn sample_count(&self) -> u32;
        fn dimension(&self) -> TextureDimension;
        fn format(&self) -> TextureFormat;
        fn usage(&self) -> TextureUsages;
        fn texture_binding_view_dimension(&self) -> Option<TextureViewDimension>;
    }
}

/// The bytes of `extent` without padding. `None` where the format leaves them to the driver.
pub(super) fn texel_bytes(format: TextureFormat, aspect: TextureAspect, extent: Extent3d) -> Option<u64> {
    let (block_width, block_height) = format.block_dimensions();
    let blocks =
        [extent.width.div_ceil(block_width), extent.height.div_ceil(block_height), extent.depth_or_array_layers];
    blocks
        .into_iter()
        .try_fold(u64::from(format.block_copy_size(Some(aspect))?), |bytes, n| bytes.checked_mul(n.into()))
}

// Refused buffers and a surface's textures are not wrapped, so each of these takes either kind.

pub(super) fn real_buffer(buffer: &DispatchBuffer) -> &DispatchBuffer {
    buffer.as_custom::<Buffer>().map_or(buffer, |buffer| &buffer.real)
}

pub(super) fn real_copy_source(buffer: &DispatchBuffer) -> &DispatchBuffer {
    buffer.as_custom::<Buffer>().map_or(buffer, |buffer| buffer.as_copy_source().0)
}

pub(super) fn real_handle(buffer: &wgpu::Buffer) -> &wgpu::Buffer {
    buffer.as_custom::<Buffer>().map_or(buffer, |buffer| &buffer.handle)
}

pub(super) fn real_texel_source(source: TexelCopyBufferInfo<'_>) -> TexelCopyBufferInfo<'_> {
    let buffer = source.buffer.as_custom::<Buffer>().map_or(source.buffer, |buffer| buffer.as_copy_source().1);
    TexelCopyBufferInfo { buffer, ..source }
}

pub(super) fn real_texture(texture: &DispatchTexture) -> &DispatchTexture {
    texture.as_custom::<Texture>().map_or(texture, |texture| &texture.real)
}

pub(super) fn real_texels(texels: TexelCopyTextureInfo<'_>) -> TexelCopyTextureInfo<'_> {
    let texture = texels.texture.as_custom::<Texture>().map_or(texels.texture, |texture| &texture.handle);
    TexelCopyTextureInfo { texture, ..texels }
}

pub(super) fn buffer_spot(buffer: Option<&Buffer>, offset: u64) -> Option<Spot> {
    buffer?.allocation.at(Some(offset))
}

/// A texture's layout is the driver's, so a place in it has no offset.
pub(super) fn texture_spot(texture: Option<&Texture>) -> Option<Spot> {
    texture?.allocation.at(None)
}
