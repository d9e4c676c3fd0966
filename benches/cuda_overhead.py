#!/usr/bin/env python3
"""What tracing costs a CUDA program, beside other tracers.

    benches/cuda_overhead.py target/release/launchtrace loop|torch [--rounds N]

Each round runs a workload once under each tool, in an order that rotates. `floor` is a CUPTI tracer
that throws its records away. The loop starts anew each time; PyTorch stays up under each tool, and
they take turns. Needs nvcc and nsys on the PATH, and PyTorch with its CUPTI.
"""

import argparse
import importlib.metadata
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
PROGRAMS = BENCHES.parent / "tests/programs/cuda"

Command = list[str | Path]


def build(folder: Path) -> None:
    files = importlib.metadata.files("nvidia-cuda-cupti") or []
    cupti = next(Path(str(file.locate())) for file in files if file.name.startswith("libcupti.so"))
    link = [f"-I{cupti.parent.parent}/include", "-Xlinker", f"{cupti},-rpath,{cupti.parent}"]
    shared = ["-shared", "-Xcompiler", "-fPIC", "--cudart=none", *link]
    subprocess.run(["nvcc", "-O2", BENCHES / "cuda_floor.c", "-o", folder / "floor.so", *shared], check=True)
    subprocess.run(["nvcc", "-O2", "-arch=native", PROGRAMS / "launch_loop.cu", "-o", folder / "loop"], check=True)


def under_each_tool(launchtrace: Path, folder: Path) -> dict[str, Command]:
    return {
        "bare": [],
        "launchtrace": [launchtrace, "run", "--data", folder / "store", "--"],
        "floor": ["env", f"CUDA_INJECTION64_PATH={folder}/floor.so"],
        "nsys": ["nsys", "profile", "-t", "cuda", "-s", "none", "-f", "true", "-o", folder / "report"],
    }


def start(command: Command) -> subprocess.Popen[str]:
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(tool: str, process: subprocess.Popen[str]) -> str:
    output, _ = process.communicate()
    if process.returncode != 0 or tool == "launchtrace" and "nothing dropped" not in output:
        sys.exit(f"{tool} failed or lost something:\n{output}")
    return output


def compare(title: str, tools: list[str], rounds: int, measure: Callable[[str], float]) -> None:
    figures: dict[str, list[float]] = {tool: [] for tool in tools}
    for turn in range(rounds):
        for tool in tools[turn % len(tools) :] + tools[: turn % len(tools)]:
            figures[tool].append(measure(tool))
    print(title)
    for tool, each in figures.items():
        median = statistics.median(each)
        slowdown = median / statistics.median(figures["bare"]) - 1
        print(f"  {tool:15}{median:8.0f} {slowdown:+7.1%}   {' '.join(f'{one:.0f}' for one in each)}", flush=True)


def launch_loop(tools: dict[str, Command], folder: Path, rounds: int) -> None:
    def measure(tool: str) -> float:
        return float(finish(tool, start([*tools[tool], folder / "loop"])).split("ns_per_launch=")[1].split()[0])

    compare("launch loop, ns a launch", list(tools), rounds, measure)


def pytorch(tools: dict[str, Command], folder: Path, rounds: int) -> None:
    listeners, processes = {}, {}
    for tool, prefix in (tools | {"torch.profiler": []}).items():
        address = str(folder / f"{tool}.socket")
        listeners[tool] = socket.create_server(address, family=socket.AF_UNIX)
        listeners[tool].settimeout(120)
        options = ["--torch-profiler"] if tool == "torch.profiler" else []
        processes[tool] = start([*prefix, sys.executable, BENCHES / "cuda_torch_rounds.py", address, *options])
    connections = {tool: listener.accept()[0] for tool, listener in listeners.items()}
    for workload in ("train", "graph", "decode"):

        def measure(tool: str, workload: str = workload) -> float:
            connections[tool].sendall(f"{workload}\n".encode())
            return float(connections[tool].makefile().readline())

        compare(f"{workload}, µs a step", list(connections), rounds, measure)
    for connection in connections.values():
        connection.close()
    for tool, process in processes.items():
        finish(tool, process)
    print("launchtrace dropped nothing")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("launchtrace", type=Path)
    parser.add_argument("workload", choices=["loop", "torch"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build(folder)
        bench = launch_loop if options.workload == "loop" else pytorch
        bench(under_each_tool(options.launchtrace, folder), folder, options.rounds)


if __name__ == "__main__":
    main()
