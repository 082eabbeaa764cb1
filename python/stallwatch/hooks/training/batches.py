"""How many samples and tokens a batch holds, from shapes alone."""

from __future__ import annotations

import sys
from collections import UserDict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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
