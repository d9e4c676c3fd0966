#!/usr/bin/env python3
"""What the Vulkan layer adds to a program on the first device, and how true its times are.

    tests/programs/vulkan/build /tmp/programs
    benches/vulkan_overhead.py target/release/launchtrace /tmp/programs --data /tmp/store

Bare and traced runs alternate, and each figure is the median of their medians. Device times are
compared through `launchtrace query`; a build without it leaves them in the store, in the run that
is named `times`.
"""

import argparse
import json
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

KERNEL_NS = 100_000


@dataclass(frozen=True)
class Load:
    submissions: int
    dispatches: int
    shader_rounds: int


@dataclass
class Bench:
    launchtrace: Path
    programs: Path
    data: Path
    rounds: int

    def run(self, load: Load, stamps: str, traced_as: str | None = None, timing: str = "on") -> dict[str, float]:
        command = [self.programs / "dispatch_loop", load.submissions, load.dispatches, load.shader_rounds, stamps]
        if traced_as:
            # The spool holds a whole run, so that every launch is written and none merely counted.
            options = ["--data", self.data, "--run", traced_as, "--spool-size", "64MiB"]
            command = [self.launchtrace, "run", *options, "--", *command]
        environment = os.environ | {"SHADERS": str(self.programs), "LAUNCHTRACE_VULKAN_TIMING": timing}
        output = subprocess.run(list(map(str, command)), env=environment, check=True, capture_output=True)
        figures: dict[str, float] = json.loads(output.stdout)
        return figures

    def compare(self, title: str, load: Load, field: str, bare_stamps: str = "none", timing: str = "on") -> None:
        pairs = [
            (self.run(load, bare_stamps)[field], self.run(load, "none", "cost", timing)[field])
            for _ in range(self.rounds)
        ]
        bare, traced = (statistics.median(side) for side in zip(*pairs, strict=True))
        added = [traced - bare for bare, traced in pairs]
        print(
            f"{title}: {bare:.0f} ns bare, {traced:.0f} traced, {traced - bare:+.0f} ({traced / bare - 1:+.2%});"
            f" rounds {min(added):+.0f} to {max(added):+.0f}",
            flush=True,
        )

    def shader_rounds_for(self, nanoseconds: int) -> int:
        rounds = 1000
        for _ in range(3):
            rounds = max(1, round(rounds * nanoseconds / self.run(Load(20, 50, rounds), "none")["wall_ns"]))
        return rounds

    def compare_times(self, load: Load) -> None:
        own_ns = self.run(load, "own")["device_ns"]
        self.run(load, "none", "times")
        sql = (
            "SELECT median(duration_ns) AS ns FROM launches JOIN processes USING (process_id) JOIN runs USING (run_id)"
        )
        command = [self.launchtrace, "query", "--data", self.data, "--format", "json", f"{sql} WHERE name = 'times'"]
        query = subprocess.run(list(map(str, command)), check=False, capture_output=True)
        recorded = f"{json.loads(query.stdout)[0]['ns']:.0f}" if query.returncode == 0 else "in the store"
        print(f"device time: {own_ns:.0f} ns by the program's own queries, recorded {recorded}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("launchtrace", type=Path)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    bench = Bench(**vars(parser.parse_args()))

    print(bench.run(Load(1, 1, 0), "none")["device"])
    rounds = bench.shader_rounds_for(KERNEL_NS)
    batched, single, empty = Load(30, 100, rounds), Load(1500, 1, rounds), Load(60, 1000, 0)
    bench.compare("wall, 100 us, 100 a submit", batched, "wall_ns")
    bench.compare("wall, 100 us, 100 a submit, timing off", batched, "wall_ns", timing="off")
    bench.compare("wall, 100 us, 1 a submit", single, "wall_ns")
    bench.compare("wall, empty, 1000 a submit", empty, "wall_ns")
    bench.compare("host, recording, against own timestamps", empty, "recording_ns", bare_stamps="own")
    bench.compare("host, recording and submitting, against own timestamps", empty, "host_ns", bare_stamps="own")
    bench.compare("wall, 100 us, 100 a submit, for 3 s", Load(300, 100, rounds), "wall_ns")
    bench.compare_times(batched)


if __name__ == "__main__":
    main()
