"""torch's training loop: model calls, backward passes and optimizer steps."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import weakref

from ... import _native
from .. import cuda, stages
from ..notes import WARNING, describe_error, note, note_setting
from ..patching import guard, patch
from . import batches, distributed, losses, readings
from .state import loop
from .vocabulary import AUTO, BACKWARD, OPTIMIZER, PARAMETERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FRAMEWORKS = ("ultralytics", "transformers", "lightning", "pytorch_lightning", "accelerate")

step_hooks: list[Any] = []  # their handles
_optimizers: weakref.WeakSet[Any] = weakref.WeakSet()


def install(torch: Any) -> None:
    batches.install(torch)
    callbacks = (_going_backward, _went_backward, _stepping, _stepped, guard(_update))
    _native.watch_steps(
        torch.Tensor, torch.Tensor.__base__, torch.float32, torch._C._is_torch_function_mode_enabled, *callbacks
    )
    patch(torch.autograd, "_engine_run_backward", _native.before_backward, _native.after_backward, phase=BACKWARD)
    patch(torch.optim.Optimizer, "__init__", after=_made_optimizer)
    hooks = sys.modules["torch.optim.optimizer"]
    step_hooks.append(hooks.register_optimizer_step_pre_hook(_native.before_step))
    step_hooks.append(hooks.register_optimizer_step_post_hook(_native.after_step))
    os.register_at_fork(after_in_child=guard(forget))
    atexit.register(guard(finish))


def install_for_models(torch: Any) -> None:
    call = torch.nn.Module._call_impl.__code__
    queries = {"_get_tracing_state", "_is_tracing"}
    if not queries.intersection(call.co_names):
        raise TypeError("a module's call no longer asks whether the JIT is tracing")
    for query in queries:
        _native.watch_models(
            getattr(torch._C, query), call, torch.is_grad_enabled, torch._C._is_torch_function_mode_enabled, _calling
        )


def install_for_metrics(torch: Any) -> None:
    @guard
    def add(name: str, arguments: tuple[Any, ...], result: Any) -> None:
        loop.plain_until = 0  # the next backward pass publishes it
        loop.evaluation_loss.add(name, arguments, result)

    for name in losses.FUNCTIONS:
        _native.watch_loss(getattr(torch._C._nn, name, None) or getattr(torch, name), add)
    # No patch on the function itself, which torch.compile has to see through.
    clipping = getattr(torch.nn.utils, "clip_grads_with_norm_", torch.nn.utils.clip_grad_norm_)
    _native.watch_clipping(torch.clamp, getattr(clipping, "__wrapped__", clipping).__code__, _clipping)


def install_for_scalers(torch: Any) -> None:
    @readings.unseen
    def scaling(scaler: Any, outputs: Any) -> Any:
        if not scaler._enabled:
            return None
        loop.plain_until = 0
        losses = outputs if type(outputs) in (list, tuple) else (outputs,)
        return (loop.loss.take(losses) if losses else None,)

    def follow(kind: type) -> None:
        """FSDP's scaler, like others, scales in a method of its own."""
        for each in kind.__mro__:
            if "scale" in vars(each) and each not in followed:
                followed.add(each)
                patch(each, "scale", scaling, lambda taken, scaled, _: loop.loss.scale(taken[0], scaled))

    def stepping(scaler: Any, optimizer: Any, *_args: Any, **_keywords: Any) -> Any:
        return (optimizer, loop.updates) if scaler._enabled else None

    def stepped(before: tuple[Any, int], _result: Any, error: BaseException | None) -> None:
        loop.loss.is_scaled = True
        if error is None and loop.updates == before[1]:
            _update(before[0], skipped=not (loop.has_compiled and _parameter_has_changed()))

    scaler = torch.amp.GradScaler
    followed: weakref.WeakSet[type] = weakref.WeakSet()
    follow(scaler)
    patch(scaler, "__init__", lambda made, *_, **__: follow(type(made)))
    patch(scaler, "step", stepping, stepped, phase=OPTIMIZER)


