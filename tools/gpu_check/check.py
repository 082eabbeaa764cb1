"""Checks stallwatch on a GPU, with no network: python3 check.py [--output FILE] [--keep FOLDER] [NAME...]

The checks of training need a python3 whose torch has CUDA, and are recorded as skipped without one. Those of
`predict`, `profile`, `generation`, `framework` and `tune` also need torchvision, transformers and the framework named.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Figures = dict[str, Any]


class CheckError(Exception):
    pass


def expect(holds: bool, figures: Figures) -> Figures:
    if not holds:
        raise CheckError(json.dumps(figures))
    return figures


class Machine:
    """`backend` is the module that train.py takes its GPU from."""

    def __init__(self, folder: Path, env: dict[str, str], workload: Path, backend: str = "real_gpu") -> None:
        self.folder, self.env, self.workload, self.backend = folder, env, workload, backend

    def call(self, *command: str | Path, status: int = 0) -> str:
        done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=500)
        if done.returncode != status:
            raise CheckError(f"exit status {done.returncode}: {done.stderr[-2000:]}")
        return done.stdout

    def record(self, *command: str | Path, kernels: bool = False, status: int = 0) -> tuple[Any, Any]:
        """Returns the job's output and its report."""
        options = ["--kernels"] if kernels else []
        printed = self.call("stallwatch", "run", "--quiet", *options, "--", *command, status=status)
        return json.loads(printed or "null"), json.loads(self.call("stallwatch", "report", "--json"))

    def work(self, shape: str, seconds: float, kernels: bool = False) -> tuple[Any, Any]:
        return self.record(self.workload, shape, str(seconds), kernels=kernels)

    def train(self, shape: str, seconds: float = 2, kernels: bool = False, status: int = 0) -> tuple[Any, Any]:
        script = [sys.executable, str(HERE / "train.py"), self.backend, shape, str(seconds)]
        return self.record(*script, kernels=kernels, status=status)


def judged(report: Any) -> Figures:
    causes = [finding["cause"] for finding in report["findings"]]
    return {
        "verdict": report["verdict"],
        "findings": causes,
        "gpus": report["gpus"],
        "unseen": report["quality"]["unseen"],
    }


def blames(report: Any, cause: str) -> bool:
    """Our kernels spin in one thread, which a GPU with counters shows for what it is."""
    found = {each["cause"] for each in report["findings"]} - {"tiny_kernels"}
    verdict = report["verdict"]["cause"].replace("tiny_kernels", "device")
    return bool(verdict == cause and (cause != "device" or not found))


def driver(machine: Machine) -> Figures:
    _, report = machine.work("busy", 2)
    gpu = (report["gpus"] or [{}])[0]
    has_all = all(gpu.get(name) for name in ("uuid", "power_w", "clock_mhz", "throttled"))
    return expect(blames(report, "device") and has_all and gpu["peak_vram_mib"] >= 64, judged(report))


def snapshots(machine: Machine) -> Figures:
    figures: Figures = json.loads(machine.call(sys.executable, HERE / "allocate.py"))
    return expect(abs(figures["delta_mib"] - 512) < 8 and figures["peak_mib"] - figures["after_mib"] > 1000, figures)


def kernel_totals(machine: Machine) -> Figures:
    did, report = machine.work("busy", 1, kernels=True)
    gpu, top = report["gpus"][0], report["kernels"][0]
    on_device = [each for each in report["ranges"] if each["name"] == "step" and each["device"] >= 0]
    error_pct = 100 * (gpu["kernel_ms"] / did["event_ms"] - 1)
    is_tied = (top["name"], top["call"], top["inside"]) == ("spin(long)", "cuLaunchKernel", "step")
    is_whole = gpu["kernels"] == did["kernels"] and [each["count"] for each in on_device] == [did["steps"]]
    sides = map(json.loads, machine.call("stallwatch", "export", "--to", "markers").splitlines())
    is_whole = is_whole and sum(side["deviceId"] >= 0 for side in sides) == did["steps"]
    figures = {"error_pct": error_pct, "top": top, **did, **judged(report)}
    return expect(abs(error_pct) < 2 and is_tied and is_whole and blames(report, "device"), figures)


