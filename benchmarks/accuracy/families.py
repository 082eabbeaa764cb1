"""The seeded generator: one function for each family of jobs."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator

from .spec import Job, Stage

NAMES = ("read", "decode", "infer", "write")


class Maker:
    """Loads are in units of the time that an item is meant to take. A job's shape does not depend on its length."""

    def __init__(self, seed: int, family: str, language: str, seconds: float) -> None:
        self.chance = random.Random(f"{seed} {family} {language}")
        self._noise = random.Random(self.chance.random())
        self.unit = self.chance.uniform(0.003, 0.006) if language == "python" else self.chance.uniform(0.002, 0.005)
        self.items = int(seconds / self.unit) // 8 * 8
        self.job = Job(family, language, [])

    def between(self, low: float, high: float) -> float:
        return self.chance.uniform(low, high)

    def any_kind(self) -> str:
        return self.chance.choice(["cpu", "sleep"])

    def mostly_cpu(self) -> str:
        return self.chance.choice(["cpu", "cpu", "cpu", "sleep"])

    def add(self, name: str, tasks: int | None = None, **loads: float) -> Stage:
        tasks = tasks or self.items
        spread = self.chance.choice([0.02, 0.15, 0.4])
        work = {
            kind: [load * self.unit * self._noise.gammavariate(spread**-2, spread**2) for _ in range(tasks)]
            for kind, load in loads.items()
        }
        self.job.stages.append(Stage(name, tasks, work))
        return self.job.stages[-1]

    def add_of(self, name: str, kind: str, load: float, tasks: int | None = None) -> Stage:
        return self.add(name, tasks, **{kind: load})

    def add_light(self, name: str, tasks: int | None = None) -> Stage:
        kind = self.any_kind()
        return self.add_of(name, kind, self.between(0.1, 0.4) if kind == "cpu" else self.between(0.2, 0.75), tasks)

    def link(self, *stages: Stage, capacity: int | None = None) -> str:
        name = ""
        for producer, consumer in itertools.pairwise(stages):
            name = f"{producer.name}->{consumer.name}"
            producer.outputs.append(name)
            consumer.inputs.append(name)
            self.job.capacities[name] = capacity or self.chance.choice([2, 4, 8, 16])
        return name

    def chain(self, slow: int, kind: str, length: int = 3) -> Stage:
        names = NAMES if length == 4 else (*NAMES[:2], NAMES[3])
        self.link(
            *(self.add_of(name, kind, 1) if at == slow else self.add_light(name) for at, name in enumerate(names))
        )
        return self.job.stages[slow]

    def offer(self, *changes: str) -> None:
        self.job.candidates += changes

    def keep_some(self, stage: Stage, share: float) -> int:
        stage.emits = [int(self._noise.random() < share) for _ in range(stage.tasks)]
        return sum(stage.emits)


def one_slow_stage(make: Maker) -> None:
    make.job.processes = make.job.language == "python" and make.chance.random() < 0.5
    slow = make.chain(make.chance.choice([1, 2]), "python" if make.job.processes else "cpu", length=4)
    make.offer(f"{slow.name}.replicas=2", "cores=1")


def starved_source(make: Maker) -> None:
    make.chain(0, "sleep")
    make.offer("read.replicas=2", "read.replicas=4")


def slow_sink(make: Maker) -> None:
    make.chain(2, make.mostly_cpu())
    make.offer("write.replicas=2", "write.speed=4")


def few_cores(make: Maker) -> None:
    cores = make.job.cores = make.chance.choice([1, 2])
    weights = [make.between(0.3, 1) ** 2 for _ in NAMES]
    make.link(*(make.add(name, cpu=cores * weight / sum(weights)) for name, weight in zip(NAMES, weights, strict=True)))
    make.offer(f"cores={3 - cores}", "read.speed=2 decode.speed=2 infer.speed=2")


def cpu_quota(make: Maker) -> None:
    quota = make.job.quota = round(make.between(0.4, 0.9), 2)
    share = make.between(0.55, 0.8)
    make.link(
        make.add("read", cpu=quota * (1 - share)),
        make.add("decode", cpu=quota * share),
        make.add("write", sleep=make.between(0.1, 0.3)),
    )
    make.offer("without=cpu_quota", "decode.replicas=2")


def paced_source(make: Maker) -> None:
    source = make.add("read", cpu=make.between(0.05, 0.2))
    source.period = make.unit
    make.link(source, make.add("decode", cpu=make.between(0.3, 0.6)), make.add_light("write"), capacity=16)
    make.offer("decode.replicas=2", "decode.speed=0.4")


