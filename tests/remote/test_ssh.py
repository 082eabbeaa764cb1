import csv
import json
import os
import re
import time

import pytest
from daemons import needs_sshd
from support import PYTHON, ROOT, eventually, state_of

pytestmark = needs_sshd

WAITS = "until [ -e ../../go ]; do sleep 0.1; done"


def let_go(box):
    (site,) = (box.home / ".stallwatch").iterdir()
    (site.parent / "go").touch()
    return site


def test_a_job_gets_its_files_and_arguments_as_typed_and_its_results_come_home(project, box):
    for name in ("data.txt", "big.log", ".env", "sub/-odd name.txt", "sub/skipped.bin", "weights/w.pt"):
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(name)
    (project.folder / ".gitignore").write_text("*.log\n.env\nweights/\n")
    (project.folder / "sub/.stallwatchignore").write_text("*.bin\n")
    project.aim(setup="export FROM_SETUP=1; echo setting up", send=[".", "weights"], price=3.6)
    project.script("""\
        import json, os, pathlib, sys
        files = sorted(str(path) for path in pathlib.Path().rglob("*") if path.is_file())
        variables = [os.environ[name] for name in ("FROM_SETUP", "MODE")] + [os.environ["PHRASE"][::-1]]
        os.mkdir("out")
        json.dump([sys.argv[1:], variables, files], open("out/seen.json", "w"))
        print("done")
        sys.exit(3)
    """)
    words = ["a b", "", "it's", '"$HOME" `id`; *', "two\nlines", "--", "é", os.fsdecode(b"\xff")]
    project.env["PHRASE"] = "open-sesame-42"
    result = project.run_there("--env", "MODE=a=b c", "--secret", "PHRASE", "--", PYTHON, "job.py", *words)

    assert (result.returncode, result.stdout) == (3, "setting up\ndone\n"), result.stderr
    assert list(project.results()) == ["out/seen.json"]
    arguments, variables, files = json.loads(project.results()["out/seen.json"])
    assert (arguments, variables) == (words, ["1", "a=b c", "open-sesame-42"[::-1]])
    sent = ".gitignore|data.txt|job.py|stallwatch.toml|sub/-odd name.txt|sub/.stallwatchignore|weights/w.pt"
    assert files == sent.split("|")
    report = project.report()
    assert (report["run"]["state"], report["run"]["machine"]["state"]) == ("failed", "ended")
    assert (report["cost"]["usd_per_hour"], report["quality"]["damaged_blocks"]) == (3.6, 0)
    assert not [path for path in project.home.parent.rglob("*") if path.is_file() and b"sesame-42" in path.read_bytes()]
    (site,) = (box.home / ".stallwatch").iterdir()
    assert f"remains: box:{site}" in project("rm", "job").stderr
    assert (list(project.home.iterdir()), site.exists()) == ([], True)


def test_breaks_and_a_killed_follower_lose_and_double_nothing(project, box):
    project.script("""\
        import os, random, stallwatch, time
        open("big.bin", "wb").write(random.Random(1).randbytes(20_000_000))
        for step in range(500):
            print(step)
            stallwatch.log(loss=step, step=step)
            time.sleep(0.01)
    """)
    project.detach("--", PYTHON, "job.py")
    project.wait_for(has_job_started=True)
    box.relay.breaks_at = box.relay.bytes + 9_000_000
    eventually(lambda: box.relay.breaks_at is None)
    project.kill_supervisors()
    before = box.relay.bytes
    assert project("logs", "job", "-f").stdout == "".join(f"{step}\n" for step in range(500))
    project.wait_for(is_settled=True)

    assert box.relay.bytes - before < 16_000_000, "it began the file again"
    (site,) = (box.home / ".stallwatch").iterdir()
    assert project.results() == {"big.bin": (site / "work/big.bin").read_bytes()}
    for there in (site / "runs/job").glob("*.[sd]*"):
        assert (project.home / "job" / there.name).read_bytes() == there.read_bytes()
    rows = list(csv.DictReader(project("export", "--to", "csv").stdout.splitlines()))
    assert [float(row["value"]) for row in rows] == list(range(500))


def test_a_follower_far_behind_shows_the_newest_figures_and_counts_the_points_to_come(project, box):
    project.script("""\
        import os, random, stallwatch, time
        while not os.path.exists("../../go"):
            time.sleep(0.05)
        for step in range(600_000):
            stallwatch.log(loss=random.random(), step=step)
            step % 5000 or time.sleep(0.01)
        stallwatch.log(loss=7, step=step + 1)
        time.sleep(1.5)
        open("../logged", "w")
        time.sleep(999)
    """)
    project.detach("--", PYTHON, "job.py")
    eventually(lambda: list(project.home.glob("job/*.summary")))
    project.kill_supervisors()
    eventually((let_go(box) / "logged").exists)
    box.relay.stalls_at = box.relay.bytes + 1_000_000
    report = project.report_once(lambda report: report["metrics"] and report["metrics"]["loss"]["last"] == 7)
    assert report["run"]["state"] == "running"
    assert re.search(r"\d points still loading", project("top", "--once", "--size", "160x40").stdout)
    box.relay.stalls_at = None
    assert project("stop", "job").returncode == 0
    assert project("export", "--to", "csv").stdout.count("\n") == 1 + report["metrics"]["loss"]["count"]


