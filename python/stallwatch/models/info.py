"""Describes a loaded model. A value that was not measured is None."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TensorInfo:
    name: str
    type: str
    shape: list[int | str | None]  # A free dimension is given by its name, or None.


@dataclass(frozen=True)
class Share:
    """The time taken by one provider, operator type or node."""

    name: str
    op: str
    provider: str
    nodes: int | None
    time_share: float | None
    bytes: int


@dataclass(frozen=True)
class Candidate:
    """A provider that "auto" measured."""

    provider: str
    run_ms: float | None
    refusal: str | None


@dataclass(frozen=True)
class ModelInfo:
    path: str
    runtime_version: str
    provider: str
    requested_providers: list[str]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    metadata: dict[str, str]
    sample_rate: int | None
    load_ms: float | None
    first_run_ms: float | None
    steady_ms: float | None
    fallback_share: float | None
    providers: list[Share]
    operators: list[Share]
    fallback_nodes: list[Share]
    copies: list[Share]
    candidates: list[Candidate]
    is_choice_remembered: bool
    pools_first_token: bool


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def read_info(raw: dict[str, Any]) -> ModelInfo:
    for key in ("inputs", "outputs"):
        raw[key] = [TensorInfo(*each) for each in raw[key]]
    for key in ("load_ms", "first_run_ms", "steady_ms", "fallback_share"):
        raw[key] = _known(raw[key])
    for key in ("providers", "operators", "fallback_nodes", "copies"):
        raw[key] = [
            Share(name, op, provider, nodes if nodes >= 0 else None, _known(share), size)
            for name, op, provider, nodes, share, size in raw[key]
        ]
    raw["candidates"] = [Candidate(name, _known(time), refusal or None) for name, time, refusal in raw["candidates"]]
    raw["metadata"] = dict(zip(raw.pop("metadata_keys"), raw.pop("metadata_values"), strict=True))
    raw["sample_rate"] = raw["sample_rate"] or None
    for key in ("is_choice_remembered", "pools_first_token"):
        raw[key] = bool(raw[key])
    return ModelInfo(**raw)
