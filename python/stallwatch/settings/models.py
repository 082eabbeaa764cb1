"""Finds the models that the job's loop calls, and passes their calls through the model settings.

A model's weights, attributes and evaluation calls stay as they are. Its calls reach us through the slot that
`Module.compile` uses, which torch leaves out of copies and pickles.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ..hooks.training.readings import is_being_traced
from . import attention, collection, layout, padding, recomputation, state
from .tensors import map_tensors

# If a call fails, these are dropped in this order until it succeeds.
_CALL_SETTINGS = {
    "cuda_graphs": "on",
    "compile": "on",
    "trim_padding": "on",
    "channels_last": "on",
    "precision": "bf16",
    recomputation.NAME: "off",
}
_MODULE: Any = torch.nn.Module
_SLOT = "_compiled_call_impl"
_CALLS_SEARCHED = 16
_MOST_ROOTS = 256
_SHARDING_WRAPPERS = ("FullyShardedDataParallel", "FSDPModule", "DeepSpeedEngine", "DataParallel")

roots: weakref.WeakSet[Root] = weakref.WeakSet()  # Each is owned by its model.
has_optimizer = False
listeners: list[Callable[[Root, Any], None]] = []  # Each is told of every call, with its arguments.

_call_plainly = torch.nn.Module.__call__
_calls_left = 0


class Root:
    """A model that the job calls from outside any other model."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.reference = weakref.ref(model)
        self.own_call = vars(model).get(_SLOT)
        kinds = {kind.__name__ for kind in type(model).__mro__}
        self.is_sharded = not kinds.isdisjoint(_SHARDING_WRAPPERS)
        self.is_compiled = self.own_call is not None or not kinds.isdisjoint(("OptimizedModule", "ScriptModule"))
        self.has_weights_to_train = any(each.requires_grad for each in model.parameters())
        self.has_trained = self.has_been_in_training_mode = False
        self.trimmer = padding.Trimmer()
        self.layout = layout.ChannelsLast(model)
        self.compiled: dict[str | None, Any] = {}
        vars(model)[_SLOT] = self

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()  # A few layers define their own `__getstate__`, which keeps the slot.

    @property
    def model(self) -> Any:
        return self.reference()

    @property
    def device(self) -> torch.device:
        return torch.device(next(self.model.parameters()).device)

    def is_open(self) -> bool:
        """A frozen model in a training job may be a teacher or an average that is evaluated, so it is left alone."""
        return not self.is_sharded and (self.has_weights_to_train or not has_optimizer)

    def is_evaluating(self) -> bool:
        if not (has_optimizer and self.has_weights_to_train) or self.model is None:
            return False
        return not torch.is_grad_enabled() or (self.has_been_in_training_mode and not self.model.training)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling() or is_being_traced():
            return self.model._call_impl(*args, **keywords)
        for listener in listeners:
            listener(self, (args, keywords))
        return self.run((args, keywords))

    def run(self, inputs: Any) -> Any:
        state.enforce()
        collection.freeze()
        attention.choose(self.model, inputs[1])
        if self.is_evaluating() or (has_optimizer and not self.has_weights_to_train):
            return self._call(inputs)
        self.has_trained |= has_optimizer and torch.is_grad_enabled()
        self.has_been_in_training_mode |= self.model.training
        active = [name for name, on in _CALL_SETTINGS.items() if state.value(name) == on and self._takes(name)]
        return self._call_or_fall_back(active, inputs)

    def _call_or_fall_back(self, names: list[str], inputs: Any) -> Any:
        if not names:
            return self._call(inputs)  # An error that the job would have had anyway is raised from here.
        try:
            return self._call_with(names, inputs)
        except Exception as error:
            failure = state.describe(error)
        declined_before = len(state.declined)
        recomputation.is_suspended = names[0] == recomputation.NAME
        try:
            outputs = self._call_or_fall_back(names[1:], inputs)
        finally:
            recomputation.is_suspended = False
        if len(state.declined) == declined_before:
            state.decline(names[0], f"the model's call failed ({failure})")
        return outputs

    def _takes(self, name: str) -> bool:
        if self.is_sharded:
            state.decline(name, "the model is sharded or replicated by a wrapper")
        elif name in ("compile", "cuda_graphs") and self.is_compiled:
            state.decline(name, "the job compiles the model itself")
        elif name == "cuda_graphs" and self.device.type != "cuda":
            state.decline(name, "the model is not on a GPU")
        else:
            return name != "trim_padding" or (self.has_weights_to_train and self.has_trained)
        return False

    def _call(self, inputs: Any) -> Any:
        args, keywords = inputs
        return (self.own_call or self.model._call_impl)(*args, **keywords)

    def _call_with(self, names: list[str], inputs: Any) -> Any:
        call: padding.Call = self._call
        if "cuda_graphs" in names or "compile" in names:
            call = functools.partial(self._call_compiled, "reduce-overhead" if "cuda_graphs" in names else None)
        if "channels_last" in names:
            call = functools.partial(self.layout.call, call)
        if "precision" in names:
            call = functools.partial(_call_in_bfloat16, self.device.type, call)
        return self.trimmer.call(self.model, inputs, call, self._call) if "trim_padding" in names else call(inputs)

    def _call_compiled(self, mode: str | None, inputs: Any) -> Any:
        model, graphs = self.model, torch._dynamo.utils.counters["stats"]
        if mode not in self.compiled:
            self.compiled[mode] = torch.compile(model, mode=mode)
        graphs_before = graphs["unique_graphs"]
        del vars(model)[_SLOT]
        try:
            outputs = self.compiled[mode](*inputs[0], **inputs[1])
        finally:
            vars(model)[_SLOT] = self
        state.one_offs += graphs["unique_graphs"] - graphs_before
        state.took_effect("compile")
        if mode is None:
            return outputs
        state.took_effect("cuda_graphs")
        return map_tensors(torch.clone, outputs)  # The next replay overwrites a graph's outputs.


