//! Bind groups, which become a launch's arguments.

use std::sync::Arc;

use wgpu::custom::*;
use wgpu::{BindGroupDescriptor, BindGroupEntry, BindGroupLayoutEntry, BindingResource, BindingType, BufferBinding};

use super::debug_as_real;
use super::memory::{Buffer, Texture, real_handle};
use crate::trace::{Binding, Resource};

pub(super) struct BindGroup {
    pub(super) real: DispatchBindGroup,
    pub(super) bindings: Arc<[Binding]>,
}

debug_as_real!(BindGroup);

impl BindGroupInterface for BindGroup {}

impl BindGroup {
    /// `dynamic` is what [`dynamic_bindings`] gave for the group's layout.
    pub(super) fn create(device: &DispatchDevice, asked: &BindGroupDescriptor<'_>, dynamic: &[u32]) -> Self {
        let arrays: Vec<Vec<_>> = asked
            .entries
            .iter()
            .filter_map(|entry| match entry.resource {
                BindingResource::BufferArray(array) => Some(array.iter().map(real_binding).collect()),
                _ => None,
            })
            .collect();
        let mut arrays = arrays.iter();
        let entries: Vec<_> = asked
            .entries
            .iter()
            .map(|entry| BindGroupEntry {
                binding: entry.binding,
                resource: match &entry.resource {
                    BindingResource::Buffer(binding) => BindingResource::Buffer(real_binding(binding)),
                    BindingResource::BufferArray(_) => BindingResource::BufferArray(arrays.next().map_or(&[], |a| a)),
                    unwrapped => unwrapped.clone(),
                },
            })
            .collect();

        let describe = |entry: &BindGroupEntry<'_>| Binding {
            number: entry.binding,
            resource: resource(&entry.resource, dynamic.binary_search(&entry.binding).ok()),
        };
        Self {
            real: device.create_bind_group(&BindGroupDescriptor { entries: &entries, ..*asked }),
            bindings: asked.entries.iter().map(describe).collect(),
        }
    }
}

/// The bindings that take a dynamic offset, in the order in which a pass gives the offsets.
pub(super) fn dynamic_bindings(entries: &[BindGroupLayoutEntry]) -> Vec<u32> {
    let is_dynamic =
        |entry: &&BindGroupLayoutEntry| matches!(entry.ty, BindingType::Buffer { has_dynamic_offset: true, .. });
    let mut bindings: Vec<_> = entries.iter().filter(is_dynamic).map(|entry| entry.binding).collect();
    bindings.sort_unstable();
    bindings
}

pub(super) fn real_bind_group(group: Option<&DispatchBindGroup>) -> Option<&DispatchBindGroup> {
    group.map(|group| group.as_custom::<BindGroup>().map_or(group, |group| &group.real))
}

fn real_binding<'a>(binding: &BufferBinding<'a>) -> BufferBinding<'a> {
    BufferBinding { buffer: real_handle(binding.buffer), ..*binding }
}

fn resource(bound: &BindingResource<'_>, dynamic_index: Option<usize>) -> Resource {
    match *bound {
        BindingResource::Buffer(BufferBinding { buffer, offset, size }) => Resource::Buffer {
            allocation: buffer.as_custom::<Buffer>().map(|buffer| buffer.allocation.clone()),
            offset,
            size: size.map(u64::from).or(buffer.size().checked_sub(offset)),
            dynamic_index,
        },
        BindingResource::TextureView(view) => {
            Resource::Texture(view.texture().as_custom::<Texture>().map(|texture| texture.allocation.clone()))
        }
        BindingResource::TextureViewArray(_) | BindingResource::ExternalTexture(_) => Resource::Texture(None),
        BindingResource::Sampler(_) | BindingResource::SamplerArray(_) => Resource::Sampler,
        _ => Resource::Other,
    }
}
