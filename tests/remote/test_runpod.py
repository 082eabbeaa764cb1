import json
import time
from pathlib import Path

import pytest
from pod import Host, Pod, needs_containers
from runpod_stand_in import KEY, STRANGERS_KEY
from small_disk import needs_small_disk, small_disk
from support import eventually

pytestmark = needs_containers

WRITES = ["--", "sh", "-c", "echo 42 >answer"]
WRITES_BOTH = "echo 42 >answer; mkdir /out; echo 7 >/out/model"
BOTH = {"answer": b"42\n", "_disk/out/model": b"7\n"}
TWO_LOOKS = 2.5  # These seconds cover two polls of a watchdog that is expected to do nothing.
CREATE = ("POST", "/v2/pods")


def on_create(cloud, *faults):
    faults = list(faults)
    cloud.meddle = lambda *call: faults.pop(0) if call == CREATE and faults else None


def close_laptop(project, cloud, job, goes_on=False):
    """Runs the job with no client attached, and returns its pod once the job has written its output."""
    script = f"until [ -e /run/shared/go ]; do sleep 0.1; done; {job}; touch /run/shared/wrote; sleep {999 * goes_on}"
    project.detach("--", "sh", "-c", script)
    project.wait_for(has_job_started=True)
    project.kill_supervisors()
    (cloud.shared / "go").touch()
    eventually((cloud.shared / "wrote").exists)
    return cloud.pods[-1]


def let_grace_pass(pod, status="EXITED"):
    pod.backdate("ended", "fetching", "stop")
    eventually(lambda: pod.status == status)


def test_types_are_tried_in_order_and_the_pod_is_deleted_once_the_results_are_home(project, cloud):
    project.aim(gpu=["h100 pcie", "A40", "No such", "L4"], max_price=1.5)
    cloud.sold_out = {"NVIDIA A40"}
    job = 'echo "$OF_THE_IMAGE ${RUNPOD_API_KEY-none}" >seen'
    began = time.time()
    result = project.run_there("--gpus", "2", "--max-cost", "20", "--", "sh", "-c", job)

    assert result.returncode == 0, result.stderr
    assert project.results() == {"seen": b"yes none\n"}
    (pod,) = cloud.pods
    assert (pod.status, pod.request["gpu"]) == ("TERMINATED", {"id": "NVIDIA L4", "count": 2, "minCudaVersion": "12.8"})
    assert cloud.calls.count(CREATE) == 2
    machine = project.report()["run"]["machine"]
    assert (machine["state"], machine["deadline"]) == ("deleted", None)
    assert machine["usd_per_hour"] == pytest.approx(1 + 100 * 0.1 / 730)
    stored = project.machine()
    assert (pod.deadline - stored["began_at"]) * machine["usd_per_hour"] / 3600 == pytest.approx(20, abs=0.002)
    assert began - 1 <= stored["began_at"] <= pod.made_at <= pod.halted_at <= stored["ended_at"] + 1 <= time.time() + 1
    assert machine["uptime_s"] == stored["ended_at"] - stored["began_at"]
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


@pytest.mark.parametrize("results", [[], ["checkpoints", "d"]], ids=["default", "one empty"])
def test_all_that_the_job_wrote_but_its_caches_comes_home_before_the_pod_is_deleted(project, cloud, results):
    project.aim(results=results, setup="echo 1 | tee /tmp/data.bin >/workspace/data.bin; sleep 0.05")
    kept = {
        "d": "d",
        "link/a": "link/a",
        "../runs/events": "_parent/runs/events",
        "/workspace/out/b": "_volume/out/b",
        "/workspace/.weights/c": "_volume/.weights/c",
        "/root/model.pt": "_disk/root/model.pt",
        "/tmp/out/e": "_disk/tmp/out/e",
    }
    caches = [".cache/a", "/workspace/.cache/b", "/root/.triton/c", "/tmp/torchinductor_root/d", "/pip/CACHEDIR.TAG"]
    paths = " ".join([*kept, *caches, "/root/.netrc"])
    job = "mkdir checkpoints ../big; ln -s ../big link; ln -s /proc kernel; "
    job += f"for path in {paths}; do mkdir -p $(dirname $path); echo 1 >$path; done"
    result = project.run_there("--", "sh", "-c", job)
    assert (result.returncode, set(project.results()), cloud.living()) == (0, set(kept.values()), []), result.stderr


