"""The stored runs themselves, and the fixture that makes and replays them."""

import subprocess

import pytest
import recordings
from support import PYTHON, RECORDED, ROOT

JOB = "import stallwatch; stallwatch.log(answer=42); print(__file__); raise ValueError(__file__)"


def test_no_stored_run_holds_a_path_of_the_machine_that_made_it():
    files = [path for index in RECORDED.glob("*/*/jobs.json") for path in index.parent.glob("*/*")]
    assert files
    assert {path: found for path in files if (found := recordings.machine_paths_in(path))} == {}
    assert [path for path in RECORDED.rglob("*.json") if recordings.MACHINE_PATH.search(path.read_bytes())] == []


def test_every_recording_has_its_test():
    modules = {path.stem.removeprefix("test_"): path for path in (ROOT / "tests").rglob("test_*.py")}
    for index in RECORDED.glob("*/*/jobs.json"):
        module = modules[index.parents[1].name]
        assert f"def test_{index.parent.name.partition('.')[0]}(" in module.read_text(), f"remove {index.parent}"


@pytest.fixture
def make_sw(tmp_path):
    """Makes a fixture of that kind, in a folder of its own. All of them share one recording."""

    def make(kind):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        return kind(folder, tmp_path / "stored")

    return make


def test_a_replay_gives_what_was_recorded_without_the_machines_names_until_the_job_changes(make_sw, monkeypatch):
    monkeypatch.setattr(recordings, "MOST_FOREIGN_CORES", float("inf"))
    recording, replaying, changed = (make_sw(getattr(recordings, kind)) for kind in ("Recording", *["Replaying"] * 2))
    recording("run", "--", PYTHON, recording.script(JOB))
    recording.keep()
    done, report = replaying("run", "--", PYTHON, replaying.script(JOB)), replaying.report()
    assert (done.returncode, done.stdout, report["metrics"]["answer"]["last"]) == (1, "/job/job.py\n", 42)
    assert (report["run"]["command"], report["run"]["hosts"]) == (["/env/bin/python", "/job/job.py"], ["host"])
    assert (report.unseen, report) == ("", recording.report())
    with pytest.raises(pytest.fail.Exception, match=r"\./dev record stored"):
        changed("run", "--", PYTHON, changed.script(JOB + "\n"))


def test_a_recording_beside_a_busy_program_is_refused(make_sw):
    recording = make_sw(recordings.Recording)
    with subprocess.Popen(["sha256sum", "/dev/zero"]) as neighbour:
        try:
            with pytest.raises(pytest.fail.Exception, match="other programs used"):
                recording("run", "--", "sleep", "0.7")
        finally:
            neighbour.kill()
    assert list(recording.home.iterdir()) == []
