"""`channels_last`: convolutions follow their input's layout, so the weights keep theirs, which safetensors requires."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from . import state
from .tensors import list_tensors, map_tensors


def has_images(inputs: Any) -> bool:
    return any(each.dim() == 4 and each.is_floating_point() for each in list_tensors(inputs))


def _convert(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(memory_format=torch.channels_last) if has_images(tensor) else tensor


class ChannelsLast:
    """Converts the calls of one model."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.weights = [each for each in model.parameters() if type(each) is torch.nn.Parameter and each.dim() == 4]
        self.copies: list[torch.Tensor] = []
        self.copied_at: object = None

    def call(self, call: Callable[[Any], Any], inputs: Any) -> Any:
        if not has_images(inputs):
            return call(inputs)
        images = map_tensors(_convert, inputs)
        with contextlib.nullcontext() if torch.is_grad_enabled() else self._with_converted_weights():
            outputs = call(images)
        state.took_effect("channels_last")
        return map_tensors(lambda each: each.contiguous() if each.dim() == 4 else each, outputs)

    @contextlib.contextmanager
    def _with_converted_weights(self) -> Iterator[None]:
        """In inference, converting the weights anew for each small batch would cost more than the layout gains."""
        weights = [each for each in self.weights if not each.is_inference()]
        with torch.inference_mode(False), torch.no_grad():
            own = [each.data for each in weights]
            if self.copied_at != (versions := [(each.data_ptr(), each._version) for each in weights]):
                self.copies, self.copied_at = [each.to(memory_format=torch.channels_last) for each in own], versions
        try:
            for weight, copy in zip(weights, self.copies, strict=True):
                weight.data = copy
            yield
        finally:
            for weight, data in zip(weights, own, strict=True):
                weight.data = data
