"""A real Slurm with two nodes. test_slurm_stand_in.py has what each soak test here checks, in less time."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from daemons import PATH, Slurm, SshServer, needs_sshd
from support import PYTHON, eventually

pytestmark = pytest.mark.skipif(
    os.getuid() != 0 or not shutil.which("slurmctld", path=PATH), reason="needs root, slurmctld, slurmd and munge"
)

STEPS = """\
    import stallwatch, time
    while True:
        time.sleep(0.02)
        stallwatch.step()
"""


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as folder:  # Socket paths must be short.
        slurm = Slurm(Path(folder))
        try:
            eventually(lambda: slurm("sinfo", "-h", "-o", "%D %T") == "2 idle")
            yield slurm
        finally:
            slurm.close()


@pytest.fixture
def slurm(cluster, project, tmp_path):
    # A temporary HOME keeps shells from reading the real .bashrc.
    project.env |= cluster.variables | {"HOME": str(tmp_path)}
    project.aim(kind="slurm", folder=str(tmp_path / "scratch"))
    yield cluster
    cluster("scancel", "--partition=all")


def requeue(slurm, job):
    slurm("scontrol", "requeue", job)
    eventually(lambda: slurm("squeue", "-h", "-j", job, "-o", "%T") == "PENDING")
    time.sleep(1.1)  # Slurm drops a job that restarts within the second in which its credential was revoked.


@needs_sshd
def test_two_ranks_on_two_nodes_through_a_login_node_make_one_report_and_end_when_one_fails(project, slurm, tmp_path):
    login = SshServer(tmp_path / "login", f"SLURM_CONF={slurm.variables['SLURM_CONF']}")
    project.aim(host="box", ssh=["ssh", "-F", str(login.config)], sbatch="--nodes=2", price=2)
    project.script("""\
        import os, time, torch
        rank = os.environ["RANK"] = os.environ["PET_NODE_RANK"]
        os.environ.update(WORLD_SIZE=os.environ["PET_NNODES"], MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(40):
            model(torch.ones(4, 8)).sum().backward()
            optimizer.step()
        open(f"rank-{rank}", "w")
        os.environ["OWN_KEY"] = os.environ["PHRASE"][::-1]
        os.write(1, "keys: {PHRASE} {OWN_KEY}\\n".format_map(os.environ).encode())
        torch.distributed.barrier()
        if rank == "0":
            time.sleep(1000)
        os._exit(3)  # torch itself may abort while it shuts gloo down
    """)
    project.env["PHRASE"] = "open-sesame-42"
    try:
        result = project.run_there("--secret=PHRASE", "--", PYTHON, "job.py")
    finally:
        login.close()
    assert (result.returncode, result.stdout.count("keys: *** ***")) == (3, 2), result.stdout + result.stderr
    stored = [path for top in (tmp_path, slurm.folder) for path in top.rglob("*") if path.is_file()]
    assert [path for path in stored if b"sesame-42" in path.read_bytes()] == []
    report = project.report()
    assert report["run"]["exit_code"] == 3
    assert (len(report["run"]["hosts"]), report["training"]["ranks"], report["training"]["steps"]) == (2, 2, 40)
    assert (report["run"]["machine"]["description"], report["cost"]["usd_per_hour"]) == ("n[1-2]", 4)
    assert sorted(project.results()) == ["rank-0", "rank-1"]


@pytest.mark.soak
def test_a_pending_job_says_why_and_can_be_stopped(project, slurm):
    project.aim(sbatch="--hold")
    project.detach("--", "true")
    project.wait_for(state="pending")
    assert "pending (JobHeld" in project("ls").stdout
    assert project("stop", "job").returncode == 0
    assert (project.report()["run"]["outcome"], slurm("squeue", "-h")) == ("stopped: on request", "")


@pytest.mark.soak
def test_a_refusal_is_shown_in_slurms_words(project, slurm):
    project.aim(sbatch="--partition=none")
    result = project.run_there("--", "true")
    assert (result.returncode, "Invalid partition" in result.stdout) == (1, True)


@pytest.mark.soak
def test_a_job_cancelled_in_slurm_shows_as_that(project, slurm):
    project.detach("--", PYTHON, project.script(STEPS))
    project.report_once(lambda report: report["throughput"])
    slurm("scancel", project.machine()["id"])
    project.wait_for(is_settled=True)
    assert project.report()["run"]["outcome"] == "stopped: it was cancelled in Slurm"


@pytest.mark.soak
def test_slurms_time_limit_shows_as_that(project, slurm):
    project.aim(sbatch="--time=1")
    project.detach("--", "sleep", "200")
    project.wait_for(is_settled=True)
    assert project.report()["run"]["outcome"] == "stopped: it reached Slurm's time limit"


@pytest.mark.soak
def test_a_requeued_job_goes_on_with_one_run_and_one_cap(project, slurm):
    project.aim(sbatch="--nodes=2", price=1800)
    project.detach("--max-cost", "10", "--", PYTHON, project.script(STEPS))
    project.report_once(lambda report: report["run"]["wall_s"] > 2)
    requeue(slurm, project.machine()["id"])
    project.wait_for(state="requeued")
    assert project.report()["run"]["state"] == "running"
    slurm("scontrol", "update", f"job={project.machine()['id']}", "StartTime=now")
    project.wait_for(is_settled=True, job_status=124)
    report = project.report()
    assert (report["run"]["outcome"], len(report["run"]["hosts"])) == ("stopped: it reached --max-cost $10.00", 2)
    assert report["cost"]["spent_usd"] == pytest.approx(10, abs=1)
    assert "the job was requeued" in [message["text"] for message in report["messages"]]


@pytest.mark.soak
@pytest.mark.parametrize("start", ["", "srun"])
def test_inside_the_users_own_script_a_requeued_job_finds_its_run(project, slurm, start):
    command = f"{start} {project.command} run --max-time 6s -- {PYTHON} job.py"
    project.script(STEPS)
    job = project.bare("sbatch", "--parsable", "--nodes=2", "--wrap", command).stdout.strip()
    eventually(lambda: list(project.home.glob("*/*.summary")))
    project.report_once(lambda report: report["run"]["wall_s"] > 1)
    requeue(slurm, job)
    slurm("scontrol", "update", f"job={job}", "StartTime=now")
    eventually(lambda: slurm("squeue", "-h") == "")
    assert len(list(project.home.glob("job-*"))) == 1
    run = project.report()["run"]
    assert (run["state"], len(run["hosts"])) == ("stopped", 2 if start else 1)
    assert run["wall_s"] == pytest.approx(6, abs=1)
