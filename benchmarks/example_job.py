"""Runs a training example with recording on in half of its steps, and prints the seconds that each step took."""

from __future__ import annotations

import json
import random
import runpy
import sys
import time
from typing import Any

import torch

from stallwatch import _native

WARM_STEPS = 6

chance = random.Random(1)
plan = [True] * WARM_STEPS + [on for _ in range(10_000) for on in chance.sample([True, False], 2)]
ends: list[float] = []


def switch(*_: Any) -> None:
    ends.append(time.perf_counter())
    _native.pause(not plan[len(ends)])


sys.modules[torch.optim.Optimizer.__module__].register_optimizer_step_post_hook(switch)
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
print(json.dumps([(plan[step], ends[step] - ends[step - 1]) for step in range(WARM_STEPS, len(ends))]))
