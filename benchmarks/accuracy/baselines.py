"""Two simpler ways to predict, from a report's totals, that the replay has to beat."""

from __future__ import annotations

from typing import Any


def _factors(report: Any, changes: str) -> dict[str, float]:
    """How much more each stage could do. These methods know nothing of other changes."""
    stages = {stage["name"]: stage for stage in report["stages"]}
    factors = dict.fromkeys(stages, 1.0)
    for change in changes.split():
        key, _, value = change.rpartition("=")
        name, _, setting = key.rpartition(".")
        if name in stages and setting in ("speed", "replicas"):
            factors[name] *= float(value) / (stages[name]["replicas"] if setting == "replicas" else 1) or 1
    return factors


def queue_pressure(report: Any, changes: str) -> float:
    """The job is as fast as the stage under most pressure."""
    pressed = max(
        report["stages"], key=lambda stage: (stage["pressure"] is not None, stage["pressure"] or 0, stage["cpu_share"])
    )
    return _factors(report, changes)[pressed["name"]]


def busiest_stage(report: Any, changes: str) -> float:
    """The job is as fast as whichever stage is then the busiest."""
    factors = _factors(report, changes)
    busy = {
        stage["name"]: max(stage["exec_share"] / max(stage["replicas"], 1) - (stage["blocked_share"] or 0), 1e-3)
        for stage in report["stages"]
        if stage["items"] or not report["channels"]
    }
    return float(max(busy.values()) / max(share / factors[name] for name, share in busy.items()))


BASELINES = {"queue pressure": queue_pressure, "busiest stage": busiest_stage}
