"""Trains with a known delay in each phase. Prints what its own clock saw, and the time left after each step."""

from __future__ import annotations

import contextlib
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from tqdm import trange

STEPS = 400
COLD_STEPS = 2
spent: defaultdict[str, float] = defaultdict(float)


class Rows(torch.utils.data.IterableDataset[torch.Tensor]):
    def __iter__(self) -> Iterator[torch.Tensor]:
        while True:
            time.sleep(0.008)
            yield torch.randn(4, 16)


class Model(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        time.sleep(0.01)
        result = super().forward(input)
        if result.requires_grad:
            result.register_hook(lambda _: time.sleep(0.015))
        return result


class Optimizer(torch.optim.SGD):
    def step(self, closure: Any = None) -> Any:
        time.sleep(0.005)
        return super().step(closure)


@contextlib.contextmanager
def timed(phase: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    spent[phase] += time.perf_counter() - began


def main(folder: str) -> None:
    torch.set_num_threads(1)
    model = Model(16, 1)
    optimizer = Optimizer(model.parameters(), lr=0.01)
    batches = iter(torch.utils.data.DataLoader(Rows(), None))
    large = torch.ones(30_000_000)
    ends = [time.perf_counter()]
    for step in trange(1, STEPS + 1, disable=True):
        with timed("input"):
            batch = next(batches)
        with timed("forward"):
            loss = model(batch).square().mean()
        with timed("backward"):
            loss.backward()
        with timed("optimizer"):
            optimizer.step()
        ends.append(time.perf_counter())
        if step == COLD_STEPS:
            spent.clear()
        with timed("other"):
            optimizer.zero_grad()
            time.sleep(0.004)
        if step % 35 == 0:
            with timed("evaluation"), torch.no_grad():
                model.eval()
                for _ in range(50):
                    model(batch)
                model.train()
        if step % 60 == 0:
            with timed("checkpoint"):
                torch.save(large, f"{folder}/saved.pt")
    print(json.dumps({"phases": spent, "left_s": [ends[-1] - end for end in ends]}))


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)
