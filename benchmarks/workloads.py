"""Generation, jitted steps and maps: what is counted, what that costs, and how right the predictions are."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from typing import Any

from .measure import HERE, RUN, Figure, last_report, output

MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small")
MAPS = ("map", "filter", "joblib", "grid", "cross_validation")


def _record(script: str, *arguments: str, options: tuple[str, ...] = ()) -> tuple[Any, Any]:
    printed = output(*RUN[:-1], *options, "--", sys.executable, HERE / script, *arguments)
    return json.loads(printed), last_report()


def _ask(*words: Any) -> float:
    names = (word["run"]["name"] if isinstance(word, dict) else word for word in words)
    return float(json.loads(output("stallwatch", *names, "--json"))["speedup"])


def _worst(name: str, pairs: dict[str, tuple[float, float]], target: float | None) -> Figure:
    beside = ", ".join(f"{label} {ours:.2f} for {truth:.2f}" for label, (ours, truth) in pairs.items())
    return Figure(name, max(100 * abs(ours / truth - 1) for ours, truth in pairs.values()), "%", beside, target)


def call_costs() -> Iterator[Figure]:
    for kind, label, target in (("token", "a generated token", 5), ("jit", "a jitted step", 2)):
        added_us, bare_us = map(float, output(*RUN, sys.executable, HERE / "call_job.py", kind).split())
        yield Figure(f"{label}: time added", added_us, "µs", f"to {bare_us:.1f}", target)


def generation() -> Iterator[Figure]:
    clocks, plain, profiled, compared, miscounts = {}, {}, {}, {}, 0
    for model in MODELS:
        label = model.rpartition("/")[2][:10]
        runs = {size: _record("generating_job.py", model, str(size)) for size in (1, 4, 16)}
        for size, (own, report) in runs.items():
            seen = report["generation"]
            miscounts += sum(abs(seen[count] - own[count]) for count in ("prompt_tokens", "generated_tokens"))
            clocks[f"{label} {size} rate"] = (seen["tokens_per_s"] / own["per_s"], 1.0)
            clocks[f"{label} {size} first"] = (seen["ttft_p50_ms"] / own["ttft_p50_ms"], 1.0)
        with_profile = _record("generating_job.py", model, "1", options=("--profile",))[1]
        for size in (4, 16):
            truth, pair = runs[size][0]["per_s"] / runs[1][0]["per_s"], f"{label} {size}"
            plain[pair] = (_ask("whatif", runs[1][1], f"batch_size={size}"), truth)
            profiled[pair] = (_ask("whatif", with_profile, f"batch_size={size}"), truth)
            compared[pair] = (_ask("compare", runs[1][1], runs[size][1]), truth)
    own, uncached = _record("generating_job.py", MODELS[-1], "16", "nocache")
    truth = runs[16][0]["per_s"] / own["per_s"]
    compared["use_cache"] = (_ask("compare", uncached, runs[16][1]), truth)
    yield Figure("tokens miscounted", miscounts, "", "in 9 runs", 0)
    yield Figure("rate and first token: worst error", _worst("", clocks, None).value, "%", "against the job's clock", 3)
    yield _worst("batch_size after a profile: worst error", profiled, 25)
    yield _worst("batch_size with no profile: worst error", plain, None)
    yield _worst("use_cache: error", {"flan-t5": (_ask("whatif", uncached, "use_cache=on"), truth)}, None)
    yield _worst("compare on generation: worst error", compared, 10)


def maps() -> Iterator[Figure]:
    predicted, compared = {}, {}
    for name in MAPS:
        (serial_s, serial), (parallel_s, parallel) = (_record("mapping_job.py", name, count) for count in "12")
        setting = "num_proc" if name in ("map", "filter") else "n_jobs"
        predicted[name] = (_ask("whatif", serial, f"{setting}=2"), serial_s / parallel_s)
        compared[name] = (_ask("compare", serial, parallel), serial_s / parallel_s)
    yield _worst("num_proc and n_jobs: worst error", predicted, 10)
    yield _worst("compare on maps: worst error", compared, 10)
