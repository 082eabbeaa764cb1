"""`stallwatch bench`, on small models. tests/unit/bench_search_test.cpp checks its choices."""

import json
import os
import subprocess

import pytest
from jobs import graphs
from support import PYTHON

FIXED = ("--threads", "1", "--sessions", "1", "--batch", "1")


def bench(sw, *words, statuses=(0,)):
    done = sw("bench", "--json", *words)
    assert done.returncode in statuses, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("fixed", [FIXED[:4], pytest.param((), marks=pytest.mark.soak)], ids=["batches", "all"])
def test_bench_needs_only_a_model_is_stored_and_prints_python_that_runs(sw, fixed):
    result = bench(sw, graphs.dense('odd "name".onnx'), "--price", "3.60", *fixed)
    best = result["best"]
    assert max(trial["batch_size"] for trial in result["trials"]) > 1
    assert fixed or best["batch_size"] > 1
    assert best["windows"] >= 3
    assert 0 < best["p50_ms"] <= best["p99_ms"]
    assert best["ram_mib"] > 4
    assert best["usd_per_million"] == pytest.approx(1000 / best["per_s"])
    assert "MatMul" in result["model"]["operators"][0]["op"].replace("Gemm", "MatMul")
    assert sw.report()["bench"] == result
    assert result["python"] in sw("report").stdout
    assert result["run"] in sw("ls").stdout
    pasted = result["python"] + "print(model.run([[0.0] * 512] * batch_size)[0].shape[0])"
    assert sw.bare(PYTHON, "-c", pasted).stdout == f"{best['batch_size']}\n"


def test_a_limit_that_no_setting_meets_is_said_and_fails(sw):
    done = sw("bench", graphs.dense("model.onnx"), "--max-latency", "1us", *FIXED)
    assert (done.returncode, done.stdout[:31]) == (1, "No setting runs with p99 under ")


def test_other_programs_on_the_cores_draw_a_warning(sw):
    graphs.times("model.onnx")
    core = str(min(os.sched_getaffinity(0)))
    with subprocess.Popen(["taskset", "-c", core, "sha256sum", "/dev/zero"]) as neighbour:
        done = sw.bare("taskset", "-c", core, sw.command, "bench", "model.onnx", *FIXED)
        neighbour.kill()
    assert "Other programs used" in done.stdout


def test_open_loop_latency_counts_from_the_scheduled_time(sw):
    graphs.dense("model.onnx")
    # Whether the model sustains 200 requests/s depends on the machine's load.
    assert bench(sw, "model.onnx", "--rate", "200", *FIXED, statuses=(0, 1))["trials"][-1]["offered_per_s"] == 200
    closed, swamped = bench(sw, "model.onnx", "--rate", "1000000", *FIXED, statuses=(1,))["trials"]
    assert swamped["p50_ms"] > 100 * closed["p50_ms"]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["absent.onnx"], "cannot read absent.onnx"),
        (["model.onnx", "--max-latency", "20"], "such as 20ms"),
        (["model.onnx", "--rate", "fast"], "requests a second"),
        (["model.onnx", "--threads", "0"], "from 1 to"),
        (["model.onnx", "--size", "rows=3"], "batch"),
        (["model.onnx", "--provider", "cuda"], "without CUDA"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_stored(sw, words, why):
    graphs.times("model.onnx")
    done = sw("bench", *words)
    assert (done.returncode != 0, done.stdout, why in done.stderr) == (True, "", True), done.stderr
    assert not any(sw.home.glob("*"))
