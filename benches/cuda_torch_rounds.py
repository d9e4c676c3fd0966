"""Takes steps of the PyTorch workloads when a benchmark asks.

Usage: cuda_torch_rounds.py [--torch-profiler | --stack-probe] SOCKET

A request is a workload's name and a number of seconds. The answer is the microseconds of each step in
so long, or with --stack-probe the nanoseconds that cuda_stack_probe.c measured in each.
"""

import contextlib
import ctypes
import functools
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/programs/cuda"))
import torch_models

IS_PROFILED, IS_PROBED = "--torch-profiler" in sys.argv, "--stack-probe" in sys.argv


@functools.lru_cache(maxsize=1)
def step_of(workload: str) -> Callable[[], object]:
    return getattr(torch_models, workload)()


def probed_ns() -> float:
    take = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).take_ns_a_launch
    take.restype = ctypes.c_double
    return take()


def measure(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return probed_ns() if IS_PROBED else (time.perf_counter() - start) * 1e6


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """A virtual machine's cores differ in speed, so this thread has the same one under every tool."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    yield
    os.sched_setaffinity(0, cores)


def turn(step: Callable[[], object], seconds: float) -> list[float]:
    profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with profile if IS_PROFILED else contextlib.nullcontext():
        # The threads that a tool starts now are not to inherit the one core.
        measure(step)
        with on_one_core():
            measure(step)
            until, figures = time.monotonic() + seconds, [measure(step)]
            while time.monotonic() < until:
                figures.append(measure(step))
    # The other tools' processes share the device's memory.
    torch.cuda.empty_cache()
    return figures


def main() -> None:
    import transformers.models.llama.modeling_llama  # noqa: F401 (slow, so all processes do it at once)

    torch.ones(1, device="cuda")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[-1])
        for workload, seconds in map(str.split, connection.makefile()):
            connection.sendall(f"{turn(step_of(workload), float(seconds))}\n".encode())


if __name__ == "__main__":
    main()
