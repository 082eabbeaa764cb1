"""What the recorder and the report cost."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .measure import BUILT, RUN, Figure, last_report, seconds

QUIET_JOB = """
import threading, time
def tick():
    for _ in range(30): time.sleep(1)
threads = [threading.Thread(target=tick) for _ in range(500)]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""


def record(*job: str | Path) -> tuple[Any, float]:
    """Returns the report and the recorder's peak RSS in MB, which includes the rings that it has read."""
    peak_kib = 0
    with subprocess.Popen([*RUN, *job]) as launcher:
        while launcher.poll() is None:
            with contextlib.suppress(OSError):
                for child in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
                    status = Path(f"/proc/{child}/status").read_text()
                    if found := re.search(r"(?s)sw-recorder.*VmHWM:\s+(\d+)", status):
                        peak_kib = int(found[1])
            time.sleep(0.1)
    if not peak_kib:
        raise SystemExit("the recorder's memory could not be read")
    return last_report(), peak_kib * 1024 / 1e6


def bytes_per_event(report: Any) -> float:
    folder = Path(os.environ["STALLWATCH_HOME"], report["run"]["name"])
    return sum(path.stat().st_size for path in folder.iterdir()) / int(report["quality"]["events"])


def dense_stream() -> Iterator[Figure]:
    report, short_mb = record(BUILT / "dense_job", "10000010", "2000")
    quality = report["quality"]
    rate = quality["events"] / quality["recorder_cpu_s"] / 1e6
    offered = quality["events"] / report["run"]["wall_s"] / 1e6
    yield Figure("recorder: events a CPU second", rate, "M", f"the job made {offered:.1f} M a second", at_least=20)
    took = min(seconds("stallwatch", "report") for _ in range(5))
    nothing = min(seconds("stallwatch", "--version") for _ in range(5))
    yield Figure("report on 10 million events", took * 1000, "ms", f"--version takes {nothing * 1000:.1f}", 1000)
    _, long_mb = record(BUILT / "dense_job", "100000100", "2000")
    yield Figure("recorder: peak RSS, 100 million events", long_mb, "MB", f"{short_mb:.1f} at 10 million", 50)
    report, _ = record(BUILT / "dense_job", "2000000", "40000")
    apart_us = report["run"]["wall_s"] / report["quality"]["events"] * 1e6
    beside = f"16 in the ring; events {apart_us:.1f} µs apart on average, at random"
    yield Figure("recorder: bytes an event", bytes_per_event(report), "B", beside)


def quiet_job() -> Iterator[Figure]:
    report, peak_mb = record(sys.executable, "-c", QUIET_JOB)
    share = 100 * report["quality"]["recorder_cpu_s"] / report["run"]["wall_s"]
    beside = f"the job used {100 * report['resources']['cores_used']:.2f}% over {report['run']['wall_s']:.0f} s"
    yield Figure("recorder: CPU, 500 quiet threads", share, "%", beside, 0.5)
    yield Figure("recorder: peak RSS, 500 quiet threads", peak_mb, "MB", "", 50)
