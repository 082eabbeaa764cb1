"""A training loop of known behaviour: train.py BACKEND SHAPE SECONDS. It prints what it did as JSON."""

from __future__ import annotations

import importlib
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch

gpu: Any = importlib.import_module(sys.argv[1])
shape, seconds = sys.argv[2], float(sys.argv[3])

# Milliseconds a step: on the device in forward and in backward, on the host outside the model, and in the loader.
FORWARD, BACKWARD, HOST, LOADING = {
    "hidden_input": (10, 20, 0, 15),
    "input": (3, 6, 0, 30),
    "sync": (5, 10, 12, 0),
    "harmless_sync": (10, 20, 0, 0),
    "launch": (0.1, 0.1, 0, 0),
    "overhead": (3, 6, 0, 0),
}.get(shape, (10, 20, 0, 0))


class Batches(torch.utils.data.IterableDataset[torch.Tensor]):
    def __iter__(self) -> Iterator[torch.Tensor]:
        while True:
            if LOADING:
                time.sleep(LOADING / 1000)
            yield torch.ones(4, 8)


class Model(torch.nn.Linear):
    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        gpu.work(FORWARD)
        output = super().forward(batch)
        output.register_hook(lambda _: gpu.work(BACKWARD))
        for _ in range(200 if shape == "launch" else 0):
            output = output * 1
        return output


model = Model(8, 1).to(gpu.DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
inputs = torch.ones(4, 8, device=gpu.DEVICE)
batches = iter(torch.utils.data.DataLoader(Batches(), batch_size=None))


def step() -> None:
    next(batches)
    optimizer.zero_grad()
    model(inputs).square().mean().backward()
    optimizer.step()


def run(length: float) -> float:
    """Returns the seconds that a step took."""
    began, steps = time.perf_counter(), 0
    while time.perf_counter() < began + length:
        step()
        steps += 1
        if shape == "leak":
            gpu.keep(8 << 20)
        if shape in ("sync", "harmless_sync", "leak", "overhead"):
            gpu.result.item()
        until = time.perf_counter() + HOST / 1000
        while time.perf_counter() < until:
            pass
    gpu.result.item()
    return (time.perf_counter() - began) / steps


def measure_overhead() -> list[tuple[bool, float]]:
    from stallwatch import _native

    slices = []
    for index in range(2 * int(seconds / 0.5)):
        is_on = index % 4 in (0, 3)
        _native.pause(not is_on)
        slices.append((is_on, run(0.25)))
    _native.pause(False)
    return slices


run(0.2)
done: dict[str, Any] = {"slices": measure_overhead()} if shape == "overhead" else {"step_ms": 1000 * run(seconds)}
if shape == "graph":
    with gpu.capture():
        step()
elif shape == "profiler":
    with torch.profiler.profile() as profile:
        run(0.1)
    profile.export_chrome_trace("trace.json")
elif shape == "out_of_memory":
    gpu.keep(1 << 42)
print(json.dumps(done))
