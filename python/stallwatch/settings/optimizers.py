"""`optimizer=fused`: sets torch's own flag for the length of each update, so that no checkpoint holds it."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import state

_NAME = "optimizer"

_own_flags: weakref.WeakKeyDictionary[Any, list[tuple[Any, Any]]] = weakref.WeakKeyDictionary()
_obstacles: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()


def install(_torch: Any) -> None:
    if state.may_be_wanted(_NAME):
        register_optimizer_step_pre_hook(_before_update)
        register_optimizer_step_post_hook(_after_update)


def find_obstacle(optimizer: Any) -> str | None:
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD):
        return f"{type(optimizer).__name__} has no fused form"
    if any(group.get("differentiable") for group in optimizer.param_groups):
        return "the optimizer is differentiable"
    for weight in (each for group in optimizer.param_groups for each in group["params"]):
        if (
            type(weight) is not torch.nn.Parameter
            or not weight.is_floating_point()
            or weight.device.type not in ("cpu", "cuda")
        ):
            return "not all of the weights are plain floating-point tensors on a CPU or a GPU"
    return None


def _before_update(optimizer: Any, _args: Any, _keywords: Any) -> None:
    if torch.compiler.is_compiling():
        return
    if state.value(_NAME) != "fused" or not _may_fuse(optimizer):
        if optimizer in _obstacles:
            _move_step_counts(optimizer)
        return
    _own_flags[optimizer] = [(group.get("fused"), group.get("foreach")) for group in optimizer.param_groups]
    for group in optimizer.param_groups:
        group.update(fused=True, foreach=False)
    _move_step_counts(optimizer)
    state.took_effect(_NAME)


def _after_update(optimizer: Any, _args: Any, _keywords: Any) -> None:
    if not torch.compiler.is_compiling():
        for group, (fused, foreach) in zip(optimizer.param_groups, _own_flags.pop(optimizer, ()), strict=False):
            group.update(fused=fused, foreach=foreach)


def _may_fuse(optimizer: Any) -> bool:
    weights = [each for group in optimizer.param_groups for each in group["params"]]
    if optimizer not in _obstacles:
        # A closure has not computed the gradients yet, so the first update shows only whether they will be sparse.
        if not any(each.grad is not None for each in weights) and not optimizer.state:
            return False
        is_sparse = any(each.grad is not None and each.grad.is_sparse for each in weights)
        _obstacles[optimizer] = "the gradients are sparse" if is_sparse else find_obstacle(optimizer)
        optimizer.register_state_dict_pre_hook(_move_step_counts)
    if obstacle := _obstacles[optimizer]:
        state.decline(_NAME, obstacle)
        return False
    # Fused SGD needs a momentum buffer for all of its weights or for none, which fails if only some have been used.
    return type(optimizer) is not torch.optim.SGD or len(optimizer.state) in (
        0,
        sum(each.requires_grad for each in weights),
    )


def _move_step_counts(optimizer: Any) -> None:
    """A fused update needs each count beside its weight, and any other keeps it on the CPU."""
    for group in optimizer.param_groups:
        is_beside = group.get("fused") or group.get("capturable")
        for weight in group["params"]:
            held = optimizer.state.get(weight, {})
            if isinstance(count := held.get("step"), torch.Tensor):
                if count.is_cpu == (weight.is_cpu or not is_beside):
                    break
                held["step"] = count.to(weight.device if is_beside else "cpu", torch.float32)
