"""`use_cache`: switches the KV cache in the copy of the generation config that each call of `generate` makes."""

from __future__ import annotations

import functools
from typing import Any

from . import state

_NAME = "use_cache"


def install(utils: Any) -> None:
    prepare = utils.GenerationMixin._prepare_generation_config

    @functools.wraps(prepare)
    def prepare_and_choose(*args: Any, **keywords: Any) -> Any:
        config, model_keywords = prepare(*args, **keywords)
        if (chosen := state.value(_NAME)) is not None:
            config.use_cache = chosen == "on"
            state.took_effect(_NAME)
        return config, model_keywords

    if state.may_be_wanted(_NAME):
        utils.GenerationMixin._prepare_generation_config = prepare_and_choose
