"""Changes a job's settings for `run --apply`, `run --set` and `tune`. A plain `run` never imports this package.

Every setting reads `state.value` when it acts, so a trial can switch it on and off between two steps. None stores
anything in a model's or an optimizer's state, so checkpoints load into the untuned job.
"""

from __future__ import annotations

import importlib
import sys

from ..hooks import imports
from ..hooks.notes import UNSEEN, note
from . import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ONNX_SESSIONS = "onnxruntime.capi.onnxruntime_inference_collection"

_INSTALLERS = {
    "torch": ("process", "loaders", "models", "recomputation", "optimizers"),
    "transformers.trainer": ("hugging_face",),
    "transformers.generation.utils": ("generation",),
    ONNX_SESSIONS: ("onnx_sessions",),
}


def start(words: str, is_trial: bool) -> None:
    """`words` is a comma-separated list of NAME=VALUE, which the command has validated."""
    state.is_trial = is_trial
    state.switch(dict(word.split("=", 1) for word in words.split(",") if word))
    importlib.import_module(".collection", __name__).install()
    for library, modules in _INSTALLERS.items():
        for module in modules:
            install_with(library, f"{__name__}.{module}")
    install_with("datasets.arrow_dataset", __name__ + ".maps", "install_for_datasets")
    install_with("joblib.parallel", __name__ + ".maps", "install_for_joblib")


def install_with(library: str, module: str, function: str = "install") -> None:
    """Imports a module of ours and calls its function, once the job has imported the library."""

    def install(_name: str) -> None:
        try:
            installer: Callable[[Any], None] = getattr(importlib.import_module(module), function)
            installer(sys.modules[library])
        except (AttributeError, ImportError) as error:
            note(UNSEEN, f"{module.partition('.')[2]} does not fit this version of {library}: {error!r}")

    imports.watch([library], install)
