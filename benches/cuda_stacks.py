#!/usr/bin/env python3
"""What call stacks add to each launch of a Hugging Face Llama, in time and on disk.

Usage: cuda_stacks.py LAUNCHTRACE

Two processes differ by more than stacks cost, so the time is taken around the recording itself: see
cuda_stack_probe.c. Needs what cuda_tools.py needs, and transformers.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda_tools import BENCHES, PROGRAMS, ask, cupti_options, running
from turns import Command, reserve_cores, show, take_turns

ROUNDS = 15


def compare_times(launchtrace: str, folder: Path) -> None:
    probe, headers = folder / "probe.so", BENCHES.parent / "runtime-hooks/native/include"
    subprocess.run(
        ["nvcc", "-O2", "-o", probe, BENCHES / "cuda_stack_probe.c", f"-I{headers}", *cupti_options()], check=True
    )
    exports = subprocess.check_output([launchtrace, "env"], text=True)
    hook = exports.split("LAUNCHTRACE_LIBRARY=")[1].split("\n")[0].strip("'")
    (folder / "spools").mkdir()
    variables = [
        f"LAUNCHTRACE_LIBRARY={hook}",
        f"LAUNCHTRACE_SPOOL_DIR={folder}/spools",
        f"CUDA_INJECTION64_PATH={probe}",
    ]
    program: Command = [*reserve_cores(), sys.executable, BENCHES / "cuda_torch_rounds.py", "--stack-probe"]
    choices = {"bare": "none", "--stacks python": "python", "--stacks all": "all"}
    commands = {name: ["env", *variables, f"LAUNCHTRACE_STACKS={stacks}", *program] for name, stacks in choices.items()}
    with running(commands, proofs={}) as connections:
        figures = take_turns(
            connections, ROUNDS, lambda tool: statistics.median(json.loads(ask(connections, "llama 0.2", tool)))
        )
    show("ns to record a launch of the Llama, where bare is --stacks none", figures)


def compare_stores(launchtrace: str, folder: Path) -> None:
    stores = {stacks: folder / f"store-{stacks}" for stacks in ("none", "all")}
    program = [sys.executable, PROGRAMS / "torch_operators.py", "generate"]
    runs = [
        [launchtrace, "run", "--data", store, "--stacks", stacks, "--", *program] for stacks, store in stores.items()
    ]
    assert [run.wait() for run in [subprocess.Popen(run) for run in runs]] == [0, 0]
    for stacks, store in stores.items():
        query = [launchtrace, "query", "--data", store, "--format", "json", "SELECT count(*) AS n FROM launches"]
        launches = json.loads(subprocess.check_output(query))[0]["n"]
        size = sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
        print(f"--stacks {stacks}: {launches} launches, {size / launches:.2f} bytes on disk each")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        compare_stores(sys.argv[1], Path(name))
        compare_times(sys.argv[1], Path(name))
