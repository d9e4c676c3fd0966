#!/usr/bin/env python3
"""What the OpenCL hook adds to a program: host time per launch, and memory.

    benches/opencl_overhead.py target/release/launchtrace

The program launches a kernel of four arguments on a driver that does nothing, so all of the
difference from the bare run is the hook's. Bare and traced runs alternate. Exits with status 1 if
more than 32 MiB is added.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "tests/programs/opencl"
MEMORY_LIMIT_MIB = 32
# Few enough to fit the spool, so that every timed launch is written and none merely counted.
TIMED_LAUNCHES = 50_000
CASES = {
    "launch": [],
    "launch, with the program's own event": ["events"],
    "set one argument and launch": ["arguments"],
}


@dataclass
class Sample:
    ns_per_launch: float
    peak_mib: float


class Bench:
    def __init__(self, launchtrace: Path, folder: Path) -> None:
        self.launchtrace = launchtrace
        self.folder = folder
        self.loop = folder / "launch_loop"
        driver = folder / "driver_double.so"
        subprocess.run(
            [
                "cc",
                "-O2",
                "-shared",
                "-fPIC",
                PROGRAMS / "driver_double.c",
                "-o",
                driver,
            ],
            check=True,
        )
        subprocess.run(
            [
                "cc",
                "-O2",
                "-pthread",
                PROGRAMS / "launch_loop.c",
                "-o",
                self.loop,
                "-lOpenCL",
            ],
            check=True,
        )
        (folder / "double.icd").write_text(f"{driver}\n")

    def run(self, launches: int, options: list[str], traced: bool) -> Sample:
        with tempfile.TemporaryDirectory(dir=self.folder) as store:
            tracer = [str(self.launchtrace), "run", "--data", store, "--"] if traced else []
            result = subprocess.run(
                [*tracer, str(self.loop), str(launches), *options],
                env={**os.environ, "OCL_ICD_VENDORS": str(self.folder)},
                capture_output=True,
                text=True,
                check=True,
            )
        if traced and "advance" not in result.stderr:
            sys.exit(f"the summary does not show the kernel, so the hook did not run:\n{result.stderr}")
        ns_per_launch, peak_kib = result.stdout.split()
        return Sample(float(ns_per_launch), int(peak_kib) / 1024)


def show_time(bench: Bench, rounds: int) -> None:
    print(f"Nanoseconds per launch, median of {rounds} rounds of {TIMED_LAUNCHES:,} launches")
    print(f"{'':40}{'bare':>8}{'traced':>8}{'added':>8}  range of added")
    for name, options in CASES.items():
        bare, traced = [], []
        for _ in range(rounds):
            bare.append(bench.run(TIMED_LAUNCHES, options, traced=False).ns_per_launch)
            traced.append(bench.run(TIMED_LAUNCHES, options, traced=True).ns_per_launch)
        added = [after - before for before, after in zip(bare, traced, strict=True)]
        medians = "".join(f"{statistics.median(values):8.0f}" for values in (bare, traced, added))
        print(f"{name:40}{medians}  {min(added):.0f} to {max(added):.0f}")


def show_memory(bench: Bench) -> float:
    """Gives the most that was added, in MiB."""
    print("\nPeak resident memory in MiB, spool included, of a program that never waits")
    print(f"{'':40}{'bare':>8}{'traced':>8}{'added':>8}  added ns per launch")
    most_mib = 0.0
    for launches in (1_000_000, 10_000_000):
        bare, traced = (bench.run(launches, ["events", "no-finish"], traced) for traced in (False, True))
        added_mib = traced.peak_mib - bare.peak_mib
        added_ns = traced.ns_per_launch - bare.ns_per_launch
        print(
            f"{f'{launches:,} launches':40}{bare.peak_mib:8.1f}{traced.peak_mib:8.1f}{added_mib:8.1f}  {added_ns:.0f}"
        )
        most_mib = max(most_mib, added_mib)
    return most_mib


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("launchtrace", type=Path, help="the command to measure")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.launchtrace.resolve(), Path(folder))
        show_time(bench, arguments.rounds)
        return int(show_memory(bench) > MEMORY_LIMIT_MIB)


if __name__ == "__main__":
    sys.exit(main())
