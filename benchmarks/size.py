"""The bytes that a real training run's events take, in our files and in the peers' formats."""

from __future__ import annotations

import gzip
import importlib
import itertools
import json
import lzma
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .measure import BUILT, HERE, RUN, Figure, last_report, output

Event = dict[str, Any]
EVENTS_BLOCK = 6  # docs/run-format.md


def _bytes_of_event_blocks(detail: bytes) -> int:
    total, offset = 0, 16
    while offset < len(detail):
        kind, stored = struct.unpack_from("<4xB3xI", detail, offset)
        offset += 40 + stored
        total += 40 + stored if kind == EVENTS_BLOCK else 0
    return total


def _as_chrome_events(summary: Path) -> Iterator[Event]:
    """Yields the events in the shortest complete form that Chrome's format allows."""
    for line in output(BUILT / "list_events", summary).splitlines():
        *numbers, subject = line.split("\t")
        pid, tid, time_ns, kind, argument = map(int, numbers)
        event = {"ph": "i", "name": f"{kind} {subject}", "pid": pid, "tid": tid, "ts": time_ns / 1000}
        yield event | ({"args": {"n": argument}} if argument else {})


def _bytes_of_times(events: list[Event]) -> int:
    """Returns a lower bound: only the delays, packed by a slow compressor that sees the whole run."""
    times = sorted(round(1000 * event["ts"]) for event in events)
    delays = struct.pack(f"<{len(times) - 1}q", *(late - early for early, late in itertools.pairwise(times)))
    return len(lzma.compress(delays, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "lc": 0, "lp": 3, "pb": 3}]))


def _perfettos_bytes_each(trace: Path) -> float:
    output("stallwatch", "export", "--to", "perfetto", "-o", trace)
    protos = importlib.import_module("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    packets = protos.Trace.FromString(trace.read_bytes()).packet
    return trace.stat().st_size / sum(1 for packet in packets if packet.HasField("track_event"))


def bytes_for_each_event() -> Iterator[Figure]:
    jobs: dict[str, list[str | Path]] = {
        "resnet18": [HERE.parent / "examples" / "train_resnet.py", "--epochs", "6"],
        "an MLP": [HERE / "accuracy" / "programs" / "train_mlp.py"],
    }
    for name, job in jobs.items():
        output(*RUN, sys.executable, *job)
        run = last_report()["run"]
        folder = Path(os.environ["STALLWATCH_HOME"], run["name"])
        events = list(_as_chrome_events(*folder.glob("*.summary")))
        ours = sum(_bytes_of_event_blocks(path.read_bytes()) for path in folder.glob("*.detail")) / len(events)
        whole = sum(path.stat().st_size for path in folder.iterdir()) / len(events)
        chrome = len(gzip.compress(json.dumps(events, separators=(",", ":")).encode())) / len(events)
        perfetto = _perfettos_bytes_each(folder / "trace")
        beside = (
            f"{ours:.1f} B, or {whole:.1f} with stacks and the summary; the times alone "
            f"{_bytes_of_times(events) / len(events):.1f}; Chrome JSON gzipped {chrome:.1f}, Perfetto {perfetto:.1f}; "
            f"{len(events) / run['wall_s']:.0f} events a second"
        )
        yield Figure(f"bytes an event: {name}", ours / min(chrome, perfetto), "x", beside)
