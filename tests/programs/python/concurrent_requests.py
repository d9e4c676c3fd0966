"""Serves requests at once, on threads and on tasks, each under its own OpenTelemetry span.

Usage: concurrent_requests.py opencl|cuda

Each request launches three kernels of a size of its own, taking turns with the other. It prints a
JSON object of each size's trace id and span id.
"""

import asyncio
import json
import sys
import threading
from collections.abc import Callable

import launchtrace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Span, SpanContext


def opencl_launcher() -> Callable[[int], None]:
    import pyopencl as cl

    context = cl.Context([cl.get_platforms()[0].get_devices()[0]])
    queue, program = cl.CommandQueue(context), cl.Program(context, "kernel void serve() {}").build()
    return lambda size: cl.enqueue_nd_range_kernel(queue, cl.Kernel(program, "serve"), (size,), (1,)).wait()


def cuda_launcher() -> Callable[[int], None]:
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void serve() {}', "serve")
    kernel.compile()

    def launch(size: int) -> None:
        kernel((size,), (1,), ())
        cupy.cuda.Device().synchronize()

    return launch


launchtrace.follow_opentelemetry()
launch = {"opencl": opencl_launcher, "cuda": cuda_launcher}[sys.argv[1]]()
tracer = TracerProvider().get_tracer("server")
requests: dict[int, SpanContext] = {}


def note(size: int, span: Span) -> None:
    requests[size] = span.get_span_context()


def on_thread(size: int, turn: threading.Barrier) -> None:
    with tracer.start_as_current_span("request") as span:
        note(size, span)
        for _ in range(3):
            turn.wait()
            launch(size)


async def on_task(size: int) -> None:
    with tracer.start_as_current_span("request") as span:
        note(size, span)
        for _ in range(2):
            await asyncio.sleep(0)
            launch(size)
        await asyncio.to_thread(launch, size)


async def on_tasks() -> None:
    await asyncio.gather(on_task(3), on_task(4))


barrier = threading.Barrier(2)
threads = [threading.Thread(target=on_thread, args=(size, barrier)) for size in (1, 2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
asyncio.run(on_tasks())

# One batch for two requests, in a range; then work for nobody.
with launchtrace.context(requests[1]), launchtrace.range("batch"), launchtrace.links([requests[2], requests[3]]):
    launch(5)
launch(6)
print(json.dumps({size: [f"{span.trace_id:032x}", f"{span.span_id:016x}"] for size, span in requests.items()}))