def test_checkpoints_come_as_they_appear_and_each_verb_works(project, box):
    project.aim(results=["ckpt-*"])
    project.detach(
        "--max-time", "1h", "--", "sh", "-c", f"echo 1 >ckpt-1; echo no >other; {WAITS}; echo 2 >ckpt-2; sleep 999"
    )
    eventually(lambda: project.results() == {"ckpt-1": b"1\n"})
    assert project("ssh", "job", "--", "cat", "other").stdout == "no\n"
    assert "kept (no time limit)" in project("keep", "job").stderr
    second = let_go(box) / "work/ckpt-2"
    eventually(lambda: second.exists() and second.read_text())
    assert project("fetch", "job").returncode == 0
    assert sorted(project.results()) == ["ckpt-1", "ckpt-2"]
    assert "there: kept" in project("ls").stdout
    assert "stop job" in project("rm", "job").stderr
    assert project("stop", "job").returncode == 0
    assert project.report()["run"]["outcome"] == "stopped: on request"
    (project.folder / "stallwatch-results/job/ckpt-1").unlink()
    project("fetch", "job")
    assert sorted(project.results()) == ["ckpt-1", "ckpt-2"]


@pytest.mark.soak
@pytest.mark.parametrize("ranks", [1, 8])
def test_following_a_training_job_takes_under_5_kb_a_second(project, box, ranks):
    each = f"RANK=$((rank - 1)) WORLD_SIZE={ranks} {PYTHON} {ROOT}/benchmarks/steady_job.py 2000"
    project.detach("--", "sh", "-c", f"for rank in $(seq {ranks}); do {each} & done; wait")
    eventually(lambda: time.sleep(1) or (project.report()["training"] or {}).get("steps", 0) > 50, 50)
    before, began = box.relay.bytes, time.monotonic()
    time.sleep(60)
    rate = (box.relay.bytes - before) / (time.monotonic() - began)
    print(f"{rate:.0f} bytes a second")
    training = project.report()["training"]
    assert (len(training["by_rank"]), training["steps"] > 400) == (ranks, True)
    assert rate < 5000


def test_the_guard_goes_with_the_job(project, box):
    project.aim(max_time="1s")
    result = project.run_there("--", "sleep", "60")
    assert result.returncode == 124
    assert project.report()["run"]["outcome"].startswith("stopped: it reached --max-time")


def test_a_torn_checkpoint_and_a_name_used_again_cost_no_earlier_copy(project, box):
    project.aim(results="**/*.pt")
    project.detach(
        "--", "sh", "-c", f"mkdir -p a/b; echo whole | tee top.pt >a/b/last.pt; {WAITS}; >a/b/last.pt; exit 1"
    )
    eventually(lambda: len(project.results()) == 2)
    let_go(box)
    project.wait_for(is_settled=True)
    earlier = {"top.pt": b"whole\n", "a/b/last.pt": b"", "a/b/last.pt.previous": b"whole\n"}
    assert project.results() == earlier
    assert project("rm", "--remote", "job").returncode == 0
    assert [path.name for path in (box.home / ".stallwatch").iterdir()] == ["go"]
    assert "job-2: 1 file, 4 B" in project.run_there("--", "sh", "-c", "echo new >top.pt").stderr
    assert project.results() == earlier


def test_the_package_goes_with_the_job(project, box):
    project.aim(setup="")
    source = "import stallwatch; stallwatch.log(loss=3)"
    assert project.run_there("--", PYTHON, "-S", "-c", source).returncode == 0
    assert project.report()["metrics"]["loss"]["last"] == 3


def test_discard_ends_the_job_or_says_that_it_could_not(project, box):
    project.aim(timeout="1s")
    project.detach("--", "sh", "-c", "echo $$; sleep 999")
    eventually(lambda: project("logs", "job").stdout)
    box.relay.is_up = False
    box.relay.cut()
    refusal = project("stop", "--discard", "job")
    assert (refusal.returncode, "may still run" in refusal.stderr) == (1, True)
    box.relay.is_up = True
    assert project("stop", "--discard", "job").returncode == 0
    assert state_of(int(project("logs", "job").stdout.split()[0])) in "XZ"


