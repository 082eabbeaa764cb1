"""The outputs of a model's run."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .audio import Audio
from .errors import WrongInput
from .info import ModelInfo
from .sidecar_files import SidecarFiles


class Outputs(dict[str, NDArray[Any]]):
    """Arrays, indexed by name or position. They share the runtime's memory, and stay valid while referenced."""

    __slots__ = ("_mask", "_model")
    _mask: Any
    _model: tuple[SidecarFiles, ModelInfo]

    def __missing__(self, key: object) -> NDArray[Any]:
        if isinstance(key, int):
            return list(self.values())[key]
        raise KeyError(f"no output is named {key!r}; there are {list(self)}")

    def embeddings(self, normalize: bool = True) -> NDArray[np.float32]:
        """Returns a row per item from `sentence_embedding` or else the first output, pooling tokens under the mask."""
        values = np.atleast_2d(self.get("sentence_embedding", self.__missing__(0))).astype(np.float32)
        if values.ndim == 3 and self._model[1].pools_first_token:
            values = values[:, 0]
        elif values.ndim == 3:
            fits = self._mask is not None and self._mask.size == values[..., 0].size
            mask = (self._mask if fits else np.ones(values.shape[:2])).reshape(*values.shape[:2], 1).astype(np.float32)
            values = (values * mask).sum(axis=1) / mask.sum(axis=1).clip(1e-9)
        rows = values.reshape(len(values), -1)
        scaled: NDArray[np.float32] = (
            rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12) if normalize else rows
        )
        return scaled

    def embedding(self, normalize: bool = True) -> NDArray[np.float32]:
        """Returns the first item's embedding."""
        first: NDArray[np.float32] = self.embeddings(normalize)[0]
        return first

    def texts(self) -> list[str]:
        """Returns each item's text: the model's strings, decoded token ids, or likeliest tokens (by CTC for audio)."""
        for array in self.values():
            if array.dtype == object:
                return [str(each) for each in array.ravel()]
        sidecar_files, model = self._model
        first = self.__missing__(0)
        are_scores = first.dtype.kind == "f"
        rows = np.atleast_2d(first.argmax(axis=-1) if are_scores else first)
        return [
            sidecar_files.decode(row.ravel().tolist(), is_ctc=are_scores and bool(model.sample_rate)) for row in rows
        ]

    def text(self) -> str:
        """Returns the first item's text."""
        return self.texts()[0]

    def audio(self) -> Audio:
        """Returns the first output as audio at the model's sample rate."""
        if (sample_rate := self._model[1].sample_rate) is None:
            raise WrongInput(
                "audio", "a model whose rate is known: load it with `sample_rate=`", "one that states none"
            )
        return Audio(np.atleast_1d(self.__missing__(0).squeeze()), sample_rate)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
