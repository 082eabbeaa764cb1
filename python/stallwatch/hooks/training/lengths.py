"""How many batches a loader has, from what torch's own samplers find out. The job can count our calls of `len`."""

from __future__ import annotations

import sys
import weakref

from ..patching import patch, patch_getter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_samples: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # by sampler


def install(data: Any) -> None:
    def note(sampler: Any, samples: Any, _error: BaseException | None = None) -> None:
        if type(sampler) in (data.SequentialSampler, data.RandomSampler) and type(samples) is int:
            _samples[sampler] = samples

    def iterating(sampler: Any, indices: Any, _error: BaseException | None) -> None:
        note(sampler, indices.__length_hint__() if type(indices).__name__ == "range_iterator" else 0)

    patch(data.SequentialSampler, "__iter__", after=iterating)
    patch_getter(data.RandomSampler.num_samples, after=note)


def count_batches(batcher: Any) -> int:
    """Once a pass has begun to fetch. It is 0 unless torch alone decides it."""
    data = sys.modules["torch"].utils.data
    if type(batcher) is not data.BatchSampler:
        return 0
    sampler = batcher.sampler
    samples = 0
    if type(sampler) is data.DistributedSampler:
        samples = sampler.num_samples
    elif type(sampler) is data.SubsetRandomSampler:
        samples = len(sampler.indices) if type(sampler.indices).__module__ in ("builtins", "numpy") else 0
    elif type(sampler) in (data.SequentialSampler, data.RandomSampler):
        samples = _samples.get(sampler, 0)
    size: int = batcher.batch_size
    return samples // size if batcher.drop_last else -(-samples // size)
