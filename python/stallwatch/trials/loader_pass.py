"""A pass over a DataLoader whose settings can change between two batches. It also times the waits for them."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ..hooks.training.lengths import find_batch_size
from ..settings import datasets, loaders, state
from ..settings.tensors import count_samples
from . import agent

_FETCHES_WATCHED = 12


class LoaderHistory:
    """What has been seen of one loader."""

    def __init__(self) -> None:
        self.fetches = 0
        self.snapshot: datasets.Snapshot | None = None
        self.obstacle: str | None = None
        self.counts_its_reads = False
        # For each choice of settings, these are the seconds from asking for a pass until its first batch.
        self.restarts: dict[object, list[float]] = {}
        self.switches: dict[object, list[float]] = {}

    def restart_s(self, choice: object) -> float:
        times = self.restarts.get(choice) or self.switches.get(choice) or [0.0]
        return sorted(times)[(len(times) - 1) // 2]


_histories: dict[object, LoaderHistory] = {}  # A job may make the same loader anew for each epoch.
latest: Pass | None = None  # This is the pass that gave the last batch.


def current_choice() -> object:
    return tuple(map(state.value, loaders.NAMES))


class _Rest:
    """The rest of an epoch, beginning at batches that no worker has loaded, so that no setting finds them cached."""

    def __init__(self, sampler: Iterable[Any], start: int, count: int) -> None:
        self.sampler, self.start, self.count = sampler, start, count
        self.is_first_pass = True

    def __len__(self) -> int:
        return len(self.sampler)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        if not self.is_first_pass:
            return iter(self.sampler)
        twice = itertools.chain.from_iterable(itertools.repeat(self.sampler, 2))
        return itertools.islice(twice, self.start, self.start + self.count)


class Pass:
    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self.most_samples = find_batch_size(loader) or math.inf  # A collator may give a sample several rows.
        self.is_indexed = not isinstance(loader.dataset, torch.utils.data.IterableDataset)
        try:
            self.length: int | None = len(loader._index_sampler) if self.is_indexed else None
        except TypeError:
            self.length = None
        self.history = _histories.setdefault((type(loader.dataset), self.length), LoaderHistory())
        if self.is_indexed:
            loaders.find_obstacle(loader)  # A file that the dataset opens at its first read is no obstacle.
        self.history.snapshot = None
        self.delivered = self.loaded_ahead = 0
        self.choice, self.is_switched = current_choice(), False
        began = time.perf_counter()
        self.inner = loaders.open_iterator(loader)
        self.starting_s: float | None = time.perf_counter() - began
        _add("restart_s", self.starting_s)

    def __iter__(self) -> Pass:
        return self

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["inner"], name)

    def ready_batches(self) -> int:
        if self.loader.num_workers == 0 or self.inner._shutdown:
            return 0
        return int(self.inner._data_queue.qsize()) + sum(len(task) == 2 for task in self.inner._task_info.values())

    def __next__(self) -> Any:
        global latest
        latest = self
        if self.choice != current_choice():
            self._switch()
        self._watch_dataset(is_before=True)
        began, began_cpu = time.perf_counter(), time.thread_time()
        try:
            batch = next(self.inner)
        except StopIteration:
            self.history.restarts.setdefault(("end", self.choice), []).append(time.perf_counter() - began)
            _add("restart_s", time.perf_counter() - began)
            raise
        except Exception as error:
            if not (changed := [name for name in loaders.NAMES if state.value(name)]):
                raise
            state.decline(
                changed[-1] if "num_workers" not in changed else "num_workers",
                f"the loader failed ({state.describe(error)})",
            )
            return next(self)
        self._count(time.perf_counter() - began, time.thread_time() - began_cpu)
        _add("loaded_samples", min(count_samples(batch), self.most_samples))
        self._watch_dataset(is_before=False)
        return batch

    def _count(self, waited_s: float, computed_s: float) -> None:
        self.delivered += 1
        _add("batches", 1)
        _add("input_s", waited_s)
        _add("input_cpu_s", computed_s)
        if self.starting_s is None:
            return
        # Without workers the first batch costs what any other does.
        first_s = waited_s if self.loader.num_workers > 0 else 0
        _add("restart_s", first_s)
        if not self.is_switched:
            if self.history.restarts.get(("end", self.choice)):
                self.history.restarts.setdefault(self.choice, []).append(self.starting_s + first_s)
        else:
            starting_s = 0 if self.loader.persistent_workers else self.starting_s
            self.history.switches.setdefault(self.choice, []).append(starting_s + first_s)
        self.starting_s = None

    def epoch_overhead_s(self) -> float:
        """Returns what each epoch's start and end cost with the present settings."""
        return self.history.restart_s(self.choice) + self.history.restart_s(("end", self.choice))

    def _switch(self) -> None:
        loader = self.loader
        self.loaded_ahead += loader.num_workers * (loader.prefetch_factor or 0)
        loaders.stop_workers(loader, self.inner)
        name = "batch_sampler" if loader._auto_collation else "sampler"
        sampler = vars(loader)[name]
        rest = None
        if self.length:
            start = (self.delivered + self.loaded_ahead) % self.length
            rest = vars(loader)[name] = _Rest(sampler, start, max(self.length - self.delivered, 0))
        began = time.perf_counter()
        try:
            self.inner = loaders.open_iterator(loader)
        finally:
            vars(loader)[name] = sampler
        if rest is not None:
            rest.is_first_pass = False
        self.choice, self.is_switched, self.starting_s = current_choice(), True, time.perf_counter() - began

    def _watch_dataset(self, is_before: bool) -> None:
        """Workers would hold copies of the dataset, so what it caches or is told in mid-epoch would be lost."""
        history = self.history
        if history.fetches >= _FETCHES_WATCHED or self.loader.num_workers > 0 or not self.is_indexed:
            return
        history.fetches += not is_before
        before, history.snapshot = history.snapshot, datasets.take_snapshot(self.loader)
        for name in datasets.list_changes(before, history.snapshot) if before and self.delivered > 1 else ():
            if is_before:
                history.obstacle = f"the job changes the dataset's `{name}` in mid-epoch, which workers would not see"
            elif isinstance(history.snapshot[name], str):
                history.counts_its_reads = True
            else:
                history.obstacle = f"the dataset stores what it reads in `{name}`, which workers would not share"


def _add(name: str, amount: float) -> None:
    if (current := agent.current()) is not None:
        current.meter.add(name, amount)
