"""What a profile gets right and what it costs, and the kernel-level replay on public traces."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from statistics import median
from typing import Any

from .measure import HERE, Figure, last_report, output

MODELS = (
    "resnet18",
    "mobilenet_v3_small",
    "convnext_tiny",
    "vit_b_32",
    "gpt2",
    "bert",
    "llama",
    "t5",
    "lstm",
    "decoder",
)
SAMPLES = HERE.parents[1] / "shared" / "samples"
# Each has the trace before a change, the change, and the speedup that its source measured.
PAIRS = (
    ("trace-pairs/mlp-cudagraph-full/before.json.gz", "cuda_graphs=on", 2.62),
    ("trace-pairs/tinylm-reduce-overhead/before.json.gz", "cuda_graphs=on", 1.00),
    ("trace-pairs/tinylm-batch-4-32/before.json.gz", "batch_size=32", 1.08),
    ("trace-pairs/policy-sync-removed/before.json.gz", "without=sync:is_nonzero", 1.00),
    ("trace-pairs/qwen-h100-mi300x/before.json.gz", "gpu.speed=1.07", 1.05),
    ("torch-trace/v100-resnet50-2021.pt.trace.json.gz", "num_workers=4", 1.24),
)


def _profile(model: str) -> tuple[Any, Any]:
    printed = output("stallwatch", "run", "--quiet", "--profile", "--", sys.executable, HERE / "profiled_job.py", model)
    return json.loads(printed), last_report()["profile"]


def live() -> Iterator[Figure]:
    errors, costs = {}, {}
    for model in MODELS:
        own, profile = _profile(model)
        errors[model] = 100 * ((profile["flops_per_step"] or 0) / own["flops"] - 1)
        costs[model] = sum(own["step_s"]) - len(own["step_s"]) * median(own["step_s"])
    beside = ", ".join(f"{model} {error:+.2f}" for model, error in errors.items())
    yield Figure("FLOPs of ten models: worst error", max(map(abs, errors.values())), "%", beside, 1)
    yield Figure(
        "a first profile: most time added", max(costs.values()), "s", f"median {median(costs.values()):.2f}", 3
    )

    own, profile = _profile("planted")
    shares = {each["name"]: 100 * each["share"] for each in profile["modules"]}
    truths = {path: 100 * time_s / median(own["step_s"]) for path, time_s in own["planted_s"].items()}
    beside = ", ".join(f"{shares[path]:.1f} for {truth:.1f}" for path, truth in truths.items())
    yield Figure(
        "planted delays: worst share", max(abs(shares[path] - truths[path]) for path in truths), "points", beside, 3
    )


def pairs() -> Iterator[Figure]:
    if not SAMPLES.exists():
        print(f"pairs: skipped, since it needs the traces in {SAMPLES}")
        return
    errors = []
    for path, change, truth in PAIRS:
        output("stallwatch", "import", "--quiet", SAMPLES / path)
        answer = json.loads(output("stallwatch", "whatif", change, "--json"))
        errors.append(100 * abs(answer["speedup"] / truth - 1))
        beside = f"{answer['speedup']:.2f} ({answer['low']:.2f} to {answer['high']:.2f}) for {truth:.2f}"
        yield Figure(change, errors[-1], "%", beside, 15)
    yield Figure("median error", median(errors), "%", "", 6)
    misses = []
    for trace in (*SAMPLES.glob("trace-pairs/*/*.gz"), *SAMPLES.glob("torch-trace/**/*.json*")):
        output("stallwatch", "import", "--quiet", trace)
        misses.append(abs(last_report()["replay"]["error_pct"]))
    yield Figure("unchanged replay: worst error", max(misses), "%", f"{len(misses)} traces", 1.5)
