"""Calls back once a module has been imported, and stays out of every other import."""

from __future__ import annotations

import sys

from .patching import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from importlib.machinery import ModuleSpec
    from typing import Any


def watch(names: Iterable[str], imported: Callable[[str], None]) -> None:
    sys.meta_path.insert(0, _Watcher(list(names), imported))
    catch_up()


def catch_up() -> None:
    """With what was imported while nothing recorded, as by a .pth file or an earlier cell."""
    for finder in tuple(sys.meta_path):
        if isinstance(finder, _Watcher):
            finder.catch_up()


class _Watcher:
    def __init__(self, names: list[str], imported: Callable[[str], None]) -> None:
        self._names = dict.fromkeys(names)
        self._imported = imported
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another watcher like this one may ask us back.
        if name not in self._names or name in self._searching:
            return None
        self._searching.add(name)
        try:
            for finder in sys.meta_path:
                spec: ModuleSpec | None = getattr(finder, "find_spec", lambda *_: None)(name, path, target)
                if spec is not None:
                    self._follow(name, spec.loader)
                    return spec
        finally:
            self._searching.discard(name)
        return None

    def catch_up(self) -> None:
        for name in [name for name in self._names if name in sys.modules]:
            self._tell(name)

    def _tell(self, name: str) -> None:
        if name in self._names:
            del self._names[name]
            self._imported(name)

    def invalidate_caches(self) -> None:
        pass

    def _follow(self, name: str, loader: Any) -> None:
        if isinstance(loader, type) or not hasattr(loader, "__dict__") or "exec_module" in vars(loader):
            return

        def before(module: Any) -> Any:
            if module.__name__ != name:  # one loader may serve a whole archive
                return None
            del loader.exec_module
            return module

        def after(_module: Any, _result: None, error: BaseException | None) -> None:
            if error is None and name in sys.modules:  # perhaps as a stand-in that loads lazily
                self._tell(name)

        if hasattr(loader, "exec_module"):
            loader.exec_module = wrap(loader.exec_module, before, after)
