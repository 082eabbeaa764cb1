"""Real programs, and changes that are made by their own options. The truth is the rate of a recorded second run."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass

from ..measure import BUILT
from .score import Measured
from .trials import HERE, UNCHANGED, launch, stallwatch, time_pairs

EXAMPLES = HERE.parents[1] / "examples"


@dataclass
class Program:
    command: str
    changes: dict[str, str]  # the options that make each; affinity makes cores=1
    computes: bool = True


PROGRAMS = {
    "embed": Program(
        f"{EXAMPLES}/embed.py --model-threads 1 --paragraphs 400",
        {"embed.replicas=2": "--replicas embed=2", "tokenize.replicas=2": "--replicas tokenize=2", "cores=1": ""},
    ),
    "embed-far-store": Program(
        f"{EXAMPLES}/embed.py --slow reader --paragraphs 160",
        {
            f"{stage}.replicas={count}": f"--replicas {stage}={count}"
            for stage, count in [("read", 2), ("read", 4), ("write", 2)]
        },
        computes=False,
    ),
    "resnet": Program(
        f"{EXAMPLES}/train_resnet.py --slow storage --batch-size 4 --epochs 1",
        {"loader.replicas=1": "--workers 1", "loader.replicas=2": "--workers 2"},
        computes=False,
    ),
    "ranks": Program(
        f"-m torch.distributed.run --standalone --nproc-per-node 2 {EXAMPLES}/train_resnet.py "
        "--slow one-rank --batch-size 4 --epochs 2",
        {"loader.replicas=2": "--workers 2"},
        computes=False,
    ),
    "trainer": Program(
        f"{EXAMPLES}/finetune_gpt2.py --slow reader --steps 10 --eval-steps 100",
        {"loader.replicas=2": "--workers 2"},
        computes=False,
    ),
    "mlp": Program(
        f"{HERE}/programs/train_mlp.py --workers 1",
        {"loader.replicas=0": "--workers 0", "loader.replicas=2": "--workers 2", "trainer.speed=2": "--passes 1"},
    ),
    "thumbnails": Program(
        f"{HERE}/programs/thumbnails.py", {"shrink.replicas=2": "--processes 2", "shrink.replicas=4": "--processes 4"}
    ),
    "archive": Program(
        f"{HERE}/programs/archive.py",
        {"fetch.replicas=4": "--fetchers 4", "fetch.replicas=16": "--fetchers 16", "pack.replicas=2": "--packers 2"},
        computes=False,
    ),
    "index": Program(
        f"{HERE}/programs/index.py",
        {"overlap=load,count": "--prefetch", "load.speed=2": "--latency 0.005"},
        computes=False,
    ),
    "native": Program(
        str(BUILT / "accuracy_pipeline"),
        {"sort.replicas=2": "sorters=2", "store.replicas=2": "storers=2", "sort.speed=2": "passes=1", "cores=1": ""},
    ),
}


def measure(name: str, repeats: int) -> Measured:
    program = PROGRAMS[name]
    runs: list[str] = []

    def rate_of(change: str) -> float:
        runs.append(f"{name}-again" if runs else name)
        words = f"{program.command} {program.changes.get(change, UNCHANGED)}".split()
        command = words if words[0].startswith(str(BUILT)) else [sys.executable, *words]
        launch(command, cores=1 if change == "cores=1" else 2, name=runs[-1])
        rate = stallwatch("report", runs[-1])["throughput"]["per_s"]
        if len(runs) > 1:
            subprocess.run(["stallwatch", "rm", runs[-1]], check=True, capture_output=True)
        return float(rate)

    return Measured(name, name, *time_pairs(list(program.changes), rate_of, repeats), program.computes)
