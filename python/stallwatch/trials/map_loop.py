"""The steps of a job that prepares data or searches: its first long map, on a sample of its items, again and again."""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..settings import maps, state
from . import agent, lines, repeating
from .agent import Message
from .seeding import call_seeded

_SHORTEST_S = 1.0  # A shorter map has nothing to gain.
_SAMPLE_S = 8.0
_PROBE_S = 0.3
_MOST_TASKS = 10_000
_TOLERANCE = 1e-6


class MapLoop:
    def __init__(self, setting: str, unit: str, own: int, run: Callable[[], Any], items: int) -> None:
        self.setting, self.unit, self.own, self.run, self.items = setting, unit, own, run, items
        self.all_items: int | None = None
        self.waits = False
        self.run_seeded: Callable[[], Any] | None = None

    def introduce(self) -> Message:
        alone = {"trains": False, "rank": 0, "ranks": 1, "local_ranks": 1, "library": "", "gpu": ""}
        return {**alone, "unit": self.unit, "map_items": self.all_items}

    def drain(self) -> None:
        """A map returns only once its workers have finished."""

    def begin_block(self) -> None:
        """There is nothing to note beyond the meter's sums."""

    def end_block(self, block: dict[str, float]) -> Message:
        return {}

    def offer(self, request: Message, usual: dict[str, float]) -> list[Message]:
        cores, now = request["cores"], int(state.wanted.get(self.setting, self.own))
        counts = [cores] + ([4 * cores] if self.waits else []) + ([1] if self.own > 1 else [])
        return [
            {"setting": self.setting, "from": str(now), "to": str(count), "line": lines.found.get(self.setting)}
            for count in dict.fromkeys(min(count, self.items) for count in counts)
            if count != now
        ]

    def check(self, request: Message) -> Message:
        if request["setting"] is None:
            return {}

        def is_unchanged(run: Callable[[], Any]) -> bool:
            results = []
            for settings in (request["before"], request["after"]):
                state.switch(settings)
                results.append(run())
            return _is_same(*results)

        if is_unchanged(self.run):
            return {"difference": 0.0}
        # An estimator without a `random_state` draws from the global generator, and each of joblib's workers has its
        # own. That is the whole difference only if none is left once every task is seeded.
        if self.run_seeded is not None and is_unchanged(self.run_seeded):
            return {"changes_random_stream": True}
        return {"problem": "its outputs differ"}

    def step(self) -> dict[str, int]:
        began, computed = time.perf_counter(), time.process_time()
        self.run()
        if self.own == 1 and self.setting not in state.wanted:
            self.waits = time.process_time() - computed < 0.5 * (time.perf_counter() - began)
        return {"samples": self.items}


def _is_same(one: Any, other: Any, depth: int = 20) -> bool:
    numpy = sys.modules.get("numpy")
    if type(one) is not type(other) or depth == 0:
        return depth == 0
    if hasattr(one, "equals"):  # It is an Arrow table, or from pandas.
        return bool(one.equals(other))
    if isinstance(one, float):
        return math.isclose(one, other, rel_tol=_TOLERANCE) or (math.isnan(one) and math.isnan(other))
    if numpy is not None and isinstance(one, (numpy.ndarray, numpy.generic)):
        if one.dtype.kind in "fc" and one.shape == other.shape:
            return bool(numpy.allclose(one, other, rtol=_TOLERANCE, equal_nan=True))
        return _is_same(one.tolist(), other.tolist(), depth - 1)
    if isinstance(one, dict):
        # scikit-learn returns how long each fit took.
        keys = [key for key in one if key not in ("fit_time", "score_time")]
        return one.keys() == other.keys() and all(_is_same(one[key], other[key], depth - 1) for key in keys)
    if isinstance(one, (list, tuple)):
        return len(one) == len(other) and all(_is_same(*pair, depth - 1) for pair in zip(one, other, strict=True))
    if id(type(one).__eq__) == id(object.__eq__) and one is not other:
        return _is_same(one.__reduce_ex__(2)[1:3], other.__reduce_ex__(2)[1:3], depth - 1)
    return bool(one == other)


