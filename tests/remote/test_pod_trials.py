"""Seeded trials of a pod's life, with a client that is killed and a provider that misbehaves."""

import collections
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemons import needs_sshd
from project import Project
from runpod_stand_in import RunPod
from support import eventually

pytestmark = needs_sshd

CREATE = ("POST", "/v2/pods")
LATENESS = 5  # seconds, for the watchdog's look and its call
MOMENTS = {
    "planned": lambda machine: True,
    "creating": lambda machine: False,  # these two come from the provider, while it holds the call
    "deleting": lambda machine: False,
    "created": lambda machine: machine["state"] == "created",
    "ready": lambda machine: machine["state"] == "ready",
    "started": lambda machine: machine["has_job_started"],
    "running": lambda machine: machine["has_job_started"],
    "fetched": lambda machine: machine["has_results"],
}


class Trial:
    def __init__(self, seed, folder):
        folder.mkdir()
        self.chance = random.Random(seed)
        self.moment = list(MOMENTS)[seed % len(MOMENTS)]
        self.create_fault = self.chance.choice([None, None, "hang", "break", 429, 503, "sold out"])
        self.fault_rate = self.chance.choice([0, 0.3])
        self.has_volume = self.chance.random() < 0.5
        self.comes_back = self.chance.random() < 0.6
        self.is_endless = self.chance.random() < 0.2
        self.drops_link = self.chance.random() < 0.5
        self.wait = self.chance.uniform(0, 1.5)
        self.was_killed = False
        self.witness = folder / "wrote"
        self.project, self.cloud = Project(folder), RunPod(folder / "cloud")
        self.project.aim_at_pods(self.cloud)
        volume_gb = 10 * self.has_volume
        self.project.aim(gpu=["A40", "L4"], lifetime="40s", start_within="20s", grace="8s", volume_gb=volume_gb)

    def kill(self):
        self.project.kill_stewards()
        self.was_killed = True

    def meddle(self, *call):
        if not self.was_killed and self.moment == {CREATE[0]: "creating", "DELETE": "deleting"}.get(call[0]):
            self.kill()
        if call == CREATE:
            fault, self.create_fault = self.create_fault, None
            return 400 if fault == "sold out" else fault
        is_unlucky = "catalog" not in call[1] and self.chance.random() < self.fault_rate
        return self.chance.choice([429, 500, 503]) if is_unlucky else None

    def is_time_to_kill(self):
        machine = self.project.machine()
        if self.drops_link and machine["state"] == "ready":
            self.drops_link = False
            self.cloud.pods[-1].drop_link()
        return self.was_killed or machine["is_settled"] or MOMENTS[self.moment](machine)

    def play(self):
        project, cloud = self.project, self.cloud
        cloud.meddle = self.meddle
        project.detach(
            "--", "sh", "-c", f"sleep 1; echo 42 >answer; touch {self.witness}; sleep {99 * self.is_endless}"
        )
        eventually(self.is_time_to_kill, 70)
        time.sleep(self.wait * (self.moment == "running"))
        self.kill()
        if not self.comes_back:
            time.sleep(1)
            eventually(lambda: all(pod.halted_at for pod in cloud.pods), 70)
        project("ls")
        project.wait_for(70, is_settled=True)

        assert cloud.most_at_once <= 1, "a pod was doubled"
        assert all(pod.halted_at for pod in cloud.pods), "it was called ended while it ran"
        lateness = max((pod.halted_at - pod.deadline for pod in cloud.pods), default=-99)
        assert lateness < LATENESS, "a pod outlived its deadline"
        outcome = project.machine()["state"]
        if outcome == "stopped":
            cloud.meddle = lambda *_: None
            assert project("fetch", "job").returncode == 0
        if self.witness.exists() and (self.comes_back or self.has_volume):
            assert project.results() == {"answer": b"42\n"}, "a result was lost"
            outcome += ", with results"
        assert (cloud.living(), cloud.breaches) == ([], [])
        return outcome, lateness


def play(seed, folder):
    trial = Trial(seed, folder / str(seed))
    try:
        return trial.play()
    except AssertionError as error:
        return f"FAILED seed {seed}: {error} {trial.project.machine()}", 0
    finally:
        trial.project.clean_up()
        trial.cloud.close()


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(200), marks=pytest.mark.soak)], ids=["few", "all"])
def test_no_pod_outlives_its_deadline_or_is_doubled_and_no_result_is_lost(tmp_path, seeds):
    with ThreadPoolExecutor(8) as pool:
        outcomes, lateness = zip(*pool.map(lambda seed: play(seed, tmp_path), seeds), strict=True)
    print(collections.Counter(outcomes), f"the latest end was {max(lateness):.1f} s after its deadline")
    assert [outcome for outcome in outcomes if outcome.startswith("FAILED")] == []
    assert sum(outcome.endswith("with results") for outcome in outcomes) >= len(seeds) / 4, (
        "too few got as far as a job"
    )
