"""Converts a caller's inputs to what python/native/arrays.hpp reads."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .audio import Audio
from .errors import WrongInput
from .info import ModelInfo, TensorInfo
from .sidecar_files import SidecarFiles

Feed = dict[Any, Any]  # The keys are names or positions.


def gather(inputs: tuple[Any, ...], named: Mapping[str, Any]) -> Feed:
    given: Feed = dict(inputs[0] if len(inputs) == 1 and isinstance(inputs[0], Mapping) else enumerate(inputs))
    return {**given, **named}


def prepare(given: Feed, info: ModelInfo, sidecar_files: SidecarFiles) -> Feed:
    specs = {each.name: each for each in info.inputs}
    unnamed = [each for each in info.inputs if each.name not in given]
    feed: Feed = {}
    for key, value in given.items():
        role = key if key in ("text", "audio") and key not in specs else None
        spec = specs.get(key) if isinstance(key, str) and not role else unnamed.pop(0) if unnamed else None
        if spec is None:
            feed[key] = np.zeros(0)  # The model will report what is wrong with this input.
        elif (
            role == "audio"
            or isinstance(value, Audio | os.PathLike)
            or (isinstance(value, str) and "float" in spec.type)
        ):
            feed[spec.name] = _audio(value, info, sidecar_files)
        elif spec.type != "string" and (role == "text" or (_is_text(value) and spec.type.startswith("int"))):
            if not _is_text(value):
                raise WrongInput("text", "a string, or a non-empty list of strings", repr(value)[:40])
            tokens = sidecar_files.tokenize([value] if isinstance(value, str) else list(value), info.inputs)
            feed |= {name: array for name, array in tokens.items() if name not in given or name == key}
        else:
            feed[spec.name] = convert(value, spec)
    return feed


def _is_text(value: object) -> bool:
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return isinstance(value, str) or (is_list and all(isinstance(each, str) for each in value))  # type: ignore[attr-defined]


def _audio(value: Any, info: ModelInfo, sidecar_files: SidecarFiles) -> Any:
    if isinstance(value, str | os.PathLike):
        value = Audio.read(value)
    if info.sample_rate is None:
        raise WrongInput("audio", "a model whose rate is known: load it with `sample_rate=`", "one that states none")
    audio = value if isinstance(value, Audio) else Audio(value, info.sample_rate)
    return sidecar_files.normalize_audio(audio.at_rate(info.sample_rate).samples), info.sample_rate


def convert(value: Any, spec: TensorInfo) -> Any:
    """Converts a value to an array, copying only if its layout is not what the runtime needs."""
    expected = (
        f"{spec.type} [{', '.join('?' if each is None else str(each) for each in spec.shape)}]"
        if spec.type
        else "a tensor"
    )
    try:
        array = np.asarray(value, dtype=object if spec.type == "string" else None)
        if array.dtype.kind in "USOT":
            items = array.ravel().tolist()
            if all(isinstance(each, str | bytes) for each in items):
                return [each if isinstance(each, bytes) else each.encode() for each in items], array.shape
            raise TypeError("it holds neither numbers nor strings")
    except (TypeError, ValueError, RuntimeError) as error:
        raise WrongInput(spec.name, expected, f"{type(value).__name__} ({error})") from None
    # Python's own numbers have no type that the caller chose.
    if (not hasattr(value, "dtype") and "float" in spec.type) or array.dtype.name == "bfloat16":
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise WrongInput(spec.name, expected, array.dtype.name)
    return np.require(array, array.dtype.newbyteorder("="), ("C", "A"))