def traced(shape: str, cause: str, machine: Machine) -> Figures:
    _, report = machine.work(shape, 1, kernels=True)
    return expect(blames(report, cause), judged(report))


def streams(machine: Machine) -> Figures:
    (gpu,) = machine.work("overlap", 0.5, kernels=True)[1]["gpus"]
    return expect(gpu["overlap_pct"] > 0, {"overlap_pct": gpu["overlap_pct"]})


def graph_launches(machine: Machine) -> Figures:
    did, report = machine.work("graph", 0.5, kernels=True)
    (top,) = report["kernels"]
    return expect((top["count"], top["call"]) == (did["steps"], "cuGraphLaunch"), top)


def other_profiler(shape: str, seconds: float, machine: Machine) -> Figures:
    did, report = machine.work(shape, seconds, kernels=True)
    yielded = sum("another profiler" in line for line in report["quality"]["unseen"]) == 1 and report["kernels"] is None
    return expect(did["profiled"] == did["kernels"] and yielded, {**did, **judged(report)})


def vram_leak(machine: Machine) -> Figures:
    did, report = machine.work("leak", 4)
    planted, found = 4 * did["steps"] / 4 * 3600, report["memory"]["growth_mib_per_hour"] or 0
    return expect(
        abs(found / planted - 1) < 0.15 and blames(report, "memory_growth"), {"planted": planted, **report["memory"]}
    )


def running_job(machine: Machine) -> Figures:
    with subprocess.Popen([machine.workload, "busy", "3"], env=machine.env, stdout=subprocess.DEVNULL) as job:
        machine.call("stallwatch", "watch", str(job.pid), "--for", "2s")
        (listed,) = (each for each in json.loads(machine.call("stallwatch", "ps", "--json")) if each["pid"] == job.pid)
    report = json.loads(machine.call("stallwatch", "report", "--json"))
    knows_vram = listed["vram_mib"] is not None or report["gpus"][0]["vram_scope"] == "device-wide"
    return expect(knows_vram and blames(report, "device"), {"listed": listed, **judged(report)})


def tracing_cost(machine: Machine) -> Figures:
    """Measures the cost without a threshold, to decide whether --kernels can become the default."""
    bare = json.loads(machine.call(machine.workload, "launch", "10"))["steps"]
    return {"slowdown_pct": 100 * (bare / machine.work("launch", 10, kernels=True)[0]["steps"] - 1)}


def training(shape: str, cause: str, machine: Machine) -> Figures:
    _, report = machine.train(shape, 4 if shape == "leak" else 2)
    phases = report["training"]["device_phases"]
    return expect(blames(report, cause) and phases is not None, {"device_phases": phases, **judged(report)})


def graph(kernels: bool, machine: Machine) -> Figures:
    """The script fails if its capture or its replays are broken."""
    return judged(machine.train("graph", 0.5, kernels=kernels)[1])


def out_of_memory(machine: Machine) -> Figures:
    _, report = machine.train("out_of_memory", 1, status=1)
    return expect(blames(report, "out_of_memory") and report["verdict"]["target"] == "gpu", judged(report))


def torch_profiler(machine: Machine) -> Figures:
    _, report = machine.train("profiler", 1, kernels=True)
    machine.call("stallwatch", "import", "trace.json")
    imported = json.loads(machine.call("stallwatch", "report", "--json"))
    yielded = any("torch.profiler" in line for line in report["quality"]["unseen"])
    return expect(yielded and bool(imported["kernels"]), {"recorded": judged(report), "imported": judged(imported)})


