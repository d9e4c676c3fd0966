"""CUDA C++ programs on a real device. Cluster launches need compute capability 9.0."""

import importlib.metadata
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import PROGRAMS, Build, Store, run

WITH_ARGUMENTS = "launches JOIN arguments USING (process_id, launch_id)"


@pytest.mark.parametrize("cudart", ["static", "shared"])
def test_the_launch_loop_has_its_geometry_and_arguments(store: Store, build: Build, cudart: str) -> None:
    store.trace(build("launch_loop", f"--cudart={cudart}"), "20000")
    store.assert_nothing_lost()
    assert store.rows("SELECT kernel, api, global_x, local_x, global_y, count(*) FROM launches GROUP BY ALL") == [
        ("axpy(float, float const*, float*, int)", "cuda", 256, 128, 1, 22000)
    ]
    x, y = store.column("SELECT allocation_id FROM allocations WHERE size = 1024 ORDER BY allocated_ns")
    assert store.rows(
        "SELECT position, kind, value, allocation_id, count(*) FROM arguments GROUP BY ALL ORDER BY 1"
    ) == [
        (0, "scalar", "2.5", None, 22000),
        (1, "pointer", None, x, 22000),
        (2, "pointer", None, y, 22000),
        (3, "scalar", "256", None, 22000),
    ]
    assert store.rows("SELECT vendor, api, uuid IS NOT NULL FROM devices") == [("NVIDIA", "cuda", True)]


@pytest.mark.parametrize("default_stream", ["legacy", "per-thread"])
def test_every_way_to_launch(store: Store, build: Build, default_stream: str) -> None:
    program = build("launches", f"--default-stream={default_stream}")
    assert store.trace(program) == run(program).stdout
    assert store.rows("SELECT reason FROM gaps") == []

    def by_way(columns: str) -> dict[int, tuple[object, ...]]:
        ways = f"SELECT value, {columns} FROM {WITH_ARGUMENTS} WHERE position = 0 AND type = 'int'"
        return {int(row[0]): row[1:] for row in store.rows(ways)}

    assert by_way("status, timing") == {way: ("complete", "device") for way in range(1, 11)} | {
        11: ("failed", "skipped")
    }
    sizes = by_way("global_x, global_y, global_z, local_x, local_y, local_z, shared_memory_bytes, registers > 0")
    assert sizes[1] == (16, 12, 8, 8, 4, 2, 512, True)
    assert {way: size for way, (size,) in by_way("cluster_x").items() if size} == {5: 2, 6: 4}
    queues = by_way("queue_id")
    assert len({queues[way] for way in (1, 7, 8, 10)}) == 4 and queues[1] == queues[9]
    ids, ranges = by_way("launch_id"), by_way("range_id")
    assert store.rows("SELECT id, waits_for_id FROM dependencies") == [ids[10] + ids[9]]
    assert store.rows("SELECT name, range_id, parent_range_id FROM ranges ORDER BY started_ns") == [
        ("outer", *ranges[9], None),
        ("inner", *ranges[10], *ranges[9]),
    ]
    assert store.column("SELECT count(*) FROM arguments WHERE type = 'int*' AND allocation_id IS NOT NULL") == [11]
    in_struct = f"SELECT member, kind, allocation_offset FROM {WITH_ARGUMENTS} WHERE kernel LIKE 'viewing%'"
    assert set(store.rows(in_struct)) == {(None, "struct", None), (8, "pointer", 0), (16, "pointer", 40)}
    last = store.rows("SELECT kernel, argument_count FROM launches ORDER BY queued_ns")[-3:]
    assert last == [("nothing()", 0), ("earlier", 2), ("later", 1)]


def test_private_memory_is_what_the_runtime_says(store: Store, build: Build) -> None:
    sizes = [int(size) for size in store.trace(build("local_memory")).split()]
    assert sizes[0] >= 4000 and sizes[1] == 0
    assert store.column("SELECT private_memory_bytes FROM launches ORDER BY launch_id") == sizes


def test_occupancy_is_what_the_runtime_says(store: Store, build: Build) -> None:
    shares = [float(share) for share in store.trace(build("occupancy")).split()]
    assert store.column("SELECT occupancy FROM launches ORDER BY launch_id") == pytest.approx(shares, abs=1e-5)
    limits = {None, "group_count", "group_size", "registers", "shared_memory"}
    assert set(store.column("SELECT occupancy_limit FROM launches")) == limits


