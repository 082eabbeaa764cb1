"""For each line on stdin, prints the nanoseconds that a put and a get take."""

import queue
import sys
import time

PAIRS = 5000

items: queue.Queue[int] = queue.Queue(8)
for _ in sys.stdin:
    began = time.perf_counter_ns()
    for item in range(PAIRS):
        items.put(item)
        items.get()
    print((time.perf_counter_ns() - began) / PAIRS, flush=True)