def install_for_schedulers(torch: Any) -> None:
    def made(scheduler: Any, _result: None, error: BaseException | None) -> None:
        if error is None:
            loop.plan.follow_scheduler(weakref.ref(scheduler))

    for kind in (torch.optim.lr_scheduler.LRScheduler, torch.optim.lr_scheduler.SequentialLR):
        patch(kind, "__init__", after=made)


def forget() -> None:
    _native.forget_training()
    _native.want_first_calls(True)
    readings.in_flight.clear()
    loop.reset()


def finish() -> None:
    if loop.has_compiled and loop.passes and _parameter_has_changed():
        _update(next(iter(_optimizers), None))
    loop.evaluation_loss.publish(loop.position)
    readings.publish_arrivals()


def become_trainer() -> None:
    if stages.current.stage in ("loader", "eval_loader") or not _native.train_here():
        return
    stages.become("trainer")
    loop.is_training = True
    if _native.on_collection not in gc.callbacks:
        gc.callbacks.append(_native.on_collection)


def _made_optimizer(optimizer: Any, _result: None, error: BaseException | None) -> None:
    if error is None and not loop.is_compiling:
        _optimizers.add(optimizer)
        loop.stepped.clear()
        loop.plain_until = 0
        become_trainer()


@guard
@readings.unseen
def _calling(variables: Any) -> None:
    torch = sys.modules["torch"]
    if readings.is_being_traced():
        return
    loop.model_input = batches.size_of(variables["args"], None, variables["kwargs"])
    if loop.model is None and isinstance(model := variables.get("self"), torch.nn.Module):
        loop.model = weakref.ref(model)
        batches.find_pad_id(model)
        for device in filter(torch.is_autocast_enabled, ("cuda", "cpu")):
            loop.precision = str(torch.get_autocast_dtype(device))


def _describe_training() -> None:
    torch = sys.modules["torch"]
    callers = []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        callers.append(str(frame.f_globals.get("__name__")).partition(".")[0])
    if framework := next((name for name in _FRAMEWORKS if name in callers), None):
        note_setting("framework", framework.removeprefix("pytorch_"))
    note_setting("threads", torch.get_num_threads())
    if not _optimizers:  # one may be older than our hooks, or unpickled
        _optimizers.update(each for each in gc.get_objects() if issubclass(type(each), torch.optim.Optimizer))
    loop.has_optimizer = bool(_optimizers)
    held = [each for optimizer in _optimizers for group in optimizer.param_groups for each in group["params"]]
    if not held:
        return
    note_setting("optimizer", ", ".join(sorted({type(optimizer).__name__ for optimizer in _optimizers})))
    note_setting("device", held[0].device.type)
    note_setting("precision", (loop.precision or str(held[0].dtype)).removeprefix("torch."))
    _native.fact(PARAMETERS, sum(each.numel() for each in held if not torch.nn.parameter.is_lazy(each)))
    loop.parameter = weakref.ref(next((each for each in reversed(held) if each.requires_grad), held[0]))
    _native.watch_parameter(loop.parameter)
    # In a notebook an optimizer lives on from cell to cell, which is no resume.
    for optimizer in _optimizers if __name__.startswith("_stallwatch") else ():
        state = next(iter(optimizer.state.values()), None)
        steps: Any = state.get("step") if type(state) is dict else None
        if type(steps) is int or (type(steps) is torch.Tensor and steps.is_cpu and steps.numel() == 1):
            loop.plan.resume_from(int(steps))


@readings.unseen
def _parameter_has_changed() -> bool:
    """The only sign of an optimizer that is compiled."""
    parameter = loop.parameter() if loop.parameter is not None else None
    before, loop.parameter_version = loop.parameter_version, parameter._version if parameter is not None else 0
    return before != loop.parameter_version


def _gradients_were_dropped() -> bool:
    parameter = loop.parameter() if loop.parameter is not None and len(_optimizers) == 1 else None
    return type(parameter) is sys.modules["torch"].nn.Parameter and parameter.is_leaf and parameter.grad is None  # type: ignore[union-attr]


