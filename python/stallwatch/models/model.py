"""Loads and runs a model."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .errors import make_error
from .info import ModelInfo, TensorInfo, read_info
from .inputs import Feed, convert, gather, prepare
from .outputs import Outputs
from .sidecar_files import SidecarFiles

# The package is located but not imported, since only its shared library is needed.
_runtime = importlib.util.find_spec("onnxruntime")
_native.set_up_models(
    np.asarray, np.ndarray, make_error, os.fsencode(os.path.dirname(_runtime.origin or "") if _runtime else "")
)


class Model:
    """An ONNX model that any number of threads may run. Loading a file again with the same options shares its sessions.

    `provider` is "auto", a name, or several in order of preference. `options` are the first provider's, or a dict for
    each. `warm_up` is True for synthetic inputs, whose free dimensions `sizes` may set, or your own arrays, or False.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        provider: str | Sequence[str] = "auto",
        *,
        options: Mapping[str, Any] | None = None,
        threads: int | None = None,
        sessions: int = 1,
        spin: bool = True,
        warm_up: Any = True,
        sizes: Mapping[str, int] | None = None,
        task: str = "",
        sample_rate: int | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        most_unpacked_bytes: int | None = None,
    ) -> None:
        given = {} if isinstance(warm_up, bool) else gather((warm_up,), {})
        self._handle = _native.load_model(
            os.fsencode(os.path.expanduser(path)),
            provider if isinstance(provider, str) else ",".join(provider),
            _flatten(options or {}),
            threads or 0,
            sessions,
            not spin,
            warm_up is False,
            {key: convert(value, TensorInfo(str(key), "", [])) for key, value in given.items()},
            tuple((sizes or {}).items()),
            task,
            sample_rate or 0,
            most_unpacked_bytes or 0,
        )
        self.info = read_info(_native.describe_model(self._handle))
        self.inputs = self.info.inputs
        self.outputs = self.info.outputs
        self._sidecar_files = SidecarFiles(self.info.path, Path(tokenizer) if tokenizer else None)
        self._for_outputs = (self._sidecar_files, self.info)

    def run(self, /, *inputs: Any, outputs: str | Sequence[str] = (), **named: Any) -> Outputs:
        """Takes a dict, or values in the model's order, or values by name; also `text=` and `audio=`.

        Arrays of the model's type are read in place. With `outputs`, only those are computed.
        """
        is_plain = len(inputs) == 1 and not named
        if not is_plain:
            feed: Feed = gather(inputs, named) if inputs else named
            is_plain = not inputs and "text" not in named and "audio" not in named
        elif type(feed := inputs[0]) is not dict:
            feed = {self.inputs[0].name: feed} if type(feed) is np.ndarray and self.inputs else gather(inputs, named)
        wanted = (outputs,) if type(outputs) is str else tuple(outputs)
        results = Outputs()
        if not is_plain or not _native.run_model(self._handle, feed, False, wanted, results):
            feed = prepare(feed, self.info, self._sidecar_files)
            _native.run_model(self._handle, feed, True, wanted, results)
        results._mask = feed.get("attention_mask")
        results._model = self._for_outputs
        return results

    __call__ = run

    def embed(self, text: str | Sequence[str], normalize: bool = True) -> NDArray[np.float32]:
        """Returns a vector for one string, or a row for each of several."""
        if isinstance(text, str):
            return self.run(text=text).embedding(normalize)
        return self.run(text=list(text)).embeddings(normalize)

    @property
    def is_loaded(self) -> bool:
        return _native.is_model_loaded(self._handle)

    def unload(self) -> None:
        """Releases the model. Runs in progress finish, and later ones raise NotLoaded."""
        _native.unload_model(self._handle)

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.unload()

    def __reduce__(self) -> str:
        raise TypeError("a Model cannot be pickled or copied: load it in the process that runs it")

    def __repr__(self) -> str:
        return f"<Model {self.info.path!r} {f'on {self.info.provider}' if self.is_loaded else 'unloaded'}>"


def loaded() -> list[ModelInfo]:
    """Returns the models that are loaded in this process."""
    return [read_info(each) for each in _native.list_models()]


def providers() -> list[str]:
    """Returns the providers that the runtime was built with. One may still lack a library that it needs."""
    return _native.model_providers()


def _flatten(options: Mapping[str, Any]) -> tuple[tuple[str, str, str], ...]:
    flat: list[tuple[str, str, Any]] = []
    for key, value in options.items():
        flat += [(key, *each) for each in value.items()] if isinstance(value, Mapping) else [("", key, value)]
    return tuple((provider, key, str(value)) for provider, key, value in flat)