def test_allocations_of_every_kind_and_transfers(store: Store, build: Build) -> None:
    pitched, mapped = map(int, store.trace(build("memory")).split())
    store.assert_nothing_lost()
    tied = (
        "SELECT m.kind, m.size FROM arguments a JOIN allocations m USING (allocation_id) WHERE allocation_offset = 16"
    )
    assert store.rows(f"{tied} ORDER BY launch_id") == [
        ("device", 1000),
        ("shared", 2000),
        ("host", 3000),
        ("device", 4000),
        ("host", 8192),
        ("device", pitched),
        ("device", mapped),
        ("device", 5000),
    ]
    assert store.rows("SELECT kind, size FROM allocations WHERE freed_ns IS NULL") == []
    transfers = """SELECT c.kind, bytes, m.size, timing FROM commands c
        JOIN allocations m ON allocation_id = destination_allocation_id ORDER BY command_id"""
    assert store.rows(transfers) == [
        ("write", 101, 1000, "device"),
        ("read", 102, 3000, "device"),
        ("copy", 103, 4000, "device"),
        ("fill", 104, 1000, "device"),
        ("write", 105, pitched, "device"),
        ("fill", 106, pitched, "device"),
        ("write", 108, None, "device"),
    ]
    waits = store.column("SELECT name FROM commands WHERE kind = 'wait' AND status = 'complete'")
    assert {"cuStreamSynchronize", "cuCtxSynchronize"} <= set(waits)


@pytest.mark.parametrize("graphs", ["replays", "nodes"])
def test_graphs_follow_their_updates(store: Store, build: Build, graphs: str) -> None:
    total = int(store.trace(build("graphs"), options=("--graphs", graphs)))
    store.assert_nothing_lost()
    rows = store.rows(f"SELECT value, node_id, duration_ns FROM {WITH_ARGUMENTS} WHERE position = 0 ORDER BY launch_id")
    amounts = [int(amount) for amount, _, _ in rows]
    assert amounts == [1, 10, 100] * 3 + [1, 20, 100, 3, 30, 300, 30, 300, 1000, 4, 40] and sum(amounts) == total
    nodes = [node for _, node, _ in rows]
    assert nodes[:17] == nodes[:3] * 5 + nodes[1:3] and len(set(nodes)) == 6
    replays = store.column("SELECT timing FROM commands WHERE kind = 'graph' ORDER BY command_id")
    if graphs == "replays":
        assert replays == ["device"] * 7 and {duration for _, _, duration in rows} == {None}
        return
    # A child graph's node may go untimed, and then so does its replay; docs/cuda.md has the limit.
    assert replays[:6] == ["device"] * 6
    assert {amount for amount, _, duration in rows if duration is None} <= {"4"}
    assert all(duration >= 19_000 * len(amount) for amount, _, duration in rows if duration is not None)


@pytest.mark.parametrize("options", [(), ("--graphs", "nodes"), ("--cuda", "intercept")])
def test_each_node_has_its_line_and_a_while_node_its_turns_or_a_gap(
    store: Store, build: Build, options: tuple[str, ...]
) -> None:
    assert store.trace(build("node_lines", "-g", "-O0"), options=options) == "10\n"
    rows = store.rows("SELECT kernel, source, global_x, duration_ns FROM launches")
    print(rows)
    assert [source for _, source, _, _ in rows] == [f"{PROGRAMS}/node_lines.cu:{line}" for _, _, line, _ in rows]
    turns = [duration for kernel, _, _, duration in rows if kernel.startswith("turn")]
    assert len(rows) - len(turns) == 7
    if "nodes" in options:
        assert len(turns) == 10 and all(turns) and store.rows("SELECT reason FROM gaps") == []
    else:
        assert turns == [] and store.rows("SELECT reason, count FROM gaps") == [("cuda_conditional_graph_node", None)]


@pytest.mark.parametrize("options", [(), ("--timing", "sampled"), ("--paused",), ("--graphs", "nodes")])
def test_a_server_of_graphs_leaks_nothing(store: Store, build: Build, options: tuple[str, ...]) -> None:
    ended = run(*store.command(*options), build("graph_server"))
    bytes_a_round, total = ended.stdout.split()
    # CUPTI's leak would be 32 or 64 bytes a round, and one more of its buffers in use would show as 21.
    assert (float(bytes_a_round) < 26, total, "may leak" in ended.stderr) == (True, "500000", False)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_persistent_kernel_does_not_withhold_the_times_of_others(store: Store, build: Build, threads: int) -> None:
    store.trace(build("persistent"), str(threads), options=("--lossless",))
    [(launches, timed)] = store.rows("SELECT count(*), count(duration_ns) FROM launches WHERE kernel LIKE 'nothing%'")
    print(launches, timed)
    assert launches == 200_000 * threads + 1 and timed > 0.99 * launches
    assert store.rows("SELECT reason, count FROM gaps") == [("cupti_withheld_timings", 0)]


