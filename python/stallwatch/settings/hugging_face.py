"""Sets the options that transformers' Trainer, and so TRL's, has for our settings.

A trial switches settings between two steps, which these options cannot do, so it uses torch's own for both.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import recomputation, state


def install(module: Any) -> None:
    train, make_loader = module.Trainer.train, module.Trainer.get_train_dataloader

    @functools.wraps(train)
    def train_tuned(trainer: Any, *args: Any, **keywords: Any) -> Any:
        if state.value(recomputation.NAME) == "on":
            trainer.args.gradient_checkpointing = True
            state.took_effect(recomputation.NAME)
        return train(trainer, *args, **keywords)

    @functools.wraps(make_loader)
    def make_loader_first(trainer: Any) -> Any:
        """The training loader is made with the job's own options, so that it gets ours just as it did in a trial."""
        loader = make_loader(trainer)
        _set_loader_options(trainer)
        return loader

    if not state.is_trial:
        module.Trainer.train, module.Trainer.get_train_dataloader = train_tuned, make_loader_first


def _set_loader_options(trainer: Any) -> None:
    options = trainer.args
    # The loader's options also reach the evaluation sets, and a dataset of another kind may not be safe in workers.
    given = [each for each in (trainer.train_dataset, trainer.eval_dataset) if each is not None]
    if any(type(each).__module__ != "datasets.arrow_dataset" or each.format["type"] == "custom" for each in given):
        return
    if (workers := state.value("num_workers")) and int(workers) > 0:
        options.dataloader_num_workers = int(workers)
    if options.dataloader_num_workers > 0 and (prefetch := state.value("prefetch_factor")):
        options.dataloader_prefetch_factor = int(prefetch)
    if torch.cuda.is_available() and (pinning := state.value("pin_memory")):
        options.dataloader_pin_memory = pinning == "on"