def test_outside_a_container_of_its_own_only_the_home_folder_is_searched(project, cloud):
    cloud.wrapper = ["sh", "-c", '"$@"; exit', "launcher"]
    assert project.run_there("--", "sh", "-c", "echo 1 | tee /root/mine >/theirs").returncode == 0
    assert list(project.results()) == ["_disk/root/mine"]


def test_the_grace_counts_from_the_last_piece_fetched_and_a_pod_with_no_volume_is_then_deleted(project, cloud):
    project.aim(volume_gb=0)
    project.detach("--", "sh", "-c", "echo 1 >early; until [ -e /run/shared/go ]; do sleep 0.1; done")
    eventually(project.results)
    project.kill_supervisors()
    (cloud.shared / "go").touch()
    cloud.pods[0].backdate("ended")
    time.sleep(TWO_LOOKS)
    assert cloud.pods[0].status == "RUNNING"
    let_grace_pass(cloud.pods[0], "TERMINATED")
    assert "any results not yet fetched are lost" in project("fetch", "job").stderr


def test_another_accounts_key_does_not_write_a_pod_off(project, cloud):
    close_laptop(project, cloud, "echo 42 >answer")
    assert "not the key" in project("ls", env=project.env | {"RUNPOD_API_KEY": STRANGERS_KEY}).stderr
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


@pytest.mark.parametrize("interface", ["rest", "graphql", "runpodctl"])
@pytest.mark.parametrize(("may", "status"), [("terminate", "TERMINATED"), ("stop", "EXITED")])
def test_the_watchdog_ends_a_pod_whose_client_died_at_once_in_any_way_that_its_key_may(
    project, cloud, interface, may, status
):
    project.aim(start_within="1s", timeout="2s")
    cloud.lets_pod = lambda *asked: asked == (interface, may)
    cloud.meddle = lambda *call: project.kill_supervisors() if call == CREATE else None
    project.detach("--", "true")
    eventually(lambda: [pod.status for pod in cloud.pods] == [status])
    cloud.meddle = lambda *_: None
    assert "no run here" not in project("ls").stdout
    project.wait_for(is_settled=True)
    assert cloud.living() == []


def test_unfetched_results_on_and_off_the_volume_stop_the_pod_and_can_be_had_with_no_gpu(project, cloud):
    pod = close_laptop(project, cloud, WRITES_BOTH)
    let_grace_pass(pod)
    project("ls")
    project.wait_for(state="stopped")
    assert "still $10.00 a month" in " ".join(project("ls").stdout.split())
    assert (project("stop", "job").returncode, project("rm", "job").returncode, project.results()) == (1, 1, {})
    pod.host.has_free_gpus = cloud.resumes_without_gpu = False
    refusal = project("fetch", "job")
    assert (refusal.returncode, "zero GPUs" in refusal.stderr, pod.status) == (1, True, "EXITED")
    cloud.resumes_without_gpu = True
    assert project("fetch", "job").returncode == 0
    assert (project.results(), cloud.living(), pod.gpus) == (BOTH, [], 0)
    assert project.report()["run"]["state"] == "finished"


@needs_small_disk
def test_what_does_not_fit_on_the_volume_keeps_the_pod_up_until_its_cap_and_is_then_listed(project, cloud):
    with small_disk(cloud.volumes, "100m") as cloud.enter:
        mounted = Path("/proc", cloud.enter[-1], "root", *cloud.volumes.parts[1:])
        (mounted / "pod0").mkdir()
        pod = close_laptop(project, cloud, f"{WRITES_BOTH}; truncate --size=200M /out/huge")
        site = mounted / pod.id / pod.site.name
        pod.backdate(site / "ended")
        eventually((site / "saved.files/out/model").exists)
        time.sleep(TWO_LOOKS)
        assert pod.status == "RUNNING"
        (site / "deadline").write_text("1")
        eventually(lambda: pod.status == "EXITED")
        project("ls")
        project.wait_for(state="stopped")
        result = project("fetch", "job")
    assert (result.returncode, "lost: _disk/out/huge" in result.stderr) == (1, True), result.stderr
    assert (project.home / "job/remote.lost").read_text() == "_disk/out/huge\n"
    assert (project.results(), cloud.living()) == (BOTH, [])


