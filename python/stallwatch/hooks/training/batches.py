"""How many samples, tokens and tensors a batch holds, from shapes alone."""

from __future__ import annotations

import sys
from collections import UserDict
from itertools import islice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DEEPEST, _WIDEST = 4, 1000


def size_of(batch: Any, batch_size: int | None = None) -> tuple[int, int]:
    """0 for either where it cannot be told. Padding counts as tokens."""
    torch = sys.modules["torch"]
    if isinstance(batch, UserDict):
        batch = batch.data
    if isinstance(batch, dict):
        ids = dict.get(batch, "input_ids")
        entries: Any = (ids,) if isinstance(ids, torch.Tensor) else dict.values(batch)
    else:
        entries = batch[:8] if isinstance(batch, (list, tuple)) else (batch,)
    shorter = 0
    for entry in entries:
        tokens = 0
        if type(entry) is torch.Tensor and not entry.is_nested and (shape := entry.shape):
            samples = shape[0]
            if len(shape) == 2 and entry.dtype in (torch.int64, torch.int32):
                tokens = samples * shape[1]
        elif type(entry) in (list, tuple):
            samples = len(entry)
        elif type(entry) is dict or isinstance(entry, UserDict):
            samples, tokens = size_of(entry, batch_size)
        else:
            continue
        if batch_size is None or samples == batch_size or tokens:
            return samples, tokens
        shorter = shorter or (samples if samples < batch_size else 0)
    return shorter or batch_size or 0, 0


def count_tensors(batch: Any) -> int | None:
    """None if the batch is too large to look through, or has an object that may hold more."""
    torch = sys.modules["torch"]
    count, entries = 0, [batch]
    for _ in range(_DEEPEST):
        inner: list[Any] = []
        for entry in entries:
            kind = type(entry)
            if issubclass(kind, torch.Tensor):
                count += 1
            elif issubclass(kind, UserDict):
                inner.append(entry.data)
            elif issubclass(kind, dict):
                inner += islice(dict.values(entry), _WIDEST + 1)
            elif issubclass(kind, (list, tuple)):
                inner += islice(list.__iter__(entry) if issubclass(kind, list) else tuple.__iter__(entry), _WIDEST + 1)
            elif kind.__module__ not in ("builtins", "numpy"):
                return None
            if len(inner) > _WIDEST:
                return None
        if not inner:
            return count
        entries = inner
    return None
