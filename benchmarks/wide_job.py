"""wide_job.py EVENTS THREADS STAGES METRICS: a chain of stages with that much of each, for three seconds or so."""

from __future__ import annotations

import queue
import sys
import threading
import time

import stallwatch

ITEMS = 30
events, threads, stages, metrics = map(int, sys.argv[1:])
queues: list[queue.Queue[int]] = [queue.Queue() for _ in range(stages + 1)]


def relay(stage: int) -> None:
    stallwatch.stage(f"stage{stage}")
    for _ in range(ITEMS):
        queues[stage + 1].put(queues[stage].get())


def tick() -> None:
    for _ in range(ITEMS):
        with stallwatch.span("tick"):
            time.sleep(0.1)


workers = [threading.Thread(target=relay, args=[stage]) for stage in range(stages)]
workers += [threading.Thread(target=tick) for _ in range(threads)]
for worker in workers:
    worker.start()
for item in range(ITEMS):
    queues[0].put(item)
    stallwatch.log(step=item, **{f"metric{index}": item * index for index in range(metrics)})
    for index in range(events // ITEMS // 2):
        with stallwatch.span("work"):
            if index % 10_000 == 0:
                time.sleep(0.005)
    time.sleep(0.1)
    queues[-1].get()