@needs_small_disk
def test_a_kept_pod_is_not_stopped_while_its_files_do_not_fit_on_the_volume(project, cloud):
    with small_disk(cloud.volumes, "100m") as cloud.enter:
        mounted = Path("/proc", cloud.enter[-1], "root", *cloud.volumes.parts[1:])
        (mounted / "pod0").mkdir()
        project.detach("--keep", "--", "sh", "-c", f"{WRITES_BOTH}; truncate --size=200M /out/huge; sleep 999")
        project.wait_for(has_job_started=True)
        (pod,) = cloud.pods
        site = mounted / pod.id / pod.site.name
        eventually(lambda: (site / "kept").exists() and (pod.disk / "out/huge").exists())
        project.kill_supervisors()
        (site / "stop").touch()
        pod.backdate(site / "ended", site / "stop", site / "fetching")
        eventually((site / "saved.files/out/model").exists)
        time.sleep(TWO_LOOKS)
        assert (pod.status, (site / "parked").exists()) == ("RUNNING", False)
        assert project("stop", "--discard", "job").returncode == 0


def test_a_job_that_is_still_running_at_the_deadline_has_its_files_saved(project, cloud):
    pod = close_laptop(project, cloud, WRITES_BOTH, goes_on=True)
    pod.reach_deadline()
    eventually(lambda: pod.status == "EXITED")
    assert (pod.site / "saved.files/out/model").read_text() == "7\n"


def test_a_stop_that_is_announced_saves_what_is_off_the_volume(project, cloud):
    pod = close_laptop(project, cloud, WRITES_BOTH, goes_on=True)
    pod.warn_of_stop()
    eventually((pod.site / "saved.files/out/model").exists)


@pytest.mark.soak
def test_a_pod_whose_key_may_only_delete_it_is_deleted_at_its_deadline_and_not_before(project, cloud):
    cloud.lets_pod = lambda _, action: action == "terminate"
    project.aim(lifetime="40s")
    pod = close_laptop(project, cloud, WRITES_BOTH)
    let_grace_pass(pod, "TERMINATED")
    assert pod.halted_at > pod.deadline


def test_a_result_that_cannot_be_written_here_ends_the_run_and_stops_the_pod(project, cloud):
    (project.folder / "stallwatch-results").write_text("in the way")
    cloud.lets_pod = lambda *_: False
    result = project.run_there("--", "sh", "-c", WRITES_BOTH)
    assert (result.returncode, "cannot fetch answer" in result.stderr) == (1, True), result.stderr
    assert (project("fetch", "job").returncode, cloud.pods[0].status) == (1, "EXITED")
    (project.folder / "stallwatch-results").unlink()
    assert project("fetch", "job").returncode == 0
    assert (project.results(), cloud.living()) == (BOTH, [])


def test_with_no_volume_such_a_pod_runs_on_for_its_grace_and_what_it_took_along_is_listed(project, cloud):
    project.aim(volume_gb=0)
    (project.folder / "stallwatch-results").write_text("in the way")
    assert project.run_there("--", "sh", "-c", WRITES_BOTH).returncode == 1
    assert [project(command, "job").returncode for command in ("fetch", "stop")] == [1, 1]
    assert cloud.pods[0].status == "RUNNING"
    let_grace_pass(cloud.pods[0], "TERMINATED")
    project.wait_for(state="deleted")
    assert "lost: answer, _disk/out/model" in project.machine()["detail"]


def test_a_network_volume_keeps_the_results_and_other_peoples_files_on_it_are_left_alone(project, cloud):
    project.aim(network_volume="vol2")
    assert "no network volume with the id 'vol2'" in project.run_there("--", "true").stderr
    project.aim(network_volume="vol1")
    pod = close_laptop(project, cloud, WRITES_BOTH)
    (cloud.network_volume / "of another pod").write_text("theirs")
    let_grace_pass(pod)
    assert (project("ls").returncode, pod.mounts) == (0, {"network": [{"volumeId": "vol1", "path": "/workspace"}]})
    project.wait_for(state="stopped")
    assert project("fetch", "job").returncode == 0
    assert (project.results(), cloud.living()) == (BOTH, [])
    assert f"/workspace/{pod.site.name} on network volume vol1" in project("rm", "job").stderr
    assert (cloud.network_volume / "of another pod").exists()


