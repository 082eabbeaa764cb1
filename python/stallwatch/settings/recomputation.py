"""`gradient_checkpointing=off`: torch's `checkpoint` just calls its function, whichever library asked for it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import state

NAME = "gradient_checkpointing"
_OWN_KEYWORDS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")

calls = 0
is_suspended = False  # A model's call that has run out of memory sets this while it tries again.


def install(_torch: Any) -> None:
    if not state.may_be_wanted(NAME):
        return
    import torch.utils.checkpoint as module

    original = module.checkpoint

    @functools.wraps(original)
    def checkpoint(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        global calls
        is_eager = not torch.compiler.is_compiling()
        if is_eager:
            calls += 1
        if is_suspended or state.value(NAME) != "off":
            return original(function, *args, **keywords)
        if is_eager:
            state.took_effect(NAME)
        return function(*args, **{name: each for name, each in keywords.items() if name not in _OWN_KEYWORDS})

    module.checkpoint = checkpoint
