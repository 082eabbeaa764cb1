"""Makes steps of a tiny model in short slices, with a watcher on in half of them, and prints what it adds to a step.

The watcher is the argument: stallwatch (under `stallwatch run`), traceml (under `traceml run`), profiler, py-spy, or
floor, which only has torch call two empty hooks and reads the loss.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import json
import multiprocessing
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

PAIRS = 400
STEPS = 20

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
criterion = torch.nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
rows = torch.utils.data.TensorDataset(torch.randn(64, 16), torch.randint(0, 4, (64,)))
batches = iter(torch.utils.data.DataLoader(rows, 4, sampler=itertools.cycle(range(64))))


def seconds_for_a_step(around_step: Callable[[], Any] = contextlib.nullcontext, reads_loss: bool = False) -> float:
    began = time.perf_counter()
    for _ in range(STEPS):
        values, labels = next(batches)
        with around_step():
            optimizer.zero_grad()
            loss = criterion(model(values), labels)
            if reads_loss:
                loss.item()
            loss.backward()
            optimizer.step()
    return (time.perf_counter() - began) / STEPS


@contextlib.contextmanager
def stallwatch_off() -> Iterator[None]:
    """A paused hook is one branch, except for the optimizer's, which are taken out."""
    native = sys.modules["_stallwatch._native"]
    module = vars(sys.modules["torch.optim.optimizer"])
    hooks = {name: module[name] for name in ("_global_optimizer_pre_hooks", "_global_optimizer_post_hooks")}
    module.update({name: type(held)() for name, held in hooks.items()})
    native.pause(True)
    yield
    native.pause(False)
    module.update(hooks)


def with_empty_hooks() -> float:
    module, hook = sys.modules["torch.optim.optimizer"], importlib.import_module("nothing").hook
    with module.register_optimizer_step_pre_hook(hook), module.register_optimizer_step_post_hook(hook):
        return seconds_for_a_step(reads_loss=True)


def in_a_child(is_spied_on: bool) -> Callable[[], float]:
    """py-spy cannot be switched off, so each side has a process of its own."""
    near, far = multiprocessing.Pipe()

    def serve() -> None:
        while True:
            far.send(statistics.fmean(seconds_for_a_step() for _ in range(far.recv())))

    def take_turn() -> float:
        near.send(5)  # long enough for several samples
        return float(near.recv())

    child = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
    child.start()
    if is_spied_on:
        spy = subprocess.Popen(["py-spy", "record", "--pid", str(child.pid), "-o", "spy.svg"], stdout=subprocess.PIPE)
        if not spy.stdout or b"Sampling" not in spy.stdout.readline():
            raise SystemExit("py-spy did not start")
    return take_turn


def slices_of(watcher: str) -> tuple[Callable[[], float], Callable[[], float]]:
    """Without and with it."""
    if watcher == "stallwatch":
        return stallwatch_off()(seconds_for_a_step), seconds_for_a_step
    if watcher == "traceml":  # its patches stay in place outside trace_step, so this counts too little against it
        traceml = importlib.import_module("traceml_ai")
        traceml.init(mode="auto")
        return seconds_for_a_step, lambda: seconds_for_a_step(lambda: traceml.trace_step(model))

    if watcher == "floor":
        return seconds_for_a_step, with_empty_hooks
    if watcher == "py-spy":
        return in_a_child(False), in_a_child(True)

    def profiled() -> float:
        with torch.profiler.profile():
            return seconds_for_a_step()

    return seconds_for_a_step, profiled


def main(watcher: str, output: str) -> None:
    sides = slices_of(watcher)
    chance = random.Random(1)
    pairs = []
    for _ in range(PAIRS if watcher != "profiler" else PAIRS // 10):
        times = {side: sides[side]() for side in chance.sample([0, 1], 2)}
        pairs.append((times[0], times[1] - times[0]))
    bare_s, added_s = (statistics.median(column) for column in zip(*pairs, strict=True))
    with open(output, "w") as file:
        json.dump({"bare_us": 1e6 * bare_s, "added_us": 1e6 * added_s}, file)


main(*sys.argv[1:])
