"""Finds arrays in a call's arguments and results, without the job's own functions for flattening them."""

from __future__ import annotations

import sys

from ..stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Path = tuple[Any, ...]

_DEEPEST = 10
_MOST_LEAVES = 5000
_LONGEST_TUPLE_OF_RESULTS = 8
_PLAIN = (int, float, complex, str, bytes, bool, type(None))


def is_array(value: Any) -> bool:
    numpy = sys.modules["numpy"]
    return isinstance(value, (numpy.ndarray, numpy.generic)) or is_on_device(value)


def is_on_device(value: Any) -> bool:
    return type(value) is sys.modules["jax._src.array"].ArrayImpl


def _list_children(value: Any) -> list[tuple[Any, Any]] | None:
    kind = type(value)
    if issubclass(kind, dict):
        return list(dict.items(value))
    if issubclass(kind, (tuple, list)):
        return list(enumerate((tuple if issubclass(kind, tuple) else list).__iter__(value)))
    if kind in _PLAIN or callable(value) or is_array(value) or kind is type(sys):
        return None
    names = [name for each in kind.__mro__ for name in vars(each).get("__slots__", ()) if not name.startswith("__")]
    return [*(peek(value, "__dict__") or {}).items(), *((name, peek(value, name)) for name in names)] or None


def list_leaves(root: Any) -> list[tuple[Path, Any]]:
    def walk(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
        children = _list_children(value) if len(path) < _DEEPEST and id(value) not in seen else None
        if children is None:
            yield path, value
            return
        seen.add(id(value))
        for key, child in children:
            yield from walk(child, (*path, key))
        seen.discard(id(value))

    seen: set[int] = set()
    return [leaf for _, leaf in zip(range(_MOST_LEAVES), walk(root, ()))]  # noqa: B905


def _is_a_number(value: Any) -> bool:
    return is_on_device(value) and value.ndim == 0 and "float" in value.dtype.name


def find_loss(result: Any, arguments: tuple[Any, ...]) -> Path | None:
    """It is a scalar under a name such as `loss`, or else the first among the results that is no argument's update."""
    level: list[tuple[Path, Any]] = [((), result)]
    for _ in range(4):
        for path, value in level:
            is_an_update = len(path) == 1 and type(path[0]) is int and any(map(_is_a_number, arguments[path[0] :][:1]))
            if _is_a_number(value) and not is_an_update:
                return path
        level = [
            ((*path, key), child)
            for path, value in level
            if type(value) is dict or (type(value) is tuple and len(value) <= _LONGEST_TUPLE_OF_RESULTS)
            for key, child in _list_children(value) or ()
            if type(value) is tuple or (type(key) is str and "loss" in key.lower())
        ]
    return None


def find_batch(arguments: list[tuple[Path, Any]], results: list[tuple[Path, Any]]) -> tuple[Path, int] | None:
    """It is the largest array among the arguments whose shape does not come back, as that of a parameter does."""
    returned = {leaf.shape for _, leaf in results if is_array(leaf)}
    arrays = [(path, leaf) for path, leaf in arguments if is_array(leaf) and leaf.ndim > 0]
    # A function that only returns gradients or predictions has no such array among its parameters either.
    state = {path[0] for path, leaf in arrays if leaf.shape in returned and leaf.ndim > 1}
    others = [
        each for each in arrays if each[0][0] not in state and not (each[1].shape == (2,) and each[1].dtype == "uint32")
    ]
    last = max((path[0] for path, _ in arrays), default=0)
    others = others or [each for each in arrays if each[0][0] == last and len({path[0] for path, _ in arrays}) > 1]
    path, leaf = max(others, key=lambda each: each[1].size, default=(None, None))
    return None if path is None or leaf is None else (path, leaf.shape[0])
