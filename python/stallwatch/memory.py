"""Snapshots of this process's RAM and VRAM, and regions between two of them. They work inside and outside `run`."""

from __future__ import annotations

import builtins
import os
from dataclasses import dataclass
from typing import Any, Literal

from . import _native

__all__ = ["Delta", "Device", "Region", "Snapshot", "format", "print", "region", "snapshot"]

Scope = Literal["per-process", "device-wide"]

_SCOPES: tuple[Scope | None, ...] = (None, "per-process", "device-wide")
_MEBIBYTE = 1 << 20

os.register_at_fork(before=_native.hold_regions, after_in_parent=_native.resume_regions_soon)


@dataclass(frozen=True)
class Device:
    """A GPU, whose `index` is the one that nvidia-smi shows."""

    index: int = 0
    name: str | None = None
    total_mib: float | None = None
    free_mib: float | None = None
    used_mib: float | None = None


@dataclass(frozen=True)
class Delta:
    """The signed difference of two snapshots. It has a VRAM part only if both have one."""

    ram_mib: float | None
    vram_mib: float | None = None
    vram_scope: Scope | None = None

    def format(self, label: str) -> str:
        """Returns text such as `  alloc: RAM +100 MB  |  VRAM +500 MB [per-process]`."""
        scope = _number(self.vram_mib, self.vram_scope)
        has_ram = self.ram_mib is not None
        return _decode(
            _native.format_memory_delta(_encode(label), has_ram, self.ram_mib or 0, self.vram_mib or 0, scope)
        )

    def print(self, label: str) -> None:
        builtins.print(self.format(label))


@dataclass(frozen=True)
class Snapshot:
    """Memory use at one moment. `ram_mib` is the resident set, and `after - before` gives a Delta."""

    ram_mib: float | None
    vram_mib: float | None = None
    vram_scope: Scope | None = None
    vram_source: str | None = None
    device: Device | None = None

    def __sub__(self, before: Snapshot) -> Delta:
        if not isinstance(before, Snapshot):
            return NotImplemented
        has_ram, ram_mib, vram_mib, scope = _native.memory_difference(_pack(before), _pack(self))
        return Delta(ram_mib if has_ram else None, vram_mib if scope else None, _SCOPES[scope])


class Region:
    """The result of region(). Its figures are available once its block has ended."""

    def __init__(self, name: str, device: int | None = None) -> None:
        self.name = name
        self.before = self.after = Snapshot(None)
        self.ram_peak_mib: float | None = None
        self.vram_peak_mib: float | None = None
        self._device = device
        self._open: list[object] = []

    def __enter__(self) -> Region:
        self._open.append(_native.begin_region(_encode(self.name), _index(self._device)))
        return self

    def __exit__(self, *_exception: object) -> None:
        before, after, ram_peak, vram_peak = _native.end_region(self._open.pop())
        self.before, self.after = _unpack(before), _unpack(after)
        self.ram_peak_mib, self.vram_peak_mib = _mib(ram_peak), _mib(vram_peak)

    @property
    def delta(self) -> Delta:
        return self.after - self.before

    @property
    def ram_delta_mib(self) -> float | None:
        return self.delta.ram_mib

    @property
    def vram_delta_mib(self) -> float | None:
        return self.delta.vram_mib

    @property
    def vram_scope(self) -> Scope | None:
        return self.delta.vram_scope

    def format(self) -> str:
        return format(self.name, self.before, self.after)

    def print(self) -> None:
        builtins.print(self.format())

    def __str__(self) -> str:
        return self.format()


def snapshot(device: int | None = None) -> Snapshot:
    """Measures memory now. The default `device` is where this process holds the most, or else the first it may use."""
    return _unpack(_native.memory_snapshot(_index(device)))


def region(name: str, device: int | None = None) -> Region:
    """Measures a `with` block, including its peak. Under `run` the region appears in the report."""
    return Region(name, device)


def format(label: str, before: Snapshot, after: Snapshot) -> str:
    """Returns text such as `  load: RAM 100 MB → 200 MB (+100 MB)`, and a second line if both have VRAM."""
    return _decode(_native.format_memory_change(_encode(label), _pack(before), _pack(after)))


def print(label: str, before: Snapshot, after: Snapshot) -> None:
    builtins.print(format(label, before, after))


def _index(device: int | None) -> int:
    if device is not None and device < 0:
        raise ValueError(f"the device index must be 0 or more, not {device}")
    return -1 if device is None else device


def _number(vram_mib: float | None, scope: Scope | None) -> int:
    if scope not in _SCOPES:
        raise ValueError(f"the scope must be 'per-process' or 'device-wide', not {scope!r}")
    return 0 if vram_mib is None else _SCOPES.index(scope or "per-process")


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _decode(text: bytes) -> str:
    return text.decode(errors="replace")


def _mib(size: int) -> float | None:
    return None if size < 0 else size / _MEBIBYTE


def _bytes(mib: float | None) -> int:
    return -1 if mib is None else round(mib * _MEBIBYTE)


def _unpack(raw: tuple[Any, ...]) -> Snapshot:
    ram, vram, scope, source, index, name, *amounts = raw
    device = Device(index, _decode(name) or None, *map(_mib, amounts)) if index >= 0 else None
    return Snapshot(_mib(ram), _mib(vram), _SCOPES[scope], _decode(source) or None, device)


def _pack(taken: Snapshot) -> tuple[Any, ...]:
    device = taken.device or Device(-1)
    own = (_bytes(taken.ram_mib), _bytes(taken.vram_mib), _number(taken.vram_mib, taken.vram_scope), b"")
    amounts = map(_bytes, (device.total_mib, device.free_mib, device.used_mib))
    return (*own, device.index, _encode(device.name or ""), *amounts)
