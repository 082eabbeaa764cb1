"""Names each module by its path in its model, with repeated blocks under one name. It runs none of the job's code."""

from __future__ import annotations

from ..stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _children(module: Any) -> dict[str, Any]:
    return {name: child for name, child in (peek(module, "_modules") or {}).items() if child is not None}


def _spell_numbers(numbers: list[int], among: int) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    if len(numbers) == among:
        return "*"
    is_a_range = numbers[-1] - numbers[0] + 1 == len(numbers)
    listed = [*numbers[:2], "…", numbers[-1]] if len(numbers) > 4 else numbers
    return f"[{numbers[0]}-{numbers[-1]}]" if is_a_range else f"[{','.join(map(str, listed))}]"


class ModuleNames:
    """It holds the modules that it has named, so it must not outlive the profile. Call it unseen by tensor modes."""

    def __init__(self) -> None:
        self._labels: dict[int, tuple[str, Any]] = {}
        self._structures: dict[int, int] = {}

    def label_of(self, module: Any) -> str:
        """Returns "TYPE PATH". A module that is in no model seen so far is a model itself."""
        if id(module) not in self._labels:
            self._add(module, "")
        return self._labels[id(module)][0]

    def _add(self, module: Any, path: str) -> None:
        if id(module) in self._labels:
            return
        kind = type(module).__name__
        self._labels[id(module)] = (f"{kind} {path or kind}", module)
        children = _children(module)
        alike: dict[object, list[int]] = {}
        for name, child in children.items():
            # An activation or a dropout is no block, and keeps its number.
            if name.isdecimal() and (_children(child) or peek(child, "_parameters")):
                alike.setdefault(self._structure_of(child), []).append(int(name))
        folded = {str(number): _spell_numbers(same, len(children)) for same in alike.values() for number in same}
        for name, child in children.items():
            # DDP and torch.compile add a level that the model's author does not think of.
            is_wrapped = len(children) == 1 and name in ("module", "_orig_mod", "_fsdp_wrapped_module")
            self._add(child, path if is_wrapped else f"{path}.{folded.get(name, name)}".removeprefix("."))

    def _structure_of(self, module: Any) -> int:
        if id(module) not in self._structures:
            self._structures[id(module)] = 0  # A module may hold its parent.
            shapes = [str(getattr(each, "shape", "")) for each in _real_parameters(module)]
            children = [(name, self._structure_of(child)) for name, child in _children(module).items()]
            self._structures[id(module)] = hash((type(module).__name__, *shapes, *children))
        return self._structures[id(module)]


def _real_parameters(module: Any) -> list[Any]:
    """A lazy parameter has no shape to ask for."""
    return [each for each in (peek(module, "_parameters") or {}).values() if type(each).__name__ == "Parameter"]


def has_parameters(module: Any, depth: int = 8) -> bool:
    return bool(peek(module, "_parameters")) or (
        depth > 0 and any(has_parameters(child, depth - 1) for child in _children(module).values())
    )
