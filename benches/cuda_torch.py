#!/usr/bin/env python3
"""What each mode of launchtrace costs the PyTorch workloads, beside other tracers.

    benches/cuda_torch.py target/release/launchtrace [WORKLOAD[=ROUNDS]…]

The program stays up under each tool, and they take short turns, since a shared host's speed changes
from second to second. A second untraced process shows how much two differ anyway. Needs what
cuda_tools.py needs, and transformers.
"""

import argparse
import json
import socket
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cuda_tools import BENCHES, ask, running, under_floor, under_nsys
from turns import Command, Figures, reserve_cores, take_turns

TURN_SECONDS = 0.05
MODELS_BUILT_AT_ONCE = 4
ROUNDS = {"decode": 70, "llama": 45, "graph": 15, "server": 35, "train": 12}
SAMPLED, INTERCEPT = "--timing sampled --stacks python", "--cuda intercept"
MODES = ["", "--timing sampled", SAMPLED, f"{SAMPLED} {INTERCEPT}", "--paused", f"--paused {INTERCEPT}"]
PROOFS = {f"run {mode}": "(paused)" if "--paused" in mode else "nothing dropped" for mode in MODES}


def under_each_tool(launchtrace: Path, folder: Path) -> dict[str, Command]:
    program: Command = [*reserve_cores(), sys.executable, BENCHES / "cuda_torch_rounds.py"]
    run: Command = [launchtrace, "run", "--data", folder / "store"]
    return {
        "bare": program,
        "bare again": program,
        **{f"run {mode}": [*run, *mode.split(), "--", *program] for mode in MODES},
        "floor": [*under_floor(folder, "RECORDS", "CALLBACKS"), *program],
        "floor without records": [*under_floor(folder, "CALLBACKS"), *program],
        "nsys": [*under_nsys(folder), *program],
        "torch.profiler": [*program, "--torch-profiler"],
    }


def compare(connections: dict[str, socket.socket], workload: str, rounds: int) -> None:
    steps: Figures = defaultdict(list)

    def turn(tool: str) -> float:
        times: list[float] = json.loads(ask(connections, f"{workload} {TURN_SECONDS}", tool))
        steps[tool] += times
        return statistics.mean(times)

    def slow(tool: str) -> float:
        return statistics.quantiles(steps[tool], n=100, method="inclusive")[-1]

    with ThreadPoolExecutor(MODELS_BUILT_AT_ONCE) as pool:
        list(pool.map(lambda tool: ask(connections, f"{workload} 0", tool), connections))
    turns = take_turns(connections, rounds, turn)
    print(f"{workload}: {statistics.median(turns['bare']):.0f} µs a step. What is added to bare in the same round:")
    print(f"  the median of {rounds} rounds with its quartiles, and the mean. Last, the 99th percentile of all steps.")
    for tool, means in turns.items():
        added = [own / bare - 1 for own, bare in zip(means, turns["bare"], strict=True)]
        low, middle, high = statistics.quantiles(added, method="inclusive")
        print(
            f"  {tool:54}{middle:+7.1%} ({low:+.1%} to {high:+.1%}) {sum(means) / sum(turns['bare']) - 1:+7.1%}"
            f" {slow(tool):7.0f} µs {slow(tool) / slow('bare') - 1:+6.0%}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("launchtrace", type=Path)
    parser.add_argument("workloads", nargs="*", default=list(ROUNDS))
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        running(under_each_tool(options.launchtrace, Path(folder)), PROOFS) as connections,
    ):
        for workload, _, rounds in (asked.partition("=") for asked in options.workloads):
            compare(connections, workload, int(rounds or ROUNDS[workload]))


if __name__ == "__main__":
    main()