def filter_(make: Maker) -> None:
    share, slow_end = make.between(0.2, 0.6), make.chance.random() < 0.5
    source, sieve = make.add_light("read"), make.add("sift", cpu=make.between(0.3, 0.6) if slow_end else 1)
    load = (1 if slow_end else make.between(0.3, 0.7)) / share
    make.link(source, sieve, make.add_of("write", make.mostly_cpu(), load, make.keep_some(sieve, share)))
    make.offer("sift.replicas=2", "write.replicas=2")


def fan_out(make: Maker) -> None:
    source = make.add_light("read")
    make.link(source, make.add_of("index", make.mostly_cpu(), 1))
    make.link(source, make.add_light("write"))
    make.offer("index.replicas=2", "index.speed=4 write.speed=2")


def batching(make: Maker) -> None:
    size = make.chance.choice([2, 4, 8])
    source = make.add_light("read")
    batcher = make.add("infer", make.items // size, cpu=size)
    batcher.takes = size
    channel = make.link(source, batcher)
    make.link(batcher, make.add("write", batcher.tasks, sleep=size * make.between(0.2, 0.6)))
    make.offer(f"{channel}.capacity=64", "infer.replicas=2")


def replicas(make: Maker) -> None:
    kind = make.any_kind()
    count = 2 if kind == "cpu" else make.chance.choice([2, 3, 4])
    source, wide = make.add("read", sleep=make.between(0.2, 0.5)), make.add_of("decode", kind, count)
    wide.replicas = count
    make.link(source, wide, make.add("write", sleep=make.between(0.2, 0.6)))
    make.offer(f"decode.replicas={2 * count}", "decode.replicas=1")


def diamond(make: Maker) -> None:
    source = make.add("read", cpu=make.between(0.05, 0.15))
    first, second = make.add("decode", cpu=make.between(0.7, 1)), make.add("infer", sleep=make.between(0.7, 1))
    join = make.add("write", cpu=make.between(0.05, 0.2))
    make.link(source, first, second, join, capacity=8)
    bypass = make.link(source, join, capacity=1)
    join.inputs.reverse()
    source.outputs.reverse()
    make.offer(f"{bypass}.capacity=32")


def tokens(make: Maker) -> None:
    count = make.chance.choice([1, 2])
    weights = [make.between(0.3, 1) ** 2 for _ in range(3)]
    stages = [
        make.add_of(name, make.mostly_cpu(), 0.9 * count * weight / sum(weights))
        for name, weight in zip(NAMES, weights, strict=False)
    ]
    make.job.tokens[make.link(*stages, stages[0], capacity=8)] = count
    make.offer("decode.replicas=2", "read.speed=2 decode.speed=2")


def equal_stages(make: Maker) -> None:
    make.link(
        make.add("read", sleep=make.between(0.1, 0.4)),
        make.add("decode", cpu=1),
        make.add_of("write", make.any_kind(), 1),
        capacity=16,
    )
    make.offer("decode.speed=2 write.speed=2", "decode.replicas=2 write.replicas=2")


def moving_bottleneck(make: Maker) -> None:
    turn, light = int(make.items * make.between(0.3, 0.7)), make.between(0.2, 0.5)
    source, early, late = (
        make.add("read", sleep=0.15),
        make.add("decode", cpu=1),
        make.add_of("write", make.any_kind(), 1),
    )
    for stage in (early, late):
        for costs in stage.work.values():
            costs[:] = [cost * light if (at < turn) == (stage is late) else cost for at, cost in enumerate(costs)]
    make.link(source, early, late, capacity=4)
    make.offer("decode.speed=2 write.speed=2", "decode.replicas=2")


def bursts(make: Maker) -> None:
    every = make.chance.choice([8, 12, 16])
    source, sink = make.add_of("read", make.mostly_cpu(), 0.05), make.add("write", cpu=make.between(0.45, 0.6))
    for costs in source.work.values():
        costs[::every] = [cost * every * 10 for cost in costs[::every]]
    channel = make.link(source, sink, capacity=make.chance.choice([1, 2]))
    make.offer(f"{channel}.capacity=4", f"{channel}.capacity=64", "write.replicas=2")


def shared_lock(make: Maker) -> None:
    share = make.between(0.55, 0.8)
    make.link(
        make.add("read", sleep=make.between(0.1, 0.3)),
        make.add("decode", locked=1 - share, sleep=make.between(0.2, 0.5)),
        make.add("write", locked=share, sleep=make.between(0.05, 0.15)),
    )
    make.offer("without=lock", "write.replicas=2")


def gil(make: Maker) -> None:
    make.unit *= 2
    make.items //= 2
    weights = [make.between(0.3, 1) ** 2 for _ in range(3)]
    make.link(*(make.add(name, python=weight / sum(weights)) for name, weight in zip(NAMES, weights, strict=False)))
    make.offer("decode.replicas=2", "read.speed=2 decode.speed=2")


def own_pool(make: Maker) -> None:
    source, wide = make.add("read", sleep=make.between(0.2, 0.6)), make.add("infer", cpu=make.between(1.5, 1.8))
    wide.pool = 2
    make.link(source, wide, make.add("write", cpu=make.between(0.1, 0.3)))
    make.offer("infer.replicas=2", "cores=1")


def spinning_pool(make: Maker) -> None:
    source, wide = make.add("read", sleep=1), make.add("infer", cpu=make.between(0.3, 0.6))
    wide.pool, wide.pool_spins = 1, True
    make.link(source, wide, make.add("write", cpu=make.between(0.1, 0.25)))
    make.offer("read.replicas=2", "infer.replicas=2")


def deep_queue(make: Maker) -> None:
    source, slow = make.add_of("read", make.any_kind(), make.between(0.3, 0.7)), make.add("decode", cpu=1)
    make.link(source, slow, capacity=30_000)
    make.link(slow, make.add("write", sleep=make.between(0.1, 0.3)))
    make.offer("decode.speed=4", "decode.replicas=2")


def dropping_channel(make: Maker) -> None:
    source = make.add("read", sleep=make.between(0.3, 0.7))
    source.drops = True
    make.link(source, make.add("decode", cpu=1), make.add("write", sleep=make.between(0.1, 0.25)), capacity=4)
    make.offer("decode.speed=4", "decode.replicas=2")


def device(make: Maker) -> None:
    """The host prepares an item while the device, a stage that sleeps, has the one before."""
    share = make.between(0.25, 0.75)
    host, worker = make.add("host", cpu=min(1.6 * share, 1)), make.add("device", sleep=min(1.6 * (1 - share), 1))
    host.polls = make.job.family == "device_spinning_host"
    make.job.tokens[make.link(host, worker, host, capacity=4)] = 2
    make.offer("device.speed=4", "host.speed=2 device.speed=2", "device.speed=0.5")


def slow_rank(make: Maker) -> None:
    make.job.processes = make.job.language == "python"
    slow, count = make.chance.randrange(2), make.chance.choice([2, 3])
    for rank in range(count):
        kind = "cpu" if rank < 2 else "sleep"
        make.add_of(f"rank{rank}", kind, 0.9 if rank == slow else make.between(0.3, 0.65)).meets = True
    make.offer(f"rank{slow}.speed=1.3", " ".join(f"rank{rank}.speed=2" for rank in range(count)))


def memory_bandwidth(make: Maker) -> None:
    make.link(make.add("read", memory=make.between(0.3, 0.6)), make.add("write", memory=1))
    make.offer("write.replicas=2", "cores=1")


def serial_parts(make: Maker) -> None:
    share = make.between(0.3, 0.6)
    loop = make.add("loop", python=make.between(0.05, 0.15), cpu=share, sleep=0.9 - share)
    loop.parts = {"python": "parse", "cpu": "infer", "sleep": "upload"}
    make.offer("parse.speed=2", "infer.speed=2", "upload.speed=4", "overlap=infer,upload")


BOTH = ("python", "c++")
FAMILIES: dict[str, tuple[Callable[[Maker], None], tuple[str, ...]]] = {
    **{
        shape.__name__.rstrip("_"): (shape, BOTH)
        for shape in (
            *(one_slow_stage, starved_source, slow_sink, few_cores, cpu_quota, paced_source, filter_, fan_out),
            *(batching, replicas, diamond, tokens, equal_stages, moving_bottleneck, bursts, shared_lock),
            *(deep_queue, dropping_channel, slow_rank),
        )
    },
    "device_sleeping_host": (device, BOTH),
    "device_spinning_host": (device, BOTH),
    "gil": (gil, ("python",)),
    "serial_parts": (serial_parts, ("python",)),
    "own_pool": (own_pool, ("c++",)),
    "spinning_pool": (spinning_pool, ("c++",)),
    "memory_bandwidth": (memory_bandwidth, ("c++",)),
}


def generate(seed: int, family: str, language: str, seconds: float) -> Job:
    make = Maker(seed, family, language, seconds)
    FAMILIES[family][0](make)
    make.job.candidates[:0] = [f"{stage.name}.speed=2" for stage in make.job.stages]
    make.offer(f"{make.job.busiest.name}.speed=1.5")
    return make.job


def kinds_of_job() -> Iterator[tuple[str, str]]:
    return ((family, language) for family, (_, languages) in FAMILIES.items() for language in languages)