def test_whoever_asks_for_a_core_dump_gets_it(store: Store, build: Build, tmp_path: Path) -> None:
    program = build("endings")
    for name, tracer in (("bare", []), ("traced", store.command())):
        asks = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1", "CUDA_COREDUMP_FILE": str(tmp_path / name)}
        run("prlimit", "--core=0", *tracer, program, "fault", status=-signal.SIGABRT, **asks)
        assert (tmp_path / name).read_bytes().startswith(b"\x7fELF")
    statuses = store.column(f"SELECT status FROM {WITH_ARGUMENTS} WHERE position = 0 ORDER BY launch_id")
    assert statuses == ["complete", "unfinished", "unfinished"]


def test_a_fault_leaves_the_launches_in_flight(store: Store, build: Build) -> None:
    store.trace(build("endings"), "fault", status=1)
    assert store.rows(f"SELECT value, status FROM {WITH_ARGUMENTS} WHERE position = 0 ORDER BY launch_id") == [
        ("1", "complete"),
        ("2", "unfinished"),
        ("3", "unfinished"),
    ]
    assert store.column("SELECT error FROM commands WHERE status = 'failed'") == ["CUDA_ERROR_ILLEGAL_ADDRESS"]


def test_times_reach_the_spool_while_the_device_is_never_idle(store: Store, build: Build) -> None:
    store.trace(build("endings"), "killed", status=-signal.SIGKILL)
    [(launched, timed)] = store.rows("SELECT count(*), count(duration_ns) FROM launches")
    print(f"{timed} of {launched} were timed")
    assert launched == 400 and timed >= 300


def test_under_nsys_it_stands_down_in_one_line(store: Store, build: Build, tmp_path: Path) -> None:
    nsys = shutil.which("nsys")
    assert nsys, "nsys is not on the PATH"
    profile, loop = [nsys, "profile", "-f", "true", "-o", tmp_path / "report"], [build("launch_loop"), "100"]
    for command in (profile + store.command() + loop, store.command() + profile + loop):
        ended = run(*command)
        assert "launches=2100" in ended.stdout
        assert (ended.stdout + ended.stderr).count("CUDA is not traced") == 1
    assert store.column("SELECT count(*) FROM launches") == [0]


def test_a_profiler_that_was_there_first_keeps_cupti(store: Store, build: Build) -> None:
    files = importlib.metadata.files("nvidia-cuda-cupti") or []
    cupti = next(Path(str(file.locate())) for file in files if file.name.startswith("libcupti.so"))
    link = [f"-I{cupti.parent.parent}/include", "-Xlinker", f"{cupti},-rpath,{cupti.parent}"]
    records = store.trace(build("capture_records", *link)).splitlines()
    assert [record.split()[0] for record in records] == ["transfer", "kernel", "transfer", "kernel", "kernel", "replay"]
    assert store.rows("SELECT reason, count FROM gaps") == [("cupti_in_use", None)]


def resident_mib(pid: int | str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def test_twenty_million_launches_leave_memory_flat_and_times_valid(store: Store, build: Build) -> None:
    loop, began_ns, samples = build("launch_loop"), time.time_ns(), []
    with subprocess.Popen([*store.command(), loop, "20000000"]) as tracer:
        while tracer.poll() is None:
            time.sleep(1)
            try:
                # The third child of `run` only watches for signals.
                program, recording, _ = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()
                samples.append((resident_mib(program), resident_mib(recording)))
            except (IndexError, OSError, ValueError):
                continue
    ended_ns = time.time_ns()
    assert tracer.returncode == 0
    for name, series in zip(("program", "launchtrace"), zip(*samples, strict=True), strict=True):
        half = len(series) // 2
        early, late = max(series[:half]), max(series[half:])
        print(f"{name}: at most {early:.0f} MiB in the first half, {late:.0f} MiB in the second")
        assert late <= early * 1.1
    valid = f"started_ns >= queued_ns AND queued_ns > {began_ns} AND duration_ns > 0 AND ended_ns < {ended_ns}"
    assert store.rows(f"SELECT count(*), count(*) FILTER (WHERE {valid}) FROM launches") == [(20_002_000, 20_002_000)]
