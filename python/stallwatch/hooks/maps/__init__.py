"""Hooks on the libraries that apply one function to many items, in place or in workers."""

from __future__ import annotations

from ... import _native
from ..records import MAP, NO_CACHE

_TIME_BETWEEN_RECORDS_NS = 50_000_000


class Map:
    """One call, which reports its progress a few times a second."""

    def __init__(self, name: str, function: str, place: str, unit: int, library: int) -> None:
        self.name, self.function, self.place, self.unit, self.library = name, function, place, unit, library
        self.cache, self.workers, self.uses_threads, self.send_s = NO_CACHE, 1, False, 0.0
        self.done = self._sent = 0
        self._since, self._is_new = _native.now(), True
        self._span = ""
        self._is_waiting = False

    def work_here(self) -> None:
        self._span = self.name
        _native.span_begin(self.name)

    def wait_for_workers(self) -> None:
        self._is_waiting = self._is_waiting or _native.begin_wait_for_results()

    def advance_to(self, done: int) -> None:
        self.done = done
        if _native.now() - self._since >= _TIME_BETWEEN_RECORDS_NS:
            self.send()

    def finish(self) -> None:
        """Call it on the thread that began the call."""
        if self._span:
            _native.span_end(self._span)
        if self._is_waiting:
            _native.end_wait()
        self.send()

    def send(self) -> None:
        now, done = _native.now(), self.done
        duration_us, items, is_new = (now - self._since) // 1000, done - self._sent, self._is_new
        self._since, self._sent, self._is_new = now, done, False
        _native.send_fields(
            MAP,
            duration_us,
            items,
            is_new,
            self.workers,
            self.uses_threads,
            round(1e6 * self.send_s),
            self.unit,
            self.library,
            self.cache,
            self.name,
            self.function,
            self.place,
        )