def test_a_set_up_that_fails_starts_no_job(project, box):
    project.aim(setup=["echo no such package >&2", "(exit 7) && echo no", "echo went on"])
    result = project.run_there("--", "echo", "job")
    assert (result.returncode, result.stdout) == (7, "no such package\n")
    assert "its setup commands failed" in result.stderr
    assert project.report()["run"]["state"] == "failed"


def test_a_host_whose_key_is_not_known_gets_nothing(project, box):
    box.known_hosts.write_text("")
    result = project.run_there("--", "true")
    assert (result.returncode, (box.home / ".stallwatch").exists()) == (1, False)
    assert "Host key verification failed" in result.stderr


def test_a_job_out_of_reach_is_not_called_stopped(project, box):
    project.detach("--", "sleep", "999")
    project.wait_for(has_job_started=True)
    box.relay.is_up = False
    box.relay.cut()
    (project.home / "job/remote.stop").touch()
    eventually(lambda: "connection failed" in project.machine()["trouble"])
    time.sleep(1)
    assert project.report()["run"]["state"] == "running"
    box.relay.is_up = True
    assert project("stop", "job").returncode == 0
    assert project.report()["run"]["state"] == "stopped"


@pytest.mark.parametrize(
    ("settings", "words", "complaint"),
    [
        ({"hots": "a"}, [], "line 2: hots is not a known setting"),
        ({"kind": "cloud"}, [], "ssh, slurm or runpod"),
        ({"results": ["../up"]}, [], "inside the project's folder"),
        ({"send": ["missing"]}, [], "`send` lists missing"),
        ({"timeout": "soon"}, [], "line 2: timeout is invalid"),
        ({"kind": "runpod"}, [], "needs gpu"),
        ({"kind": "runpod", "min_cuda": "new"}, [], "min_cuda must be a version"),
        (
            {"kind": "runpod", "gpu": "A40", "image": "any", "cloud": "community", "network_volume": "v"},
            [],
            "secure cloud",
        ),
        ({"kind": "RunPod", "GPU": "A40", "image": "any"}, [], "RUNPOD_API_KEY"),
        ({}, ["--max-cost", "5"], "needs the machine's hourly price"),
        ({}, ["--secret", "NO_SUCH_NAME"], "variable is not set"),
        ({}, ["--gpus", "2"], "--gpus applies only to Slurm and RunPod"),
    ],
)
def test_bad_settings_are_refused_by_name(project, settings, words, complaint):
    project.aim(**settings)
    result = project.run_there("--dry-run", *words, "--", "true")
    assert (result.returncode, complaint in result.stderr) == (2, True), result.stderr


def test_the_plan_names_the_caps_and_rules_or_their_lack(project):
    project.aim(host="box")
    assert "no limits or rules" in project.run_there("--dry-run", "--", "true").stdout
    project.aim(host="box", price=2, max_cost=5)
    plan = project.run_there("--dry-run", "--stop-if=nan", "--", "true").stdout
    assert "--max-cost $5.00, --stop-if nan" in plan


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[targets.there]\nhost = my box\n", "line 2: "),
        ("# mine\n[\n", "line 2: "),
        ("\n\nимя = 1\n", "line 3: "),
        ("\ufeff[targets.there]\r\nhots = 1\r\n", "line 2: hots is not a known setting"),
        ("[targets.there]\nprice = 1\nprice = 2\n", "line 3: this name is defined twice"),
        ("max_cost = 3\n[targets.there]\n", "line 1: unknown section or key 'max_cost'"),
        ("[[targets.there]]\nhost = 'box'\n", "line 1: there must be a heading in single brackets"),
        ("a = " + "[" * 501, "500 brackets"),
    ],
)
def test_bad_toml_is_refused_by_its_line(project, text, complaint):
    (project.folder / "stallwatch.toml").write_bytes(text.encode())
    result = project.run_there("--dry-run", "--", "true")
    assert (result.returncode, complaint in result.stderr, "toml::" in result.stderr) == (2, True, False), result.stderr


def test_tune_runs_on_the_target_and_its_file_comes_home(project, box):
    project.aim(results=["out/**"])
    project.script("""\
        import torch
        model = torch.nn.Linear(4, 1)
        open("left-by-a-trial", "w").close()
        while True:
            model(torch.ones(2, 4))
    """)
    done = project("tune", "--on", "there", "--only", "attention", "--json", "-o", "fast.toml", "--", PYTHON, "job.py")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["machine"] in (project.folder / "fast.toml").read_text()
    assert not list(box.home.rglob("left-by-a-trial"))
    applied = project.run_there("--apply", "fast.toml", "--set", "gc=off", "--", "printenv", "STALLWATCH_SETTINGS")
    assert applied.stdout == "gc=off\n"