def overhead(machine: Machine) -> Figures:
    did, report = machine.train("overhead", 40)
    pairs = [dict(pair) for pair in zip(did["slices"][::2], did["slices"][1::2], strict=True)]
    logs = [100 * math.log(pair[True] / pair[False]) for pair in pairs]
    margin = 1.96 * statistics.stdev(logs) / math.sqrt(len(logs))
    figures = {"step_pct": statistics.median(logs), "margin": margin, "reported_pct": report["quality"]["overhead_pct"]}
    return expect(figures["step_pct"] < 0.25, figures)


def settings(machine: Machine) -> Figures:
    words = ["pin_memory=on", "cudnn_benchmark=on", "precision=tf32", "empty_cache=off", "optimizer=fused"]
    words += ["channels_last=on", "cuda_graphs=on"]
    job = [sys.executable, str(HERE / "settings_job.py")]
    bare = json.loads(machine.call(*job))
    tuned = json.loads(machine.call("stallwatch", "run", "--quiet", *(f"--set={each}" for each in words), "--", *job))
    applied = json.loads(machine.call("stallwatch", "report", "--json"))["run"]["applied"]
    worst = max(abs(one / other - 1) for one, other in zip(tuned["losses"], bare["losses"], strict=True))
    is_seen = all(tuned["seen"].values()) and not any(bare["seen"].values()) and tuned["saves_plainly"]
    figures = {"loss_difference": worst, "applied": applied, "tuned": tuned["seen"], "bare": bare["seen"]}
    return expect(is_seen and worst < 0.01 and all(each["took_effect"] for each in applied), figures)


# For each variant that is profiled, these are the changes that are predicted, and the variants that really make them.
PREDICTED = {
    "plain": {
        "precision=bf16": "bf16",
        "precision=tf32": "tf32",
        "optimizer=fused": "fused",
        "batch_size=2x": "double",
    },
    "bf16,item,pageable": {
        "without=device_sync": "bf16,pageable",
        "pin_memory=on": "bf16,item,pinned",
        "without=device_sync pin_memory=on cuda_graphs=on": "bf16,pinned,graph",
    },
}
PROFILED_MODELS = ("resnet18", "resnet34", "swin_t", "densenet121", "distilbert", "qwen2")


def predictions(model: str, machine: Machine) -> Figures:
    """Profiles a model, predicts changes to it, and then makes each of them with no profiler."""
    job = [sys.executable, str(HERE / "models.py"), model]
    pairs, profiles = [], {}
    for variant, changes in PREDICTED.items():
        name = f"{model}-{variant.replace(',', '-')}"
        machine.call("stallwatch", "run", "--quiet", "--profile", "--name", name, "--", *job, "4", variant)
        report = json.loads(machine.call("stallwatch", "report", name, "--json"))
        profiles[variant] = {key: value for key, value in report["profile"].items() if not isinstance(value, list)}
        profiles[variant] |= judged(report)
        for change, made in changes.items():
            answer = json.loads(machine.call("stallwatch", "whatif", name, *change.split(), "--json"))
            pairs.append(
                {
                    "before": variant,
                    "after": made,
                    **{key: answer[key] for key in ("change", "speedup", "low", "high", "reason")},
                }
            )
    variants = dict.fromkeys(each for pair in pairs for each in (pair["before"], pair["after"]))
    times = json.loads(machine.call(*job, "1", *variants))
    for pair in pairs:
        pair["measured"] = times[pair["before"]]["sample_ms"] / times[pair["after"]]["sample_ms"]
    is_near = all(pair["speedup"] and abs(pair["speedup"] / pair["measured"] - 1) < 0.15 for pair in pairs)
    return expect(is_near, {"pairs": pairs, "profiles": profiles, "times": times})


