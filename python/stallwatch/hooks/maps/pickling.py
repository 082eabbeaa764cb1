"""Estimates the time to send an object to a worker, without pickling it, which would run the job's own code."""

from __future__ import annotations

import sys
from itertools import islice

from ..stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OBJECT_S = 0.2e-6  # This and the next are for pickling and unpickling together.
_BYTE_S = 1.5e-9
_LARGEST_COPIED_ARRAY = 1 << 20  # joblib maps a larger one into every worker, once.
_SAMPLED = 4
_MOST_VISITS = 300


def estimate_s(value: Any) -> float:
    visits = [_MOST_VISITS]

    def estimate(each: Any, depth: int) -> float:
        kind = type(each)
        visits[0] -= 1
        if kind in (str, bytes, bytearray):
            return _OBJECT_S + _BYTE_S * len(each)
        if kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            if each.dtype.hasobject:
                return 2 * _OBJECT_S * float(each.size)
            return _BYTE_S * each.nbytes if each.nbytes <= _LARGEST_COPIED_ARRAY else 0.0
        if visits[0] < 0 or depth == 0 or isinstance(each, (type, type(sys))):
            return _OBJECT_S
        if issubclass(kind, dict):
            size, parts = dict.__len__(each), iter(dict.items(each))
        elif (base := next((one for one in (list, tuple, set, frozenset) if issubclass(kind, one)), None)) is not None:
            size, parts = base.__len__(each), base.__iter__(each)
        else:
            state = peek(each, "__dict__")
            return _OBJECT_S + (estimate(state, depth - 1) if type(state) is dict else 0)
        # A large container's items are taken to be like its first.
        sample = list(parts if size <= 8 * _SAMPLED else islice(parts, _SAMPLED))
        return _OBJECT_S + sum(estimate(part, depth - 1) for part in sample) * size / max(len(sample), 1)

    return estimate(value, 8)
