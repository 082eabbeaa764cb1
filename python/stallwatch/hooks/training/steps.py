"""Installs the hooks on torch's training loop, and answers the step tracker's questions about the job."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import weakref

from ... import _native
from .. import configuration, cuda, stages
from ..notes import WARNING, describe_error, note, note_setting
from ..patching import guard, patch
from . import batches, callback, readings
from .plan import plan
from .state import job
from .vocabulary import PARAMETERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FRAMEWORKS = ("ultralytics", "keras", "transformers", "lightning", "pytorch_lightning", "accelerate")
# These are torch's built-in loss functions, each with the place of `reduction` among its arguments.
_CLASS_LOSSES = {"cross_entropy_loss": 3, "nll_loss_nd": 3}
_ELEMENT_LOSSES = {"binary_cross_entropy": 3, "binary_cross_entropy_with_logits": 4}
_ELEMENT_LOSSES |= dict.fromkeys(("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"), 2)

update_hooks: list[Any] = []  # It holds the handles of the hooks before and after an optimizer's step.


def install(torch: Any) -> None:
    batches.install(torch)
    _native.watch_backward(torch.autograd._engine_run_backward)
    patch(torch.optim.Optimizer, "__init__", after=_made_optimizer)
    hooks = sys.modules["torch.optim.optimizer"]
    update_hooks.append(hooks.register_optimizer_step_pre_hook(_native.before_update))
    update_hooks.append(hooks.register_optimizer_step_post_hook(_native.after_update))
    os.register_at_fork(after_in_child=guard(forget))
    atexit.register(guard(finish))


def install_for_models(torch: Any) -> None:
    call = torch.nn.Module._call_impl.__code__
    queries = {"_get_tracing_state", "_is_tracing"}
    if not queries.intersection(call.co_names):
        raise TypeError("a module's call no longer asks whether the JIT is tracing")
    for query in queries:
        _native.watch_models(getattr(torch._C, query), call, torch.is_grad_enabled)


def install_for_metrics(torch: Any) -> None:
    for name, place in (_CLASS_LOSSES | _ELEMENT_LOSSES).items():
        _native.watch_loss(getattr(torch._C._nn, name, None) or getattr(torch, name), place, name in _CLASS_LOSSES)
    # The function itself gets no patch, because torch.compile has to see through it.
    clipping = getattr(torch.nn.utils, "clip_grads_with_norm_", torch.nn.utils.clip_grad_norm_)
    _native.watch_clipping(torch.clamp, getattr(clipping, "__wrapped__", clipping).__code__)


def install_for_scalers(torch: Any) -> None:
    def follow(kind: type) -> None:
        """A subclass, such as FSDP's, may scale or step in a method of its own."""
        for each in kind.__mro__:
            for name, watch in (("scale", _native.watch_loss_scaling), ("step", _native.watch_scaler_step)):
                if type(method := vars(each).get(name)).__name__ == "function":
                    watch(method)

    follow(torch.amp.GradScaler)
    patch(torch.amp.GradScaler, "__init__", lambda made, *_, **__: follow(type(made)))


def install_for_schedulers(torch: Any) -> None:
    def made(scheduler: Any, _result: None, error: BaseException | None) -> None:
        if error is None:
            plan.follow_scheduler(weakref.ref(scheduler))

    for kind in (torch.optim.lr_scheduler.LRScheduler, torch.optim.lr_scheduler.SequentialLR):
        patch(kind, "__init__", after=made)


def forget() -> None:
    _native.forget_training()
    job.reset()
    plan.reset()


def finish() -> None:
    _native.finish_training()


def _made_optimizer(optimizer: Any, _result: None, error: BaseException | None) -> None:
    if error is None and not _native.is_compiling():
        job.optimizers.add(optimizer)
        _native.set_has_optimizer(True)
        become_trainer()


@callback
def become_trainer() -> None:
    if stages.current.stage in ("loader", "eval_loader") or not _native.train_here():
        return
    stages.become("trainer")
    if _native.on_collection not in gc.callbacks:
        gc.callbacks.append(_native.on_collection)


@callback
def look_at_model(model: Any, is_trained: bool) -> None:
    """It is called for the first model that is trained, and outside training at calls 1, 2, 4, 8 and so on."""
    torch = sys.modules["torch"]
    configuration.look_at_model(model)
    if is_trained and isinstance(model, torch.nn.Module):
        job.model = weakref.ref(model)
        batches.find_pad_id(model)
        for device in filter(torch.is_autocast_enabled, ("cuda", "cpu")):
            job.autocast = str(torch.get_autocast_dtype(device))


@callback
@readings.unseen
def look_at_backward(outputs: Any, is_first: bool) -> None:
    """It is called before backward passes 1, 2, 4, 8 and so on. Whatever describes the job's set-up belongs here."""
    if is_first:
        _describe_training()
        if outputs and getattr(outputs[0], "is_cuda", False):
            cuda.time_phases(outputs[0].device)
    configuration.look_at_training(outputs, job.optimizers, job.autocast)


def _describe_training() -> None:
    torch, optimizers = sys.modules["torch"], job.optimizers
    callers = []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        callers.append(str(frame.f_globals.get("__name__")).partition(".")[0])
    if framework := next((name for name in _FRAMEWORKS if name in callers), None):
        note_setting("framework", framework.removeprefix("pytorch_"))
    if not optimizers:  # One may be older than our hooks, or have been unpickled.
        optimizers.update(each for each in gc.get_objects() if issubclass(type(each), torch.optim.Optimizer))
    _native.set_has_optimizer(bool(optimizers))
    held = [each for optimizer in optimizers for group in optimizer.param_groups for each in group["params"]]
    if not held:
        return
    note_setting("optimizer", ", ".join(sorted({type(optimizer).__name__ for optimizer in optimizers})))
    note_setting("device", held[0].device.type)
    _native.fact(PARAMETERS, sum(each.numel() for each in held if not torch.nn.parameter.is_lazy(each)))
    job.parameter = weakref.ref(next((each for each in reversed(held) if each.requires_grad), held[0]))
    # In a notebook an optimizer lives on from cell to cell, which is no resume.
    for optimizer in optimizers if __name__.startswith("_stallwatch") and plan.trusts_optimizers_count else ():
        state = next(iter(optimizer.state.values()), None)
        steps: Any = state.get("step") if type(state) is dict else None
        if type(steps) is int or (type(steps) is torch.Tensor and steps.is_cpu and steps.numel() == 1):
            plan.resume_from(int(steps))


@callback
def review_progress(steps_in_epoch: float) -> bool:
    """It is called at the end of a step, a few times a second. It returns True to be called at the next step too."""
    cuda.report_memory()
    return plan.review(steps_in_epoch)


@callback
def backward_raised(error: BaseException) -> None:
    note(WARNING, "backward raised " + describe_error(error))


@callback
def model_is_in_training_mode() -> bool:
    return bool(getattr(job.model(), "training", True))


@callback
def first_optimizer() -> Any:
    return next(iter(job.optimizers), None)


@callback
@readings.unseen
def parameter_version() -> int:
    return int(getattr(job.parameter(), "_version", 0))


@callback
@readings.unseen
def gradients_were_dropped() -> bool:
    parameter = job.parameter() if len(job.optimizers) == 1 else None
    return type(parameter) is sys.modules["torch"].nn.Parameter and parameter.is_leaf and parameter.grad is None  # type: ignore[union-attr]
