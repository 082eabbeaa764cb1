"""The sizes of a model's weights and of its KV cache, and what its products cost at other batch sizes."""

from __future__ import annotations

import sys
import weakref
from itertools import accumulate

from ... import _native
from ..notes import note_setting
from ..stages import peek
from ..training import readings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_ENCODERS = ("encoder", "vision", "visual", "audio")
_TIMED_ROWS = (1, 2, 4, 8, 16, 64)
_MOST_TIMED_WEIGHTS = 150_000_000

_weights: dict[int, tuple[weakref.ref[Any], tuple[int, int]]] = {}  # The key is the model's id.


def _list_layers(model: Any) -> Iterator[tuple[str, Any]]:
    """Yields the layers whose matrices a decoding step multiplies by, with their paths."""
    nn = sys.modules["torch"].nn
    for path, module in nn.Module.named_modules(model):
        weight, parts = module._parameters.get("weight"), path.split(".")
        is_elsewhere = any(part.startswith(_ENCODERS) and part != "encoder_attn" for part in parts)
        if weight is not None and weight.dim() == 2 and not isinstance(module, nn.Embedding) and not is_elsewhere:
            yield path, module


@readings.unseen
def count_weights(model: Any) -> tuple[int, int]:
    """Returns how many weights a decoding step multiplies by: those of the layers, and those of the output's head."""
    if (known := _weights.get(id(model))) is None or known[0]() is not model:
        sizes = [("." in path, module._parameters["weight"].numel()) for path, module in _list_layers(model)]
        body = sum(size for is_inner, size in sizes if is_inner)
        known = _weights[id(model)] = (weakref.ref(model), (body, sum(size for _, size in sizes) - body))
    return known[1]


@readings.unseen
def time_products(model: Any) -> None:
    """Times a step's matrix products on zeros, for several batch sizes. A profile on a CPU ends with this."""
    torch = sys.modules["torch"]
    weights = [(each._parameters["weight"], isinstance(each, torch.nn.Linear)) for _, each in _list_layers(model)]
    if not weights or not all(
        readings.is_readable(each) and each.is_cpu and each.is_floating_point() for each, _ in weights
    ):
        return
    total = sum(each.numel() for each, _ in weights)
    # The rest of a large model is taken to be like its first layers.
    ends = accumulate(each.numel() for each, _ in weights)
    timed = [pair for pair, end in zip(weights, ends) if end - pair[0].numel() < _MOST_TIMED_WEIGHTS]  # noqa: B905
    times = []
    for rows in _TIMED_ROWS:
        began = _native.now()
        for weight, is_transposed in timed:
            matrix = weight.detach().t() if is_transposed else weight.detach()
            torch.mm(matrix.new_zeros(rows, len(matrix)), matrix)
        times.append(f"{rows}:{(_native.now() - began) / 1e6 * total / sum(each.numel() for each, _ in timed):.3f}")
    note_setting("product_ms", ",".join(times))


@readings.unseen
def measure_cache(cache: Any) -> int:
    """Returns its bytes."""
    if cache is None:
        return 0
    inner = sum(measure_cache(peek(cache, name)) for name in ("self_attention_cache", "cross_attention_cache"))
    if layers := peek(cache, "layers"):
        tensors = [peek(layer, name) for layer in layers for name in ("keys", "values")]
    else:
        tensors = [each for name in ("key_cache", "value_cache") for each in vars(cache).get(name, ())]
    return inner + sum(each.nbytes for each in tensors if type(each) is sys.modules["torch"].Tensor)
