"""Seeded trials of a pod's life, with a client that is killed and a provider that misbehaves."""

import collections
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pod import Host, needs_containers
from project import Project
from runpod_stand_in import RunPod
from support import eventually

pytestmark = needs_containers

CREATE = ("POST", "/v2/pods")
LATENESS = 5  # These seconds allow for the watchdog's poll, its file listing and its API calls.
KEYS = {
    "any": lambda interface, action: True,
    "GraphQL only": lambda interface, action: interface == "graphql",
    "stop by GraphQL only": lambda interface, action: (interface, action) == ("graphql", "stop"),
    "runpodctl only": lambda interface, action: interface == "runpodctl",
}
JOB = "sleep 1; mkdir checkpoints /out; echo 42 >answer; echo 7 >/out/model; touch /run/shared/wrote"
MOMENTS = {
    "planned": lambda machine: True,
    "creating": lambda machine: False,  # The provider triggers these two while it handles the call.
    "deleting": lambda machine: False,
    "created": lambda machine: machine["state"] == "created",
    "ready": lambda machine: machine["state"] == "ready",
    "started": lambda machine: machine["has_job_started"],
    "running": lambda machine: machine["has_job_started"],
    "fetched": lambda machine: machine["has_results"],
}


class Trial:
    """Every image has an entrypoint, and the first host on offer has too old a driver. An untimed trial waits for no
    deadline."""

    def __init__(self, seed, folder, is_timed):
        folder.mkdir()
        self.chance = random.Random(seed)
        self.moment = list(MOMENTS)[seed % len(MOMENTS)]
        self.create_fault = self.chance.choice([None, None, "hang", "break", 429, 503, "sold out"])
        self.fault_rate = self.chance.choice([0, 0.3])
        self.has_volume = self.chance.random() < 0.5
        self.comes_back = self.chance.random() < 0.6 or not is_timed
        self.is_endless = self.chance.random() < 0.2 and is_timed
        self.drops_link = self.chance.random() < 0.5
        self.wait = self.chance.uniform(0, 1.5)
        self.was_killed = False
        # A container that has failed runs no watchdog, so only a client that comes back can end its billing.
        self.fails = self.comes_back and self.chance.random() < 0.2
        self.project, self.cloud = Project(folder), RunPod(folder / "cloud")
        self.project.aim_at_pods(self.cloud)
        self.project.aim(gpu=["A40", "L4"], results="checkpoints", timeout="3s", volume_gb=10 * self.has_volume)
        if is_timed:
            self.project.aim(lifetime="40s", start_within="20s", grace="8s")
        self.faults = {"key: " + (key := self.chance.choice(list(KEYS)))}
        self.cloud.lets_pod = KEYS[key]
        place = self.chance.choice(["secure", "secure", "network volume", "no public address", "broken host"])
        self.faults.add(place)
        if place == "network volume":
            self.has_volume = True
            self.project.aim(network_volume="vol1")
        elif place == "no public address":
            self.project.aim(cloud="community")
            self.cloud.hosts.append(Host(has_public_address=False))
        elif place == "broken host" and self.comes_back:
            self.cloud.hosts.append(Host(is_broken=True))
        else:
            self.faults.remove(place)

    def kill(self):
        self.project.kill_supervisors()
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
        project.detach("--", "sh", "-c", f"{JOB}; sleep {99 * self.is_endless}")
        eventually(self.is_time_to_kill)
        time.sleep(self.wait * (self.moment == "running"))
        self.kill()
        if self.fails and cloud.pods:
            cloud.fail(cloud.pods[-1])
            self.faults |= {"state ERROR"} if cloud.pods[-1].status == "ERROR" else set()
        if not self.comes_back:
            time.sleep(1)
            eventually(lambda: all(pod.halted_at for pod in cloud.pods))
        project("ls")
        project.wait_for(is_settled=True)

        assert cloud.most_at_once <= 1, "a pod was doubled"
        assert all(pod.halted_at for pod in cloud.pods), "it was called ended while it ran"
        lateness = max((pod.halted_at - pod.deadline for pod in cloud.pods), default=-99)
        assert lateness < LATENESS, "a pod outlived its deadline"
        outcome = project.machine()["state"]
        if outcome == "stopped":
            cloud.meddle = lambda *_: None
            if self.chance.random() < 0.5:
                cloud.pods[-1].host.has_free_gpus = False
                self.faults.add("no free GPU")
            status = project("fetch", "job").returncode
            assert status == (0 if project.machine()["has_job_started"] else 1), "a stopped pod gave no results"
        has_failed = "state ERROR" in self.faults
        if (cloud.shared / "wrote").exists() and (self.has_volume or (self.comes_back and not has_failed)):
            results = project.results()
            assert results.pop("answer", None) == b"42\n", "a result on the volume was lost"
            if results != {"_disk/out/model": b"7\n"}:
                assert has_failed, "a result off the volume was lost"
                assert "lost with its container" in project.machine()["detail"], "a loss was not told"
            outcome += ", with results"
        assert (cloud.living(), cloud.breaches) == ([], [])
        return outcome, lateness, self.faults


def play(seed, folder, is_timed):
    trial = Trial(seed, folder / str(seed), is_timed)
    try:
        return trial.play()
    except AssertionError as error:
        return f"FAILED seed {seed}: {error} {trial.project.machine()}", 0, trial.faults
    finally:
        trial.project.clean_up()
        trial.cloud.close()


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("seeds", "is_timed"),
    [(range(3, 8), False), pytest.param(range(8 * len(MOMENTS)), True, marks=pytest.mark.soak)],
    ids=["few", "all"],
)
def test_no_pod_outlives_its_deadline_or_is_doubled_and_no_result_is_lost(tmp_path, seeds, is_timed):
    with ThreadPoolExecutor(8) as pool:
        outcomes, lateness, faults = zip(*pool.map(lambda seed: play(seed, tmp_path, is_timed), seeds), strict=True)
    print(collections.Counter(outcomes), f"the latest end was {max(lateness):.1f} s after its deadline")
    print(collections.Counter(fault for each in faults for fault in each))
    assert [outcome for outcome in outcomes if outcome.startswith("FAILED")] == []
    assert sum(outcome.endswith("with results") for outcome in outcomes) >= len(seeds) / 4, (
        "too few got as far as a job"
    )
