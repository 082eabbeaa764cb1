"""The exceptions that loading or running a model raises."""

from __future__ import annotations

import importlib
from typing import Any

from .._command import Error


class ModelError(Error):
    """The base class of every model error."""


class NotFound(ModelError, FileNotFoundError):
    """The model, or a file that it needs, does not exist."""


class NotAFile(ModelError):
    """The path is a folder, a pipe or a device."""


class NotAModel(ModelError):
    """The file is not a model, is truncated, or is too new for the runtime."""


class NotLoaded(ModelError):
    """The model has been unloaded."""


class WrongInput(ModelError, ValueError):
    def __init__(self, name: str, expected: str, given: str, message: str = "") -> None:
        super().__init__(name, expected, given, message)
        self.name, self.expected, self.given = name, expected, given

    def __str__(self) -> str:
        return self.args[3] or f"input {self.name!r}: expected {self.expected}, given {self.given}"


class ProviderUnavailable(ModelError):
    """The runtime lacks the provider, one of its libraries does not load, or no runtime is installed."""


class InferenceFailed(ModelError):
    """The runtime failed in a run or in the warm-up."""


class TooLarge(ModelError):
    """A gzipped model exceeds the limit when it is decompressed."""


# These are in the order of stallwatch_error_code.
_KINDS = (NotFound, NotAFile, NotAModel, NotLoaded, WrongInput, ProviderUnavailable, InferenceFailed, TooLarge)


def make_error(code: int, message: str, name: str, expected: str, given: str) -> Exception:
    kind: Any = _KINDS[code - 1]
    return WrongInput(name, expected, given, message) if kind is WrongInput else kind(message)


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: pip install 'stallwatch[{extra}]'", name=error.name) from None