def _call_in_bfloat16(device: str, call: padding.Call, inputs: Any) -> Any:
    if torch.is_autocast_enabled(device):
        state.decline("precision", "the job uses autocast itself")
        return call(inputs)
    with torch.autocast(device, torch.bfloat16):
        outputs = call(inputs)
    state.took_effect("precision")
    return map_tensors(lambda each: each.float() if each.dtype == torch.bfloat16 else each, outputs)


def has_trained() -> bool:
    return any(root.has_trained for root in roots)


def install(_torch: Any) -> None:
    make_optimizer, replicate = torch.optim.Optimizer.__init__, _MODULE._replicate_for_data_parallel

    @functools.wraps(make_optimizer)
    def make_and_search(*args: Any, **keywords: Any) -> None:
        global has_optimizer
        make_optimizer(*args, **keywords)
        has_optimizer = True
        collection.thaw()
        _search()

    @functools.wraps(replicate)
    def replicate_without_slot(module: torch.nn.Module) -> Any:
        replica = replicate(module)
        if isinstance(vars(replica).get(_SLOT), Root):
            del vars(replica)[_SLOT]
        return replica

    torch.optim.Optimizer.__init__ = make_and_search  # type: ignore[method-assign]
    _MODULE._replicate_for_data_parallel = replicate_without_slot
    _search()


def _search() -> None:
    """Looks at the next few calls of any module, and then gets out of their way."""
    global _calls_left
    _calls_left = _CALLS_SEARCHED
    _MODULE.__call__ = _call_and_look


def _call_and_look(module: torch.nn.Module, /, *args: Any, **keywords: Any) -> Any:
    global _calls_left
    if torch.compiler.is_compiling() or _only_passes_on(module):
        return _call_plainly(module, *args, **keywords)
    if not any(module is each for root in roots if root.model is not None for each in root.model.modules()):
        roots.add(Root(module))
        _calls_left = _CALLS_SEARCHED if len(roots) < _MOST_ROOTS else _calls_left
    _calls_left -= 1
    _MODULE.__call__ = _call_plainly
    try:
        return _call_plainly(module, *args, **keywords)
    finally:
        if _calls_left > 0:
            _MODULE.__call__ = _call_and_look


def _only_passes_on(module: torch.nn.Module) -> bool:
    # Under DDP, Lightning redirects its module's `forward` to `training_step`.
    is_redirected = "forward" in vars(module) and hasattr(module, "training_step")
    is_ddp = isinstance(module, torch.nn.parallel.DistributedDataParallel)
    return is_redirected or is_ddp or next(module.parameters(), None) is None
