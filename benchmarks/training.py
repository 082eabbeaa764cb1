"""What recording costs a training run, and how true its figures are."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from devtool import environment

from .measure import HERE, RUN, Figure, last_report, output, slowdown_pct

EXAMPLES = HERE.parent / "examples"
LOOPS = ("plain", "accumulation", "scaler", "DDP", "compiled", "no loader", "Trainer", "Lightning")
WEEK_S = 7 * 24 * 3600
DETAIL_BUDGET = 192 << 20


def _measure_step(watcher: str, loop: str) -> dict[str, float]:
    job = HERE / "step_job.py"
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        commands: dict[str, list[str | Path]] = {
            "stallwatch": [*RUN, sys.executable, job],
            "traceml": ["traceml", "run", "--logs-dir", folder, job, "--args"],
            "profiler": [sys.executable, job],
        }
        command = commands.get(watcher) or ["env", f"PATH={environment.peers() / 'bin'}", sys.executable, job]
        variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        subprocess.run([*command, watcher, loop, result], check=True, capture_output=True, cwd=folder, env=variables)
        if watcher == "stallwatch" and "hook" in " ".join(last_report()["quality"]["unseen"]):
            raise SystemExit(f"a hook failed in the {loop} loop, so its cost is not the real one")
        return dict(json.loads(result.read_text()))


def step() -> Iterator[Figure]:
    for loop in LOOPS:
        ours, traceml = (_measure_step(watcher, loop) for watcher in ("stallwatch", "traceml"))
        beside = f"{ours['added_us']:.1f} µs added to {ours['bare_us']:.0f}; TraceML {traceml['added_us']:.0f}"
        yield Figure(f"step, {loop}: over TraceML's", ours["added_us"] / traceml["added_us"], "×", beside, 0.1)
    added_us = _measure_step("stallwatch", "pretend GPU")["added_us"]
    yield Figure("step, loss on a pretend GPU: time added", added_us, "µs", "without CUDA's own copy and event")


def step_of_profilers() -> Iterator[Figure]:
    ours, profiler, spy = (_measure_step(each, "plain")["added_us"] for each in ("stallwatch", "profiler", "py-spy"))
    yield Figure("step: time added", ours, "µs", f"torch.profiler {profiler:.0f}, py-spy {spy:.0f}", 30)


def examples() -> Iterator[Figure]:
    runs: dict[str, list[str | Path]] = {
        "resnet18": [EXAMPLES / "train_resnet.py", "--epochs", "50"],
        "distilgpt2": [EXAMPLES / "finetune_gpt2.py", "--steps", "160", "--eval-steps", "999", "--save-steps", "999"],
    }
    for name, command in runs.items():
        slices = json.loads(output(*RUN, sys.executable, HERE / "example_job.py", *command).splitlines()[-1])
        in_job, margin = slowdown_pct(slices)
        report = last_report()
        recorder = 100 * report["quality"]["recorder_cpu_s"] / report["run"]["wall_s"]
        beside = f"in the job {in_job:.2f} ± {margin:.2f}, recorder {recorder:.2f} of a core"
        yield Figure(f"{name}: cost of recording", in_job + recorder, "%", beside, 1)


def hot_lines() -> Iterator[Figure]:
    errors = []
    for _ in range(5):
        truth = float(output(*RUN, sys.executable, HERE / "mixed_job.py", "10"))
        lines = last_report()["stages"][0]["hot_lines"]
        errors.append(100 * abs(sum(line["share"] for line in lines if line["function"] == "interpret") - truth))
    yield Figure("hot lines: worst error of five", max(errors), "points", f"true share {truth:.0%}, 10 s each", 10)


def accuracy() -> Iterator[Figure]:
    """Against the job's own clock."""
    truth = json.loads(output(*RUN, sys.executable, HERE / "timed_job.py"))
    report = last_report()
    loop_s, wall_s = sum(truth["phases"].values()), report["run"]["wall_s"]
    step_ms = report["training"]["by_rank"][0]["step_ms"]
    errors = {
        name: abs(step_ms[name] / sum(step_ms.values()) - spent / loop_s) for name, spent in truth["phases"].items()
    }
    worst = max(errors, key=errors.__getitem__)
    yield Figure("phases: worst error of share", 100 * errors[worst], "points", f"in {worst}; a {wall_s:.0f} s run", 2)

    began_s = report["verdict"]["from_s"]
    quarter = json.loads(output("stallwatch", "report", "--json", "--to", f"{began_s + loop_s / 4:.3f}"))
    left_s = truth["left_s"][quarter["training"]["steps"]]
    error = 100 * abs(quarter["training"]["eta_s"] / left_s - 1)
    yield Figure("ETA at a quarter: error", error, "%", f"of {left_s:.1f} s, with evaluations and checkpoints", 10)


def week() -> Iterator[Figure]:
    """From the growth over the later three quarters of a run, when the recorder has its lasting pace."""
    home = Path(os.environ["STALLWATCH_HOME"])
    command: list[str | Path] = [*RUN[:2], "--name", "week", *RUN[2:], sys.executable, HERE / "steady_job.py", "1200"]
    marks = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        for line in launcher.stdout or ():
            children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
            (recorder,) = (pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "sw-recorder\n")
            sizes = {
                kind: sum(path.stat().st_size for path in home.glob(f"week/*.{kind}")) for kind in ("summary", "detail")
            }
            pages = int(Path(f"/proc/{recorder}/statm").read_text().split()[1])
            marks.append({**json.loads(line), **sizes, "recorder_mib": pages / 256})
    grown = {name: marks[-1][name] - marks[0][name] for name in marks[0]}
    rate = grown["step"] / grown["time"]
    summary, detail = (grown[kind] / grown["time"] * WEEK_S for kind in ("summary", "detail"))
    beside = f"summary {summary / 1e9:.2f}; detail {detail / 1e9:.2f}, thinned to its budget; {rate:.1f} steps/s"
    yield Figure("a week: disk", (summary + min(detail, DETAIL_BUDGET)) / 1e9, "GB", beside, 1)
    for side in ("job", "recorder"):
        beside = f"from {marks[0][side + '_mib']:.1f} MiB, over {grown['step']} steps"
        yield Figure(f"a week: growth of the {side}'s RSS", grown[side + "_mib"], "MiB", beside, 1)
