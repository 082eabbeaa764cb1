"""Runs a generated job as ordinary Python, and prints its tasks a second. With no file it prints what work costs."""

from __future__ import annotations

import contextlib
import hashlib
import json
import multiprocessing
import os
import queue
import sys
import threading
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

ZEROS = memoryview(bytes(1 << 28))  # never written, so it is one page of memory


def count(rounds: float) -> None:
    for _ in range(int(rounds)):
        pass


def digest(size: float) -> None:
    """It releases the GIL once. MD5 is one chain of steps, so a neighbour on the same core hardly slows it."""
    hashlib.md5(ZEROS[: int(size)], usedforsecurity=False)


WORK: dict[str, Callable[[float], None]] = {"python": count, "cpu": digest, "locked": digest, "sleep": time.sleep}


def calibrate() -> dict[str, float]:
    def rate(work: Callable[[float], None], amount: float) -> float:
        began = time.thread_time()
        work(amount)
        return amount / (time.thread_time() - began)

    hashing = max(rate(digest, 8e6) for _ in range(5))
    return {"python": max(rate(count, 1_000_000) for _ in range(5)), "cpu": hashing, "locked": hashing, "sleep": 1}


class Running:
    def __init__(self, job: dict[str, Any]) -> None:
        processes = multiprocessing.get_context("fork")
        self.job = job
        self.kit: Any = processes if job["processes"] else threading
        make_queue: Any = processes.Queue if job["processes"] else queue.Queue
        self.channels = {name: make_queue(capacity) for name, capacity in job["capacities"].items()}
        self.lock = self.kit.Lock() if job["shares_lock"] else contextlib.nullcontext()
        self.barrier = self.kit.Barrier(max(sum(stage["meets"] for stage in job["stages"]), 1))
        self.first_done_at = processes.RawValue("d", 0)
        self.began_at = time.monotonic()

    def take(self, stage: dict[str, Any], name: str) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                return self.channels[name].get(block=not stage["polls"])  # type: ignore[no-any-return]
            os.sched_yield()  # it stands for a driver's spin, which does not hold the GIL

    def work(self, stage: dict[str, Any], task: int) -> None:
        for kind, work in WORK.items():
            if kind not in stage["work"]:
                continue
            with self.lock if kind == "locked" else span(stage["parts"].get(kind)):
                work(stage["work"][kind][task] * self.job["rates"][kind])

    def serve(self, stage: dict[str, Any], numbers: Iterator[int]) -> None:
        for number in numbers:
            task = number % stage["tasks"]
            if stage["period"]:
                time.sleep(max(self.began_at + task * stage["period"] - time.monotonic(), 0))
            for name in stage["inputs"] * stage["takes"]:
                self.take(stage, name)
            self.work(stage, task)
            for name in stage["outputs"] * (stage["emits"][task] if stage["emits"] else 1):
                with contextlib.suppress(queue.Full):
                    self.channels[name].put(None, block=not stage["drops"])
            if stage["meets"]:
                self.barrier.wait()
            if stage is self.job["stages"][-1] and not self.first_done_at.value:
                self.first_done_at.value = time.monotonic()

    def share_out(self, stage: dict[str, Any]) -> list[Iterator[int]]:
        """Threads take whichever task is next; processes take turns."""
        tasks, replicas = range(sys.maxsize if stage["drops"] else stage["tasks"]), stage["replicas"]
        if self.job["processes"]:
            return [iter(tasks[replica::replicas]) for replica in range(replicas)]
        return [iter(tasks)] * int(replicas)

    def run(self) -> float:
        for name, tokens in self.job["tokens"].items():
            for _ in range(tokens):
                self.channels[name].put(None)
        start = self.kit.Process if self.job["processes"] else self.kit.Thread
        workers = [
            start(target=named(stage["name"]), args=(self, stage, numbers), daemon=stage["drops"])
            for stage in self.job["stages"]
            for numbers in self.share_out(stage)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            if not worker.daemon:
                worker.join()
        return float((self.job["stages"][-1]["tasks"] - 1) / (time.monotonic() - self.first_done_at.value))


def named(name: str) -> Callable[..., None]:
    return types.FunctionType(Running.serve.__code__.replace(co_name=name), globals(), name)


def span(name: str | None) -> Any:
    return sys.modules["stallwatch"].span(name) if name else contextlib.nullcontext()


def main(path: str | None = None) -> object:
    if path is None:
        return calibrate()
    with open(path) as file:
        job = json.load(file)
    if any(stage["parts"] for stage in job["stages"]):
        __import__("stallwatch")
    return Running(job).run()


print(json.dumps(main(*sys.argv[1:])))
