"""Runs that were recorded on an NVIDIA H100, with torch 2.11 and CUDA 13.0. Only their summaries are kept.

resnet18 and BERT train in bf16 on small inputs, GPT-2 in 32 bits on long ones, and `graph` replays resnet18's step as a
CUDA graph. Each step time here is what the same job printed when it ran without stallwatch.
"""

from pathlib import Path

import pytest
import recordings

RUNS = Path(__file__).parent / "h100"


@pytest.mark.parametrize(
    ("name", "cause", "step_ms"),
    [("resnet18", "launch", 14.1), ("bert", "launch", 48.8), ("gpt2", "device", 185.2), ("graph", "device", 2.73)],
)
def test_the_verdict_and_the_step_time_are_right(sw, name, cause, step_ms):
    report = sw.report(RUNS / name)
    assert report.verdict == (cause, "gpu")
    assert report["training"]["step_p50_ms"] == pytest.approx(step_ms, rel=0.1)
    assert "H100" in report["gpus"][0]["name"]


@pytest.mark.parametrize(
    ("name", "cause", "settings"), [("bert", "launch", ["compile", "cuda_graphs"]), ("gpt2", "device", ["precision"])]
)
def test_tracing_kernels_gives_the_same_verdict(sw, name, cause, settings):
    report = sw.report(RUNS / f"{name}-kernels")
    assert (report.verdict, report["gpus"][0]["source"]) == ((cause, "gpu"), "trace")
    assert [fix["setting"] for fix in report["fixes"]][: len(settings)] == settings


def test_a_window_of_the_start_up_does_not_stand_for_the_run(sw):
    (gpu,) = sw.report(RUNS / "graph-kernels")["gpus"]
    assert (gpu["source"], gpu["busy_share"] > 0.5) == ("nvml", True)


def test_these_runs_hold_no_path_of_their_machine():
    assert [path for path in RUNS.glob("*/*") if recordings.machine_paths_in(path)] == []
