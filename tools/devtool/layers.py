"""Finds includes that go against the layers declared in src/CMakeLists.txt."""

from __future__ import annotations

import re
from pathlib import Path


def allowed_layers(declarations: str) -> dict[str, set[str]]:
    allowed: dict[str, set[str]] = {}
    for name, uses in re.findall(r"^layer\((\w+)(?: USES ([a-z ]+))?", declarations, re.MULTILINE):
        allowed[name] = {name}.union(*(allowed[used] for used in uses.split()))
    return allowed


def violations(source: Path) -> list[str]:
    allowed = allowed_layers((source / "CMakeLists.txt").read_text())
    found = []
    for path in sorted(source.rglob("*.[ch]pp")):
        layer = path.relative_to(source).parts[0]
        if layer not in allowed:
            found.append(f"{path}: {layer} is not declared as a layer")
            continue
        for included in re.findall(r'^\s*#\s*include\s*["<]([\w.]+)/', path.read_text(), re.MULTILINE):
            if included == ".." or (included in allowed and included not in allowed[layer]):
                found.append(f"{path}: {layer} may not include from {included}")
    return found
