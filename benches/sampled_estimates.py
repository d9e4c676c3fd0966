#!/usr/bin/env python3
"""How near the estimates of sampled timing come to the totals of a fully timed run.

    benches/sampled_estimates.py [--once] target/release/launchtrace PROGRAM [ARGUMENT…]

The program must do the same work each time. It runs with full timing, with sampled timing, and,
unless --once is given, with full timing again. That run shows how much two runs differ anyway.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

LEAST_SHARE = 0.01


class Kernel(NamedTuple):
    launches: int
    total_ns: int


def kernels_of(launchtrace: Path, timing: str, program: list[str]) -> dict[str, Kernel]:
    with tempfile.TemporaryDirectory() as store:
        tracer = [str(launchtrace), "run", "--data", store, "--timing", timing, "--"]
        ended = subprocess.run([*tracer, *program], capture_output=True, text=True, check=False)
        if ended.returncode != 0 or "nothing dropped" not in ended.stderr:
            sys.exit(f"The run with --timing {timing} failed or lost something:\n{ended.stderr}")
        report = json.loads(subprocess.check_output([launchtrace, "report", "--data", store, "--format", "json"]))
    if sampling := report.get("sampling"):
        print(f"Sampled timing timed {sampling['timed']:,} of {report['launches']:,} launches.")
    return {row["kernel"]: Kernel(row["launches"], row["device_ns"] or 0) for row in report["kernels"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("launchtrace", type=Path)
    parser.add_argument("--once", action="store_true")
    parser.add_argument("program", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    timings = ["all", "sampled"] if options.once else ["all", "sampled", "all"]
    full, *others = (kernels_of(options.launchtrace, timing, options.program) for timing in timings)
    launches = [{name: kernel.launches for name, kernel in run.items()} for run in (full, *others)]
    if launches.count(launches[0]) != len(launches):
        sys.exit("The program did not make the same launches in each run.")

    all_ns = sum(kernel.total_ns for kernel in full.values())
    print(f"{'share':>6} {'launches':>9} {'estimate':>11}{'' if options.once else ' full again'}  kernel")
    for name, kernel in full.items():
        if kernel.total_ns >= LEAST_SHARE * all_ns:
            errors = "".join(f"{run[name].total_ns / kernel.total_ns - 1:+11.1%}" for run in others)
            print(f"{kernel.total_ns / all_ns:6.1%} {kernel.launches:9} {errors}  {name[:70]!r}")


if __name__ == "__main__":
    main()
