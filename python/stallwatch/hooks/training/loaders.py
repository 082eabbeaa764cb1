"""The DataLoader as a pipeline: its workers are a stage, and what they have fetched ahead is a channel."""

from __future__ import annotations

import os
import sys
import threading
import weakref

from ... import _native
from .. import configuration
from ..notes import INFO, note, note_setting
from ..patching import GET, patch
from ..process_queues import ignore_queues_of, shared_key
from . import batches, caches, callback, lengths
from .vocabulary import FOR_EVALUATION, FOR_TRAINING, INPUT, WORKER_START

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SETTINGS = ("prefetch_factor", "pin_memory", "persistent_workers")

_channels_in_use: set[str] = set()
_starting = threading.local()


class LoaderPass(_native.LoaderPass):
    """One pass over a loader, or every pass over one whose workers persist."""

    def __init__(self, loader: Any) -> None:
        own, torch = vars(loader), sys.modules["torch"]
        dataset, batcher = own.get("dataset"), own.get("batch_sampler")
        self.settings = {name: own.get(name) for name in _SETTINGS}
        batch_size = self.settings["batch_size"] = lengths.find_batch_size(loader)
        self.settings["workers"] = own.get("num_workers")
        is_stream = isinstance(dataset, torch.utils.data.IterableDataset)
        self.settings["iterable_dataset"] = is_stream or None
        self.settings["loader_line"] = configuration.find_loader_line(dataset)
        self.batcher = weakref.ref(batcher) if type(batcher).__name__ == "BatchSampler" else lambda: None
        self.channel_name = ""
        self.caches = caches.list_caches(dataset) if own.get("num_workers") == 0 else []
        self.attach(loader, dataset, self.settings, batch_size, own.get("num_workers"), is_stream)
        self.begin(torch.is_grad_enabled())
        if not _native.is_training():
            describe_loader(self.settings, batch_size)


@callback
def look_at_first_batch(current: LoaderPass, batch: Any) -> int:
    """Returns the number of batches in the pass, or 0 if that is not known."""
    current.settings["tensors_per_batch"] = batches.count_tensors(batch)
    current.settings["sample_cache"] = caches.name_cache_of_samples(current.caches, current.settings["batch_size"])
    return lengths.count_batches(current.batcher())


@callback
def describe_loader(settings: dict[str, Any], batch_size: int | None) -> None:
    for name, value in {**settings, "batch_size": batch_size}.items():
        if value is not None:
            note_setting(name, value)


@callback
def describe_training_loader(settings: dict[str, Any], before: Any, fetched: int, samples: int) -> None:
    """`before` has the settings of the last training loader, and is None for the first."""
    size = settings["batch_size"]
    if before is None:
        configuration.note_first_batch(fetched)
    elif size and before["batch_size"] not in (size, None):
        note(INFO, f"the batch size went from {before['batch_size']} to {size}")
    describe_loader(settings, size or samples // max(fetched, 1) or None)


def install(torch: Any) -> None:
    module = torch.utils.data.dataloader
    lengths.install(torch.utils.data)
    patch(module._BaseDataLoaderIter, "__init__", _making_iterator)
    _native.watch_fetch(module._BaseDataLoaderIter.__next__)
    _follow_workers(module._MultiProcessingDataLoaderIter)
    patch(sys.modules["multiprocessing.process"].BaseProcess, "start", _tell_worker)


def install_for_torchdata(module: Any) -> None:
    """StatefulDataLoader's iterators derive from torch's base class, and run their workers themselves."""
    lengths.follow_samplers(sys.modules[module.__package__ + ".sampler"])
    _follow_workers(module._StatefulMultiProcessingDataLoaderIter)


def _follow_workers(kind: type) -> None:
    patch(kind, "__init__", _starting_workers, _started_workers)
    patch(kind, "_reset", _resetting, lambda *_: _native.leave(INPUT))
    patch(
        kind, "_get_data", lambda iterator: getattr(vars(iterator).get("_stallwatch"), "channel", None), waits_for=GET
    )
    patch(kind, "_shutdown_workers", _stopping_workers, phase=WORKER_START)


def _making_iterator(iterator: Any, loader: Any, *_args: Any, **_keywords: Any) -> None:
    if "_stallwatch" not in vars(iterator):
        iterator._stallwatch = LoaderPass(loader)


def _starting_workers(iterator: Any, loader: Any, *_args: Any, **_keywords: Any) -> Any:
    current = iterator._stallwatch = LoaderPass(loader)
    stage = "eval_loader" if current.use() == FOR_EVALUATION else "loader"
    # Each pass has new workers. They take over a channel, of which a run has a limited number.
    names = (f"{os.getpid()} {stage} {number}" for number in range(len(_channels_in_use) + 1))
    current.channel_name = next(name for name in names if name not in _channels_in_use)
    _channels_in_use.add(current.channel_name)
    _starting.worker = (stage, loader.num_workers * (loader.prefetch_factor or 0), shared_key(current.channel_name))
    current.channel = _native.Channel(None, *_starting.worker[1:])
    current.channel.get(0, 0)
    current.wait(WORKER_START)
    return iterator


def _tell_worker(process: Any) -> None:
    if (worker := getattr(_starting, "worker", None)) is not None:
        process._stallwatch_loader = worker
        ignore_queues_of(process)  # This must come before the first put, or each pass would use up channels.


def _started_workers(*_outcome: Any) -> None:
    _starting.worker = None
    _native.leave(WORKER_START)


def _resetting(iterator: Any, _loader: Any, first_iter: bool = False, *_args: Any, **_keywords: Any) -> bool | None:
    current = vars(iterator).get("_stallwatch")
    if first_iter or current is None:
        return None
    current.begin(sys.modules["torch"].is_grad_enabled())
    current.channel.get(0, 0)
    current.wait(INPUT)
    return True


def _stopping_workers(iterator: Any) -> bool | None:
    current = vars(iterator).get("_stallwatch")
    if current is None or current.channel_name not in _channels_in_use:
        return None
    _channels_in_use.remove(current.channel_name)
    current.channel_name = ""
    current.channel.get(0, 0)
    return current.use() == FOR_TRAINING or None
