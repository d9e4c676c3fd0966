"""`--cuda intercept` on a real device, beside the default mode where they should agree."""

import json
import signal
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from conftest import PROGRAMS, Build, Store

INTERCEPT = ("--cuda", "intercept")
WAYS = "launches JOIN arguments USING (process_id, launch_id) WHERE position = 0"
SAME_IN_BOTH_MODES = [
    """SELECT kernel, global_x, global_y, global_z, local_x, shared_memory_bytes, cluster_x, argument_count, status,
        error, node_id, range_id IS NULL, count(*) FROM launches GROUP BY ALL""",
    "SELECT name, kind, bytes, blocking, status, count(*) FROM commands GROUP BY ALL",
    "SELECT reason, count(*) FROM gaps GROUP BY ALL",
    "SELECT name, uuid FROM devices",
    "SELECT count(*) FROM dependencies",
]
ARGUMENTS = "SELECT position, member, kind, value, allocation_offset, count(*) FROM arguments GROUP BY ALL"
ALLOCATIONS = "SELECT kind, size, freed_ns IS NULL, count(*) FROM allocations GROUP BY ALL"


def assert_agrees(store: Store, tmp_path: Path, command: list[str | Path], queries: list[str]) -> Store:
    with_cupti = Store(tmp_path / "cupti")
    with_cupti.trace(*command)
    store.trace(*command, options=INTERCEPT)
    for query in queries:
        assert set(store.rows(query)) == set(with_cupti.rows(query))
    assert store.column("SELECT count(*) FROM launches WHERE timing <> 'skipped'") == [0]
    return with_cupti


@pytest.mark.parametrize(
    ("program", "option"),
    [
        ("launches", "--default-stream=legacy"),
        ("launches", "--default-stream=per-thread"),
        ("memory", "--cudart=shared"),
        ("graphs", "--cudart=static"),
    ],
)
def test_programs_give_the_rows_of_cupti(store: Store, build: Build, tmp_path: Path, program: str, option: str) -> None:
    assert_agrees(store, tmp_path, [build(program, option)], [*SAME_IN_BOTH_MODES, ARGUMENTS, ALLOCATIONS])


@pytest.mark.parametrize("mode", ["train", "decode", "graph"])
def test_pytorch_gives_the_rows_of_cupti(store: Store, tmp_path: Path, mode: str) -> None:
    with_cupti = assert_agrees(
        store, tmp_path, [sys.executable, PROGRAMS / "torch_census.py", mode], SAME_IN_BOTH_MODES
    )
    if mode == "graph":
        replays = "SELECT count(duration_ns), median(duration_ns) FROM commands WHERE kind = 'graph'"
        print("replays and their median time:", store.rows(replays), "and under CUPTI", with_cupti.rows(replays))
        assert store.rows(replays)[0] == pytest.approx(with_cupti.rows(replays)[0], rel=0.1)


def test_each_proof_ends_its_work_and_events_survive_captures_and_contexts(store: Store, build: Build) -> None:
    store.trace(build("proofs"), options=INTERCEPT)
    counts = {str(way): 1 for way in range(1, 8)} | {"10": 40} | {str(way): 2 for way in range(11, 15)}
    ended = f"SELECT value, count(*) FROM {WAYS} AND status = 'complete' AND timing = 'skipped' GROUP BY ALL"
    assert dict(store.rows(ended)) == counts
    replays = store.rows("SELECT queued_ns, started_ns, ended_ns FROM commands WHERE kind = 'graph' ORDER BY 1")
    assert len(replays) == 48
    assert all(queued <= started and 5_000_000 <= ended - started < 6_000_000 for queued, started, ended in replays)
    pauses = [later[1] - earlier[2] for earlier, later in pairwise(replays[:40])]
    assert -20_000 < min(pauses) and max(pauses) < 50_000
    assert store.rows("SELECT size, freed_ns IS NOT NULL FROM allocations ORDER BY 1")[0] == (4, True)


def test_a_fault_leaves_the_launches_in_flight(store: Store, build: Build) -> None:
    store.trace(build("endings"), "fault", options=INTERCEPT, status=1)
    assert store.column(f"SELECT status FROM {WAYS} ORDER BY launch_id") == ["complete", "unfinished", "unfinished"]


def test_work_is_ended_while_the_device_is_never_idle(store: Store, build: Build) -> None:
    store.trace(build("endings"), "killed", options=INTERCEPT, status=-signal.SIGKILL)
    [(launched, ended)] = store.rows("SELECT count(*), count(*) FILTER (WHERE status = 'complete') FROM launches")
    assert launched == 400 and 390 <= ended < 400


@pytest.mark.parametrize(
    ("program", "kernel", "count"),
    [
        ("triton_kernel", "scale", 5),
        ("cupy_kernel", "fill", 5),
        ("jax_functions", "%reduce%", 5),
        ("data_loader", "%neg_kernel%", 16),
    ],
)
def test_frameworks_are_seen(store: Store, program: str, kernel: str, count: int) -> None:
    store.trace(
        sys.executable, PROGRAMS / "frameworks.py", program, options=INTERCEPT, XLA_PYTHON_CLIENT_PREALLOCATE="false"
    )
    assert (
        store.column(f"SELECT count(*) FROM launches WHERE kernel LIKE '{kernel}' AND status = 'complete'")[0] >= count
    )


def test_torch_profiler_has_cupti_to_itself(store: Store) -> None:
    profiles = json.loads(store.trace(sys.executable, PROGRAMS / "frameworks.py", "torch_profiler", options=INTERCEPT))
    assert [len(durations) for durations in profiles] == [10, 10]
    assert store.column("SELECT count(*) FROM launches WHERE kernel LIKE '%cos_kernel%'") == [20]
    assert store.rows("SELECT reason FROM gaps") == []
