"""Scales a matrix three times with pyopencl, prints its sum, and exits with status 5."""

import sys

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void scale(global float *cells, float factor, int width, local float *scratch) {
    cells[get_global_id(1) * width + get_global_id(0)] *= factor;
}
"""


def main() -> int:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    cells = np.ones((6, 16), dtype=np.float32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=cells)
    scale = cl.Program(context, SOURCE).build(options=["-cl-kernel-arg-info"]).scale
    for factor in (1.5, 2.5, 3.5):
        scale(
            queue,
            (16, 6),
            (8, 2),
            buffer,
            np.float32(factor),
            np.int32(16),
            cl.LocalMemory(48),
        )
    cl.enqueue_copy(queue, cells, buffer)
    print(cells.sum(), queue.properties)
    return 5


if __name__ == "__main__":
    sys.exit(main())