def test_a_pod_in_error_is_not_called_stopped_until_its_billing_has_ended(project, cloud):
    pod = close_laptop(project, cloud, WRITES_BOTH, goes_on=True)
    cloud.fail(pod)
    pod.host.has_free_gpus = False
    project("ls")
    eventually(lambda: "not enough free GPUs" in project.machine()["trouble"])
    assert (project.machine()["is_settled"], pod.status) == (False, "ERROR")
    pod.host.has_free_gpus = True
    project.wait_for(state="stopped")
    assert pod.status == "EXITED"
    assert "outside the volume were lost with its container" in project("fetch", "job").stderr
    assert (project.results(), cloud.living()) == ({"answer": b"42\n"}, [])


def test_a_host_with_no_public_address_or_that_cannot_start_the_container_is_replaced(project, cloud):
    project.aim(cloud="community", gpu=["A40", "L4"], timeout="1s", max_cost=1)
    cloud.hosts = [Host(has_public_address=False), Host(is_broken=True)]
    assert project.run_there(*WRITES).returncode == 0
    assert [pod.request["gpu"]["id"] for pod in cloud.pods] == ["NVIDIA A40", "NVIDIA A40", "NVIDIA L4"]
    assert (project.results(), cloud.living(), cloud.most_at_once) == ({"answer": b"42\n"}, [], 1)
    machine = project.machine()
    assert machine["earlier_uptime_s"] > 4
    assert cloud.pods[2].deadline - machine["began_at"] <= 3600 / machine["usd_per_hour"] - 3, (
        "one cap is for all three"
    )


def test_when_no_host_is_of_use_the_run_says_why(project, cloud):
    cloud.hosts = [Host(is_broken=True), Host(is_broken=True)]
    result = project.run_there(*WRITES)
    assert (result.returncode, len(cloud.pods), cloud.living()) == (1, 2, [])
    assert "its container could not start" in result.stderr


@pytest.mark.parametrize(
    ("settings", "version"),
    [
        ({"image": "runpod/pytorch:1.0.2-cu1281-torch280-ubuntu2404"}, "12.8"),
        ({"image": "pytorch/pytorch:2.4.0-cuda11.8-cudnn9-runtime"}, "11.8"),
        ({"image": "nvidia/cuda:13.0.1-devel-ubuntu24.04"}, "13.0"),
        ({"image": "lmsysorg/sglang:v0.4.6-cu124"}, "12.4"),
        ({"image": "me/accu2024:latest"}, "12.8"),
        ({"image": "me/mine:cu118", "min_cuda": 13.0}, "13.0"),
    ],
)
def test_the_hosts_driver_must_suit_the_image(project, cloud, settings, version):
    project.aim(**settings)
    assert f"CUDA {version} or later" in project.run_there("--dry-run", "--", "true").stdout


def test_the_cost_cap_ends_the_job_in_time_to_fetch_its_last_checkpoint(project, cloud):
    project.aim(gpu="Dear")
    job = "trap 'echo saved >last' USR1; while :; do sleep 0.1; done"
    # The deadline is real, so it leaves a loaded machine time to start the job.
    result = project.run_there("--max-cost", "45", "--checkpoint-signal", "usr1", "--", "sh", "-c", job)
    assert cloud.pods[0].deadline - cloud.pods[0].made_at <= 45, "at a dollar a second"
    if cloud.living():  # A slow machine may need longer than the grace period.
        project("fetch", "job")
    assert (project.machine()["job_status"], project.results()) == (124, {"last": b"saved\n"}), result.stderr
    assert project.report()["run"]["outcome"] == "stopped: it reached --max-cost $45.00"


def test_a_kept_pod_outlives_its_job_and_its_deadline_until_it_is_stopped(project, cloud):
    result = project.run_there("--keep", *WRITES)
    assert (result.returncode, project.results()) == (0, {"answer": b"42\n"}), result.stderr
    assert "kept (no time limit)" in result.stderr
    project.kill_supervisors()
    cloud.pods[0].reach_deadline()
    cloud.pods[0].backdate("ended", "fetching")
    time.sleep(TWO_LOOKS)
    assert project("ssh", "job", "--", "sh", "-c", "echo 1 >later").returncode == 0
    assert project("stop", "job").returncode == 0
    assert (sorted(project.results()), cloud.living()) == (["answer", "later"], [])


def test_keep_does_not_hold_before_the_job_has_started(project, cloud):
    project.aim(setup="sleep 999")
    project.detach("--keep", "--", "true")
    project.wait_for(detail="setting up")
    eventually((cloud.pods[0].site / "kept").exists)
    project.kill_supervisors()
    cloud.pods[0].reach_deadline()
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
