"""transformers' Trainer, and Accelerate."""

from __future__ import annotations

from ... import _native
from ..notes import note_setting
from ..patching import patch
from . import loggers, steps
from .last_checkpoint import find_request
from .plan import plan
from .state import job
from .vocabulary import CHECKPOINT, EVALUATION, GRADIENT_NORM, LEARNING_RATE, LOSS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_AUTOCAST = {"fp16": "float16", "bf16": "bfloat16", "fp8": "float8"}
_OUR_METRICS = {"loss": LOSS, "learning_rate": LEARNING_RATE, "grad_norm": GRADIENT_NORM}


def install_for_trainer(module: Any) -> None:
    for name in ("evaluate", "predict"):
        patch(module.Trainer, name, phase=EVALUATION)
    for name in ("_save_checkpoint", "save_model"):
        patch(module.Trainer, name, phase=CHECKPOINT)

    def training(trainer: Any, *_: Any, **__: Any) -> None:
        methods = ("get_train_dataloader", "_get_train_sampler")
        if any(getattr(type(trainer), name, None) is not getattr(module.Trainer, name, None) for name in methods):
            note_setting("own_sampler", True)

    patch(module.Trainer, "train", training)
    events = module.CallbackHandler
    patch(events, "on_train_begin", _beginning)
    _native.watch_trainer_steps(events.on_step_end)
    loggers.relays(events, "on_log")
    patch(events, "on_log", _logging)
    if request := find_request():

        def ask_to_save(_: object, control: Any, error: BaseException | None) -> None:
            if error is None and request.is_due():
                control.should_save = True

        patch(events, "on_step_end", after=ask_to_save)


def _beginning(_handler: Any, args: Any, state: Any, *_: Any, **__: Any) -> None:
    steps.become_trainer()
    plan.declare(state.global_step, state.max_steps)
    _native.expect_weighted_losses()
    note_setting("gradient_accumulation", args.gradient_accumulation_steps)


def _logging(_handler: Any, _args: Any, state: Any, _control: Any, logs: Any, *_: Any, **__: Any) -> None:
    # Ours are for every step, and Trainer's loss is a mean that leaves NaN out.
    ours = [name for name, metric in _OUR_METRICS.items() if _native.has_published(metric)]
    loggers.publish_all({name: value for name, value in logs.items() if name not in ours}, state.global_step)


def install_for_accelerate(module: Any) -> None:
    def made(accelerator: Any, _result: None, error: BaseException | None) -> None:
        if error is None:
            job.autocast = _AUTOCAST.get(accelerator.mixed_precision, job.autocast)

    patch(module.Accelerator, "__init__", after=made)
    for name in ("save_state", "save_model"):
        patch(module.Accelerator, name, phase=CHECKPOINT)