def after_profile(machine: Machine) -> Figures:
    printed = machine.call("stallwatch", "run", "--quiet", "--profile", "--", sys.executable, HERE / "after_profile.py")
    did, report = json.loads(printed), json.loads(machine.call("stallwatch", "report", "--json"))
    figures = {"steps": report["training"]["steps"], "profiled": report["profile"]["steps"], **did, **judged(report)}
    return expect(did["kernels"] > 0 and figures["steps"] == 400 + 2 + 3 + 500, figures)


def generation(machine: Machine) -> Figures:
    figures = {}
    for size in ("1", "32"):
        did, report = machine.record(sys.executable, HERE / "generate.py", size)
        figures[size] = {"own": did, "fixes": report["fixes"], **report["generation"], **judged(report)}
    is_right = all(
        [each[count] == each["own"][count] for count in ("prompt_tokens", "generated_tokens")] == [True, True]
        and abs(each["tokens_per_s"] / each["own"]["per_s"] - 1) < 0.03
        for each in figures.values()
    )
    return expect(is_right and figures["1"]["verdict"]["cause"] == "small_batch", figures)


def framework(name: str, machine: Machine) -> Figures:
    """Trains with a fast loader, bare and recorded, and then with a slow one."""
    job = [sys.executable, str(HERE / "frameworks.py"), name]
    bare = json.loads(machine.call(*job, "150"))
    (did, report), (_, starved) = machine.record(*job, "150"), machine.record(*job, "50", "0.02")
    figures = {
        "loss_difference": max(abs(one / other - 1) for one, other in zip(did["losses"], bare["losses"], strict=True)),
        "step_ms": {
            "bare": bare["step_ms"],
            "recorded": did["step_ms"],
            "reported": 1000 / report["throughput"]["per_s"],
        },
        "steps": report["training"]["steps"],
        "fast_loader": judged(report),
        "slow_loader": judged(starved),
    }
    is_counted = figures["steps"] == 150 and abs(figures["step_ms"]["reported"] / did["step_ms"] - 1) < 0.03
    is_judged = report["verdict"]["cause"] == "device" and starved["verdict"]["cause"] == "input"
    return expect(figures["loss_difference"] < 0.01 and is_counted and is_judged, figures)


def tuning(long_job: list[str], short_job: list[str], time_of: Callable[[Any], float], machine: Machine) -> Figures:
    """Tunes a script of this folder, and then times it in separate runs, untuned and with all the winners."""
    long_job, short_job = ([sys.executable, str(HERE / script), *rest] for script, *rest in (long_job, short_job))
    tuned = json.loads(machine.call("stallwatch", "tune", "--json", "--budget=150s", "--", *long_job))
    if tuned["file"] is None:
        return expect(False, tuned)
    apply = ["stallwatch", "run", "--quiet", "--apply", tuned["file"], "--allow-precision", "--"]
    before, after = (time_of(json.loads(machine.call(*launcher, *short_job))) for launcher in ([], apply))
    claimed = (tuned["with_precision"] or tuned)["speedup"]
    figures = {"claimed": claimed, "measured": before / after, **tuned}
    return expect(claimed > 1 and abs(claimed * after / before - 1) < 0.15, figures)


def tuning_a_model(model: str, variant: str, machine: Machine) -> Figures:
    long_job, short_job = (["models.py", model, seconds, variant] for seconds in ("3600", "2"))
    return tuning(long_job, short_job, lambda did: did[variant]["step_ms"], machine)


def tuning_a_framework(name: str, machine: Machine) -> Figures:
    long_job, short_job = (["frameworks.py", name, steps, "0.005"] for steps in ("100000", "100"))
    return tuning(long_job, short_job, lambda did: did["step_ms"], machine)


