"""What recording costs the demo. Whole runs differ too much to show 1%, so slices of one run are compared."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from statistics import median, stdev

from .measure import HERE, RUN, Figure, last_report, output, seconds, slowdown_pct
from .recorder import bytes_per_event

SCRIPT = [sys.executable, str(HERE.parent / "examples" / "embed.py")]


def _slowdown_pct(*planted: str) -> tuple[float, float]:
    return slowdown_pct(json.loads(output(*RUN, sys.executable, HERE / "demo_job.py", *planted).splitlines()[-1]))


def throughput() -> Iterator[Figure]:
    in_job, margin = _slowdown_pct()
    report = last_report()
    recorder = 100 * report["quality"]["recorder_cpu_s"] / report["run"]["wall_s"]
    beside = f"in the job {in_job:.2f} ± {margin:.2f}, recorder {recorder:.2f} of a core"
    yield Figure("demo: cost of recording", in_job + recorder, "%", beside, 1)
    found, margin = _slowdown_pct("0.01")
    yield Figure("demo: a planted 1%, found as", found, "%", f"± {margin:.2f}")

    rounds = [(seconds(*SCRIPT), seconds(*RUN, *SCRIPT), seconds(*SCRIPT)) for _ in range(5)]
    watched = [100 * (ours / bare - 1) for bare, ours, _ in rounds]
    itself = [100 * (again / bare - 1) for bare, _, again in rounds]
    beside = f"± {stdev(watched):.1f}; bare against itself {median(itself):.1f} ± {stdev(itself):.1f}"
    yield Figure("demo: whole runs, watched over bare", median(watched), "%", beside)
    report = last_report()
    beside = f"{report['quality']['events']} events, with all samples and the summary"
    yield Figure("demo: bytes an event", bytes_per_event(report), "B", beside)
