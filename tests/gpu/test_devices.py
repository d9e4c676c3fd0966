"""`launchtrace devices` against nvidia-smi and PyTorch."""

import json
import subprocess
import sys
from typing import Any

import pytest
from conftest import LAUNCHTRACE, Store, run

MHZ = 1_000_000
MIB = 1 << 20
LOAD = """
import torch
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
for step in range(100_000):
    (a @ a).sum().item()
    if step == 1500:
        print(flush=True)
"""
PRODUCT_AND_SUM = """
import torch
a, b = torch.randn(8192, 8192, device="cuda").bfloat16(), torch.ones(1 << 29, device="cuda")
for step in range(1200):
    a @ a, b + b, torch.cuda.synchronize()
"""


def first_gpu() -> Any:
    return json.loads(run(LAUNCHTRACE, "devices", "--format", "json").stdout)[0]


def smi(field: str) -> str | None:
    said = run("nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits").stdout.strip()
    return None if "N/A" in said or "Not Supported" in said else said


def agrees(ours: float | None, field: str, unit: float = 1, within: float = 0) -> None:
    theirs = smi(field)
    assert ours == (theirs and pytest.approx(float(theirs) * unit, abs=within * unit)), field


def test_the_description_is_that_of_nvidia_smi() -> None:
    gpu = first_gpu()
    assert [gpu["name"], gpu["driver"], gpu["vendor"]] == [smi("name"), smi("driver_version"), "NVIDIA"]
    assert "GPU" + gpu["uuid"] == str(smi("uuid")).replace("-", "")
    assert gpu["gpu_id"] == gpu["uuid"]
    assert gpu["pci_address"].zfill(16) == str(smi("pci.bus_id")).lower()
    agrees(gpu["memory_bytes"], "memory.total", MIB, within=1)
    agrees(gpu["clock_hz"], "clocks.max.sm", MHZ)
    agrees(gpu["memory_clock_hz"], "clocks.max.memory", MHZ)

    # nvidia-smi shows neither of these.
    ask = "import torch; it = torch.cuda.get_device_properties(0); print(it.multi_processor_count, it.memory_bus_width)"
    assert run(sys.executable, "-c", ask).stdout.split() == [str(gpu["compute_units"]), str(gpu["memory_bus_bits"])]


def test_the_health_is_that_of_nvidia_smi_and_moves_under_load() -> None:
    idle = first_gpu()["sample"]
    agrees(idle["power_limit_watts"], "enforced.power.limit")
    agrees(idle["power_limit_min_watts"], "power.min_limit")
    agrees(idle["power_limit_max_watts"], "power.max_limit")
    agrees(idle["memory_clock_hz"], "clocks.current.memory", MHZ)
    agrees(idle["memory_free_bytes"], "memory.free", MIB, within=8)
    agrees(idle["temperature_celsius"], "temperature.gpu", within=3)
    agrees(idle["fan_speed_ratio"], "fan.speed", 0.01, within=5)
    assert idle["throttled"] is False

    with subprocess.Popen([sys.executable, "-c", LOAD], stdout=subprocess.PIPE) as load:
        try:
            assert load.stdout and load.stdout.readline()
            busy = first_gpu()["sample"]
            agrees(busy["power_watts"], "power.draw", within=0.15 * busy["power_limit_watts"])
            agrees(busy["clock_hz"], "clocks.current.sm", MHZ, within=250)
            agrees(busy["utilization"], "utilization.gpu", 0.01, within=10)
            is_capped = smi("clocks_throttle_reasons.sw_power_cap") == "Active"
        finally:
            load.kill()
    assert ("power_cap" in (busy["throttle_reasons"] or "")) == is_capped
    assert busy["power_watts"] > 1.5 * idle["power_watts"]
    assert busy["tensor_activity"] > 0.5 and busy["sm_activity"] > 0.8 > idle["sm_activity"]
    assert busy["memory_free_bytes"] < idle["memory_free_bytes"]


def test_a_traced_load_is_sampled_and_its_launches_say_whether_they_were_throttled(store: Store) -> None:
    store.trace(sys.executable, "-c", LOAD.replace("100_000", "3000"))
    assert store.rows("SELECT count(*) FROM devices JOIN gpus USING (gpu_id, uuid, memory_bus_bits)") == [(1,)]
    [(least, most, tensor_use, was_throttled)] = store.rows(
        "SELECT min(power_watts), max(power_watts), max(tensor_activity), bool_or(throttled) FROM device_samples"
    )
    assert most > 1.5 * least and tensor_use > 0.5
    # Sampling begins with the program's first batch, so its first launch may have no sample near it.
    [(timed, known, throttled)] = store.rows(
        """SELECT count(duration_ns), count(throttled), count(*) FILTER (WHERE throttled) FROM launches
        WHERE ended_ns > (SELECT min(sampled_ns) FROM device_samples)"""
    )
    assert known == timed > 3000 and (throttled > 0) == was_throttled


def test_kernel_counters_tell_a_large_product_from_a_large_sum(store: Store) -> None:
    store.trace(sys.executable, "-c", PRODUCT_AND_SUM, options=("--kernel-counters",))
    print(run(LAUNCHTRACE, "report", "--data", store.folder).stdout)
    kernels = json.loads(run(LAUNCHTRACE, "report", "--data", store.folder, "--format", "json").stdout)["kernels"]
    product, total = sorted((kernel["counters"] for kernel in kernels[:2]), key=lambda it: it["memory_activity"])
    assert product["tensor_activity"] > 0.8 and product["memory_activity"] < 0.4
    assert total["memory_activity"] > 0.7 and total["tensor_activity"] < 0.05
    assert min(product["launches"], total["launches"]) > 400
    store.assert_nothing_lost()
