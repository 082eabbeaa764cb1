"""What the hooks add to each queue, pool and lock, with no work in the loop."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from statistics import median

from .measure import HERE, RUN, Figure, last_report
from .queue_job import TRIALS

TURNS = 61
MOST_RATIO = 1.3
MOST_ADDED_NS = 100  # for each of an item's two operations, where that allows more


def each_primitive() -> Iterator[Figure]:
    """A watched and an unwatched process take turns, so that both meet the same noise."""
    for name in TRIALS:
        job = [sys.executable, str(HERE / "queue_job.py"), name]
        pipe = subprocess.PIPE
        with (
            subprocess.Popen(job, stdin=pipe, stdout=pipe, text=True, bufsize=1) as bare,
            subprocess.Popen([*RUN, *job], stdin=pipe, stdout=pipe, text=True, bufsize=1) as hooked,
        ):
            turns = [(_take_turn(bare), _take_turn(hooked)) for _ in range(TURNS)]
            for each in (hooked, bare):
                each.communicate()
        if not last_report()["quality"]["hooks"]:
            raise SystemExit(f"{name} was not hooked")
        bare_ns, hooked_ns = map(median, zip(*turns, strict=True))
        ratio = median(ours / theirs for theirs, ours in turns)
        target = max(MOST_RATIO, 1 + 2 * MOST_ADDED_NS / bare_ns)
        yield Figure(name, ratio, "x", f"{hooked_ns:,.0f} ns an item; bare {bare_ns:,.0f}", target)


def _take_turn(job: subprocess.Popen[str]) -> float:
    assert job.stdin is not None
    assert job.stdout is not None
    job.stdin.write("\n")
    return float(job.stdout.readline())