@readings.unseen
def _going_backward(outputs: Any, *_args: Any, accumulate_grad: bool = False, **_keywords: Any) -> Any:
    if loop.is_compiling or _native.is_in(BACKWARD) or readings.is_being_traced():
        return None
    if not _native.trains_here():
        if not accumulate_grad:  # a gradient that is the job's result, not a way to train
            return None
        become_trainer()
    if not loop.has_gone_backward:
        loop.has_gone_backward = True
        _describe_training()
        if outputs and getattr(outputs[0], "is_cuda", False):
            cuda.time_phases(outputs[0].device)
            cuda.describe_model(loop.model() if loop.model is not None else None)
    if loop.evaluation_loss.parts:
        loop.evaluation_loss.publish(loop.position)
    if loop.has_plain_loss:  # the first of several after all
        loop.has_plain_loss = False
        loop.loss.parts.append(loop.plain_loss)
    if loop.loss.parts:
        loop.loss.publish_if_skipped(AUTO + "loss", loop.position + 1)
    if loop.has_compiled and _parameter_has_changed() and loop.passes and loop.updates == loop.updates_at_backward:
        _update(next(iter(_optimizers), None))
    loop.updates_at_backward = loop.updates
    if loop.latest_feed is not None and loop.latest_feed.used == 0:
        loop.latest_feed.begin_training()
    while loop.companions:
        loop.companions.pop().train_alongside()
    loop.count_pass()
    if loop.loss.parts and loop.batches == 1 and _gradients_were_dropped():
        loop.loss.parts.clear()  # as an adversarial attack's are
    repeats_a_closure = loop.passes > 1 and _native.is_in(OPTIMIZER)
    if loop.training_feed is None and accumulate_grad and not repeats_a_closure:
        loop.samples += loop.model_input[0]
        loop.tokens += loop.model_input[1]
        loop.padding += loop.model_input[2]
        loop.masks += loop.model_input[3]
    if not accumulate_grad and len(outputs) == 1 and not loop.loss.is_scaled:
        loop.loss.differentiated = [each for each in (readings.read_tensor(outputs[0]),) if each is not None]
    if not accumulate_grad or not outputs:
        return False
    loop.loss.add(outputs, may_be_scaled_unseen=loop.has_compiled)
    return distributed.mark_exchange(outputs[0]) if loop.reduces_in_backward else True


def _went_backward(token: Any, _result: Any, error: BaseException | None) -> None:
    if type(token) is not bool:
        token.remove()
    if error is not None:
        note(WARNING, "backward raised " + describe_error(error))
    elif loop.due is not None:
        due, loop.due = loop.due, None
        loop.is_alone = False
        loop.end_step(*due)
    elif token and not loop.has_optimizer and not _optimizers:
        loop.end_step(None)


def _update(optimizer: Any, skipped: bool = False) -> None:
    is_step = loop.update(optimizer)
    if _native.is_in(BACKWARD):
        loop.due = (optimizer, skipped) if is_step else loop.due
        loop.plain_until = 0
    elif is_step:
        loop.end_step(optimizer, skipped)
    else:
        loop.plain_until = 0
        loop.loss.publish(f"{AUTO}loss_{len(loop.stepped)}", loop.position)


@guard
def _stepping(optimizer: Any) -> None:
    if not loop.is_training:
        become_trainer()
    if id(optimizer) in loop.stepping:  # it raised, or calls its base class
        _native.leave(OPTIMIZER)
    loop.stepping.add(id(optimizer))
    loop.has_optimizer = True
    _native.enter(OPTIMIZER)


@guard
def _stepped(optimizer: Any) -> None:
    if id(optimizer) in loop.stepping:
        loop.stepping.remove(id(optimizer))
        _native.leave(OPTIMIZER)
        _update(optimizer)


@guard
def _clipping(variables: Any) -> None:
    if (reading := readings.read_tensor(variables["total_norm"])) is not None:
        loop.gives_grad_norm = True
        readings.publish(AUTO + "grad_norm", (reading,), 1.0, loop.position + 1)
