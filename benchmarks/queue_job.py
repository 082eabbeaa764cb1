"""For each line on stdin, runs the trial that is named and prints the nanoseconds that one item took.

An item is a put and a get, a task and its result, or an acquire and a release.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import multiprocessing
import multiprocessing.pool
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any


def put_and_get(items: Any, count: int) -> None:
    for item in range(count):
        items.put(item)
        items.get()


def between_threads(items: Any, count: int) -> None:
    def produce() -> None:
        for item in range(count):
            items.put(item)

    producer = threading.Thread(target=produce)
    producer.start()
    for _ in range(count):
        items.get()
    producer.join()


def between_tasks(_nothing: None, count: int) -> None:
    async def produce(items: asyncio.Queue[int]) -> None:
        for item in range(count):
            await items.put(item)

    async def consume(items: asyncio.Queue[int]) -> None:
        for _ in range(count):
            await items.get()

    async def both() -> None:
        items: asyncio.Queue[int] = asyncio.Queue(100)
        await asyncio.gather(produce(items), consume(items))

    asyncio.run(both())


def without_waiting(items: Any, count: int) -> None:
    for item in range(count):
        items.put_nowait(item)
        items.get_nowait()


def send_and_receive(ends: Any, count: int) -> None:
    for item in range(count):
        ends[0].send(item)
        ends[1].recv()


def map_over(pool: Any, count: int) -> None:
    sum(pool.map(abs, range(count)))


def submit_lambdas(pool: Any, count: int) -> None:
    for future in concurrent.futures.as_completed([pool.submit(lambda: None) for _ in range(count)]):
        future.result()


def imap_over(pool: Any, count: int) -> None:
    sum(pool.imap(abs, range(count)))


def apply_each(pool: Any, count: int) -> None:
    for result in [pool.apply_async(abs, (item,)) for item in range(count)]:
        result.get()


def hold(lock: Any, count: int) -> None:
    for _ in range(count):
        with lock:
            pass


def notify(condition: Any, count: int) -> None:
    for _ in range(count):
        with condition:
            condition.notify()
            condition.wait(0)


def set_and_wait(event: Any, count: int) -> None:
    for _ in range(count):
        event.set()
        event.wait()


def managed_queue() -> Any:
    return ended_at_exit.enter_context(multiprocessing.Manager()).Queue()


def with_two(kind: Any) -> Callable[[], Any]:
    return lambda: ended_at_exit.enter_context(kind(2))


ended_at_exit = contextlib.ExitStack()

# What makes the primitive, what uses it, and the items of one turn.
TRIALS: dict[str, tuple[Callable[[], Any], Callable[[Any, int], None], int]] = {
    "queue.Queue": (lambda: queue.Queue(8), put_and_get, 10_000),
    "queue.Queue, two threads": (lambda: queue.Queue(100), between_threads, 10_000),
    "queue.SimpleQueue": (queue.SimpleQueue, put_and_get, 100_000),
    "asyncio.Queue, two tasks": (lambda: None, between_tasks, 50_000),
    "asyncio.Queue, no waiting": (asyncio.Queue, without_waiting, 50_000),
    "multiprocessing.Queue": (multiprocessing.Queue, put_and_get, 500),
    "multiprocessing.SimpleQueue": (multiprocessing.SimpleQueue, put_and_get, 2000),
    "a manager's Queue": (managed_queue, put_and_get, 300),
    "multiprocessing.Pipe": (multiprocessing.Pipe, send_and_receive, 2000),
    "ThreadPoolExecutor.map": (with_two(concurrent.futures.ThreadPoolExecutor), map_over, 3000),
    "ThreadPoolExecutor.submit": (with_two(concurrent.futures.ThreadPoolExecutor), submit_lambdas, 3000),
    "ProcessPoolExecutor.map": (with_two(concurrent.futures.ProcessPoolExecutor), map_over, 300),
    "ThreadPool.imap": (with_two(multiprocessing.pool.ThreadPool), imap_over, 10_000),
    "ThreadPool.apply_async": (with_two(multiprocessing.pool.ThreadPool), apply_each, 3000),
    "Pool.imap": (with_two(multiprocessing.Pool), imap_over, 1000),
    "threading.Lock": (threading.Lock, hold, 50_000),
    "threading.RLock": (threading.RLock, hold, 50_000),
    "threading.Semaphore": (threading.Semaphore, hold, 10_000),
    "threading.Condition": (threading.Condition, notify, 5000),
    "threading.Event": (threading.Event, set_and_wait, 10_000),
    "multiprocessing.Lock": (multiprocessing.Lock, hold, 20_000),
}


def main(name: str) -> None:
    make, use, count = TRIALS[name]
    with ended_at_exit:
        primitive = make()
        for _ in sys.stdin:
            began = time.perf_counter_ns()
            use(primitive, count)
            print((time.perf_counter_ns() - began) / count, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
