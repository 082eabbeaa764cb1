"""Lightning, under either of its names."""

from __future__ import annotations

import math
import os
import sys

from ... import _native
from ..notes import note_setting
from ..patching import patch
from . import loggers, steps
from .last_checkpoint import find_request
from .plan import plan
from .state import job
from .vocabulary import CHECKPOINT, EVALUATION, FORWARD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(trainer: Any) -> None:
    package = trainer.__name__.removesuffix(".trainer.trainer")
    patch(trainer._EvaluationLoop, "run", phase=EVALUATION)
    patch(trainer.Trainer, "save_checkpoint", phase=CHECKPOINT)
    patch(sys.modules[package + ".strategies.strategy"].Strategy, "training_step", phase=FORWARD)
    patch(trainer._FitLoop, "on_run_start", lambda *_: steps.become_trainer())
    patch(trainer._FitLoop, "on_advance_start", after=_beginning_epoch)
    loggers.relays(trainer._LoggerConnector, "log_metrics")
    for name in ("on_batch_end", "on_epoch_end"):
        _native.watch_logging_method(getattr(trainer._LoggerConnector, name), "_callback_metrics")
    patch(trainer.Trainer, "_run_sanity_check", _checking_sanity, lambda *_: _native.ignore_logging_methods(False))
    if request := find_request():

        def save(epoch_loop: Any, _result: None, error: BaseException | None) -> None:
            if error is None and request.is_due():
                _save_last(epoch_loop.trainer)

        patch(sys.modules[package + ".loops.training_epoch_loop"]._TrainingEpochLoop, "on_advance_end", after=save)


def _checking_sanity(_trainer: Any) -> bool:
    _native.ignore_logging_methods(True)
    return True


def _save_last(trainer: Any) -> None:
    folder = getattr(trainer.checkpoint_callback, "dirpath", None) or trainer.default_root_dir
    trainer.save_checkpoint(os.path.join(folder, f"before-cap-step={trainer.global_step}.ckpt"))


def _beginning_epoch(fit_loop: Any, _result: None, error: BaseException | None) -> None:
    if error is not None:
        return
    trainer = fit_loop.trainer
    accumulation = trainer.accumulate_grad_batches
    note_setting("gradient_accumulation", accumulation)
    if "mixed" in trainer.precision:
        job.autocast = "bfloat16" if "bf16" in trainer.precision else "float16"
    # Its global_step counts each optimizer's steps.
    optimizers = 1 if trainer.lightning_module.automatic_optimization else max(len(trainer.optimizers), 1)
    position = _native.position() or trainer.global_step // optimizers
    limits = [math.ceil(trainer.max_steps / optimizers)] if trainer.max_steps > 0 else []
    batches = trainer.num_training_batches
    if math.isfinite(batches) and (trainer.max_epochs or -1) > 0:
        done = fit_loop.epoch_loop.batch_progress.current.completed if fit_loop.restarting else 0
        later_epochs = trainer.max_epochs - trainer.current_epoch - 1
        limits.append(
            position + math.ceil((batches - done) / accumulation) + later_epochs * math.ceil(batches / accumulation)
        )
    plan.declare(position, min(limits, default=0))
