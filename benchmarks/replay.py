"""What predictions cost: a report with all its candidates, and the verdict at a job's end."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator

from .measure import Figure, last_report, seconds

# Six stages, so that every candidate is tried. It prints when it ended.
JOB = """
import queue, sys, threading, time, stallwatch
queues, end = [queue.Queue(4) for _ in range(5)], time.time() + float(sys.argv[1])
def serve(at):
    stallwatch.stage(f"stage{at}")
    while queues[at - 1].get() if at else time.time() < end:
        time.sleep(0.0005 + 0.0002 * (at % 3))
        if at < 5: queues[at].put(True)
    if at < 5: queues[at].put(False)
threads = [threading.Thread(target=serve, args=(at,)) for at in range(6)]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(time.time())
"""


def report_time() -> Iterator[Figure]:
    for length_s in (6, 60):
        command = ["stallwatch", "run", "--", sys.executable, "-c", JOB, str(length_s)]
        ended_at = float(subprocess.run(command, capture_output=True, check=True).stdout)
        delay = time.time() - ended_at
        report = last_report()
        if report["replay"]["reason"]:
            raise SystemExit(f"no candidate was tried: {report['replay']['reason']}")
        changes = report["fixes"] + report["what_if"] + report["no_gain"]
        tried = f"{len(changes)} changes, {report['quality']['events']} events"
        took = min(seconds("stallwatch", "report") for _ in range(3))
        yield Figure(f"replay: report on a run of {length_s} s", took * 1000, "ms", tried, 2000)
        yield Figure("replay: from the job's end to run's", delay * 1000, "ms", tried, 1000)
