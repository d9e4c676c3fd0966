"""A direct and an indirect dispatch through wgpu-py, which has its own copy of wgpu."""

import numpy as np
import wgpu

SHADER = """
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> squares: array<u32>;

@compute @workgroup_size(16, 2)
fn square(@builtin(global_invocation_id) id: vec3u) {
    let index = id.x * 2 + id.y;
    squares[index] += source[index] * source[index];
}
"""

device = wgpu.gpu.request_adapter_sync().request_device_sync()
source = device.create_buffer_with_data(data=np.arange(512, dtype=np.uint32), usage="STORAGE")
squares = device.create_buffer(size=1024, usage="STORAGE|COPY_SRC")
counts = device.create_buffer_with_data(data=np.array([3, 1, 1], dtype=np.uint32), usage="INDIRECT")
module = device.create_shader_module(code=SHADER)
pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "square"})
entries = [
    {"binding": 0, "resource": {"buffer": source, "offset": 256, "size": 1024}},
    {"binding": 1, "resource": {"buffer": squares}},
]
encoder = device.create_command_encoder()
compute = encoder.begin_compute_pass()
compute.set_pipeline(pipeline)
compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
compute.dispatch_workgroups(8)
compute.dispatch_workgroups_indirect(counts, 0)
compute.end()
device.queue.submit([encoder.finish()])

found = np.frombuffer(device.queue.read_buffer(squares), dtype=np.uint32)
assert (found == np.arange(64, 320) ** 2 * np.where(np.arange(256) < 96, 2, 1)).all()
print(found.sum())
