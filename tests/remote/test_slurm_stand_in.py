"""What a Slurm newer than Debian's answers, and the states and settings that a small cluster cannot be put in."""

import os
import signal

import pytest
from slurm_stand_in import StandIn
from support import PYTHON, eventually

WAITS = "until [ -e ../go ]; do sleep 0.05; done"


@pytest.fixture
def slurm(project, tmp_path):
    stand_in = StandIn(tmp_path / "slurm")
    project.env |= {"PATH": f"{stand_in.folder}/bin:{project.env['PATH']}", "HOME": str(tmp_path)}
    project.aim(kind="slurm", folder=str(tmp_path / "scratch"))
    yield stand_in
    stand_in.set(starts=True)
    for site in tmp_path.glob("scratch/*"):
        (site / "go").touch()


def site_in(tmp_path):
    (site,) = (tmp_path / "scratch").iterdir()
    return site


@pytest.mark.parametrize(
    ("forgets", "has_accounts", "status"), [(False, True, 3), (True, True, 3), (True, False, 3), (True, False, 0)]
)
def test_run_exits_as_the_job_did_whatever_slurm_still_knows(project, slurm, forgets, has_accounts, status):
    slurm.set(forgets=forgets, has_accounts=has_accounts)
    result = project.run_there("--", "sh", "-c", f"echo done; exit {status}")
    assert (result.returncode, result.stdout) == (status, "done\n"), result.stderr


def test_no_output_is_lost_when_the_job_opens_it_by_name(project, slurm):
    script = "for n in $(seq 50); do echo a$n; echo b$n >/dev/stderr; done; seq 100000 | tee /dev/stderr | wc -l"
    result = project.run_there("--", "sh", "-c", script)
    expected = [f"{letter}{n}" for n in range(1, 51) for letter in "ab"] + [*map(str, range(1, 100001)), "100000"]
    assert (result.returncode, result.stdout.split() == expected) == (0, True), result.stderr


def test_accounts_that_lag_do_not_keep_an_ended_job_running(project, slurm):
    slurm.set(forgets=True, state_in_accounts="RUNNING")
    assert project.run_there("--", "sh", "-c", "exit 4").returncode == 4


def test_a_failed_job_does_not_replace_the_good_checkpoint(project, slurm, tmp_path):
    project.detach("--", "sh", "-c", f"echo whole >last.pt; touch -d -1hour last.pt; {WAITS}; >last.pt; exit 1")
    eventually(lambda: project.results() == {"last.pt": b"whole\n"})
    (site_in(tmp_path) / "go").touch()
    project.wait_for(is_settled=True, job_status=1)
    assert project.results() == {"last.pt": b"", "last.pt.previous": b"whole\n"}


@pytest.mark.parametrize(
    ("state", "exit_code", "status"),
    [
        ("FAILED", "0:9", 137),
        ("FAILED", "768", 3),  # Slurm 22.05 prints the status this way.
        ("FAILED", "", 1),
        ("OUT_OF_MEMORY", "0:125", 137),
        ("NODE_FAIL", "0:0", 1),
        ("BOOT_FAIL", "0:0", 1),
        ("TIMEOUT", "0:0", 124),
        ("PREEMPTED", "0:0", 124),
    ],
)
def test_a_job_that_slurm_ended_never_exits_with_0(project, slurm, state, exit_code, status):
    slurm.set(starts=False, state=state, exit_code=exit_code)
    assert project.run_there("--", "true").returncode == status


def test_a_job_that_slurm_ended_and_forgot_is_not_called_a_success(project, slurm):
    slurm.set(forgets=True, has_accounts=False)
    project.detach("--", "sh", "-c", f"trap 'exit 0' TERM; echo ready; {WAITS}")
    eventually(lambda: "ready" in project("logs", "job").stdout)
    os.kill(slurm["batch"], signal.SIGTERM)
    project.wait_for(is_settled=True, job_status=124, stop_reason="Slurm ended it")


def test_a_refusal_is_shown_in_slurms_words(project, slurm):
    project.aim(sbatch="--partition=none")
    result = project.run_there("--", "true")
    assert (result.returncode, "Invalid partition" in result.stdout) == (1, True)


def test_a_job_cancelled_in_slurm_shows_as_that(project, slurm):
    project.detach("--", "sh", "-c", f"echo ready; {WAITS}")
    eventually(lambda: "ready" in project("logs", "job").stdout)
    project.bare("scancel", project.machine()["id"])
    project.wait_for(is_settled=True)
    assert project.report()["run"]["outcome"] == "stopped: it was cancelled in Slurm"


def test_a_node_that_is_slow_to_save_at_a_stop_is_not_ended_by_the_others_exit(project, slurm):
    project.aim(sbatch="--nodes=2")
    project.script("""\
        import os, signal, sys, time
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        os.write(1, b"ready\\n")
        signal.sigwait({signal.SIGTERM})
        if os.environ["SLURM_NODEID"] == "1":
            print("cut short" if signal.sigtimedwait({signal.SIGTERM}, 1.5) else "saved")
        sys.exit(1)
    """)
    project.detach("--", PYTHON, "job.py")
    eventually(lambda: project("logs", "job").stdout.count("ready") == 2)
    assert project("stop", "job").returncode == 0
    assert "saved" in project("logs", "job").stdout


