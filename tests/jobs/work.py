"""Kinds of work, and a chain of stages to do them in, for the tests' jobs."""

import hashlib
import queue
import threading
import time


def python_work(seconds):
    """Holds the GIL."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def native_work(seconds, block=bytes(1 << 19)):
    """Releases the GIL."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        hashlib.sha256(block).digest()


def nothing():
    pass


def read(work, items, output):
    for item in range(items):
        work()
        output.put(item)


def decode(work, items, source, output):
    for _ in range(items):
        item = source.get()
        work()
        output.put(item)


def write(work, items, source):
    for _ in range(items):
        source.get()
        work()


def chain(reading=nothing, decoding=nothing, writing=nothing, *, items=150, replicas=1, make=None, start=None):
    first, second = (make or (lambda: queue.Queue(4)))(), (make or (lambda: queue.Queue(4)))()
    start = start or threading.Thread
    workers = [
        start(target=read, args=(reading, items, first)),
        *(start(target=decode, args=(decoding, items // replicas, first, second)) for _ in range(replicas)),
        start(target=write, args=(writing, items, second)),
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def nap(_item=None):
    time.sleep(0.01)
