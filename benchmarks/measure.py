"""What the benchmarks share."""

from __future__ import annotations

import json
import math
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

HERE = Path(__file__).parent
BUILT = HERE.parent / "build" / "release" / "benchmarks"
RUN = ["stallwatch", "run", "--quiet", "--"]


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    beside: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        verdict = ""
        if self.at_most is not None:
            verdict = f"{'met' if self.value <= self.at_most else 'MISSED'} (at most {self.at_most:.4g})"
        if self.at_least is not None:
            verdict = f"{'met' if self.value >= self.at_least else 'MISSED'} (at least {self.at_least:g})"
        return f"{self.name:<40}{self.value:>8.2f} {self.unit:<7}{verdict:<24}{self.beside}"


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def cost_of(*command: str | Path) -> tuple[float, float, str]:
    """Returns a command's seconds, its peak RSS in MB, and its output."""
    began = time.perf_counter()
    # Start it from a small parent, since a child's peak RSS starts at its parent's.
    done = subprocess.run([BUILT / "peak_of", *command], capture_output=True, text=True, check=True)
    return time.perf_counter() - began, int(done.stderr.split()[-1]) / 1000, done.stdout


def last_report() -> Any:
    """Returns the latest report, and fails if events were dropped, since dropping is cheaper than recording."""
    report = json.loads(output("stallwatch", "report", "--json"))
    if report["quality"]["dropped_events"]:
        raise SystemExit(f"{report['quality']['dropped_events']} events were dropped; is the machine busy?")
    return report


def slowdown_pct(slices: list[tuple[bool, float]]) -> tuple[float, float]:
    """Returns the mean over pairs of slices, trimmed by a tenth at each end, and its 95% margin."""
    pairs = map(dict, zip(slices[::2], slices[1::2], strict=False))
    logs = sorted(100 * math.log(pair[True] / pair[False]) for pair in pairs)
    cut = len(logs) // 10
    kept = logs[cut:-cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    return fmean(kept), 1.96 * stdev(winsorized) * math.sqrt(len(logs)) / len(kept)
