"""torch.distributed: this process's rank, and its waits for the others."""

from __future__ import annotations

import functools
import sys

from ... import _native
from ..notes import note_setting
from ..patching import guard, patch
from .state import loop
from .vocabulary import EXCHANGE, RANK, RANKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_begin_exchange = functools.partial(_native.enter, EXCHANGE)


def install(torch: Any) -> None:
    if not torch.distributed.is_available():
        return
    patch(torch.distributed.distributed_c10d, "_update_default_pg", after=_joined)
    patch(torch.distributed.Work, "wait", phase=EXCHANGE)
    patch(torch.distributed, "_broadcast_coalesced", phase=EXCHANGE)
    patch(torch.nn.parallel.DistributedDataParallel, "__init__", after=_wrapped_model)


def _joined(group: Any, _result: None, error: BaseException | None) -> None:
    if error is None and group.size() > 1:
        _native.fact(RANK, group.rank())
        _native.fact(RANKS, group.size())
        note_setting("backend", group.name())


def _wrapped_model(*_: Any) -> None:
    loop.reduces_in_backward = True
    loop.plain_until = 0


def mark_exchange(loss: Any) -> Any:
    """Returns a handle to remove after the pass, or True.

    DDP waits for its gradients in a callback that it queues for the end of the pass. Ours is queued first.
    """
    compiler = sys.modules.get("torch._dynamo.compiled_autograd")
    with sys.modules["torch"]._C.DisableTorchFunction():  # a mode of the job's must not see this
        node = getattr(loss, "grad_fn", None)
    if node is None or getattr(compiler, "compiled_autograd_enabled", False):
        return True
    return node.register_prehook(_queue_mark)


@guard
def _queue_mark(_gradients: Any) -> None:
    sys.modules["torch"].autograd.Variable._execution_engine.queue_callback(_begin_exchange)
