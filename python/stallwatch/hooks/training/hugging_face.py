"""transformers' Trainer, and Accelerate."""

from __future__ import annotations

from ..notes import note_setting
from ..patching import patch
from . import loggers, steps
from .last_checkpoint import find_request
from .state import loop
from .vocabulary import CHECKPOINT, EVALUATION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_AUTOCAST = {"fp16": "float16", "bf16": "bfloat16", "fp8": "float8"}


def install_for_trainer(module: Any) -> None:
    for name in ("evaluate", "predict"):
        patch(module.Trainer, name, phase=EVALUATION)
    for name in ("_save_checkpoint", "save_model"):
        patch(module.Trainer, name, phase=CHECKPOINT)
    events = module.CallbackHandler
    patch(events, "on_train_begin", _beginning)
    patch(events, "on_step_end", lambda _handler, _args, state, *_, **__: _publish_epoch(state))
    loggers.relays(events, "on_log")
    patch(events, "on_log", _logging)
    if request := find_request():

        def ask_to_save(_: object, control: Any, error: BaseException | None) -> None:
            if error is None and request.is_due():
                control.should_save = True

        patch(events, "on_step_end", after=ask_to_save)


def _beginning(_handler: Any, args: Any, state: Any, *_: Any, **__: Any) -> None:
    steps.become_trainer()
    loop.plan.declare(state.global_step, state.max_steps)
    loop.loss.parts_add_up = True
    note_setting("gradient_accumulation", args.gradient_accumulation_steps)


def _publish_epoch(state: Any) -> None:
    loggers.publish_all({"epoch": state.epoch}, state.global_step)


def _logging(_handler: Any, _args: Any, state: Any, _control: Any, logs: Any, *_: Any, **__: Any) -> None:
    # Ours are for every step, and Trainer's loss is a mean that leaves NaN out.
    have = {"loss": loop.loss.was_published, "learning_rate": loop.updates, "grad_norm": loop.gives_grad_norm}
    loggers.publish_all({name: value for name, value in logs.items() if not have.get(name)}, state.global_step)


def install_for_accelerate(module: Any) -> None:
    def made(accelerator: Any, _result: None, error: BaseException | None) -> None:
        if error is None:
            loop.precision = _AUTOCAST.get(accelerator.mixed_precision, loop.precision)

    patch(module.Accelerator, "__init__", after=made)
    for name in ("save_state", "save_model"):
        patch(module.Accelerator, name, phase=CHECKPOINT)
