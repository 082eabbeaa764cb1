"""Hooks on torch and the frameworks built on it. They report events, and src/steps works out the steps and phases."""

from __future__ import annotations

from ... import _native
from ..patching import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])


def callback(function: Function) -> Function:
    """Lets the extension call the function by its name, which `Callback` in python/native/training.hpp lists."""
    _native.set_callback(function.__name__, guard(function))
    return function
