"""The functions that save a model."""

from __future__ import annotations

from ..patching import patch
from .vocabulary import CHECKPOINT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(torch: Any) -> None:
    def saving(*_args: Any, _use_new_zipfile_serialization: bool = True, **_keywords: Any) -> bool | None:
        return _use_new_zipfile_serialization or None  # The old format is how a tensor is pickled.

    patch(torch.serialization, "save", saving, phase=CHECKPOINT)


def install_for_safetensors(module: Any) -> None:
    patch(module, "save_file", phase=CHECKPOINT)


def install_for_distributed(saver: Any) -> None:
    for name in ("save", "async_save"):
        patch(saver, name, phase=CHECKPOINT)
