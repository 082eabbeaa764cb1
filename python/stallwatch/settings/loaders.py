"""The DataLoader's settings. They reach the loaders that feed the job's steps, when each begins a pass."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from . import datasets, models, state, workers

OPTIONS = ("num_workers", "persistent_workers", "prefetch_factor", "pin_memory")
NAMES = (*OPTIONS, "worker_threads", "affinity")

_DEFAULT_PREFETCH = 2


@dataclass
class LoaderRecord:
    own: dict[str, Any]  # These are the options as the job gave them.
    obstacle: str | None = None
    is_examined: bool = False
    started_with: object = None  # Persistent workers are replaced when this changes.


iterate_plainly: Callable[[Any], Any] = torch.utils.data.DataLoader.__iter__
_known: weakref.WeakKeyDictionary[Any, LoaderRecord] = weakref.WeakKeyDictionary()
_training_types: set[type] = set()


def install(_torch: Any) -> None:
    @functools.wraps(iterate_plainly)
    def iterate(loader: Any) -> Any:
        return begin_pass(loader) if _feeds_steps(loader) else begin_other_pass(loader)

    if any(map(state.may_be_wanted, NAMES)):
        torch.utils.data.DataLoader.__iter__ = iterate  # type: ignore[method-assign]


def _feeds_steps(loader: Any) -> bool:
    """An evaluation's loader is left alone, because no trial has checked its dataset."""
    if workers.is_in_worker():
        return False
    if not models.has_optimizer:
        return True
    if not torch.is_grad_enabled() or any(root.is_evaluating() for root in models.roots):
        return loader in _known and type(loader.dataset) in _training_types
    if _training_types and models.has_trained() and type(loader.dataset) not in _training_types:
        return False
    _training_types.add(type(loader.dataset))
    return True


def record_of(loader: Any) -> LoaderRecord:
    if loader not in _known:
        _known[loader] = LoaderRecord({name: getattr(loader, name) for name in (*OPTIONS, "timeout")})
    return _known[loader]


def find_obstacle(loader: Any) -> str | None:
    known = record_of(loader)
    if not known.is_examined:
        known.is_examined = True
        known.obstacle = datasets.find_obstacle_to_workers(loader, iterate_plainly, models.has_optimizer)
    return known.obstacle


def choose_options(loader: Any) -> dict[str, Any]:
    options = dict(record_of(loader).own)
    chosen = {name: text for name in OPTIONS if (text := state.value(name)) is not None}
    options |= {name: int(text) if text.isdecimal() else text == "on" for name, text in chosen.items()}
    if options["num_workers"] != record_of(loader).own["num_workers"] and (obstacle := find_obstacle(loader)):
        state.decline("num_workers", obstacle)
        return choose_options(loader)
    if options["pin_memory"] and not torch.cuda.is_available() and "pin_memory" in chosen:
        state.decline("pin_memory", "there is no GPU")
        return choose_options(loader)
    state.took_effect("num_workers")
    state.took_effect("pin_memory")
    if options["num_workers"] == 0:
        return options | {"persistent_workers": False, "prefetch_factor": None, "timeout": 0}
    for name in NAMES:
        state.took_effect(name)
    return options | {"prefetch_factor": options["prefetch_factor"] or _DEFAULT_PREFETCH}


def choose_worker_start(loader: Any) -> workers.WorkerStart:
    threads = state.value("worker_threads")
    # The copies of an iterable dataset may rely on one random order to shard it.
    is_indexed = not isinstance(loader.dataset, torch.utils.data.IterableDataset)
    return workers.WorkerStart(
        own=loader.worker_init_fn,
        collate=loader.collate_fn,
        threads=int(threads) if threads else None,
        cores=workers.allowed_cores() if state.value("affinity") == "off" else None,
        reseeds=is_indexed and record_of(loader).own["num_workers"] == 0,
    )


def open_iterator(loader: Any) -> Any:
    known, options, start = record_of(loader), choose_options(loader), choose_worker_start(loader)
    # Workers that the job restarts each epoch see what it has changed in the dataset since, and ours must too.
    is_our_persistence = options["persistent_workers"] and not known.own["persistent_workers"]
    started_with = (options, start, datasets.take_snapshot(loader) if is_our_persistence else None)
    if known.started_with != started_with:
        stop_workers(loader, loader._iterator)
    known.started_with = started_with
    vars(loader).update(options, worker_init_fn=start)
    try:
        return iterate_plainly(loader)
    finally:
        vars(loader)["worker_init_fn"] = start.own


def stop_workers(loader: Any, iterator: Any) -> None:
    if hasattr(iterator, "_shutdown_workers"):
        iterator._shutdown_workers()
    vars(loader)["_iterator"] = None


# A trial replaces these two, to time the passes and to switch settings in the middle of one.
begin_pass: Callable[[Any], Any] = open_iterator
begin_other_pass: Callable[[Any], Any] = iterate_plainly
