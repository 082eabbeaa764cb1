"""What train.py needs of a GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

DEVICE = "cuda"
_CYCLES = 100_000_000

result = torch.zeros((), device=DEVICE)
_kept: list[torch.Tensor] = []


def _cycles_per_millisecond() -> float:
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(3):  # the clock rises at first
        begin.record()
        torch.cuda._sleep(_CYCLES)
        end.record()
        end.synchronize()
    return float(_CYCLES / begin.elapsed_time(end))


_rate = _cycles_per_millisecond()


def work(milliseconds: float) -> None:
    torch.cuda._sleep(int(milliseconds * _rate))


def keep(size: int) -> None:
    _kept.append(torch.empty(size, dtype=torch.uint8, device=DEVICE))


@contextlib.contextmanager
def capture() -> Iterator[None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        yield
    for _ in range(150):  # across the edges of a window
        graph.replay()
    torch.cuda.synchronize()
