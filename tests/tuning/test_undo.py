"""A trial leaves no trace, whoever wrote and however it ends."""

import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from jobs import churn_files
from support import PYTHON, eventually, state_of

from devtool import environment

NO_STEPS = "without a step to time"


@pytest.fixture
def files(sw):
    folder = sw.folder / "project"
    churn_files.fill(folder)
    return folder


def start_tune(sw, *command):
    return subprocess.Popen([sw.command, "tune", "--", *command], env=sw.env, cwd=sw.folder, stderr=subprocess.DEVNULL)


def child_of(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children")
    eventually(children.read_text)
    return int(children.read_text().split()[0])


def is_gone(pid):
    return state_of(pid) in "XZ"


@pytest.mark.parametrize("is_on_another_disk", [False, True])
@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 50), marks=pytest.mark.soak)])
def test_random_changes_to_files_are_all_undone(sw, files, is_on_another_disk, seeds):
    before = churn_files.describe(files)
    with tempfile.TemporaryDirectory(dir="/dev/shm" if is_on_another_disk else sw.folder) as home:
        sw.env["STALLWATCH_HOME"] = home
        for seed in seeds:
            done = sw("tune", "--", PYTHON, churn_files.__file__, files, str(seed), "150")
            assert NO_STEPS in done.stderr or (is_on_another_disk and "other hard links" in done.stderr), done.stderr
            assert churn_files.describe(files) == before, seed
        assert not list(Path(home).glob(".trials/*"))
    sw.bare(PYTHON, churn_files.__file__, files, "0", "150")
    assert churn_files.describe(files) != before


def test_the_writes_of_torch_safetensors_and_h5py_are_undone_and_only_download_caches_stay(sw, files):
    sw.env["HF_HOME"] = str(sw.folder / "hf")
    for name in ("hub", "datasets"):
        (sw.folder / "hf" / name).mkdir(parents=True)
    job = sw.script("""\
        import h5py, os, safetensors.torch, sys, torch
        for name in ("d0/f6", "new"):
            torch.save(torch.ones(9), f"project/{name}")
            safetensors.torch.save_file({"a": torch.ones(9)}, f"project/{name}")
        safetensors.torch.save_file({"a": torch.ones(9)}, "project/d1/f10")
        with h5py.File("project/d2/f2", "w") as file:
            file["a"] = [1, 2]
        for cache in ("hub", "datasets"):
            open(f"hf/{cache}/entry", "w").close()
        sys.exit(f"saw {safetensors.torch.load_file('project/d0/f6')['a'].sum():.0f}")
    """)
    before = churn_files.describe(files)
    done = sw("tune", "--", PYTHON, job)
    assert (done.returncode, "nothing to tune: saw 9" in done.stderr) == (1, True), done.stderr
    assert churn_files.describe(files) == before
    assert [str(path.parent.name) for path in (sw.folder / "hf").rglob("entry")] == ["hub"]
    assert not (sw.folder / "stallwatch-tuned.toml").exists()


def kill_and_compare(sw, files, seeds):
    before = churn_files.describe(files)
    for seed in seeds:
        chance = random.Random(seed)
        tune = start_tune(sw, PYTHON, churn_files.__file__, files, str(seed), "1000000")
        helper = child_of(tune.pid)
        launcher = child_of(helper)
        time.sleep(chance.uniform(0, 0.4))
        os.kill(
            chance.choice([tune.pid, tune.pid, helper, launcher]),
            chance.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]),
        )
        tune.wait()
        eventually(lambda helper=helper: is_gone(helper))
        assert churn_files.describe(files) == before, seed
        assert not list(sw.home.glob(".trials/*/journal"))


def test_a_kill_of_tune_its_helper_or_its_trial_changes_no_file(sw, files):
    kill_and_compare(sw, files, range(10))


@pytest.mark.soak
def test_100_kills_change_no_file(sw, files):
    kill_and_compare(sw, files, range(100, 200))


