"""Finds a dataset's `lru_cache` of samples, which each worker would fill again in every epoch."""

from __future__ import annotations

import functools

from ..stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DEFAULT_SIZE = 128  # A cache this small holds such things as open files.


def list_caches(dataset: Any) -> list[Any]:
    """Returns the cached methods of the dataset or of the one that it wraps, and the functions that it calls."""
    found: list[Any] = []
    for own in (dataset, peek(dataset, "dataset")):
        members = {name: value for kind in reversed(type(own).__mro__) for name, value in vars(kind).items()}
        found += members.values()
        if type(read := members.get("__getitem__")) is type(list_caches):
            found += map(read.__globals__.get, read.__code__.co_names)
    return [each for each in found if type(each) is functools._lru_cache_wrapper]


def name_cache_of_samples(caches: list[Any], batch_size: int | None) -> str | None:
    """Call it after the first batch, when such a cache has an entry for each sample."""
    for cache in caches:
        info = cache.cache_info()
        if info.currsize >= max(batch_size or 1, 2) and (info.maxsize is None or info.maxsize > _DEFAULT_SIZE):
            return str(peek(cache, "__name__"))
    return None
