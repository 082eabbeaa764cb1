"""A generated job, as job.py and job.cpp run it, and the changes that can really be made to one."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field

# `python` holds the GIL, and `locked` is computed under the job's one lock.
KINDS = ("python", "cpu", "memory", "sleep", "locked")


@dataclass
class Stage:
    name: str
    tasks: int
    work: dict[str, list[float]]  # by kind: the seconds that each task would take alone
    replicas: int = 1
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    takes: int = 1  # from each input, for one task
    emits: list[int] = field(default_factory=list)  # to each output, by task; one if empty
    period: float = 0  # a task starts no sooner than its tick
    drops: bool = False  # what finds no room; it then goes on until the others are done
    polls: bool = False  # it spins until an item is there
    meets: bool = False  # the other such stages, after each task
    pool: int = 0  # threads that share its `cpu` work
    pool_spins: bool = False
    parts: dict[str, str] = field(default_factory=dict)  # the span around each kind of work


@dataclass
class Job:
    family: str
    language: str
    stages: list[Stage]  # the last one's tasks are the throughput
    capacities: dict[str, int] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)  # that a channel starts with
    processes: bool = False
    shares_lock: bool = True
    cores: int = 2
    quota: float = 0
    candidates: list[str] = field(default_factory=list)  # each is one or more changes, with spaces between

    def stage(self, name: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.name == name), None)

    def changed(self, changes: str) -> Job | None:
        """None if there is no way to make them here."""
        job = copy.deepcopy(self)
        return job if all(job._change(*change.split("=")) for change in changes.split()) else None

    def _change(self, key: str, value: str) -> bool:
        name, _, setting = key.rpartition(".")
        stage = self.stage(name)
        kinds_by_part = {part: kind for kind, part in self.stages[0].parts.items()}
        if setting == "speed" and (stage or name in kinds_by_part):
            work = (stage or self.stages[0]).work
            for kind in work if stage else [kinds_by_part[name]]:
                work[kind] = [seconds / float(value) for seconds in work[kind]]
        elif setting == "replicas" and stage and not stage.meets:
            stage.replicas = int(value)
        elif setting == "capacity" and name in self.capacities:
            self.capacities[name] = int(value)
        elif key == "cores" and int(value) <= 2:
            self.cores, self.quota = int(value), 0
        elif (key, value) == ("without", "cpu_quota"):
            self.quota = 0
        elif (key, value) == ("without", "lock"):
            self.shares_lock = False
        elif key == "overlap" and set(value.split(",")) <= set(kinds_by_part):
            self._run_ahead(min((kinds_by_part[part] for part in value.split(",")), key=KINDS.index))
        else:
            return False
        return True

    def _run_ahead(self, kind: str) -> None:
        loop = self.stages[0]
        self.stages.insert(0, Stage("ahead", loop.tasks, {kind: loop.work.pop(kind)}, outputs=["ahead"]))
        loop.inputs, self.capacities["ahead"] = ["ahead"], 2

    @property
    def busiest(self) -> Stage:
        return max(self.stages, key=lambda stage: math.fsum(map(math.fsum, stage.work.values())) / stage.replicas)

    @property
    def computes(self) -> bool:
        return 2 * sum(self.busiest.work.get("sleep", [])) < sum(map(sum, self.busiest.work.values()))