def test_a_daemon_that_the_job_left_is_ended_with_the_trial(sw):
    job = "setsid sh -c 'echo $$ > pid; while :; do echo x >> log; done' & until [ -s log ]; do :; done; cat pid >&2; exit 3"
    done = sw("tune", "--", "sh", "-c", job)
    assert is_gone(int(done.stderr.split()[-4]))
    assert not (sw.folder / "log").exists()


def test_a_later_recovery_restores_files_and_keeps_both_of_one_that_has_changed_since(sw, files):
    before = churn_files.describe(files)
    writes = (
        "cd project; echo trial > d0/f6; echo trial > d2/f2; echo trial > made; rm d1/f10; touch ../ready; sleep 999"
    )
    tune = start_tune(sw, "sh", "-c", writes)
    helper = child_of(tune.pid)
    eventually((sw.folder / "ready").exists)
    (journal,) = sw.home.glob(".trials/*/journal")
    eventually(lambda: journal.stat().st_mtime_ns > (sw.folder / "ready").stat().st_ctime_ns)
    tune.send_signal(signal.SIGSTOP)
    eventually(lambda: state_of(tune.pid) == "T")
    os.kill(helper, signal.SIGKILL)
    tune.kill()
    tune.wait()
    eventually(lambda: is_gone(helper))
    time.sleep(0.1)
    (files / "d2/f2").write_text("the user's new work")

    told = sw("ls").stderr
    assert "d2/f2 has changed since" in told
    assert (files / "d2/f2").read_text() == "the user's new work"
    (files / "d2/f2.before-tune").replace(files / "d2/f2")
    assert churn_files.describe(files) == before
    assert sw("ls").stderr.count("killed") == 0


def test_a_write_that_cannot_be_saved_ends_the_trial_before_it(sw, files):
    with open(files / "huge", "wb") as huge:
        huge.truncate(1 << 42)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        sw.env["STALLWATCH_HOME"] = home
        done = sw("tune", "--", PYTHON, "-c", "open('first', 'w'); open('project/huge', 'r+').write('x')")
    assert (done.returncode, "project/huge, which could not be undone" in done.stderr) == (1, True), done.stderr
    assert (files / "huge").stat().st_blocks == 0
    assert not (sw.folder / "first").exists()
    (files / "huge").unlink()


def test_a_child_that_cannot_be_followed_is_named_and_never_runs(sw):
    docker = Path(sw.script("#!/bin/sh\nexit 0\n", "docker"))
    docker.chmod(0o755)
    done = sw("tune", "--", "sh", "-c", "./docker run image; exit 7")
    assert (done.returncode, "cannot follow what `docker` starts" in done.stderr) == (1, True), done.stderr
    assert "cannot undo a request to a server" in done.stderr


def test_trackers_and_hub_uploads_are_off_even_where_the_job_asks_for_them(sw):
    # Nothing listens at this address, so a real request would fail.
    sw.env |= {"HF_ENDPOINT": "http://127.0.0.1:9", "WANDB_BASE_URL": "http://127.0.0.1:9"}
    job = sw.script("""\
        import huggingface_hub, sys, wandb
        run = wandb.init(mode="online")
        run.log({"loss": 1})
        repository = huggingface_hub.create_repo("me/model").repo_id
        huggingface_hub.HfApi().upload_folder(repo_id=repository, folder_path=".")
        sys.exit(f"{run.settings.mode} {repository}")
    """)
    assert "nothing to tune: disabled me/model" in sw("tune", "--", PYTHON, job).stderr


@pytest.mark.soak
def test_mlflow_logs_to_a_folder_that_goes_with_the_trial(sw):
    sw.env["PYTHONPATH"] += f":{environment.training_libraries()}"
    job = sw.script("""\
        import mlflow, sys
        mlflow.set_tracking_uri("http://127.0.0.1:9")
        with mlflow.start_run() as run:
            mlflow.log_metric("loss", 2)
        sys.exit(f"logged {mlflow.MlflowClient('http://127.0.0.1:9').get_run(run.info.run_id).data.metrics}")
    """)
    assert "nothing to tune: logged {'loss': 2.0}" in sw("tune", "--", PYTHON, job).stderr
    assert not list(sw.folder.rglob("*mlflow*"))
