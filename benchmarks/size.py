"""The bytes that a real training run's events take, in our files and in the peers' formats."""

from __future__ import annotations

import gzip
import importlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import HERE, RUN, Figure, last_report, output

PHASES = {1: "B", 2: "E", 3: "i"}  # by Perfetto's type of event


def as_chrome_json(trace: Path) -> tuple[bytes, int]:
    """Its slices and instants, as tersely as the format allows, and their count."""
    protos = importlib.import_module("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    events = []
    for packet in protos.Trace.FromString(trace.read_bytes()).packet:
        event = packet.track_event
        if event.type in PHASES:
            fields = {"ph": PHASES[event.type], "ts": packet.timestamp / 1000, "pid": 1, "tid": event.track_uuid}
            events.append(fields | ({"name": event.name} if event.name else {}))
    return json.dumps(events, separators=(",", ":")).encode(), len(events)


def bytes_for_each_event() -> Iterator[Figure]:
    jobs: dict[str, list[str | Path]] = {
        "resnet18": [HERE.parent / "examples" / "train_resnet.py", "--epochs", "6"],
        "an MLP": [HERE / "accuracy" / "programs" / "train_mlp.py"],
    }
    for name, job in jobs.items():
        output(*RUN, sys.executable, *job)
        report = last_report()
        folder = Path(os.environ["STALLWATCH_HOME"], report["run"]["name"])
        ours, summary = (
            sum(path.stat().st_size for path in folder.glob(f"*.{kind}")) for kind in ("detail", "summary")
        )
        output("stallwatch", "export", "--to", "perfetto", "-o", trace := folder / "trace")
        text, events = as_chrome_json(trace)
        chrome, perfetto = len(gzip.compress(text)), trace.stat().st_size
        beside = (
            f"{ours / events:.1f} B, and {summary / events:.1f} of summary; Chrome JSON gzipped {chrome / events:.1f}, "
            f"Perfetto {perfetto / events:.1f}; {events / report['run']['wall_s']:.0f} events a second"
        )
        yield Figure(f"bytes an event: {name}", ours / min(chrome, perfetto), "x", beside, 1 / 3)
