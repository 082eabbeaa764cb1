"""Times a block of whole steps, from a drained device to a drained device."""

from __future__ import annotations

import gc
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

_FEWEST_STEPS_TO_JUDGE = 4
_IDLE_DRAIN_S = 2e-4


class Meter:
    """An evaluation or a checkpoint pauses the clock until the end of the next step, which is then not counted."""

    def __init__(self, drain: Callable[[], None], tell_pause: Callable[[bool], None]) -> None:
        self.drain, self.tell_pause = drain, tell_pause
        self.all_steps = self.all_paused_steps = 0
        self.paused_at: float | None = None
        self.begin()
        self._collection_began = 0.0
        gc.callbacks.append(self._time_collection)

    def begin(self) -> None:
        self.drain()
        self.began, self.paused_s, self.steps = time.perf_counter(), 0.0, 0
        self.step_began = self.began
        # These are sums by name, such as samples or the seconds spent waiting for input. A count may be a tensor.
        self.totals: dict[str, Any] = defaultdict(int)
        self.in_step: dict[str, Any] = defaultdict(int)

    def add(self, name: str, amount: Any) -> None:
        self.in_step[name] = self.in_step[name] + amount

    def pause(self) -> None:
        # What happens in most steps, such as a GAN's pass without gradients, is a part of them.
        is_usual = self.all_steps >= _FEWEST_STEPS_TO_JUDGE and 2 * self.all_paused_steps > self.all_steps
        if self.paused_at is None and not is_usual:
            asked = time.perf_counter()
            self.drain()
            # Unless the device was still busy with the counted steps, the time since their end is no part of them.
            was_idle = time.perf_counter() - asked < _IDLE_DRAIN_S
            self.paused_at = self.step_began if was_idle else time.perf_counter()
            self.tell_pause(True)
        self.in_step["pauses"] = 1

    def end_step(self) -> None:
        self.all_steps += 1
        self.all_paused_steps += self.in_step.pop("pauses", 0)
        if self.paused_at is None:
            self.steps += 1
            for name, amount in self.in_step.items():
                self.totals[name] = self.totals[name] + amount
        else:
            self.drain()
            self.paused_s += time.perf_counter() - self.paused_at
            self.paused_at = None
            self.tell_pause(False)
        self.in_step.clear()
        self.step_began = time.perf_counter()

    def finish(self) -> dict[str, float]:
        self.drain()
        seconds = time.perf_counter() - self.began - self.paused_s
        totals = {name: float(amount) for name, amount in self.totals.items()}
        return defaultdict(float, totals, seconds=seconds, steps=self.steps, paused_s=self.paused_s)

    def _time_collection(self, phase: str, _info: dict[str, int]) -> None:
        if phase == "start":
            self._collection_began = time.perf_counter()
        else:
            self.add("gc_s", time.perf_counter() - self._collection_began)