def test_a_requeued_job_goes_on_as_one_run_with_its_variables(project, slurm):
    project.aim(sbatch="--nodes=2")
    job = f'echo "attempt $SLURM_RESTART_COUNT $MODE"; [ $SLURM_RESTART_COUNT = 1 ] || {WAITS}'
    project.detach("--env=MODE=fast", "--", "sh", "-c", job)
    eventually(lambda: project("logs", "job").stdout.count("attempt 0 fast") == 2)
    slurm.requeue()
    project.wait_for(state="requeued")
    assert project.report()["run"]["state"] == "running"
    slurm.set(starts=True, forgets=True, has_accounts=False)
    project.wait_for(is_settled=True, job_status=0)
    report = project.report()
    assert (project("logs", "job").stdout.count("attempt 1 fast"), len(report["run"]["hosts"])) == (2, 2)
    assert "the job was requeued" in [message["text"] for message in report["messages"]]


@pytest.mark.parametrize(("start", "hosts"), [([], 1), (["srun", "--ntasks=2", "bash", "-c", 'exec "$@"', "bash"], 2)])
def test_inside_the_users_own_script_a_requeued_job_finds_its_run_and_its_cap(project, slurm, start, hosts):
    project.env |= {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "2"}
    run = [*start, project.command, "run", "--price=1800", "--max-cost=6", "--", "sleep", "100"]
    walls = []
    for attempt in "01":
        assert project.bare(*run, env={**project.env, "SLURM_RESTART_COUNT": attempt}).returncode == 124
        report = project.report()
        walls.append(report["run"]["wall_s"])
    assert len(list(project.home.glob("sleep-*"))) == 1
    assert (report["run"]["outcome"], len(report["run"]["hosts"])) == ("stopped: it reached --max-cost $6.00", hosts)
    # The first attempt has used up the 6 s that the cap buys of two nodes. With a cap of its own, so would the second.
    assert walls[0] >= 6 > walls[1] - walls[0]


def test_a_requeued_task_joins_its_run_after_the_other_task_has_ended(project):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "2"}
    for attempt in "011":
        variables = {**project.env, **step, "SLURM_RESTART_COUNT": attempt}
        assert project.bare(project.command, "run", "--", "true", env=variables).returncode == 0
    assert len(list(project.home.glob("true-*"))) == 1


def test_a_job_that_waits_shows_why_and_is_not_taken_for_ended(project, slurm):
    slurm.set(starts=False, reason="JobHeldUser")
    project.detach("--", "true")
    project.wait_for(state="pending")
    assert "pending (JobHeldUser" in project("ls").stdout
    for state, shown, why in [
        ("SUSPENDED", "suspended", "by Slurm"),
        ("SPECIAL_EXIT", "held", "scontrol release 4711"),
        ("CONFIGURING", "pending", "nodes"),
        ("STOPPED", "suspended", "SIGSTOP"),
        ("REQUEUE_HOLD", "held", "requeued"),
    ]:
        slurm.set(state=state)
        project.wait_for(state=shown, is_job_over=False)
        assert why in project.machine()["detail"]
    assert project("stop", "job").returncode == 0
    assert (slurm["state"], project.report()["run"]["outcome"]) == ("CANCELLED", "stopped: on request")


@pytest.mark.parametrize(
    ("sbatch", "variables"),
    [
        (["--clusters=near,far"], {}),
        ([], {"SBATCH_CLUSTERS": "far", "SLURM_CLUSTERS": "near"}),
        ([], {"SQUEUE_PARTITION": "x", "SQUEUE_NAMES": "x", "SCANCEL_PARTITION": "x", "SBATCH_ARRAY_INX": "1-4"}),
    ],
)
def test_a_job_is_followed_and_stopped_whatever_the_users_defaults(project, slurm, sbatch, variables):
    slurm.set(starts=False, has_accounts=False)
    project.aim(sbatch=sbatch)
    project.env |= variables
    project.detach("--", "true")
    project.wait_for(state="pending", id="4711")
    assert project("stop", "job").returncode == 0
    assert (slurm["state"], slurm["is_array"]) == ("CANCELLED", False)


def test_slurm_is_given_no_secret_and_the_job_gets_it_even_with_no_export(project, slurm, tmp_path):
    project.aim(sbatch="--export=NONE")
    project.env["PHRASE"] = "open-sesame-42"
    words = ["--env", "OTHER_KEY=k3yk3yk3yk3y", "--secret", "PHRASE", "--notify", "http://127.0.0.1:1/hook/t0k3nt0k3n"]
    result = project.run_there(*words, "--", "sh", "-c", "echo $PHRASE $OTHER_KEY $STALLWATCH_NOTIFY ${#PHRASE}")
    assert (result.returncode, result.stdout) == (0, "*** *** *** 14\n"), result.stderr
    for value in (
        "sesame",
        "k3yk3y",
        "t0k3n",
    ):  # The mock stores the submit command and the environment, as Slurm does.
        assert [path for path in tmp_path.rglob("*") if path.is_file() and value.encode() in path.read_bytes()] == []
    assert not (site_in(tmp_path) / "pad").exists()


@pytest.mark.parametrize("option", ["--array=1-4", "--arr 1-4", "-a 1-4", "-Ha1-4", "--wait", "-Q", "--test-only"])
def test_options_that_leave_no_single_job_to_follow_are_refused(project, option):
    project.aim(kind="slurm", sbatch=option)
    result = project.run_there("--dry-run", "--", "true")
    assert (result.returncode, "sbatch in stallwatch.toml must not include" in result.stderr) == (2, True)


def test_options_that_only_look_like_those_are_taken(project):
    project.aim(kind="slurm", sbatch="--account=a -Aa -pa --wait-all-nodes=1 --qos=q -q a --time=1:00")
    assert project.run_there("--dry-run", "--", "true").returncode == 0
