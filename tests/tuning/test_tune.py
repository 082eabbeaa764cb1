"""`stallwatch tune` from end to end. Which settings win depends on speeds, so only the soak asserts that."""

import json
import signal
import subprocess

import pytest
from support import PYTHON

SLOW_STORAGE = """\
    import sys, time, torch
    class Rows(torch.utils.data.Dataset):
        def __len__(self): return int(sys.argv[1])
        def __getitem__(self, index):
            time.sleep(0.05)
            return torch.ones(4)
    torch.set_num_threads(1)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for batch in torch.utils.data.DataLoader(Rows()):
        model(batch).sum().backward()
        optimizer.step()
        torch.save(model.state_dict(), "model.pt")
    """


def tune_slow_storage(sw):
    (sw.folder / "model.pt").write_text("the user's own")
    done = sw("tune", "--only", "num_workers,attention", "--json", "--", PYTHON, sw.script(SLOW_STORAGE), "100000")
    assert done.returncode == 0, done.stderr
    assert (sw.folder / "model.pt").read_text() == "the user's own"
    return json.loads(done.stdout)


def test_tune_writes_a_file_that_run_applies(sw):
    result = tune_slow_storage(sw)
    assert (result["unit"], result["file"], result["with_precision"]) == ("sample", "stallwatch-tuned.toml", None)
    assert result["low"] <= result["speedup"] <= result["high"]
    assert result["per_s"] == pytest.approx(result["baseline_per_s"] * result["speedup"])
    assert result["launches"] <= 6
    trials = {each["setting"]: each for each in result["trials"]}
    assert "DataLoader(..., num_workers=" in trials["num_workers"]["code"]
    assert (trials["num_workers"]["line"]["line"], trials["attention"]["kept"]) == (10, False)
    assert result["machine"] in (sw.folder / "stallwatch-tuned.toml").read_text()
    assert sw("ls", "--json").stdout.strip() == "[]"
    assert sw("run", "--apply", "stallwatch-tuned.toml", "--", PYTHON, "job.py", "8").returncode == 0
    assert {each["setting"]: each["value"] for each in sw.report()["run"]["applied"] if each["took_effect"]} == result[
        "settings"
    ]


@pytest.mark.soak
def test_tune_overlaps_the_waits_for_slow_storage(sw):
    assert tune_slow_storage(sw)["speedup"] > 5


def test_an_evaluation_before_the_training_is_passed_over(sw):
    evaluates = "with torch.no_grad():\n        [model(torch.ones(2, 4)) for _ in range(3)]\n    optimizer = torch"
    job = sw.script(SLOW_STORAGE.replace("optimizer = torch", evaluates))
    done = sw("tune", "--only", "num_workers", "--json", "--", PYTHON, job, "100000")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["trials"][0]["setting"] == "num_workers"


def test_ctrl_c_gives_the_best_so_far(sw):
    command = [sw.command, "tune", "--json", "--", PYTHON, sw.script(SLOW_STORAGE), "100000"]
    with subprocess.Popen(
        command, env=sw.env, cwd=sw.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as tune:
        next(line for line in tune.stderr if "num_workers=" in line)
        tune.send_signal(signal.SIGINT)
        result = json.loads(tune.communicate()[0])
    assert (tune.returncode, result["interrupted"], result["trials"][0]["setting"]) == (0, True, "num_workers")
    assert sorted(path.name for path in sw.folder.iterdir()) == ["job.py", "runs", "stallwatch-tuned.toml"]


@pytest.mark.parametrize(
    ("rows", "message"), [("3", "too few steps"), ("many", "nothing to tune: ValueError: invalid literal")]
)
def test_a_job_that_cannot_be_measured_gets_one_message(sw, rows, message):
    done = sw("tune", "--", PYTHON, sw.script(SLOW_STORAGE), rows)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", False)
    assert message in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no command to tune"),
        (["--only", "workers", "--", "true"], "unknown setting 'workers'"),
        (["--budget", "0", "--", "true"], "--budget must be"),
        (["-o", "missing/tuned.toml", "--", "true"], "cannot write"),
        (["-o", "job.py", "--", "true"], "is no tuned file"),
    ],
)
def test_bad_options_are_refused(sw, words, message):
    sw.script("print(1)")
    done = sw("tune", *words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
