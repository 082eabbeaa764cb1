"""torch.distributed: this process's rank, and its waits for the others."""

from __future__ import annotations

import sys

from ... import _native
from ..notes import note_setting
from ..patching import guard, patch
from . import callback, readings
from .vocabulary import EXCHANGE, RANK, RANKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_parameter_hooks: list[Any] = []  # It holds their handles.


def install(torch: Any) -> None:
    if not torch.distributed.is_available():
        return
    patch(torch.distributed.distributed_c10d, "_update_default_pg", after=_joined)
    patch(torch.distributed.Work, "wait", phase=EXCHANGE)
    patch(torch.distributed, "_broadcast_coalesced", phase=EXCHANGE)
    patch(torch.nn.parallel.DistributedDataParallel, "__init__", after=_wrapped_model)


def install_for_compiled_autograd(module: Any) -> None:
    """It would trace our hook in the graph."""

    def enabling(*_args: Any, **_keywords: Any) -> None:
        while _parameter_hooks:
            _parameter_hooks.pop().remove()

    patch(module, "_enable" if hasattr(module, "_enable") else "enable", enabling)


def _joined(group: Any, _result: None, error: BaseException | None) -> None:
    if error is None and group.size() > 1:
        _native.fact(RANK, group.rank())
        _native.fact(RANKS, group.size())
        note_setting("backend", group.name())


def _is_autograd_compiled() -> bool:
    return bool(getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False))


@readings.unseen
def _wrapped_model(model: Any, _result: None, error: BaseException | None) -> None:
    """DDP keeps each parameter's node of the autograd graph alive, so a hook on one stays for every pass."""
    torch = sys.modules["torch"]
    _native.watch_exchange(torch.autograd.Variable._execution_engine.queue_callback)
    trained = [each for each in torch.nn.Module.parameters(model) if each.requires_grad] if error is None else []
    # A hook can make autograd copy the parameter's gradient, so it goes on the smallest.
    smallest = min(reversed(trained), key=torch.Tensor.numel, default=None)
    if readings.is_readable(smallest) and torch.is_grad_enabled() and not _is_autograd_compiled():
        node = torch.autograd.graph.get_gradient_edge(smallest).node
        _parameter_hooks.append(node.register_prehook(_native.queue_exchange_from_parameter))


@callback
@readings.unseen
def mark_exchange(loss: Any) -> Any:
    """Hooks a pass that may not reach the hooked parameter. It returns what to call after the pass, or None."""
    node = getattr(loss, "grad_fn", None)
    if node is None or _is_autograd_compiled():
        return None
    return guard(node.register_prehook(_native.queue_exchange_from_loss).remove)
