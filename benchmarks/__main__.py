"""`./dev bench [NAME...]`: each figure beside its baseline and its target, from one run."""

from __future__ import annotations

import os
import sys
import tempfile

from . import (
    compare,
    dashboard,
    demo,
    devices,
    fleet,
    inference,
    primitives,
    probe,
    profiles,
    recorder,
    replay,
    scale,
    size,
    training,
    workloads,
)
from .tune import score as tune
from .verdicts import score

BENCHMARKS = {
    "span": probe.span,
    "python-span": probe.python_span,
    "queue": primitives.each_primitive,
    "startup": probe.startup,
    "recorder": recorder.dense_stream,
    "quiet": recorder.quiet_job,
    "replay": replay.report_time,
    "compare": compare.error_rates,
    "demo": demo.throughput,
    "step": training.step,
    "profilers": training.step_of_profilers,
    "size": size.bytes_for_each_event,
    "examples": training.examples,
    "lines": training.hot_lines,
    "phases": training.accuracy,
    "week": training.week,
    "pairer": devices.pairer,
    "import": devices.trace_import,
    "profile": profiles.live,
    "pairs": profiles.pairs,
    "calls": workloads.call_costs,
    "generation": workloads.generation,
    "maps": workloads.maps,
    "leak": devices.leak,
    "model": inference.model_run,
    "search": inference.search,
    "pipeline": inference.pipeline,
    "top": dashboard.top,
    "events": dashboard.event_file,
    "merge": fleet.merge,
    "scale": scale.tenfold,
    "verdicts": score.figures,
    "tune": tune.figures,
}


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"unknown benchmark {unknown[0]}. Choose from: {', '.join(BENCHMARKS)}")
    with tempfile.TemporaryDirectory() as home:
        os.environ["STALLWATCH_HOME"] = home
        for name in names or BENCHMARKS:
            for figure in BENCHMARKS[name]():
                print(figure, flush=True)


main(sys.argv[1:])
