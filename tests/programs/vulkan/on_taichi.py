"""Calls one Taichi kernel three times on its Vulkan back end."""

import taichi as ti

ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
totals = ti.field(ti.i32, shape=4096)


@ti.kernel
def accumulate(factor: ti.i32):  # Taichi refuses a return annotation of None.
    ti.loop_config(block_dim=64)
    for index in range(4096):
        totals[index] += factor * index


for factor in (1, 2, 3):
    accumulate(factor)
found = totals.to_numpy()
assert found.tolist() == [6 * index for index in range(4096)]
print(found.sum())
