"""Profiles that were taken on an NVIDIA H200, with torch 2.11 and CUDA 13.0, of the models in tools/gpu_check.

Each true gain here was measured on that machine, by making the change in a run without stallwatch.
"""

import json
from pathlib import Path

import pytest
import recordings

RUNS = Path(__file__).parent / "h200"


@pytest.mark.parametrize(
    ("name", "cause", "fix"),
    [
        ("resnet18", "launch", "cuda_graphs"),
        ("resnet34", "device_sync", "pin_memory"),
        ("qwen2", "device", "precision"),
    ],
)
def test_the_verdict_is_right_and_its_fix_has_a_gain(sw, name, cause, fix):
    report = sw.report(RUNS / name)
    assert (report.verdict, report["profile"]["timed_on"]) == ((cause, "gpu"), "gpu")
    assert fix in [each["setting"] for each in report["fixes"] if each["speedup"]]
    assert 0 < report["profile"]["mfu"] < 1


@pytest.mark.parametrize(
    ("name", "change", "truth"),
    [
        ("resnet34", "pin_memory=on", 1.30),
        ("resnet34", "without=device_sync", 1.07),
        ("resnet34", "without=device_sync pin_memory=on cuda_graphs=on", 1.43),
        ("qwen2", "precision=bf16", 1.56),
        ("qwen2", "optimizer=fused", 1.02),
        ("qwen2", "batch_size=2x", 1.11),
    ],
)
def test_a_predicted_gain_is_near_the_measured_one(sw, name, change, truth):
    answer = json.loads(sw("whatif", RUNS / name, *change.split(), "--json").stdout)
    assert (answer["speedup"], answer["low"] <= truth <= answer["high"]) == (pytest.approx(truth, rel=0.06), True)


def test_these_runs_hold_no_path_of_their_machine():
    assert [path for path in RUNS.glob("*/*") if recordings.machine_paths_in(path)] == []
