"""Calls back once a module has been imported, without adding a finder or changing a spec or a loader."""

from __future__ import annotations

import sys

from .patching import patch
from .stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_awaited: dict[str, list[Callable[[str], None]]] = {}
_is_patched = False


def watch(names: Iterable[str], imported: Callable[[str], None]) -> None:
    """The callbacks for one module run in the order in which they were given."""
    global _is_patched
    for name in names:
        _awaited.setdefault(name, []).append(imported)
    if not _is_patched:
        _is_patched = True
        # The first patch sees every loader. The second sees a file that is run by other means, such as a LazyLoader.
        patch(sys.modules["_frozen_importlib"], "_load_unlocked", _loading, _loaded)
        patch(sys.modules["_frozen_importlib_external"]._LoaderBasics, "exec_module", _executing, _loaded)
    catch_up()


def catch_up() -> None:
    """Handles the modules that were imported before recording began, for example by a .pth file or an earlier cell."""
    for name in tuple(_awaited):
        _loaded(name, None, None)


def _loading(spec: Any) -> str | None:
    name: str = spec.name
    return name if name in _awaited and type(spec.loader).__name__ != "LazyLoader" else None


def _executing(loader: Any, module: Any) -> str | None:
    name = peek(loader, "name")
    return name if type(name) is str and name in _awaited and sys.modules.get(name) is module else None


def _loaded(name: str, _result: object, error: BaseException | None) -> None:
    for imported in _awaited.pop(name, ()) if error is None and name in sys.modules else ():
        imported(name)
