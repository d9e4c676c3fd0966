#!/usr/bin/env python3
"""What tracing costs an empty CUDA launch, beside other tracers.

    benches/cuda_loop.py target/release/launchtrace [--starts N] [--rounds N]

The program stays up under each tool, on cores of its own, and they take turns. All are started anew
several times, since two processes differ more than two rounds do. Needs what cuda_tools.py needs.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from cuda_tools import BENCHES, PROGRAMS, SHARED, ask, running, under_floor, under_nsys
from turns import Command, Figures, reserve_cores, show, take_turns

LAUNCHES = 20_000
PROOFS = {"events floor": "events timed"} | dict.fromkeys(["launchtrace", "launchtrace intercept"], "nothing dropped")


def under_each_tool(launchtrace: Path, folder: Path) -> dict[str, Command]:
    subprocess.run(["nvcc", "-O2", "-o", folder / "events.so", BENCHES / "cuda_events_floor.c", *SHARED], check=True)
    run: Command = [launchtrace, "run", "--data", folder / "store"]
    return {
        "bare": [],
        "launchtrace": [*run, "--"],
        "launchtrace intercept": [*run, "--cuda", "intercept", "--"],
        "floor": under_floor(folder, "RECORDS"),
        "floor with callbacks": under_floor(folder, "RECORDS", "CALLBACKS"),
        "events floor": ["env", f"LD_PRELOAD={folder}/events.so"],
        "nsys": under_nsys(folder),
    }


def one_start(commands: dict[str, Command], rounds: int) -> Figures:
    with running(commands, PROOFS) as connections:
        return take_turns(connections, rounds, lambda tool: float(ask(connections, "", tool)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("launchtrace", type=Path)
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=8, help="for each start")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["nvcc", "-O2", "-arch=native", "-o", folder / "loop", PROGRAMS / "launch_loop.cu"], check=True)
        program: Command = [*reserve_cores(), folder / "loop", str(LAUNCHES)]
        commands = {tool: [*prefix, *program] for tool, prefix in under_each_tool(options.launchtrace, folder).items()}
        figures: Figures = defaultdict(list)
        for start in range(1, options.starts + 1):
            for tool, each in one_start(commands, options.rounds).items():
                figures[tool] += each
            show(f"ns a launch, after start {start} of {options.starts}", figures)


if __name__ == "__main__":
    main()
