"""Times `with SPAN("name"): pass` for each kind of span, in turns, and prints the medians in nanoseconds."""

from __future__ import annotations

import importlib
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import stallwatch

BURST = 2000


def nanoseconds(span: Callable[[str], Any]) -> float:
    began = time.perf_counter_ns()
    for _ in range(BURST):
        with span("tokenize"):
            pass
    return (time.perf_counter_ns() - began) / BURST


def main() -> None:
    nothing, nvtx, telemetry = map(importlib.import_module, ["nothing", "nvtx", "opentelemetry.sdk.trace"])
    spans = {
        "stallwatch": stallwatch.span,
        "nothing": nothing.Nothing,
        "nvtx.annotate": nvtx.annotate,
        "record_function": torch.profiler.record_function,
        "OpenTelemetry": telemetry.TracerProvider().get_tracer("benchmark").start_as_current_span,
    }
    rounds = [[nanoseconds(span) for span in spans.values()] for _ in range(200)]
    print(json.dumps(dict(zip(spans, map(statistics.median, zip(*rounds, strict=True)), strict=True))))


main()
