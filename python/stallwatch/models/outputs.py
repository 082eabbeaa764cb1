"""What a run gave."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .audio import Audio
from .companions import Companions
from .errors import WrongInput
from .info import ModelInfo


class Outputs(dict[str, NDArray[Any]]):
    """Arrays by name, or by position. They share the runtime's memory, and last as long as they are held."""

    __slots__ = ("_mask", "_model")
    _mask: Any
    _model: tuple[Companions, ModelInfo]

    def __missing__(self, key: object) -> NDArray[Any]:
        if isinstance(key, int):
            return list(self.values())[key]
        raise KeyError(f"no output is named {key!r}; there are {list(self)}")

    def embeddings(self, normalize: bool = True) -> NDArray[np.float32]:
        """A row for each item, from `sentence_embedding` or else the first output. Tokens are pooled under the mask."""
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
        """That of the first item."""
        first: NDArray[np.float32] = self.embeddings(normalize)[0]
        return first

    def texts(self) -> list[str]:
        """For each item: the model's strings, its token ids decoded, or its likeliest tokens (by CTC for audio)."""
        for array in self.values():
            if array.dtype == object:
                return [str(each) for each in array.ravel()]
        companions, model = self._model
        first = self.__missing__(0)
        are_scores = first.dtype.kind == "f"
        rows = np.atleast_2d(first.argmax(axis=-1) if are_scores else first)
        return [companions.decode(row.ravel().tolist(), is_ctc=are_scores and bool(model.sample_rate)) for row in rows]

    def text(self) -> str:
        """That of the first item."""
        return self.texts()[0]

    def audio(self) -> Audio:
        """The first output, at the model's rate."""
        if (sample_rate := self._model[1].sample_rate) is None:
            raise WrongInput(
                "audio", "a model whose rate is known: load it with `sample_rate=`", "one that states none"
            )
        return Audio(np.atleast_1d(self.__missing__(0).squeeze()), sample_rate)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
