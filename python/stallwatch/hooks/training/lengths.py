"""The number and size of a loader's batches, from its samplers' own fields. The job can count our calls of `len`."""

from __future__ import annotations

import sys
import weakref

from ..patching import patch, patch_getter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_samples: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # Its keys are samplers.
# A subclass of these may do anything, so only the exact types count.
_samplers: list[type] = []
_batchers: list[type] = []


def _note(sampler: Any, samples: Any, _error: BaseException | None = None) -> None:
    if type(sampler) in _samplers and type(samples) is int:
        _samples[sampler] = samples


def install(data: Any) -> None:
    def iterating(sampler: Any, indices: Any, _error: BaseException | None) -> None:
        _note(sampler, indices.__length_hint__() if type(indices).__name__ == "range_iterator" else 0)

    _samplers.append(data.SequentialSampler)
    patch(data.SequentialSampler, "__iter__", after=iterating)
    follow_samplers(data)


def follow_samplers(module: Any) -> None:
    """Takes torch's module of samplers, or torchdata's."""
    _samplers.append(module.RandomSampler)
    _batchers.append(module.BatchSampler)
    patch_getter(module.RandomSampler.num_samples, after=_note)


def find_batch_size(loader: Any) -> int | None:
    """Accelerate rebuilds a loader around its batch sampler, which then alone has the size."""
    size: int | None = vars(loader).get("batch_size")
    batcher, shares = vars(loader).get("batch_sampler"), 1
    while type(batcher).__module__ == "accelerate.data_loader":
        own = vars(batcher)
        shares *= own["num_processes"] if own.get("split_batches") else 1
        batcher = own.get("batch_sampler")
    return size or (batcher.batch_size // shares if type(batcher) in _batchers else None)


def count_batches(batcher: Any) -> int:
    """Call it once a pass has begun to fetch. It returns 0 unless torch alone decides the number."""
    data = sys.modules["torch"].utils.data
    if type(batcher) not in _batchers:
        return 0
    sampler = batcher.sampler
    samples = 0
    if type(sampler) is data.DistributedSampler:
        samples = sampler.num_samples
    elif type(sampler) is data.SubsetRandomSampler:
        samples = len(sampler.indices) if type(sampler.indices).__module__ in ("builtins", "numpy") else 0
    elif type(sampler) in _samplers:
        samples = _samples.get(sampler, 0)
    size: int = batcher.batch_size
    return samples // size if batcher.drop_last else -(-samples // size)
