"""The pairer, the import of traces, and the time left under a leak."""

from __future__ import annotations

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .measure import BUILT, HERE, RUN, Figure, cost_of, last_report, output

SAMPLES = HERE.parents[1] / "shared" / "samples" / "torch-trace"
PEER = HERE.parent / ".dev" / "hta"

# The clock starts after its imports.
HTA = """
import json, sys, time
from hta.trace_analysis import TraceAnalysis
began = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
split = analysis.get_temporal_breakdown(visualize=False)
overlap = analysis.get_comm_comp_overlap(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
print(json.dumps({"s": time.perf_counter() - began, **split.iloc[0].to_dict(), **overlap.iloc[0].to_dict()}))
"""


def pairer() -> Iterator[Figure]:
    (_, short_mb, _), (_, long_mb, rate) = (cost_of(BUILT / "pairer_rate", n) for n in ("4000000", "40000000"))
    yield Figure("pairer: records a second", float(rate) / 1e6, "M", "shuffled, with 1% missing", at_least=10)
    yield Figure("pairer: peak RSS, 160 million records", long_mb, "MB", f"{short_mb:.2f} at 16 million")


def _import_and_report(path: Path) -> tuple[float, float]:
    took, peak_mb, _ = cost_of("stallwatch", "import", path)
    return took, peak_mb


def _install_peer() -> Path:
    """Installs HTA in a separate environment, since it depends on JupyterLab."""
    python = PEER / "bin" / "python"
    if not python.exists():
        output("uv", "venv", "--quiet", "--python", sys.executable, PEER)
        output("uv", "pip", "install", "--quiet", "--system-certs", "--python", python, "holistictraceanalysis==0.5.0")
    return python


def _repeat(trace: Any, path: Path, size: int) -> None:
    """Writes a trace that repeats the same steps, each time later and with new ids."""
    events = trace["traceEvents"]
    with path.open("w") as file:
        file.write(
            json.dumps({**trace, "traceEvents": None}).replace('"traceEvents": null, ', "")[:-1] + ', "traceEvents": ['
        )
        turn = 0
        while file.tell() < size:
            for event in events:
                moved = {**event, "ts": event["ts"] + turn * 700_000}
                if event["name"].startswith("ProfilerStep#"):
                    moved["name"] = f"ProfilerStep#{int(event['name'][13:]) + 3 * turn}"
                if "correlation" in event.get("args", ()):
                    moved["args"] = {**event["args"], "correlation": event["args"]["correlation"] + turn * 100_000}
                file.write(json.dumps(moved) + ",\n")
            turn += 1
        file.write('{"ph": "M", "name": "end", "pid": 0, "tid": 0, "ts": 0}]}')


def _agreement(sample: Path, folder: Path) -> Figure:
    """Compares our figures with HTA's. The step marks are renamed, since HTA would drop the last step."""
    folder.mkdir()
    (folder / "trace.json").write_bytes(gzip.decompress(sample.read_bytes()).replace(b"ProfilerStep#", b"Step "))
    output("stallwatch", "import", "--quiet", folder)
    (gpu,) = last_report()["gpus"]
    peer = json.loads(cost_of(_install_peer(), "-c", HTA, folder)[2].splitlines()[-1])
    pairs = {
        "idle": (100 * gpu["idle_share"], peer["idle_time_pctg"]),
        "compute": (100 * gpu["compute_share"], peer["compute_time_pctg"]),
        "overlap": (gpu["overlap_pct"], peer["comp_comm_overlap_pctg"]),
    }
    beside = ", ".join(f"{name} {ours:.2f} and {theirs:.2f}" for name, (ours, theirs) in pairs.items())
    return Figure(f"import, {sample.name}: off HTA", max(abs(a - b) for a, b in pairs.values()), "points", beside)


def trace_import() -> Iterator[Figure]:
    real = SAMPLES / "a100-ddp-2024.json.gz"
    if not real.exists():
        print(f"import: skipped, since it needs a real trace at {real}")
        return
    trace = json.loads(gzip.decompress(real.read_bytes()))
    with tempfile.TemporaryDirectory() as folder:
        for label, size in (("10 MB", 0), ("100 MB", 10**8)):
            path = Path(folder, label, "trace.json" if size else real.name)
            path.parent.mkdir()
            if size:
                _repeat(trace, path, size)
            else:
                shutil.copy(real, path)
            ours_s, ours_mb = min(_import_and_report(path) for _ in range(3))
            peer_s, peer_mb, printed = cost_of(_install_peer(), "-c", HTA, path.parent)
            for how, took in (("", peer_s), (", less HTA's imports", json.loads(printed.splitlines()[-1])["s"])):
                beside = f"{ours_s:.3f} s; HTA {took:.2f}"
                yield Figure(f"import, {label}{how}", took / ours_s, "x", beside, at_least=20)
            yield Figure(
                f"import, {label}: memory", ours_mb / peer_mb, "x", f"{ours_mb:.0f} MB; HTA {peer_mb:.0f}", 0.1
            )
        for sample in sorted(SAMPLES.glob("two-ranks/*")):
            yield _agreement(sample, Path(folder, sample.name))
        path = Path(folder, "large.json")
        _repeat(trace, path, 10**9)
        took, peak_mb = _import_and_report(path)
        yield Figure("import, 1 GB: peak RSS", peak_mb, "MB", f"{took:.1f} s", 500)


def leak() -> Iterator[Figure]:
    """The truth is when the kernel kills the job. The prediction is from the first third of its record."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    top, limit = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    group = Path(f"/sys/fs/cgroup/{top}{groups.get(top, '')}/stallwatch-bench-{os.getpid()}")
    if not os.access(group.parent / "cgroup.procs", os.W_OK):
        print("leak: skipped, since it needs a cgroup of its own")
        return
    errors = {}
    for shape in ("even", "sawtooth", "warm-up", "uneven"):
        group.mkdir()
        try:
            (group / limit).write_text(str(1 << 30))
            job = f"echo $$ > {group}/cgroup.procs && exec {sys.executable} {HERE / 'leaking_job.py'} {shape}"
            subprocess.run([*RUN, "sh", "-c", job])
        finally:
            group.rmdir()
        wall_s = last_report()["run"]["wall_s"]
        early = json.loads(output("stallwatch", "report", "--json", "--to", str(wall_s / 3)))
        left_s = early["memory"]["full_in_s"] or float("inf")
        errors[shape] = 100 * (left_s / (wall_s - early["verdict"]["to_s"]) - 1)
    beside = ", ".join(f"{shape} {error:+.1f}" for shape, error in errors.items())
    yield Figure("time left under a leak: worst error", max(map(abs, errors.values())), "%", beside, 15)
