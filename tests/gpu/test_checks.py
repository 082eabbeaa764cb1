"""Runs the checks of gpu-check against the mock driver."""

import json

import pytest
from check import CHECKS
from support import PYTHON, ROOT, recorded

# These checks only count events. The checks in neither list measure time or need torch's own CUDA.
LIVE = ["snapshots", "streams", "graph_launches", "profiler_before", "profiler_after", "train_graph"]
JUDGED = [
    "driver",
    "kernel_totals",
    "sync",
    "launch",
    "transfer",
    "communication",
    "vram_leak",
    "train_hidden_input",
    "train_sync",
    "train_input",
    "train_harmless_sync",
    "train_launch",
    "train_leak",
    "train_out_of_memory",
]


@pytest.mark.parametrize(
    "name", [*LIVE, *(pytest.param(name, marks=pytest.mark.soak) for name in ("running_job", "train_graph_traced"))]
)
def test_live_check(gpu, name):
    CHECKS[name](gpu)


def test_every_kernel_is_traced_and_tied_to_its_call_and_range(gpu, sw):
    did, report = gpu.work("busy", 0.5, kernels=True)
    (used,), top = report["gpus"], report["kernels"][0]
    assert (top["name"], top["call"], top["inside"]) == ("spin(long)", "cuLaunchKernel", "step")
    assert used["kernels"] == did["kernels"]
    sides = map(json.loads, sw("export", "--to", "markers").stdout.splitlines())
    assert sum(side["deviceId"] >= 0 for side in sides) == did["steps"]


def test_a_training_loop_has_phases_on_the_device_and_torchs_memory(gpu):
    _, report = gpu.train("sync", 1)
    assert min(report["training"]["device_phases"][phase] for phase in ("forward", "backward")) > 0
    assert report["memory"]["torch_peak_reserved_mib"] == 64
    loss = report["metrics"]["loss"]
    assert loss["count"] >= report["training"]["steps"] - 1
    assert 0 <= loss["last"] < loss["first"]


@recorded
@pytest.mark.parametrize("name", JUDGED)
def test_check(gpu, sw, name):
    CHECKS[name](gpu)
    report = sw.report()
    if name == "train_hidden_input":
        on_device, on_host = report["training"]["device_phases"], report["training"]["by_rank"][0]["step_ms"]
        assert on_host["input"] > 14
        assert on_device["input"] < 0.03
        assert on_device["forward"] == pytest.approx(1 / 3, abs=0.04)
        assert on_device["backward"] == pytest.approx(2 / 3, abs=0.04)
        assert report.stages["gpu"]["busy_ms_per_item"] == pytest.approx(30, rel=0.1)
        assert any("32-bit" in thing for thing in report["verdict"]["worth_trying"])
    if name == "train_sync":
        assert "item() in train.py:" in report["verdict"]["evidence"]
        assert report["gpus"][0]["idle_for"]["sync"] == pytest.approx(12 / 27, abs=0.08)
        assert report.stages["trainer"]["time"]["device"] == pytest.approx(15 / 27, abs=0.08)
        assert report["memory"]["torch_peak_reserved_mib"] == 64
    if name == "train_leak":
        assert report["memory"]["growth_mib_per_step"] == pytest.approx(8, rel=0.15)
        room_mib = 16384 - 1200 - report["memory"]["torch_peak_allocated_mib"]  # Other processes hold 1,200 MiB.
        assert report["memory"]["full_in_s"] == pytest.approx(
            room_mib / report["memory"]["growth_mib_per_hour"] * 3600, rel=0.05
        )


@recorded
@pytest.mark.parametrize(
    ("shape", "step_ms"),
    [
        ("sync", {"": 27, "gpu.speed=2": 19.5, "without=device_sync": 15, "loader.replicas=2": 27}),
        ("input", {"": 30, "gpu.speed=2": 30, "loader.replicas=2": 15, "loader.replicas=8": 9}),
        ("harmless_sync", {"": 30, "gpu.speed=2": 15, "trainer.speed=2": 30}),
    ],
    ids=["sync", "input", "harmless_sync"],
)
def test_predictions_for_a_device_follow_from_its_known_times(gpu, sw, shape, step_ms):
    sw.record_command(PYTHON, ROOT / "tools/gpu_check/train.py", "pretend_gpu", shape, "4")
    for change in filter(None, step_ms):
        answer = json.loads(sw("whatif", change, "--json").stdout)
        assert answer["speedup"] == pytest.approx(step_ms[""] / step_ms[change], rel=0.15), (change, answer)
