//! Saves an indirect dispatch's group counts from inside its pass.
//!
//! Earlier and later dispatches of the pass may write them, and a pass allows no copy. So a
//! dispatch of three invocations makes the copy, just before the program's.

use wgpu::custom::{DispatchComputePass, DispatchComputePipeline};
use wgpu::{
    BindGroupDescriptor, BindGroupEntry, BindGroupLayout, BindingResource, Buffer, BufferBinding, BufferSize,
    ComputePipelineDescriptor, ShaderRuntimeChecks,
};

use super::{GROUP_COUNT_BYTES, Tracer};
use crate::handles;

const LABEL: Option<&str> = Some("launchtrace");

pub(crate) struct CountReader {
    pipeline: DispatchComputePipeline,
    layout: BindGroupLayout,
    offset_alignment: u64,
}

impl CountReader {
    /// `None` if the limits that the program chose do not allow it.
    pub(super) fn new(tracer: &Tracer) -> Option<Self> {
        let device = &tracer.real;
        tracer.quietly(|| {
            let module =
                device.create_shader_module(wgpu::include_wgsl!("count_reader.wgsl"), ShaderRuntimeChecks::checked());
            let pipeline = device.create_compute_pipeline(&ComputePipelineDescriptor {
                label: LABEL,
                layout: None,
                module: &handles::shader_module(&module),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let layout = handles::bind_group_layout(&pipeline.get_bind_group_layout(0));
            Self { pipeline, layout, offset_alignment: device.limits().min_storage_buffer_offset_alignment.into() }
        })
    }

    /// Encodes the copy, which replaces the pass's pipeline and first bind group. If it gives
    /// `None`, it has left the pass alone.
    pub(crate) fn encode(
        &self,
        tracer: &Tracer,
        pass: &mut DispatchComputePass,
        from: (&Buffer, u64),
        to: (&Buffer, u64),
    ) -> Option<()> {
        let entries = [self.ending_with_counts(0, from), self.ending_with_counts(1, to)];
        let descriptor = BindGroupDescriptor { label: LABEL, layout: &self.layout, entries: &entries };
        let group = tracer.quietly(|| tracer.real.create_bind_group(&descriptor))?;
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, Some(&group), &[]);
        pass.dispatch_workgroups(1, 1, 1);
        Some(())
    }

    fn ending_with_counts<'a>(&self, binding: u32, (buffer, counts_offset): (&'a Buffer, u64)) -> BindGroupEntry<'a> {
        let lead = counts_offset.checked_rem(self.offset_alignment).unwrap_or(0);
        let range =
            BufferBinding { buffer, offset: counts_offset - lead, size: BufferSize::new(lead + GROUP_COUNT_BYTES) };
        BindGroupEntry { binding, resource: BindingResource::Buffer(range) }
    }
}
