"""What the settings and their checks do with a model's inputs and outputs."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils import _pytree

_DROPOUT_NAMES = ("drop_prob", "drop_rate", "layerdrop")
_DROPPING_LAYERS = ("Dropout", "StochasticDepth", "DropPath")


def list_tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in _pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def count_samples(batch: Any) -> int:
    tensors = [each for each in list_tensors(batch) if each.dim() > 0]
    # A detector's labels have a row for each object, so images are counted wherever they come in the batch.
    images = [each for each in tensors if each.dim() >= 4]
    return len((images or tensors)[0]) if tensors else 0


def map_tensors(change: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    """Returns the tree itself if no tensor changes, since a library's own containers may not survive a copy."""
    leaves, shape = _pytree.tree_flatten(tree)
    changed = [change(leaf) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
    is_same = all(old is new for old, new in zip(leaves, changed, strict=True))
    return tree if is_same else _pytree.tree_unflatten(changed, shape)


def relative_difference(expected: Iterable[torch.Tensor], found: Iterable[torch.Tensor]) -> float:
    """Returns the norm of the difference over that of `expected`, or infinity if they cannot be compared."""
    error = size = 0.0
    for one, other in zip(expected, found, strict=True):
        if one.shape != other.shape or not torch.equal(one.isfinite(), other.isfinite()):
            return math.inf
        one, other = (each.detach().float().nan_to_num(0, 0, 0) for each in (one, other))
        error += float((one - other).norm()) ** 2
        size += float(one.norm()) ** 2
    return math.sqrt(error / size) if size else math.inf if error else 0.0


def allows_tf32() -> bool:
    """The older flag raises if the job has used the newer one, which came with torch 2.9."""
    matmul = torch.backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if hasattr(torch.backends, "fp32_precision") else matmul.allow_tf32)


def is_rounding_coarse(model: torch.nn.Module) -> bool:
    """Whether the model computes in 16 bits or in TF32, as a GPU's convolutions do by default."""
    weight = next(model.parameters())
    if weight.element_size() < 4 or torch.is_autocast_enabled(weight.device.type):
        return True
    # Accelerate keeps this attribute when it has put the forward pass under autocast.
    if "_original_forward" in vars(model):
        return True
    uses_cudnn = (torch.nn.modules.conv._ConvNd, torch.nn.RNNBase)
    return weight.is_cuda and (allows_tf32() or any(isinstance(each, uses_cudnn) for each in model.modules()))


@contextlib.contextmanager
def keeping_state(model: torch.nn.Module) -> Iterator[None]:
    """Restores the random generators and the model's buffers, so that a pass made for a check leaves no trace."""
    weight = next(model.parameters())
    buffers = [(each, each.clone()) for each in model.buffers()]
    try:
        with torch.random.fork_rng(devices=[weight.device] if weight.is_cuda else []):
            yield
    finally:
        for buffer, saved in buffers:
            buffer.data.copy_(saved)


@contextlib.contextmanager
def without_dropout(model: torch.nn.Module) -> Iterator[None]:
    """Leaves the model in training mode, since batch normalization and checkpointing differ outside it."""
    rates = [
        (vars(module), name, rate)
        for module in model.modules()
        for name, rate in vars(module).items()
        if type(rate) is float and rate > 0 and _is_dropout_rate(module, name)
    ]
    functions: Any = torch.nn.functional
    dropout = functions.dropout
    try:
        functions.dropout = _keep_all
        for attributes, name, _ in rates:
            attributes[name] = 0.0
        yield
    finally:
        functions.dropout = dropout
        for attributes, name, rate in rates:
            attributes[name] = rate


def _is_dropout_rate(module: torch.nn.Module, name: str) -> bool:
    is_dropping_layer = any(word in type(module).__name__ for word in _DROPPING_LAYERS)
    return "dropout" in name or name in _DROPOUT_NAMES or (name == "p" and is_dropping_layer)


def _keep_all(input: torch.Tensor, *_args: Any, **_keywords: Any) -> torch.Tensor:
    return input
