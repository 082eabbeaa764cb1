"""What the probe and the hooks cost the job."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from statistics import median

from devtool import environment

from .measure import BUILT, HERE, RUN, Figure, last_report, output, seconds


def _span_costs(*wrapper: str, program: str = "span_cost") -> dict[str, tuple[float, float]]:
    rows = map(str.split, output(*wrapper, BUILT / program).splitlines())
    return {label: (float(ours), float(clocks)) for label, ours, clocks in rows}


def span() -> Iterator[Figure]:
    costs = _span_costs(*RUN)
    last_report()
    for label, name, target in [("macro", "", 1.1), ("abi", ", C ABI", 1.3), ("threads", ", two threads", 1.3)]:
        ours, clocks = costs[label]
        yield Figure(f"C++ span{name}", ours / clocks, "x", f"{ours:.1f} ns; two clock reads {clocks:.1f}", target)
    floor, its_clocks = costs["floor"]
    yield Figure("two bare stores to a ring", floor / its_clocks, "x", f"{floor:.1f} ns", None)
    tracy, its_clocks = _span_costs("env", "TRACY_ONLY_LOCALHOST=1", program="tracy_cost")["tracy"]
    ratio = (costs["macro"][0] / costs["macro"][1]) / (tracy / its_clocks)
    yield Figure("C++ span over Tracy's zone", ratio, "x", f"Tracy {tracy:.1f} ns; two clock reads {its_clocks:.1f}", 1)
    nvtx, own = costs["nvtx"][0], costs["macro"][0]
    yield Figure("NVTX push and pop", nvtx / own, "x", f"{nvtx:.1f} ns; our span {own:.1f}", 2)
    idle, clocks = _span_costs()["macro"]
    yield Figure("C++ span, no recorder", idle, "ns", f"two clock reads {clocks:.1f}", 1)


def python_span() -> Iterator[Figure]:
    """Only ours records: the peers have no profiler and no exporter behind them."""
    path = f"PYTHONPATH={BUILT}{os.pathsep}{environment.peers()}"
    costs = json.loads(output("env", path, *RUN[:2], "--without=nvtx", *RUN[2:], sys.executable, HERE / "span_job.py"))
    last_report()
    ours, nothing = costs.pop("stallwatch"), costs.pop("nothing")
    yield Figure(
        "Python span", ours / nothing, "x", f"{ours:.0f} ns; an empty context manager in C {nothing:.0f}", 1.35
    )
    beside = ", ".join(f"{name} {cost:.0f} ns" for name, cost in costs.items())
    yield Figure("Python span over the fastest peer's", ours / min(costs.values()), "x", beside, 1)


def startup() -> Iterator[Figure]:
    job = [sys.executable, "-c", "pass"]
    pairs = [(seconds(*job), seconds("stallwatch", "run", "--", *job)) for _ in range(60)]
    bare_ms, watched_ms = (1000 * median(times) for times in zip(*pairs, strict=True))
    beside = f"{watched_ms:.1f} ms with the verdict; bare {bare_ms:.1f}"
    yield Figure("added to python -c pass", watched_ms - bare_ms, "ms", beside, 30)
