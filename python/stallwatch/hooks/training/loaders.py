"""The DataLoader as a pipeline: its workers are a stage, and what they have fetched ahead is a channel."""

from __future__ import annotations

import math
import os
import sys
import threading
import weakref
from collections.abc import Hashable

from ... import _native
from ..notes import INFO, note, note_setting
from ..patching import GET, patch
from ..process_queues import ignore_queues_of, shared_key
from . import batches, lengths, readings
from .state import loop
from .vocabulary import EVALUATION, FEEDS_EVALUATION, FEEDS_TRAINING, FEEDS_UNKNOWN, INPUT, PASS, WORKER_START

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SETTINGS = {"workers": "num_workers", "prefetch_factor": "prefetch_factor", "pin_memory": "pin_memory"}


class _Memory:
    """What earlier passes over a loader have shown."""

    def __init__(self) -> None:
        self.role = FEEDS_UNKNOWN
        self.length = 0


_memories: weakref.WeakKeyDictionary[Any, _Memory] = weakref.WeakKeyDictionary()
_channels_in_use: set[str] = set()
_starting = threading.local()


class Feed(_native.FeedTally):
    """One pass over a loader."""

    def __init__(self, loader: Any) -> None:
        own = vars(loader)
        self._memory = _memories.setdefault(loader, _Memory()) if isinstance(loader, Hashable) else _Memory()
        self._dataset = id(own.get("dataset"))
        self._settings = {name: own.get(attribute) for name, attribute in _SETTINGS.items()}
        self._settings["persistent_workers"] = own.get("persistent_workers")
        self.batch_size = own.get("batch_size")
        self._is_a_stream = isinstance(own.get("dataset"), sys.modules["torch"].utils.data.IterableDataset)
        self._settings["iterable_dataset"] = self._is_a_stream or None
        batcher = own.get("batch_sampler")
        self._batcher = weakref.ref(batcher) if type(batcher).__name__ == "BatchSampler" else lambda: None
        self.channel_name = ""
        self.scope = WORKER_START if own.get("num_workers") else INPUT
        self.begin_pass()
        if not loop.is_training:
            self._describe(self.batch_size)

    def begin_pass(self) -> None:
        self.role = self._guess_role()
        _native.fact(PASS, self.role == FEEDS_EVALUATION)
        self.length = self._memory.length
        self.usual_size = 0  # so that the first batch is measured
        self.fetched = self.used = self.samples = self.tokens = self.epochs_before = 0

    @property
    def stage(self) -> str:
        return "eval_loader" if self.role == FEEDS_EVALUATION else "loader"

    def _guess_role(self) -> int:
        if not loop.is_training:
            return FEEDS_UNKNOWN
        if _native.is_in(EVALUATION) or not sys.modules["torch"].is_grad_enabled():
            return FEEDS_EVALUATION
        trained = loop.training_feed
        if self._memory.role != FEEDS_UNKNOWN or trained is None or trained._dataset == self._dataset:
            return self._memory.role
        model = loop.model() if loop.model is not None else None
        has_switched = model is not None and not model.training and loop.trains_in_training_mode
        return FEEDS_EVALUATION if has_switched else FEEDS_UNKNOWN

    def _describe(self, batch_size: int | None) -> None:
        for name, value in {"batch_size": batch_size, **self._settings}.items():
            if value is not None:
                note_setting(name, value)

    @readings.unseen
    def measure(self, batch: Any) -> None:
        if readings.is_being_traced():
            return
        if self.fetched == 1 and not self.length:
            self.length = lengths.count_batches(self._batcher())
        samples, tokens, padding, masks = batches.size_of(batch, self.batch_size)
        if self.fetched == 1:
            self._settings["tensors_per_batch"] = batches.count_tensors(batch)
        self.samples += samples
        self.tokens += tokens
        self.padding += padding
        self.masks += masks
        # torch fills every batch but the last, unless the dataset is a stream.
        self.usual_size = samples if samples == self.batch_size and not tokens and not self._is_a_stream else 0

    def begin_training(self) -> None:
        """Its first batches have led to a backward pass."""
        before = loop.training_feed
        model = loop.model() if loop.model is not None else None
        loop.trains_in_training_mode = model is None or model.training
        if before is None:
            _native.want_first_calls(loop.model is None)
        elif before.batch_size != self.batch_size and before.batch_size and self.batch_size:
            note(INFO, f"the batch size went from {before.batch_size} to {self.batch_size}")
        if before is None or before._memory is not self._memory:
            self._describe(self.batch_size or self.samples // max(self.fetched, 1) or None)
        self.epochs_before = 0 if before is None else max(math.ceil(loop.epoch), loop.epochs_begun)
        loop.epochs_begun = self.epochs_before + 1
        self.role = self._memory.role = FEEDS_TRAINING
        loop.training_feed = self

    def accompany(self) -> None:
        """Another loader's batch has been fetched after its own, with no model call between."""
        if self.role != FEEDS_EVALUATION:
            loop.companions.add(self)
            loop.plain_until = 0

    def train_alongside(self) -> None:
        if (
            self.used == 0
            and loop.training_feed
            and self._settings["workers"] > loop.training_feed._settings["workers"]
        ):
            self._describe(None)
        self.role = self._memory.role = FEEDS_TRAINING
        loop.samples += self.samples
        loop.tokens += self.tokens
        self.used, self.samples, self.tokens = self.fetched, 0, 0

    def run_out(self) -> None:
        loop.companions.clear()
        self._memory.length = self.fetched
        if self.used == 0 and self._memory.role == FEEDS_UNKNOWN and loop.has_gone_backward:
            self._memory.role = FEEDS_EVALUATION
        if self.used == 0 and loop.latest_feed is self:
            loop.latest_feed = None
        _native.run_out_of_batches()


def install(torch: Any) -> None:
    module = torch.utils.data.dataloader
    any_kind, with_workers = module._BaseDataLoaderIter, module._MultiProcessingDataLoaderIter
    lengths.install(torch.utils.data)
    patch(any_kind, "__init__", _meet)
    patch(any_kind, "__next__", _native.fetching, _native.fetched)
    patch(with_workers, "__init__", _starting_workers, _started_workers)
    patch(with_workers, "_reset", _resetting, lambda *_: _native.leave(INPUT))
    patch(with_workers, "_get_data", lambda iterator: iterator._stallwatch.channel, waits_for=GET)
    patch(with_workers, "_shutdown_workers", _stopping_workers, phase=WORKER_START)
    patch(sys.modules["multiprocessing.process"].BaseProcess, "start", _tell_worker)


def _meet(iterator: Any, loader: Any, *_args: Any, **_keywords: Any) -> None:
    if "_stallwatch" not in vars(iterator):
        iterator._stallwatch = Feed(loader)


def _starting_workers(iterator: Any, loader: Any, *_args: Any, **_keywords: Any) -> Any:
    feed = iterator._stallwatch = Feed(loader)
    # Each pass has new workers. They take over a channel, of which a run has a limited number.
    names = (f"{os.getpid()} {feed.stage} {number}" for number in range(len(_channels_in_use) + 1))
    feed.channel_name = next(name for name in names if name not in _channels_in_use)
    _channels_in_use.add(feed.channel_name)
    _starting.worker = (feed.stage, loader.num_workers * (loader.prefetch_factor or 0), shared_key(feed.channel_name))
    feed.channel = _native.Channel(None, *_starting.worker[1:])
    feed.channel.get(0, 0)
    _native.fetch(WORKER_START, feed.role)
    return iterator


def _tell_worker(process: Any) -> None:
    if (worker := getattr(_starting, "worker", None)) is not None:
        process._stallwatch_loader = worker
        ignore_queues_of(process)  # before the first indices are put, or each pass would use up channels


def _started_workers(*_outcome: Any) -> None:
    _starting.worker = None
    _native.leave(WORKER_START)


def _resetting(iterator: Any, _loader: Any, first_iter: bool = False) -> bool | None:
    feed = vars(iterator).get("_stallwatch")
    if first_iter or feed is None:
        return None
    feed.begin_pass()
    feed.channel.get(0, 0)
    return _native.fetch(INPUT, feed.role) or None


def _stopping_workers(iterator: Any) -> bool | None:
    feed = vars(iterator).get("_stallwatch")
    if feed is None or feed.channel_name not in _channels_in_use:
        return None
    _channels_in_use.remove(feed.channel_name)
    feed.channel_name = ""
    feed.channel.get(0, 0)
    return feed.role == FEEDS_TRAINING or None
