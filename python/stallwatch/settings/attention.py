"""`attention`: switches a transformers model's attention through its own option."""

from __future__ import annotations

import weakref
from typing import Any

from . import state

_NAME = "attention"

# This holds, for each model that the job calls, the transformers models in it and the attention that each came with.
_found: weakref.WeakKeyDictionary[Any, list[tuple[weakref.ref[Any], str]]] = weakref.WeakKeyDictionary()


def find_models(model: Any) -> list[tuple[Any, str]]:
    if model not in _found:
        inner = (each for each in model.modules() if hasattr(type(each), "set_attn_implementation"))
        by_config = {id(each.config): each for each in reversed(list(inner))}
        _found[model] = [(weakref.ref(each), each.config._attn_implementation) for each in by_config.values()]
    return [(reference(), own) for reference, own in _found[model]]


def choose(model: Any, keywords: dict[str, Any]) -> None:
    if not state.may_be_wanted(_NAME):
        return
    for inner, own in find_models(model):
        # Only eager attention can return its weights.
        needs_weights = keywords.get("output_attentions") or getattr(inner.config, "output_attentions", False)
        chosen = None if needs_weights else state.value(_NAME)
        if inner.config._attn_implementation != (chosen or own):
            try:
                inner.set_attn_implementation(chosen or own)
            except (ValueError, ImportError) as error:
                state.decline(_NAME, f"the model does not support it ({state.describe(error)})")
        if inner.config._attn_implementation == chosen:
            state.took_effect(_NAME)
