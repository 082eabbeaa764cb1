"""Sets the options that transformers' Trainer, and so TRL's, has for our settings.

A trial switches settings between two steps, which these options cannot do, so it uses torch's own for both.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import recomputation, state


def install(module: Any) -> None:
    train = module.Trainer.train

    @functools.wraps(train)
    def train_tuned(trainer: Any, *args: Any, **keywords: Any) -> Any:
        _set_options(trainer)
        return train(trainer, *args, **keywords)

    if not state.is_trial:
        module.Trainer.train = train_tuned


def _set_options(trainer: Any) -> None:
    options = trainer.args
    if state.value(recomputation.NAME) == "on":
        options.gradient_checkpointing = True
        state.took_effect(recomputation.NAME)
    # The loader's options also reach the evaluation sets, and a dataset of another kind may not be safe in workers.
    kinds = {type(each) for each in (trainer.train_dataset, trainer.eval_dataset) if each is not None}
    if len(kinds) != 1 or any(kind.__module__ != "datasets.arrow_dataset" for kind in kinds):
        return
    if (workers := state.value("num_workers")) and int(workers) > 0:
        options.dataloader_num_workers = int(workers)
    if options.dataloader_num_workers > 0 and (prefetch := state.value("prefetch_factor")):
        options.dataloader_prefetch_factor = int(prefetch)
    if torch.cuda.is_available() and (pinning := state.value("pin_memory")):
        options.dataloader_pin_memory = pinning == "on"
