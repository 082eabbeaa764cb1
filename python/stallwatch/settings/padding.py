"""`trim_padding`: cuts the columns that hold only padding from a training call's inputs.

The outputs are padded again, so the job sees the shapes that it expects. Trimming begins only once the
model has given the same outputs both ways, and the loss has been seen not to depend on the columns that are cut.
"""

from __future__ import annotations

import functools
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from . import state
from .tensors import is_rounding_coarse, keeping_state, list_tensors, map_tensors, relative_difference, without_dropout

_NAME = "trim_padding"
_FIRST_CHECKS = 2
# A layer that starts at zero hides a difference in the first steps, so the check is repeated ever more rarely.
_LATER_CHECKS = (16, 256, 4096)
_GPU_MULTIPLE = 8
_TOLERANCE, _COARSE_TOLERANCE = 1e-4, 2e-2

Call = Callable[[Any], Any]  # It takes the pair of a call's positional and keyword arguments.


def _token_matrices(inputs: Any) -> list[torch.Tensor]:
    matrices = [each for each in list_tensors(inputs) if each.dim() == 2 and not each.is_floating_point()]
    return [each for each in matrices if each.shape == matrices[0].shape and each.shape[1] > 2]


def find_fills(inputs: Any) -> list[int | None] | None:
    """Returns the value that pads each matrix of ids, masks or labels, or None if this batch does not show them."""
    fills: list[int | None] = []
    for matrix in _token_matrices(inputs):
        if bool((matrix[:, -2:] == matrix[0, -1]).all()):
            fills.append(int(matrix[0, -1]))
        elif bool((matrix == torch.arange(matrix.shape[1], device=matrix.device)).all()):
            fills.append(None)  # These are position ids.
        else:
            return None
    return fills if any(fill is not None for fill in fills) else None


def measure_batch(inputs: Any, fills: list[int | None]) -> tuple[int, int, int]:
    """Returns the rows, the columns, and the columns to keep."""
    matrices = _token_matrices(inputs)
    if len(matrices) != len(fills):
        return 0, 0, 0
    rows, width = matrices[0].shape
    is_real = torch.stack(
        [(each != fill).any(0) for each, fill in zip(matrices, fills, strict=True) if fill is not None]
    )
    kept = max(int((is_real.any(0) * torch.arange(1, width + 1, device=is_real.device)).max()), 2)
    return rows, width, min(-(-kept // _GPU_MULTIPLE) * _GPU_MULTIPLE if is_real.is_cuda else kept, width)


def _repeat_last_column(tensor: torch.Tensor, width: int) -> torch.Tensor:
    return torch.cat([tensor, tensor[:, -1:].detach().expand(-1, width - tensor.shape[1], *tensor.shape[2:])], 1)


class _PadWithZeros(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, width: int) -> torch.Tensor:
        context.kept = tensor.shape[1]
        shape = torch.Size((tensor.shape[0], width, *tensor.shape[2:]))
        if tensor.is_cpu and shape.numel() > 1 << 20:
            # Fresh pages read as zero and cost nothing until touched, which matters for a language model's logits.
            pages = mmap.mmap(-1, shape.numel() * tensor.element_size(), mmap.MAP_PRIVATE)
            padded = torch.frombuffer(pages, dtype=tensor.dtype).view(shape).detach()
        else:
            padded = tensor.new_zeros(shape)
        padded[:, : context.kept] = tensor
        return padded

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradients[0][:, : context.kept], None


@dataclass(frozen=True)
class _Output:
    is_padded: bool  # It has a column for each token.
    ends_in_zeros: bool  # It is zero at padding, as a loss for each token is, so zeros restore it exactly.


class Trimmer:
    """Trims the calls of one model."""

    def __init__(self) -> None:
        self.fills: list[int | None] | None = None
        self.outputs: list[_Output] = []
        self.calls = 0
        self.has_seen_backward = False

    def call(self, model: torch.nn.Module, inputs: Any, tuned: Call, plain: Call) -> Any:
        self.fills = self.fills or find_fills(inputs)
        rows, width, kept = measure_batch(inputs, self.fills) if self.fills else (0, 0, 0)
        if kept == width:
            return tuned(inputs)

        def cut(tensor: torch.Tensor) -> torch.Tensor:
            is_padded = tensor.dim() >= 2 and tensor.shape[0] in (1, rows) and tensor.shape[1] == width
            return tensor[:, :kept].contiguous() if is_padded else tensor

        self.calls += 1
        if self.calls <= _FIRST_CHECKS or self.calls in _LATER_CHECKS or not self.has_seen_backward:
            state.one_offs += 1
            if reason := self._compare(model, inputs, map_tensors(cut, inputs), plain):
                state.decline(_NAME, reason)
                return tuned(inputs)
            return self._watch_gradients(plain(inputs), width - kept)
        state.took_effect(_NAME)
        outputs = tuned(map_tensors(cut, inputs))
        # A loss outside the model may divide by the outputs or take their logarithm, for which zeros would not do.
        has_loss = any(each.dim() == 0 and each.requires_grad for each in list_tensors(outputs))
        forms = iter(self.outputs)

        def pad(output: torch.Tensor) -> Any:
            form = next(forms)
            restore: Any = _PadWithZeros.apply if has_loss or form.ends_in_zeros else _repeat_last_column
            return restore(output, output.shape[1] + width - kept) if form.is_padded else output

        return map_tensors(pad, outputs)

    def _compare(self, model: torch.nn.Module, whole: Any, trimmed: Any, plain: Call) -> str | None:
        outputs = []
        for inputs in (whole, trimmed):
            # Weights that autocast caches without gradients would be used again by the real call.
            caches = torch.is_autocast_cache_enabled()
            try:
                torch.set_autocast_cache_enabled(False)
                with torch.no_grad(), without_dropout(model), keeping_state(model):
                    outputs.append(list_tensors(plain(inputs)))
            except Exception as error:
                return f"the model needs its full length ({state.describe(error)})"
            finally:
                torch.set_autocast_cache_enabled(caches)
        tolerance = _COARSE_TOLERANCE if is_rounding_coarse(model) else _TOLERANCE
        self.outputs = []
        for long, short in zip(*outputs, strict=True):
            is_padded = long.shape != short.shape and short.dim() >= 2
            self.outputs.append(_Output(is_padded, is_padded and not bool(long[:, short.shape[1] :].any())))
            expected = long[:, : short.shape[1]] if is_padded else long
            if expected.shape != short.shape:
                return "the shape of one of the model's outputs depends on the length"
            if (difference := relative_difference([expected], [short])) > tolerance:
                what = "loss" if long.dim() == 0 else "output"
                return f"the model sees the padding: its {what} changes by {difference:.2%} without it"
        return None

    def _watch_gradients(self, outputs: Any, cut: int) -> Any:
        def look(form: _Output, gradient: torch.Tensor | None) -> None:
            self.has_seen_backward = True
            if form.is_padded and not form.ends_in_zeros and gradient is not None and bool(gradient[:, -cut:].any()):
                state.decline(_NAME, "the loss depends on the outputs at padded positions")

        watched = [pair for pair in zip(list_tensors(outputs), self.outputs, strict=True) if pair[0].requires_grad]
        for output, form in watched:
            output.register_hook(functools.partial(look, form))
        if not watched:
            state.decline(_NAME, "the model's outputs have no gradients to check the loss by")
        return outputs
