"""The files that Hugging Face keeps beside a model, or one folder up: its tokenizer, vocabulary and settings."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import NotAModel, NotFound, WrongInput, import_extra
from .info import TensorInfo


class SidecarFiles:
    def __init__(self, model: str, tokenizer: Path | None) -> None:
        self._model = Path(model)
        self._tokenizer = tokenizer
        self._settings: dict[str, dict[str, Any]] = {}

    def _find(self, name: str) -> Path | None:
        return next((folder / name for folder in self._model.parents[:2] if (folder / name).is_file()), None)

    def settings(self, name: str) -> dict[str, Any]:
        """Returns the contents of a JSON file, or an empty dict if it does not exist."""
        if name not in self._settings:
            path = self._find(name)
            try:
                self._settings[name] = dict(json.loads(path.read_bytes())) if path else {}
            except (ValueError, TypeError) as error:
                raise NotAModel(f"{path} is not a JSON object: {error}") from None
        return self._settings[name]

    @functools.cached_property
    def tokenizer(self) -> Any:
        path = self._tokenizer or self._find("tokenizer.json")
        if path is None or not path.is_file():
            lacking = path or f"a tokenizer.json beside {self._model} or one folder up"
            raise NotFound(f"text needs {lacking}; `tokenizer=` names another")
        tokenizers = import_extra("tokenizers", "text")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The tokenizers library raises no narrower type.
            raise NotAModel(f"{path} is not a tokenizer: {error}") from None
        # The file's padding and truncation settings are left over from whoever saved it.
        limits = [
            self.settings("sentence_bert_config.json").get("max_seq_length"),
            self.settings("tokenizer_config.json").get("model_max_length"),
            self.settings("config.json").get("max_position_embeddings"),
        ]
        if known := [limit for limit in limits if isinstance(limit, int) and 0 < limit < 1 << 24]:
            tokenizer.enable_truncation(min(known))
        self._pad_id = (
            tokenizer.padding["pad_id"] if tokenizer.padding else self.settings("config.json").get("pad_token_id")
        )
        tokenizer.no_padding()
        return tokenizer

    def tokenize(self, texts: Sequence[str], inputs: list[TensorInfo]) -> dict[str, NDArray[np.int64]]:
        """Returns the inputs derived from text, padded to the longest text or to the model's fixed length."""
        tokenizer = self.tokenizer
        try:
            encodings = tokenizer.encode_batch(texts)
        except TypeError:
            raise WrongInput("text", "strings of valid Unicode", "others") from None
        names = [each.name for each in inputs]
        first = inputs[names.index("input_ids") if "input_ids" in names else 0]
        fixed = first.shape[-1] if first.shape else None
        length = fixed if isinstance(fixed, int) else max(map(len, encodings), default=0)
        for encoding in encodings:
            encoding.truncate(length)
            encoding.pad(length, pad_id=self._pad_id or 0)
        columns = {
            "position_ids": [range(length)] * len(encodings),
            "token_type_ids": [each.type_ids for each in encodings],
            "attention_mask": [each.attention_mask for each in encodings],
            first.name: [each.ids for each in encodings],
        }
        shape = (len(encodings), length)
        return {name: np.array(rows, np.int64).reshape(shape) for name, rows in columns.items() if name in names}

    def decode(self, ids: list[int], is_ctc: bool) -> str:
        if not is_ctc:
            return str(self.tokenizer.decode(ids))
        tokens = {index: token for token, index in self.settings("vocab.json").items()}
        if not tokens:
            raise NotFound(f"text needs a vocab.json beside {self._model} or one folder up")
        blank = self.settings("config.json").get("pad_token_id") or 0
        kept = [each for each, last in zip(ids, [blank, *ids], strict=False) if each not in (last, blank)]
        return "".join(tokens.get(each, "") for each in kept).replace("|", " ").replace("▁", " ").strip()

    def normalize_audio(self, samples: NDArray[Any]) -> NDArray[Any]:
        if not self.settings("preprocessor_config.json").get("do_normalize") or not samples.size:
            return samples
        normalized: NDArray[Any] = (samples - samples.mean()) / np.sqrt(samples.var() + np.float32(1e-7))
        return normalized
