"""How the time and the memory of each command grow with ten times the input."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measure import BUILT, HERE, Figure, cost_of
from .recorder import record

SMALL = {"events": 6000, "threads": 4, "stages": 4, "metrics": 4, "runs": 1}
USUAL = {"events": 1_000_000, "threads": 100, "stages": 50, "metrics": 400, "runs": 200}
# These are the usual sizes of the other kinds of job.
OTHER_JOBS = {"C++ events": 2_000_000, "tokens": 2000, "jitted-steps": 100_000, "tasks": 3000}
Cost = tuple[float, float]  # seconds and MB


def _least_cost(*words: str | Path) -> Cost:
    return min(cost_of("stallwatch", *words)[:2] for _ in range(3))


def _write_input(folder: Path, kind: str, size: dict[str, int]) -> Path:
    """Writes a table to scale metrics, or else a trace whose stages are its operators' names."""
    if kind == "metrics":
        rows = [["step", *(f"metric{index}" for index in range(size[kind]))]]
        rows += [[str(step)] * len(rows[0]) for step in range(100)]
        (path := folder / "log.csv").write_text("\n".join(map(",".join, rows)))
        return path
    count = max(size["events"] // 10, 100 * size["threads"], 100 * size["stages"])
    fixed = {"ph": "X", "cat": "user_annotation", "pid": 1, "dur": 5}
    events = [
        {**fixed, "name": f"op{index % size['stages']}", "tid": index % size["threads"], "ts": 10**6 + 10 * index}
        for index in range(count)
    ]
    (path := folder / "trace.json").write_text(json.dumps({"traceEvents": events}))
    return path


def _job(kind: str, size: dict[str, int]) -> list[str | Path]:
    if kind == "C++ events":
        return [BUILT / "dense_job", str(size[kind]), "2000"]
    if kind in OTHER_JOBS:
        return [sys.executable, "-m", "benchmarks.repeating_job", kind, str(size[kind])]
    return [sys.executable, HERE / "wide_job.py", *(str(size[name]) for name in SMALL if name != "runs")]


def _costs(kind: str, amount: int) -> dict[str, Cost]:
    size = SMALL | {kind: amount}
    job = _job(kind, size)
    usual_home = os.environ["STALLWATCH_HOME"]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "runs")
        os.environ["STALLWATCH_HOME"] = str(home)
        if size["runs"] > 1:
            first = home / record(*job)[0]["run"]["name"]
            for copy in range(size["runs"] - 2):
                shutil.copytree(first, home / f"copy-{copy}")
        report, recorder_mb = record(*job)
        name, out = report["run"]["name"], Path(folder, "out")
        costs = {
            "run": (report["quality"]["recorder_cpu_s"], recorder_mb),
            "report": _least_cost("report"),
            "page": _least_cost("report", "--html", out.with_suffix(".html")),
            "whatif": _least_cost("whatif", name, "cores=8"),
            "compare": _least_cost("compare", name, name),
            "export": _least_cost("export", "--to", "perfetto", "-o", out.with_suffix(".pftrace")),
            "ls": _least_cost("ls"),
            "top": _least_cost("top", "--once"),
            "stallwatch.report()": cost_of(sys.executable, "-c", "import stallwatch; stallwatch.report()")[:2],
        }
        if kind in USUAL:
            costs["import"] = _least_cost("import", _write_input(Path(folder), kind, size))
    os.environ["STALLWATCH_HOME"] = usual_home
    return costs


def tenfold() -> Iterator[Figure]:
    for kind, amount in (USUAL | OTHER_JOBS).items():
        usual, large = _costs(kind, amount), _costs(kind, 10 * amount)
        for command in usual:
            (usual_s, usual_mb), (large_s, large_mb) = usual[command], large[command]
            beside = f"{1000 * usual_s:.0f} to {1000 * large_s:.0f} ms, {usual_mb:.0f} to {large_mb:.0f} MB"
            growth = max(large_s / usual_s, large_mb / usual_mb)
            yield Figure(f"{command} at {10 * amount:,} {kind}", growth, "x", beside, 10)
        slowest = max(usual.keys() - {"run"}, key=lambda command: usual[command][0])
        yield Figure(f"slowest command at {amount:,} {kind}", usual[slowest][0], "s", slowest, 1)
