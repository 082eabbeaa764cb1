"""python -m benchmarks.repeating_job tokens|jitted-steps|tasks COUNT: a job that does that many of them."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from .call_job import make_generation, make_jitted_steps


def make_tasks() -> tuple[Callable[[], object], int]:
    joblib: Any = importlib.import_module("joblib")
    tasks = 100
    return lambda: joblib.Parallel(2)(joblib.delayed(sum)(range(20_000)) for _ in range(tasks)), tasks


run, count = {"tokens": make_generation, "jitted-steps": make_jitted_steps, "tasks": make_tasks}[sys.argv[1]]()
for _ in range(int(sys.argv[2]) // count):
    run()