CHECKS: dict[str, Callable[[Machine], Figures]] = {
    "driver": driver,
    "snapshots": snapshots,
    "kernel_totals": kernel_totals,
    "sync": partial(traced, "sync", "device_sync"),
    "launch": partial(traced, "launch", "launch"),
    "transfer": partial(traced, "transfer", "transfer"),
    "communication": partial(traced, "communication", "communication"),
    "streams": streams,
    "graph_launches": graph_launches,
    "profiler_before": partial(other_profiler, "profiler_before", 0.5),
    "profiler_after": partial(other_profiler, "profiler_after", 3.5),  # This is past the end of the first window.
    "vram_leak": vram_leak,
    "running_job": running_job,
    "tracing_cost": tracing_cost,
    "train_hidden_input": partial(training, "hidden_input", "device"),
    "train_input": partial(training, "input", "input"),
    "train_sync": partial(training, "sync", "device_sync"),
    "train_harmless_sync": partial(training, "harmless_sync", "device"),
    "train_launch": partial(training, "launch", "launch"),
    "train_graph": partial(graph, False),
    "train_graph_traced": partial(graph, True),
    "train_leak": partial(training, "leak", "memory_growth"),
    "train_out_of_memory": out_of_memory,
    "train_profiler": torch_profiler,
    "train_overhead": overhead,
    "train_settings": settings,
    **{f"predict_{model}": partial(predictions, model) for model in PROFILED_MODELS},
    "profile_then_graph": after_profile,
    "generation": generation,
    **{f"framework_{name}": partial(framework, name) for name in ("trainer", "accelerate", "lightning", "jax")},
    **{f"tune_{name}": partial(tuning_a_framework, name) for name in ("trainer", "lightning")},
    "tune_resnet18": partial(tuning_a_model, "resnet18", "bf16"),
    "tune_gpt2": partial(tuning_a_model, "gpt2", "eager"),
    "tune_distilbert": partial(tuning_a_model, "distilbert", "bf16,empty_cache"),
}


def install(folder: Path) -> dict[str, str]:
    """Unpacks the wheel, which needs no pip, and returns the environment that finds it."""
    with zipfile.ZipFile(next(HERE.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    (folder / "bin").mkdir()
    next(folder.glob("*.data/scripts/stallwatch")).rename(folder / "bin" / "stallwatch").chmod(0o755)
    # The machine's own libraries come first; ours is for one that has no CUPTI.
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(HERE / "lib")])
    paths = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "LD_LIBRARY_PATH": ":".join(libraries)}
    return {**os.environ, **paths, "PYTHONPATH": str(folder), "STALLWATCH_HOME": str(folder / "runs")}


def attempt(check: Callable[[Machine], Figures], machine: Machine) -> Figures:
    began = time.monotonic()
    try:
        result = {"result": "passed", **check(machine)}
    except (CheckError, subprocess.TimeoutExpired, LookupError, TypeError, ValueError) as error:
        result = {"result": "failed", "error": repr(error)}
    return {**result, "seconds": round(time.monotonic() - began, 1)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CHECKS))
    parser.add_argument("--output", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="copy the recorded runs there")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"unknown check {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(Path(scratch), install(Path(scratch)), HERE / "workload")
        question = [sys.executable, "-c", "import torch; torch.zeros(1, device='cuda')"]
        has_torch = subprocess.run(question, capture_output=True).returncode == 0
        has_models = has_torch and all(map(importlib.util.find_spec, ("torchvision", "transformers")))
        results: Figures = {}
        for name in options.names or CHECKS:
            is_possible = (
                has_models
                if name.startswith(("tune", "predict", "profile", "generation", "framework"))
                else has_torch or not name.startswith("train")
            )
            results[name] = attempt(CHECKS[name], machine) if is_possible else {"result": "skipped"}
            print(f"{results[name]['result']:<8}{name}", flush=True)
            options.output.write_text(json.dumps({"doctor": machine.call("stallwatch", "doctor"), **results}, indent=1))
        if options.keep:
            shutil.copytree(machine.env["STALLWATCH_HOME"], options.keep)
    return any(each["result"] == "failed" for each in results.values())


if __name__ == "__main__":
    sys.exit(main())
