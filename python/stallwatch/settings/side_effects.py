"""Reads a function's source for anything that would be lost or repeated if it ran in several processes."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import linecache
from collections.abc import Iterable, Iterator
from typing import Any

from ..hooks.ownership import is_the_jobs

_CHANGING_METHODS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear", "put"}
_CHANGING_METHODS |= {"write", "writelines", "writerow", "writerows", "partial_fit", "appendleft", "discard"}
_RANDOM_NAMES = {"random", "rand", "randn", "randint", "randperm", "choice", "choices", "shuffle", "uniform", "normal"}
_RANDOM_NAMES |= {"integers", "permutation", "sample"}
_DEEPEST_ATTRIBUTE = 3


def find_side_effect(function: Any, shares_arguments: bool, arguments: Iterable[Any] = ()) -> str | None:
    """Returns a clause, or None if it found nothing. Only the job's own functions are read, not a library's."""
    seen: set[Any] = set()
    waiting = [(function, shares_arguments)]
    known = {id(each): each for each in arguments}  # Any function that is read may call a method of these.
    while waiting:
        own, shares = waiting.pop()
        if isinstance(own, functools.partial):
            known.update((id(each), each) for each in (*own.args, *own.keywords.values()))
            waiting += [(each, shares) for each in (own.func, *own.args, *own.keywords.values()) if callable(each)]
            continue
        holder = own.__self__ if inspect.ismethod(own) else own
        known[id(holder)] = holder
        own = own if inspect.isroutine(own) else type(own).__call__
        own = inspect.unwrap(getattr(own, "__func__", own))
        if not inspect.isfunction(own) or own.__code__ in seen or own.__code__.co_filename.startswith("<frozen"):
            continue
        seen.add(own.__code__)
        if not is_the_jobs(own.__code__.co_filename) and not own.__code__.co_filename.startswith("<"):
            continue
        if (node := _find_source(own)) is None:
            return f"the source of {own.__name__} cannot be read"
        if problem := next(_list_effects(node, own, shares), None):
            return f"{own.__name__} {problem}"
        waiting += [(each, shares) for each in _list_used(node, own, known) if callable(each)]
    return None


def _list_used(node: ast.AST, function: Any, known: dict[int, Any]) -> list[Any]:
    """Returns what the function names, and the attributes that it may take of those or of the `known` objects."""
    used = [function.__globals__.get(each.id) for each in ast.walk(node) if isinstance(each, ast.Name)]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable is assigned later.
            used.append(cell.cell_contents)
    attributes = {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}
    holders = [*known.values(), *used]
    for _ in range(_DEEPEST_ATTRIBUTE):
        known.update((id(each), each) for each in holders)
        found = (inspect.getattr_static(each, name, None) for each in holders for name in attributes)
        holders = list({id(each): each for each in found if id(each) not in known}.values())
        used += holders
    return used


def _find_source(function: Any) -> ast.AST | None:
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            lines = [each.lineno for each in (node, *getattr(node, "decorator_list", ()))]
            if min(lines) == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name:
                return node
    return None


def _root_of(node: ast.AST) -> str | None:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _list_effects(root: ast.AST, function: Any, shares_arguments: bool) -> Iterator[str]:
    nodes = list(ast.walk(root))
    own = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    if not shares_arguments:
        own |= {each.arg for each in nodes if isinstance(each, ast.arg)} - {"self"}
    # A generator that it seeds for each item gives the same numbers in any process.
    is_seeded = any(
        isinstance(each, ast.Attribute) and each.attr in ("seed", "default_rng", "Random", "RandomState")
        for each in nodes
    )

    def is_shared(node: ast.AST) -> bool:
        name = _root_of(node)
        return name is not None and name not in own and not inspect.ismodule(function.__globals__.get(name))

    for node in nodes:
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            yield f"changes {node.names[0]}"
        elif (
            isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load) and is_shared(node)
        ):
            yield f"changes {_root_of(node)}"
        elif isinstance(node, ast.Call):
            called = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
            if isinstance(node.func, ast.Attribute) and called in _CHANGING_METHODS and is_shared(node.func):
                yield f"changes {_root_of(node.func)}"
            elif called == "next" and node.args and is_shared(node.args[0]):
                yield f"changes {_root_of(node.args[0])}"
            elif called in _RANDOM_NAMES and not is_seeded:
                yield "draws random numbers"
            elif called == "open" and any(
                isinstance(each, ast.Constant) and each.value in ("a", "ab", "a+") for each in ast.walk(node)
            ):
                yield "appends to a file"
