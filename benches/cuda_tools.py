"""Starts a copy of a CUDA program under each tool, for the benchmarks in which they take turns.

The floors throw their records away: see cuda_floor.c and cuda_events_floor.c. Needs nvcc and nsys on
the PATH, and PyTorch with its CUPTI.
"""

import importlib.metadata
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turns import Command

BENCHES = Path(__file__).resolve().parent
PROGRAMS = BENCHES.parent / "tests/programs/cuda"
SHARED = ["-shared", "-Xcompiler", "-fPIC", "--cudart=none"]


def cupti_options() -> list[str]:
    """With these, nvcc builds a library on PyTorch's CUPTI."""
    files = importlib.metadata.files("nvidia-cuda-cupti") or []
    cupti = next(Path(str(file.locate())) for file in files if file.name.startswith("libcupti.so"))
    return [f"-I{cupti.parent.parent}/include", "-Xlinker", f"{cupti},-rpath,{cupti.parent}", *SHARED]


def under_floor(folder: Path, *parts: str) -> Command:
    """Builds cuda_floor.c with RECORDS, CALLBACKS or both."""
    library, defines = folder / f"{'-'.join(parts)}.so", [f"-D{part}" for part in parts]
    subprocess.run(["nvcc", "-O2", "-o", library, BENCHES / "cuda_floor.c", *defines, *cupti_options()], check=True)
    return ["env", f"CUDA_INJECTION64_PATH={library}"]


def under_nsys(folder: Path) -> Command:
    return ["nsys", "profile", "-t", "cuda", "-s", "none", "-f", "true", "-o", folder / "report"]


def accept(listener: socket.socket, process: subprocess.Popen[str]) -> socket.socket:
    while not select.select([listener], [], [], 0.2)[0]:
        if process.poll() is not None:
            sys.exit(f"{process.args!r} ended early:\n{process.communicate()[0]}")
    return listener.accept()[0]


@contextmanager
def running(commands: dict[str, Command], proofs: dict[str, str]) -> Iterator[dict[str, socket.socket]]:
    """Starts each command with a socket's path added, and gives the connections.

    A tool's proof is what it must print at its end for its figures to count.
    """
    with tempfile.TemporaryDirectory() as folder:
        listeners, processes = {}, {}
        for number, (tool, command) in enumerate(commands.items()):
            address = f"{folder}/{number}"
            listeners[tool] = socket.create_server(address, family=socket.AF_UNIX)
            processes[tool] = subprocess.Popen(
                [*command, address], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
        connections = {tool: accept(listeners[tool], processes[tool]) for tool in commands}
        yield connections
        for connection in connections.values():
            connection.close()
        for tool, process in processes.items():
            output, _ = process.communicate()
            if process.returncode != 0 or proofs.get(tool, "") not in output:
                sys.exit(f"{tool} failed or lost something:\n{output}")
            if tool in proofs:
                print(next(line for line in output.splitlines() if proofs[tool] in line))


def ask(connections: dict[str, socket.socket], request: str, tool: str) -> str:
    connections[tool].sendall(f"{request}\n".encode())
    return connections[tool].makefile().readline()
