//! Render passes, render bundles and ray tracing passes. They record nothing, and only unwrap.

use std::ops::Range;

use wgpu::custom::*;
use wgpu::{Color, Features, IndexFormat, RenderBundleDescriptor};

use super::bind_group::real_bind_group;
use super::memory::real_buffer;
use super::{debug_as_real, forward};
use crate::trace::Tracer;

pub(super) struct RenderPass {
    pub(super) real: DispatchRenderPass,
    pub(super) tracer: std::sync::Arc<Tracer>,
}

pub(super) struct RenderBundleEncoder {
    pub(super) real: DispatchRenderBundleEncoder,
}

pub(super) struct RayTracingPass {
    pub(super) real: DispatchRayTracingPass,
}

debug_as_real!(RenderPass, RenderBundleEncoder, RayTracingPass);

/// What all three have in common.
macro_rules! forward_bindings_and_markers {
    () => {
        forward! {
            fn set_bind_group(
                &mut self, index: u32, group: Option<&DispatchBindGroup> => real_bind_group, offsets: &[u32]
            );
            fn set_immediates(&mut self, offset: u32, data: &[u8]);
            fn insert_debug_marker(&mut self, label: &str);
            fn push_debug_group(&mut self, label: &str);
            fn pop_debug_group(&mut self);
        }
    };
}

/// What passes and bundles have in common.
macro_rules! forward_draws {
    () => {
        forward! {
            fn set_pipeline(&mut self, pipeline: &DispatchRenderPipeline);
            fn set_index_buffer(
                &mut self, buffer: &DispatchBuffer => real_buffer, format: IndexFormat, offset: u64, size: Option<u64>
            );
            fn draw(&mut self, vertices: Range<u32>, instances: Range<u32>);
            fn draw_indexed(&mut self, indices: Range<u32>, base_vertex: i32, instances: Range<u32>);
            fn draw_indirect(&mut self, buffer: &DispatchBuffer => real_buffer, offset: u64);
            fn draw_indexed_indirect(&mut self, buffer: &DispatchBuffer => real_buffer, offset: u64);
        }

        fn set_vertex_buffer(&mut self, slot: u32, buffer: Option<&DispatchBuffer>, offset: u64, size: Option<u64>) {
            self.real.set_vertex_buffer(slot, buffer.map(real_buffer), offset, size);
        }
    };
}

impl RenderPassInterface for RenderPass {
    forward_bindings_and_markers!();
    forward_draws!();

    fn write_timestamp(&mut self, set: &DispatchQuerySet, index: u32) {
        self.real.write_timestamp(&self.tracer.program_query_set(set, Features::TIMESTAMP_QUERY_INSIDE_PASSES), index);
    }

    forward! {
        fn set_blend_constant(&mut self, color: Color);
        fn set_scissor_rect(&mut self, x: u32, y: u32, width: u32, height: u32);
        fn set_viewport(&mut self, x: f32, y: f32, width: f32, height: f32, min_depth: f32, max_depth: f32);
        fn set_stencil_reference(&mut self, reference: u32);
        fn draw_mesh_tasks(&mut self, x: u32, y: u32, z: u32);
        fn draw_mesh_tasks_indirect(&mut self, buffer: &DispatchBuffer => real_buffer, offset: u64);
        fn multi_draw_indirect(&mut self, buffer: &DispatchBuffer => real_buffer, offset: u64, count: u32);
        fn multi_draw_indexed_indirect(&mut self, buffer: &DispatchBuffer => real_buffer, offset: u64, count: u32);
        fn multi_draw_mesh_tasks_indirect(&mut self, buffer: &DispatchBuffer => real_buffer, offset: u64, count: u32);
        fn multi_draw_indirect_count(
            &mut self, buffer: &DispatchBuffer => real_buffer, offset: u64,
            counts: &DispatchBuffer => real_buffer, counts_offset: u64, max_count: u32
        );
        fn multi_draw_indexed_indirect_count(
            &mut self, buffer: &DispatchBuffer => real_buffer, offset: u64,
            counts: &DispatchBuffer => real_buffer, counts_offset: u64, max_count: u32
        );
        fn multi_draw_mesh_tasks_indirect_count(
            &mut self, buffer: &DispatchBuffer => real_buffer, offset: u64,
            counts: &DispatchBuffer => real_buffer, counts_offset: u64, max_count: u32
        );
        fn begin_occlusion_query(&mut self, index: u32);
        fn end_occlusion_query(&mut self);
        fn begin_pipeline_statistics_query(&mut self, set: &DispatchQuerySet, index: u32);
        fn end_pipeline_statistics_query(&mut self);
        fn execute_bundles(&mut self, bundles: &mut dyn Iterator<Item = &DispatchRenderBundle>);
    }
}

impl RenderBundleEncoderInterface for RenderBundleEncoder {
    forward_bindings_and_markers!();
    forward_draws!();

    fn finish(self, descriptor: &RenderBundleDescriptor<'_>) -> DispatchRenderBundle {
        match self.real {
            DispatchRenderBundleEncoder::Core(real) => real.finish(descriptor),
            _ => unreachable!("the real instance is always wgpu-core's"),
        }
    }

    fn finish_boxed(self: Box<Self>, descriptor: &RenderBundleDescriptor<'_>) -> DispatchRenderBundle {
        (*self).finish(descriptor)
    }
}

impl RayTracingPassInterface for RayTracingPass {
    forward_bindings_and_markers!();

    forward! {
        fn set_pipeline(&mut self, pipeline: &DispatchRayTracingPipeline);
        fn trace_rays(&mut self, x: u32, y: u32, z: u32);
        fn trace_rays_indirect(&mut self, buffer: &DispatchBuffer => real_buffer, offset: u64);
    }
}

// The interfaces demand these, but it is dropping `real` that ends a pass.

impl Drop for RenderPass {
    fn drop(&mut self) {}
}

impl Drop for RayTracingPass {
    fn drop(&mut self) {}
}
