#!/usr/bin/env python3
"""What tracing costs a CUDA program, beside other tracers.

    benches/cuda_overhead.py target/release/launchtrace [--rounds N] [WORKLOAD...]

Each round runs a workload once under each tool, in an order that rotates. `floor` is a CUPTI tracer
that throws its records away. Needs nvcc and nsys on the PATH, and PyTorch with its CUPTI.
"""

import argparse
import importlib.metadata
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
PROGRAMS = BENCHES.parent / "tests/programs/cuda"
WORKLOADS = ["loop", "train", "decode", "graph"]

Command = list[str | Path]


def build(folder: Path) -> None:
    files = importlib.metadata.files("nvidia-cuda-cupti") or []
    cupti = next(Path(str(file.locate())) for file in files if file.name.startswith("libcupti.so"))
    link = [f"-I{cupti.parent.parent}/include", "-Xlinker", f"{cupti},-rpath,{cupti.parent}"]
    shared = ["-shared", "-Xcompiler", "-fPIC", "--cudart=none", *link]
    subprocess.run(["nvcc", "-O2", BENCHES / "cuda_floor.c", "-o", folder / "floor.so", *shared], check=True)
    subprocess.run(["nvcc", "-O2", "-arch=native", PROGRAMS / "launch_loop.cu", "-o", folder / "loop"], check=True)


def commands(workload: str, launchtrace: Path, folder: Path) -> dict[str, Command]:
    is_loop = workload == "loop"
    program: Command = (
        [folder / "loop", "300000"] if is_loop else [sys.executable, PROGRAMS / "torch_models.py", workload]
    )
    tools: dict[str, Command] = {
        "bare": program,
        "launchtrace": [launchtrace, "run", "--data", folder / "store", "--", *program],
        "floor": ["env", f"CUDA_INJECTION64_PATH={folder}/floor.so", *program],
        "nsys": ["nsys", "profile", "-t", "cuda", "-s", "none", "-f", "true", "-o", folder / "report", *program],
    }
    return tools if is_loop else tools | {"torch.profiler": [*program, "--torch-profiler"]}


def measure(tool: str, command: Command) -> float:
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    figures = [word for word in ended.stdout.split() if word.startswith(("ns_per_launch=", "us_per_step="))]
    if not figures or tool == "launchtrace" and "nothing dropped" not in ended.stderr:
        sys.exit(f"{tool} failed or lost something:\n{ended.stdout}{ended.stderr}")
    return float(figures[0].split("=")[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("launchtrace", type=Path)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        for workload in options.workloads:
            tools = list(commands(workload, options.launchtrace, Path(folder)).items())
            figures: dict[str, list[float]] = {tool: [] for tool, _ in tools}
            for turn in range(options.rounds):
                for tool, command in tools[turn % len(tools) :] + tools[: turn % len(tools)]:
                    figures[tool].append(measure(tool, command))
            print(f"{workload}, {'ns a launch' if workload == 'loop' else 'µs a step'}, on {os.cpu_count()} cores")
            for tool, each in figures.items():
                median = statistics.median(each)
                slowdown = median / statistics.median(figures["bare"]) - 1
                print(
                    f"  {tool:15}{median:8.0f} {slowdown:+7.1%}   {' '.join(f'{one:.0f}' for one in each)}", flush=True
                )


if __name__ == "__main__":
    main()
