"""Runs torch_models.py, or a compiled model, whole under torch.profiler or without it.

Usage: torch_census.py MODE [FILE]    writes each kernel's name and microseconds to FILE, as JSON
"""

import contextlib
import fcntl
import json
import sys
import tempfile
from pathlib import Path

import torch
import torch._inductor.config
import torch_models


def compiled() -> None:
    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.GELU()).cuda())
    batch = torch.randn(4096, 4096, device="cuda")
    for _ in range(100):
        model(batch).sum().backward()
    torch.cuda.synchronize()


def main() -> None:
    mode, output = sys.argv[1], sys.argv[2:]
    # Timing candidate kernels would launch a different number of them each time.
    torch._inductor.config.deterministic = True
    torch._inductor.config.triton.autotune_pointwise = False
    profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with open(__file__) as turn, profile if output else contextlib.nullcontext():
        # Two runs that shared the device would stretch each other's kernels.
        fcntl.flock(turn, fcntl.LOCK_EX)
        if mode == "compile":
            compiled()
        else:
            torch_models.main()
    if output:
        with tempfile.NamedTemporaryFile(suffix=".json") as trace:
            profile.export_chrome_trace(trace.name)
            events = json.loads(Path(trace.name).read_text())["traceEvents"]
        kernels = [(event["name"], event["dur"]) for event in events if event.get("cat") == "kernel"]
        Path(output[0]).write_text(json.dumps(kernels))


if __name__ == "__main__":
    main()
