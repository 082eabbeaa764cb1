"""Predicts the public before-and-after traces, and replays each real trace unchanged."""

import json

import pytest
from support import SAMPLES, needs_samples

pytestmark = needs_samples
PAIRS = SAMPLES / "trace-pairs"


def import_trace(sw, path):
    assert sw("import", "--quiet", path).returncode == 0
    return sw.report()


@pytest.mark.parametrize(
    ("pair", "change", "speedup", "basis"),
    [
        ("mlp-cudagraph-full", "cuda_graphs=on", 2.62, "replayed"),
        ("tinylm-reduce-overhead", "cuda_graphs=on", 1.00, "replayed"),
        ("tinylm-batch-4-32", "batch_size=32", 1.08, "estimated"),
        ("policy-sync-removed", "without=sync:is_nonzero", 1.00, "replayed"),
        ("qwen-h100-mi300x", "gpu.speed=1.07", 1.05, "replayed"),
    ],
)
def test_the_gain_is_predicted_from_the_trace_before(sw, pair, change, speedup, basis):
    import_trace(sw, PAIRS / pair / "before.json.gz")
    answer = json.loads(sw("whatif", change, "--json").stdout)
    assert (answer["speedup"], answer["basis"]) == (pytest.approx(speedup, rel=0.15), basis)
    assert answer["low"] <= speedup <= answer["high"]
    assert speedup > 1 or answer["speedup"] < 1.05


@pytest.mark.parametrize(
    ("path", "cause", "settings"),
    [
        (PAIRS / "mlp-cudagraph-full/before.json.gz", "launch", ["cuda_graphs"]),
        (PAIRS / "policy-sync-removed/before.json.gz", "launch", ["cuda_graphs"]),
        (PAIRS / "tinylm-reduce-overhead/before.json.gz", "device", ["precision"]),
        (PAIRS / "qwen-h100-mi300x/before.json.gz", "device", []),
        (SAMPLES / "torch-trace/v100-resnet50-2021.pt.trace.json.gz", "input", ["num_workers"]),
    ],
    ids=["mlp", "policy", "tinylm", "qwen", "resnet50"],
)
def test_the_advice_comes_with_its_gain(sw, path, cause, settings):
    report = import_trace(sw, path)
    assert report.verdict[0] == cause
    assert [fix["setting"] for fix in report["fixes"] if fix["speedup"]] == settings


@pytest.mark.parametrize(
    ("trace", "step_ms"),
    [("tinylm-reduce-overhead/before", 22.87), ("tinylm-batch-4-32/after", 169.6), ("qwen-h100-mi300x/before", 34.9)],
)
def test_the_rate_is_the_gpus_when_the_host_runs_ahead(sw, trace, step_ms):
    report = import_trace(sw, PAIRS / f"{trace}.json.gz")
    assert 1000 / report["throughput"]["per_s"] == pytest.approx(step_ms, rel=0.015)


def test_each_trace_replays_unchanged_at_its_own_speed(sw):
    traces = [*PAIRS.glob("*/*.gz"), *(SAMPLES / "torch-trace").rglob("*.json*")]
    assert len(traces) >= 18
    for path in traces:
        assert abs(import_trace(sw, path)["replay"]["error_pct"]) < 1.5, path


def test_modules_come_from_a_trace_with_stacks_and_the_gpus_peak_gives_mfu(sw):
    profile = import_trace(sw, PAIRS / "qwen-h100-mi300x/before.json.gz")["profile"]
    assert max(profile["modules"], key=lambda each: each["flops"])["name"].endswith("Qwen2MLP.Linear")
    bounds = {each["name"]: each["bound"] for each in profile["operators"]}
    assert (bounds["aten::mm"], bounds["aten::mul"]) == ("compute", "memory")
    # 24 layers with 16 heads of 64 and an MLP of 2,816 take 16 sequences of 559 tokens.
    layer = 2 * 1024 * (4 * 1024 + 3 * 2816) + 4 * 559 * 1024
    assert profile["flops_per_step"] == pytest.approx(24 * 16 * 559 * layer, rel=0.01)
    assert (profile["precision"], profile["peak_flops_per_s"]) == ("bf16", pytest.approx(989.5e12, rel=0.01))
    assert profile["mfu"] == pytest.approx(profile["flops_per_step"] / 0.0349 / 989.5e12, rel=0.02)


def test_flops_inside_a_cuda_graph_are_unknown(sw):
    profile = import_trace(sw, PAIRS / "tinylm-reduce-overhead/after.json.gz")["profile"]
    assert (profile["flops_per_step"], profile["mfu"]) == (None, None)
