import json
import time

import pytest
from daemons import needs_sshd
from runpod_stand_in import KEY, STRANGERS_KEY, Pod
from support import PYTHON, eventually

pytestmark = needs_sshd

WRITES = ["--", "sh", "-c", "sleep 1; echo 42 >answer"]
CREATE = ("POST", "/v2/pods")


def on_create(cloud, *faults):
    faults = list(faults)
    cloud.meddle = lambda *call: faults.pop(0) if call == CREATE and faults else None


def test_types_are_tried_in_order_and_the_pod_is_deleted_once_the_results_are_home(project, cloud):
    project.aim(gpu=["h100 pcie", "A40", "No such", "L4"], max_price=1.5)
    cloud.sold_out = {"NVIDIA A40"}
    job = 'echo "$OF_THE_IMAGE ${RUNPOD_API_KEY-none}" >seen'
    result = project.run_there("--gpus", "2", "--max-cost", "20", "--", "sh", "-c", job)

    assert result.returncode == 0, result.stderr
    assert project.results() == {"seen": b"yes none\n"}
    (pod,) = cloud.pods
    assert (pod.status, pod.request["gpu"]) == ("TERMINATED", {"id": "NVIDIA L4", "count": 2})
    assert cloud.calls.count(CREATE) == 2
    machine = project.report()["run"]["machine"]
    assert (machine["state"], machine["deadline"]) == ("deleted", None)
    assert machine["usd_per_hour"] == pytest.approx(1 + 100 * 0.1 / 730)
    assert (pod.deadline - pod.made_at) * machine["usd_per_hour"] / 3600 == pytest.approx(20, abs=0.002)
    assert machine["uptime_s"] == pytest.approx(pod.halted_at - pod.made_at, abs=3)
    assert "deleted at" in project("top", "--once", "--size", "120x30").stdout
    assert KEY not in result.stderr + json.dumps(pod.request)
    assert not (project.home / "job/remote.login").exists()
    assert not [path for path in project.home.parent.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_dry_run_gives_the_price_and_warns_of_loss_and_rents_nothing(project, cloud):
    project.aim(volume_gb=0)
    result = project.run_there("--dry-run", "--max-cost", "$4", "--", "true")
    assert "1 × NVIDIA A40 at $0.41 an hour" in result.stdout
    assert "warning: results that are not fetched within 15" in result.stdout
    assert (cloud.calls, project.home.exists()) == ([("GET", "/v2/catalog/gpus")], False)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_key_goes_to_no_server_that_is_not_trusted(project, cloud, host):
    project.env["STALLWATCH_RUNPOD_URL"] = project.env["STALLWATCH_RUNPOD_URL"].replace("127.0.0.1", host)
    assert project.run_there("--dry-run", "--", "true").returncode == 0
    cloud.calls.clear()
    del project.env["SSL_CERT_FILE"]
    result = project.run_there("--dry-run", "--", "true")
    assert (result.returncode, cloud.calls) == (1, [])
    assert "SSL" in result.stderr


@pytest.mark.parametrize(("fault", "requests"), [("hang", 1), ("break", 1), (429, 2), (500, 2)])
def test_an_unclear_answer_makes_one_pod(project, cloud, fault, requests):
    project.aim(timeout="2s")
    on_create(cloud, fault)
    assert project.run_there(*WRITES).returncode == 0
    assert ([pod.status for pod in cloud.pods], cloud.calls.count(CREATE)) == (["TERMINATED"], requests)


@pytest.mark.parametrize("results", [[], ["chekpoints"]], ids=["default", "misspelt"])
def test_what_the_job_wrote_comes_home_before_the_pod_is_deleted(project, cloud, results):
    project.aim(results=results)
    job = "mkdir ../big ../../out ../../.cache; ln -s ../big link; echo 1 | tee link/a ../../out/b ../../.cache/c >d"
    assert project.run_there("--", "sh", "-c", job).returncode == 0
    assert (sorted(project.results()), cloud.living()) == (["_volume/out/b", "d", "link/a"], [])


def test_the_grace_does_not_run_out_under_a_fetch(project, cloud, tmp_path):
    slow = tmp_path / "slow_ssh.py"
    slow.write_text(
        "import os, subprocess, sys, time\n"
        "ssh = subprocess.Popen(['ssh', '-F', '/dev/null', *sys.argv[1:]], stdout=subprocess.PIPE)\n"
        "while piece := ssh.stdout.read1(1 << 16):\n"
        "    time.sleep(len(piece) / 6e6), sys.stdout.buffer.write(piece), sys.stdout.flush()\n"
        "sys.exit(ssh.wait())\n"
    )
    project.aim(volume_gb=0, grace="3s", ssh=[PYTHON, str(slow)])
    assert project.run_there("--", "truncate", "--size=40000000", "big").returncode == 0
    assert len(project.results()["big"]) == 40_000_000


def test_another_accounts_key_does_not_write_a_pod_off(project, cloud):
    project.detach(*WRITES)
    project.wait_for(has_job_started=True)
    project.kill_stewards()
    eventually(lambda: "not the key" in project("ls", env=project.env | {"RUNPOD_API_KEY": STRANGERS_KEY}).stderr)
    assert project.machine()["state"] == "ready"
    project("ls")
    project.wait_for(is_settled=True)
    assert project.results() == {"answer": b"42\n"}


def test_a_lifetime_holds_beside_a_cap_and_the_brief_plan_warns(project, cloud):
    project.aim(lifetime="2h", max_cost=20, volume_gb=0)
    brief = project.run_there("--dry-run", "--quiet", "--", "true").stdout
    assert brief.startswith("On there: 1 × NVIDIA A40 at $0.41 an hour, $0.81 at most. warning: ")


def test_an_empty_account_is_final(project, cloud):
    project.aim(gpu=["A40", "L4"])
    on_create(cloud, 402)
    result = project.run_there("--", "true")
    assert (result.returncode, cloud.calls.count(CREATE), project.machine()["state"]) == (1, 1, "not created")
    assert "HTTP 402" in result.stderr


def test_a_pod_dearer_than_the_ceiling_is_given_back(project, cloud):
    project.aim(max_price=0.5)
    cloud.surcharge = 2
    result = project.run_there("--", "true")
    assert (result.returncode, cloud.living()) == (1, [])
    assert "over max_price" in result.stderr


@pytest.mark.parametrize(("may_delete", "status"), [(True, "TERMINATED"), (False, "EXITED")])
def test_the_watchdog_ends_a_pod_whose_client_died_at_once(project, cloud, may_delete, status):
    project.aim(start_within="2s")
    cloud.pods_may_delete = may_delete
    cloud.meddle = lambda *call: project.kill_stewards() if call == CREATE else None
    project.detach("--", "true")
    eventually(lambda: [pod.status for pod in cloud.pods] == [status])
    cloud.meddle = lambda *_: None
    assert "no run here" not in project("ls").stdout
    project.wait_for(is_settled=True)
    assert cloud.living() == []


def test_unfetched_results_stop_the_pod_and_can_still_be_had(project, cloud):
    project.aim(grace="1s")
    project.detach("--", "sh", "-c", "sleep 2; echo 42 >answer")
    project.wait_for(has_job_started=True)
    project.kill_stewards()
    eventually(lambda: cloud.pods[0].status == "EXITED")
    project("ls")
    project.wait_for(state="stopped")
    assert "still $10.00 a month" in " ".join(project("ls").stdout.split())
    assert (project("stop", "job").returncode, project("rm", "job").returncode, project.results()) == (1, 1, {})
    assert project("fetch", "job").returncode == 0
    assert (project.results(), cloud.living()) == ({"answer": b"42\n"}, [])
    assert project.report()["run"]["state"] == "finished"


def test_the_cost_cap_ends_the_job_in_time_to_fetch_its_last_checkpoint(project, cloud):
    project.aim(gpu="Dear", volume_gb=0)
    job = "trap 'echo saved >last' USR1; while :; do sleep 0.1; done"
    result = project.run_there("--max-cost", "14", "--checkpoint-signal", "usr1", "--", "sh", "-c", job)
    assert (result.returncode, project.results()) == (124, {"last": b"saved\n"}), result.stderr
    assert project.report()["run"]["outcome"] == "stopped: it reached --max-cost $14.00"
    assert cloud.pods[0].halted_at - cloud.pods[0].made_at < 14 + 3, "at a dollar a second"


def test_a_kept_pod_outlives_its_job_and_its_deadline_until_it_is_stopped(project, cloud):
    project.aim(lifetime="8s")
    result = project.run_there("--keep", *WRITES)
    assert (result.returncode, project.results()) == (0, {"answer": b"42\n"}), result.stderr
    assert "kept (no time limit)" in result.stderr
    project.kill_stewards()
    time.sleep(max(cloud.pods[0].deadline + 2.5 - time.time(), 0))
    assert project("ssh", "job", "--", "sh", "-c", "echo 1 >later").returncode == 0
    assert project("stop", "job").returncode == 0
    assert (sorted(project.results()), cloud.living()) == (["answer", "later"], [])


def test_keep_does_not_hold_before_the_job_has_started(project, cloud):
    project.aim(start_within="5s", setup="sleep 60")
    project.detach("--keep", "--", "true")
    project.wait_for(detail="setting up")
    eventually(lambda: list(cloud.folder.glob("workspace/*/kept")))
    project.kill_stewards()
    eventually(lambda: cloud.living() == [])


def test_stop_while_it_is_being_made_ends_only_when_the_provider_confirms(project, cloud):
    cloud.boots = False
    agreements = ["ignore", "ignore"]
    cloud.meddle = lambda method, _: agreements.pop() if method == "DELETE" and agreements else None
    project.detach("--", "true")
    project.wait_for(state="created")
    assert "created" in project("top", "--once").stdout
    assert "deleted at" in project("stop", "job").stderr
    assert (cloud.living(), agreements, project.report()["run"]["state"]) == ([], [], "stopped")


def test_a_set_up_that_fails_deletes_the_pod(project, cloud):
    project.aim(setup="echo broken; false")
    result = project.run_there("--", "true")
    assert (result.returncode, result.stdout, cloud.living()) == (1, "broken\n", [])


def test_ls_finds_our_strays_and_no_other_pod_is_touched(project, cloud):
    for name, env in [("stallwatch-lost-1", {"STALLWATCH_DEADLINE": "9"}), ("stallwatch-notes", {}), ("other", {})]:
        request = {"name": name, "env": env, "gpu": {"id": "NVIDIA L4"}, "image": "any", "args": "", "disk": 5}
        cloud.pods.append(Pod(cloud, {**request, "ports": [], "cloud": "SECURE"}))
    assert [run["name"] for run in json.loads(project("ls", "--json").stdout)] == ["stallwatch-lost-1"]
    assert project("stop", "stallwatch-lost-1").returncode == 1
    assert project("stop", "--discard", "stallwatch-notes").returncode == 2
    assert project("stop", "--discard", "stallwatch-lost-1").returncode == 0
    assert [pod.request["name"] for pod in cloud.living()] == ["stallwatch-notes", "other"]
