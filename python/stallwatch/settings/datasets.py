"""Tells whether a dataset gives the same samples when workers each hold a copy of it."""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import io
import itertools
import multiprocessing
import os
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..hooks.ownership import is_the_jobs
from . import state

_DEEPEST = 4
_MOST_ATTRIBUTES = 2000
_ITEMS_LOOKED_AT = 256
_SCALARS = (bool, int, float, str, bytes, type(None))
_CONTAINERS = (list, dict, set, collections.deque)

Snapshot = dict[str, object]


def _is_entered(value: object) -> bool:
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    is_a_transform = callable(value) and not isinstance(value, type)
    return isinstance(value, torch.utils.data.Dataset) or is_a_transform or (file is not None and is_the_jobs(file))


@functools.lru_cache(256)
def _globals_of(code: types.CodeType) -> list[str]:
    return [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]


def _variables_of(function: object) -> dict[str, Any]:
    """Returns the globals and the enclosed variables that one of the job's own functions reads."""
    if not isinstance(function, types.FunctionType) or not is_the_jobs(function.__code__.co_filename):
        return {}
    found = {name: function.__globals__.get(name) for name in _globals_of(function.__code__)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            found[name] = cell.cell_contents
    return {name: value for name, value in found.items() if not isinstance(value, (types.ModuleType, type))}


def _walk(owner: object, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields the attributes of a dataset, of the datasets inside it, and of its transforms and the job's objects."""
    methods = (getattr(type(owner), name, None) for name in ("__getitem__", "__iter__", "__call__"))
    variables = {name: value for each in (owner, *methods) for name, value in _variables_of(each).items()}
    for name, value in {**variables, **getattr(owner, "__dict__", {})}.items():
        yield prefix + name, value
        inner = value[:8] if type(value) in (list, tuple) else (value,)
        for index, each in enumerate(inner if depth < _DEEPEST else ()):
            if _is_entered(each):
                yield from _walk(each, f"{prefix}{name}{'' if each is value else [index]}.", depth + 1)
    for name, method in vars(type(owner)).items():
        if hasattr(method, "cache_info"):
            yield prefix + name, method


def _attributes(owner: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    return itertools.islice(_walk(owner, prefix), _MOST_ATTRIBUTES)


def take_snapshot(loader: Any) -> Snapshot:
    """Returns a cheap summary of each attribute. That of a scalar is its repr, and any other is a tuple."""
    snapshot: Snapshot = {}
    for name, value in itertools.chain(_attributes(loader.dataset), _attributes(loader.collate_fn, "collate_fn.")):
        if isinstance(value, _SCALARS):
            snapshot[name] = repr(value)
        elif isinstance(value, _CONTAINERS):
            items = value.values() if isinstance(value, dict) else value
            empty = sum(each is None for each in items) if len(value) < 100_000 else 0
            snapshot[name] = (len(value), empty, *map(id, itertools.islice(items, _ITEMS_LOOKED_AT)))
        elif isinstance(value, torch.Tensor):
            snapshot[name] = (id(value), 0 if value.is_inference() else value._version)
        elif type(value).__name__ == "ndarray":
            snapshot[name] = (id(value), value.flat[:_ITEMS_LOOKED_AT].tobytes())
        elif hasattr(type(value), "cache_info"):
            snapshot[name] = (value.cache_info().currsize,)
        else:
            snapshot[name] = (id(value),)
    return snapshot


def list_changes(before: Snapshot, after: Snapshot) -> list[str]:
    return [name for name in after if before.get(name) != after[name]]


def reseed(dataset: object, seed: int) -> None:
    """torch seeds only the global generators, so every worker would repeat a dataset's own in every epoch."""
    seeds = random.Random(f"{seed} {os.environ.get('RANK')}")  # All ranks may have given torch the same seed.
    for _, value in _attributes(dataset):
        kind = type(value).__name__ if type(value).__module__.startswith("numpy") else ""
        if isinstance(value, torch.Generator):
            value.manual_seed(seeds.getrandbits(63))
        elif isinstance(value, random.Random) or kind == "RandomState":
            value.seed(seeds.getrandbits(32))
        elif kind == "Generator":
            value.bit_generator.state = type(value.bit_generator)(seeds.getrandbits(63)).state


def find_obstacle_to_workers(loader: Any, iterate: Callable[[Any], Iterator[Any]], trains: bool) -> str | None:
    """Returns why the loader must keep its number of workers. `iterate` is torch's own `DataLoader.__iter__`."""
    if multiprocessing.current_process().daemon:
        return "the job is a daemon process, which may not start workers"
    for name, value in _attributes(loader.dataset) if loader.num_workers == 0 else ():
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            return f"the dataset's `{name}` is on the GPU, which a worker cannot use"
        if (
            isinstance(value, (io.BufferedReader, io.BufferedRandom, io.TextIOWrapper, io.FileIO))
            and not value.closed
            and value.readable()
        ):
            return f"workers would share the position of the dataset's open file `{name}`"
    if not isinstance(loader.dataset, torch.utils.data.IterableDataset):
        return None
    if not trains:
        return "workers would change the order of an IterableDataset, and so of the job's outputs"
    probe = torch.utils.data.DataLoader(
        loader.dataset,
        batch_size=None,
        num_workers=1,
        worker_init_fn=_WatchSharding(loader.worker_init_fn),
        collate_fn=_has_sharded,
        multiprocessing_context=loader.multiprocessing_context,
        generator=torch.Generator(),
        timeout=60,
    )
    try:
        shards = next(iterate(probe), False)
    except Exception as error:
        return f"the dataset failed in a worker ({state.describe(error)})"
    return None if shards else "the IterableDataset does not shard, so each worker would repeat all of it"


class _WatchedWorkerInfo:
    """A dataset may read its worker's id only for a seed, but to shard it must also read the number of workers."""

    def __init__(self, info: Any) -> None:
        self.info, self.has_sharded = info, False

    def __getattr__(self, name: str) -> Any:
        self.has_sharded |= name == "num_workers"
        return getattr(self.info, name)


class _WatchSharding:
    def __init__(self, own: Callable[[int], None] | None) -> None:
        self.own = own

    def __call__(self, worker: int) -> None:
        module: Any = torch.utils.data._utils.worker
        module._worker_info = _WatchedWorkerInfo(module._worker_info)
        if self.own is not None:
            self.own(worker)


def _has_sharded(_sample: object) -> bool:
    return bool(getattr(torch.utils.data.get_worker_info(), "has_sharded", False))
