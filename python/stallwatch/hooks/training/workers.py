"""Inside a DataLoader's worker process."""

from __future__ import annotations

import sys

from ... import _native
from .. import stages
from ..patching import patch
from ..process_queues import ignore_queues_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def begin(process: Any, stage: str, capacity: int, key: int) -> None:
    stages.become(stage)
    _native.load_batches_here(True)
    ignore_queues_of(process)
    channel = _native.Channel(None, capacity, key)
    span = stage + ": batch"
    is_waiting = False

    def fetching(*_args: Any) -> bool:
        if is_waiting:
            channel.wait_end()
        _native.span_begin(span)
        return True

    def fetched(_token: bool, _batch: Any, error: BaseException | None) -> None:
        nonlocal is_waiting
        _native.span_end(span)
        if error is None:
            channel.put()
        # It is asked for a batch only when the channel has room for one.
        is_waiting = channel.wait_begin(True)

    fetchers = sys.modules["torch.utils.data._utils.fetch"]
    for kind in (fetchers._MapDatasetFetcher, fetchers._IterableDatasetFetcher):
        patch(kind, "fetch", fetching, fetched)