def _size_sample(run_first: Callable[[int], Any], items: int) -> int | None:
    """Returns how many items take long enough to time, or None if all of them are done quickly."""
    count = 1
    while True:
        began = time.perf_counter()
        run_first(count)
        took_s = time.perf_counter() - began
        # The first item may pay for an import.
        if (took_s >= _PROBE_S and count > 1) or took_s >= _SAMPLE_S / 2 or count == items:
            break
        count = min(4 * count, items)
    if took_s * items / count < _SHORTEST_S or agent.has_begun():
        return None
    return min(max(round(_SAMPLE_S * count / took_s), 4), items)


def _see_map(dataset: Any, options: dict[str, Any]) -> None:
    if not len(dataset) or not repeating.is_wanted("num_proc", repeating.MODEL_NAMES):
        return
    if maps.find_obstacle_to_map(dataset, options) is not None:
        return
    uncached = {"load_from_cache_file": False, "keep_in_memory": True, "cache_file_name": None, "new_fingerprint": None}

    def run_first(rows: int, **changes: Any) -> Any:
        maps.see_map = None
        try:
            return dataset.select(range(rows)).map(**{**options, **uncached, **changes}).data.table
        finally:
            maps.see_map = _see_map

    wanted = dict(state.wanted)
    state.switch({})  # Every launch must choose the same map.
    rows = _size_sample(lambda count: run_first(count, num_proc=None), len(dataset))
    state.switch(wanted)
    if rows is not None:
        lines.note("num_proc")
        loop = MapLoop("num_proc", "row", options.get("num_proc") or 1, lambda: run_first(rows), rows)
        loop.all_items = len(dataset)
        repeating.repeat(loop, loop.step)


def _see_tasks(parallel: Any, all_tasks: Iterator[Any]) -> Iterator[Any]:
    if not repeating.is_wanted("n_jobs", repeating.MODEL_NAMES):
        return all_tasks
    tasks = list(itertools.islice(all_tasks, _MOST_TASKS))
    own, args, keywords = parallel._stallwatch_own
    joblib = sys.modules["joblib"]

    def run(count: int, make: Callable[[], Any], is_seeded: bool = False) -> Any:
        chosen = [tasks[at * len(tasks) // count] for at in range(count)]
        if is_seeded:
            chosen = [(call_seeded, (seed, *task), {}) for seed, task in enumerate(chosen)]
        maps.see_tasks = None
        try:
            return list(make()(iter(chosen)))
        finally:
            maps.see_tasks = _see_tasks
            # The job starts its workers once, so each step must pay for that too.
            if (workers := sys.modules["joblib.externals.loky.reusable_executor"]._executor) is not None:
                workers.shutdown(wait=False, kill_workers=True)

    if len(tasks) > 1 and maps.find_obstacle_to_task(tasks[0]) is None:
        wanted = dict(state.wanted)
        state.switch({})
        sample = _size_sample(lambda count: run(count, lambda: joblib.Parallel(n_jobs=1)), len(tasks))
        state.switch(wanted)
        if sample is not None:
            lines.note("n_jobs")
            unit = "fit" if type(parallel).__module__.startswith("sklearn") else "task"
            workers = joblib.effective_n_jobs(own)
            loop = MapLoop(
                "n_jobs", unit, workers, lambda: run(sample, lambda: joblib.Parallel(*args, **keywords)), sample
            )
            loop.all_items = len(tasks) if len(tasks) < _MOST_TASKS else None
            loop.run_seeded = lambda: run(sample, lambda: joblib.Parallel(*args, **keywords), is_seeded=True)
            repeating.repeat(loop, loop.step)
    return itertools.chain(tasks, all_tasks)


def install(_library: Any) -> None:
    maps.see_map, maps.see_tasks = _see_map, _see_tasks
