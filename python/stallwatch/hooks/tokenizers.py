"""Records each call of a transformers tokenizer as a span, which makes it a serial part of its thread."""

from __future__ import annotations

from .. import _native
from .patching import patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(module: Any) -> None:
    def tokenizing(*_args: Any, **_keywords: Any) -> bool:
        _native.span_begin("tokenize")
        return True

    patch(module.PreTrainedTokenizerBase, "__call__", tokenizing, lambda *_: _native.span_end("tokenize"))
