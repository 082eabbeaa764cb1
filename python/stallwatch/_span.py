"""Implements a span's use as a decorator. Its use as a context manager is in the native extension."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from . import _native

_Function = TypeVar("_Function", bound=Callable[..., Any])


class span(_native.Span):
    """Times a block, as `with span("name"):`. As a decorator it times each call, or each item of a generator."""

    __slots__ = ()
    __module__ = "stallwatch"

    def __call__(self, function: _Function) -> _Function:
        given: Any = function
        if isinstance(given, (staticmethod, classmethod)):
            return cast("_Function", type(given)(self(given.__func__)))
        if inspect.isclass(given) or inspect.isasyncgenfunction(given):
            raise TypeError("span cannot decorate a class or an async generator; put `with span(...)` inside it")

        def timed(*args: Any, **keywords: Any) -> Any:
            with self:
                return function(*args, **keywords)

        async def timed_coroutine(*args: Any, **keywords: Any) -> Any:
            with self:
                return await function(*args, **keywords)

        def timed_generator(*args: Any, **keywords: Any) -> Any:
            return (yield from _time_each_item(self, function(*args, **keywords)))

        wrapper: Callable[..., Any] = timed_coroutine if inspect.iscoroutinefunction(function) else timed
        if inspect.isgeneratorfunction(given):
            wrapper = timed_generator
        return cast("_Function", functools.wraps(function)(wrapper))


def _time_each_item(timer: span, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    resume: Callable[[Any], Any] = generator.send
    given: Any = None
    while True:
        try:
            with timer:
                item = resume(given)
        except StopIteration as end:
            return end.value
        try:
            resume, given = generator.send, (yield item)
        except BaseException as error:
            resume, given = generator.throw, error
