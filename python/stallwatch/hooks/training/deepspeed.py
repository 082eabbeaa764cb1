"""DeepSpeed, whose engine scales the loss itself and calls its optimizer once for each parameter group."""

from __future__ import annotations

from ... import _native
from ..notes import note_setting
from ..patching import patch
from .plan import plan
from .vocabulary import CHECKPOINT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(module: Any) -> None:
    engine = module.DeepSpeedEngine
    for name in ("backward", "scale"):
        if name in vars(engine):
            _native.watch_loss_scaling(vars(engine)[name])
    patch(engine, "__init__", _making_engine)
    patch(engine, "_take_model_step", _stepping, _stepped)
    patch(engine, "save_checkpoint", phase=CHECKPOINT)
    for optimizer in (module.FP16_Optimizer, module.FP16_UnfusedOptimizer):
        patch(optimizer, "initialize_optimizer_states", _making_state, _made_state)


def _making_engine(*_args: Any, **_keywords: Any) -> None:
    """The engine knows where a resumed run stands. Its optimizer also counts the update that made its state."""
    plan.trusts_optimizers_count = False


def _making_state(*_args: Any) -> bool:
    """The optimizer's state is made by an update with zero gradients, which is no step."""
    _native.begin_update_group()
    return True


def _made_state(*_outcome: Any) -> None:
    _native.end_update_group(None, False)


def _stepping(engine: Any, *_args: Any, **_keywords: Any) -> Any:
    if _native.position() == 0:
        plan.resume_from(engine.global_steps)
        note_setting("gradient_accumulation", engine.gradient_accumulation_steps())
    _native.begin_update_group()
    return engine.optimizer, engine, engine.skipped_steps


def _stepped(before: tuple[Any, Any, int], _result: None, error: BaseException | None) -> None:
    optimizer, engine, skipped_steps = before
    _native.end_update_group(optimizer if error is None else None, engine.skipped_steps > skipped_steps)
