"""Faults, hangs and failed allocations on a real device. Each has a healthy twin, which gets no post-mortem."""

import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from conftest import LAUNCHTRACE, PROGRAMS, Build, Store, run

INTERCEPT, EXACT = ("--cuda", "intercept"), ("--faults", "exact")
WAYS = {"cupti": (), "intercept": INTERCEPT, "cupti-exact": EXACT, "intercept-exact": INTERCEPT + EXACT}
TORCH = PROGRAMS / "torch_troubles.py"
STARVES = """
import queue, signal, torch
for step in range(3):
    torch.ones(8, device="cuda").sum().item()
signal.alarm(10)
queue.Queue().get()
"""

Options = tuple[str, ...]
in_every_way = pytest.mark.parametrize("options", WAYS.values(), ids=WAYS.keys())


@pytest.fixture(scope="module")
def faults(tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("faults") / "faults"
    run("nvcc", "-g", "-arch=native", PROGRAMS / "faults.cu", "-o", program)
    return program


def report(store: Store, options: Options, *command: str | Path | int) -> dict[str, Any]:
    """Also checks that `run` names the same suspects, or the same holders."""
    said = subprocess.run([*store.command(*options), *map(str, command)], capture_output=True, text=True, check=False)
    told = said.stderr.partition("post-mortem: ")[2]
    print(told or said.stderr[-2000:])
    assert bool(told) == (said.returncode != 0)
    ask = [LAUNCHTRACE, "report", "--data", store.folder]
    assert not told or told in subprocess.check_output(ask, text=True)
    return json.loads(subprocess.check_output([*ask, "--format", "json"]))


def death(store: Store, options: Options, *command: str | Path | int) -> dict[str, Any]:
    (only,) = report(store, options, *command)["post_mortems"]
    return only


def line_of(program: Path, part: str) -> str:
    lines = program.read_text().splitlines()
    return f"{program}:{next(number for number, line in enumerate(lines, 1) if part in line)}"


def assert_names(told: dict[str, Any], options: Options, culprit: int) -> None:
    turns = [int(launch["arguments"][0]["value"]) for launch in told["suspect_launches"]]
    print(f"suspects: {len(turns)}")
    assert culprit in turns and len(turns) == len(told["suspects"]) <= (1 if "exact" in options else 16)
    assert told["source"] == line_of(PROGRAMS / "faults.cu", "work<<<")


@in_every_way
@pytest.mark.parametrize("seed", range(20))
def test_a_fault_at_a_random_place(store: Store, faults: Path, options: Options, seed: int) -> None:
    pick = random.Random(seed)
    how, culprit = ["store", "load", "assert"][seed % 3], pick.randrange(700)
    told = death(
        store, options, faults, how, culprit, pick.choice([1, 1, 2, 4]), pick.choice(["exit", "_exit", "abort"])
    )
    assert told["cause"] == "device-lost"
    assert_names(told, options, culprit)


@in_every_way
@pytest.mark.parametrize("streams", [0, 1, 4])
def test_no_fault(store: Store, faults: Path, options: Options, streams: int) -> None:
    assert report(store, options, faults, "nothing", 0, streams, "exit", 256)["post_mortems"] == []
    assert store.rows("SELECT DISTINCT status, under_way FROM launches") == [("complete", None)]


@in_every_way
@pytest.mark.parametrize(("culprit", "nodes"), [(0, 256), (136, 256), (136, 700)])
def test_a_fault_in_a_graph(store: Store, faults: Path, options: Options, culprit: int, nodes: int) -> None:
    told = death(store, options, faults, "store", culprit, 0, "abort", nodes)
    first = store.column("SELECT command_id + 1 FROM commands WHERE kind = 'graph' ORDER BY 1")[3]
    is_marked = "exact" in options and nodes <= 256
    assert told["suspects"] == ([first + culprit] if is_marked else list(range(first, first + nodes)))


@in_every_way
def test_a_fault_while_the_host_waits_for_room_in_the_queue(store: Store, faults: Path, options: Options) -> None:
    assert_names(death(store, options, faults, "store", 333, 1, "exit", 4000), options, 333)


@in_every_way
def test_a_kernel_that_never_ends(store: Store, faults: Path, options: Options) -> None:
    told = death(store, options, faults, "endless", 333, 1, "exit")
    assert told["cause"] == "signal"
    assert_names(told, options, 333)


@pytest.mark.parametrize("options", [(), INTERCEPT, ("--timing", "sampled")])
def test_a_host_that_is_stuck_with_no_work_in_flight(store: Store, tmp_path: Path, options: Options) -> None:
    program = tmp_path / "starves.py"
    program.write_text(STARVES)
    told = death(store, options, sys.executable, program)
    assert (told["source"], told["source_of"], told["suspects"]) == (line_of(program, ".get()"), "quiet_host", None)


def test_a_use_after_free(store: Store, faults: Path) -> None:
    told = death(store, (), faults, "freed", 333, 1, "exit")
    assert_names(told, (), 333)
    (hinted,) = (launch for launch in told["suspect_launches"] if launch["launch_id"] == told["clue"]["launch_id"])
    assert hinted["arguments"][0]["value"] == "333" and hinted["freed_memory"]


def test_where_launches_block(store: Store, faults: Path) -> None:
    assert_names(death(store, (), "env", "CUDA_LAUNCH_BLOCKING=1", faults, "store", 333, 1, "exit"), EXACT, 333)


def test_a_short_program_gets_the_one_launch_by_default(store: Store, build: Build) -> None:
    program = build("scatter", "-g")
    told = death(store, (), program)
    assert told["suspects"] == [301] and told["suspect_launches"][0]["arguments"][1]["value"] == str(1 << 36)
    assert store.column("SELECT count(*) FROM launches WHERE status = 'complete'") == [300]
    assert report(store, (), program, "healthy")["post_mortems"] == []


def test_marked_graphs_do_what_they_did(store: Store, build: Build) -> None:
    program = build("graphs")
    for options in (EXACT, (*EXACT, "--graphs", "nodes"), EXACT + INTERCEPT):
        assert store.trace(program, options=options) == run(program).stdout


@pytest.mark.parametrize("options", [(), INTERCEPT + EXACT], ids=["default", "exact"])
@pytest.mark.parametrize(("trouble", "most"), [("bad_index", 16), ("graph_fault", 200)])
def test_a_fault_under_pytorch(store: Store, options: Options, trouble: str, most: int) -> None:
    told, line = death(store, options, sys.executable, TORCH, trouble), line_of(TORCH, f"culprit of {trouble}")
    assert [launch["source"] for launch in told["suspect_launches"]].count(line) == 1
    assert len(told["suspects"]) <= most if not options else len(told["suspects"]) == 1 and told["source"] == line
    if trouble == "graph_fault":
        replay = store.column("SELECT command_id FROM commands WHERE kind = 'graph' ORDER BY 1")[90]
        assert replay + 137 in told["suspects"]


def test_pytorch_runs_out_of_memory(store: Store) -> None:
    told = death(store, (), sys.executable, TORCH, "out_of_memory")
    assert (told["cause"], told["source"]) == ("out-of-memory", line_of(TORCH, "culprit of out_of_memory"))
    memory = told["memory"]
    assert memory["holders"][0] == {"source": line_of(TORCH, "holds the memory"), "bytes": 6 << 30, "allocations": 6}
    assert memory["asked_bytes"] >= memory["device_bytes"] > memory["peak_bytes"] >= 6 << 30


@pytest.mark.parametrize("trouble", ["bad_index", "graph_fault", "out_of_memory"])
def test_pytorchs_healthy_twins(store: Store, trouble: str) -> None:
    assert report(store, (), sys.executable, TORCH, trouble, "healthy")["post_mortems"] == []


@pytest.mark.parametrize("twin", [(), ("healthy",)], ids=["overlapping", "healthy"])
def test_a_dependent_launch_keeps_its_overlap_and_its_wait_is_no_work(
    store: Store, build: Build, twin: Options
) -> None:
    told = report(store, (), build("overlap"), *twin)
    first, second = told["kernels"]
    assert (
        second["short_name"] == "second()" and first["device_ns"] + second["device_ns"] <= told["devices"][0]["span_ns"]
    )
    early = "SELECT started_ns < lag(ended_ns) OVER (ORDER BY launch_id) FROM launches"
    overlaps = store.column(early).count(True)
    assert overlaps == 0 if twin else overlaps >= 150
