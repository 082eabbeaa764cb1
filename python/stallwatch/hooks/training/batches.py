"""What python/native/tensors.cpp needs from Python in order to measure a batch."""

from __future__ import annotations

import sys
from collections import UserDict
from itertools import islice

from ... import _native
from . import callback, readings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DEEPEST, _WIDEST = 4, 1000
_ELEMENT_TYPES = {
    **dict.fromkeys(("bool", "uint8", "int8"), _native.ElementType.byte),
    **{name: getattr(_native.ElementType, name) for name in ("int32", "int64", "bfloat16", "float32", "float64")},
}


def install(torch: Any) -> None:
    _native.describe_tensors(torch.Tensor, UserDict, getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))


@callback
@readings.unseen
def describe_tensor(tensor: Any) -> tuple[int, int, tuple[int, ...], tuple[int, ...]] | None:
    """Stands in for DLPack's C interface, which torch lacks before 2.10."""
    if tensor.is_nested or readings.is_being_traced():
        return None
    torch = sys.modules["torch"]
    is_dense = tensor.layout == torch.strided
    has_values = is_dense and tensor.is_cpu and readings.is_readable_now() and torch._C._has_storage(tensor)
    has_values = has_values and not torch._is_functional_tensor(tensor)
    kind = _ELEMENT_TYPES.get(str(tensor.dtype).removeprefix("torch."), 0)
    return tensor.data_ptr() if has_values else 0, kind, tensor.shape, tensor.stride() if is_dense else tensor.shape


def find_pad_id(model: Any) -> None:
    """The model's first embedding may name the id that it takes for padding."""
    nn = sys.modules["torch"].nn
    first = next((each for each in nn.Module.modules(model) if isinstance(each, nn.Embedding)), None)
    _native.set_pad_id(vars(first).get("padding_idx") if first is not None else None)


def count_tensors(batch: Any) -> int | None:
    """Returns None if the batch is too large to look through, or has an object that may hold more."""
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
