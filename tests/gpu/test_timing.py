"""Sampled timing and pausing, which switch CUPTI's records on and off while the program runs."""

import sys

from conftest import LAUNCHTRACE, PROGRAMS, Build, Store

SAMPLED = ("--timing", "sampled", "--timing-share", "10%")
SERVER = (sys.executable, PROGRAMS / "torch_models.py", "server", "--steps", "6000")
REPLAYS = "commands WHERE kind = 'graph'"


def assert_timed_in_bursts(store: Store, rows: str) -> None:
    """The launches of the later half show that CUPTI came on again."""
    [(count, weights, lost, unfinished, timed_later)] = store.rows(
        f"""WITH chosen AS (SELECT * FROM {rows})
        SELECT count(*), sum(coalesce(timing_weight, 1)), count(*) FILTER (WHERE timing = 'lost'),
            count(*) FILTER (WHERE status <> 'complete'),
            count(duration_ns) FILTER (WHERE queued_ns > (SELECT max(queued_ns) / 2 + min(queued_ns) / 2 FROM chosen))
        FROM chosen"""
    )
    assert (weights, unfinished, lost) == (count, 0, 0)
    assert 0.01 < timed_later / count < 0.2
    assert store.rows("SELECT reason, count FROM gaps") == []


def test_a_launch_loop_is_timed_in_bursts(store: Store, build: Build) -> None:
    store.trace(build("launch_loop"), "2000000", options=SAMPLED)
    assert_timed_in_bursts(store, "launches")
    assert store.rows("SELECT count(*), min(occupancy) FROM launches") == [(2002000, 1.0)]


def test_every_thread_is_timed_in_bursts(store: Store, build: Build) -> None:
    store.trace(build("threads"), "400000", options=SAMPLED)
    assert_timed_in_bursts(store, "launches")


def test_without_cupti_replays_are_timed_in_bursts(store: Store) -> None:
    store.trace(*SERVER, options=(*SAMPLED, "--cuda", "intercept"))
    assert_timed_in_bursts(store, REPLAYS)


def test_cupti_times_every_replay_and_the_launches_between_them_in_bursts(store: Store) -> None:
    store.trace(*SERVER, options=SAMPLED)
    assert store.rows(f"SELECT count(*), count(duration_ns) FROM {REPLAYS}") == [(180_300, 180_300)]
    assert_timed_in_bursts(store, "launches WHERE replay_id IS NULL")


def test_graphs_that_were_made_in_a_pause_are_timed_after_it(store: Store) -> None:
    program = f"""
import os, subprocess, time, torch, torch_models
step = torch_models.server()
step()
subprocess.run([{LAUNCHTRACE!r}, "control", "resume", "--process", str(os.getpid())], check=True)
time.sleep(0.5), step(), torch.cuda.synchronize()
"""
    store.trace(sys.executable, "-c", program, options=("--paused",), PYTHONPATH=str(PROGRAMS))
    assert store.rows(f"SELECT count(*), count(duration_ns) FROM {REPLAYS}") == [(30, 30)]
    assert store.rows("SELECT count(*), count(duration_ns), count(source) FROM launches") == [(270, 30, 270)]


def test_graphs_that_were_made_under_torch_profiler_are_timed_after_it(store: Store) -> None:
    program = """
import torch, torch_models
torch.ones(1, device="cuda")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    step = torch_models.server()
    step(), torch.cuda.synchronize()
step(), torch.cuda.synchronize()
print(sum("_add" in event.name for event in profile.events()))
"""
    assert store.trace(sys.executable, "-c", program, PYTHONPATH=str(PROGRAMS)) == "240\n"
    assert store.rows(f"SELECT count(*), count(duration_ns) FROM {REPLAYS}") == [(60, 30)]


def test_a_paused_process_only_counts_its_launches(store: Store, build: Build) -> None:
    store.trace(build("launch_loop"), "20000", options=("--paused",))
    assert store.column("SELECT count(*) FROM launches") == [0]
    assert store.rows("SELECT reason, sum(count) FROM gaps WHERE what = 'launches' GROUP BY 1") == [("paused", 22000)]
