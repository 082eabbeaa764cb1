"""Results that cannot be written here, and the folder that a run leaves there."""

import shutil

import pytest
from small_disk import needs_small_disk, small_disk
from support import eventually

WAITS = "until [ -e ../../go ]; do sleep 0.1; done"


@pytest.fixture
def there(project, tmp_path):
    """Returns the runs folder of a target that is reached through a local shell. test_ssh.py covers real ssh."""
    (tmp_path / "ssh").write_text(f'#!/bin/bash\nHOME={tmp_path} exec bash -c "${{@: -1}}"\n')
    project.aim(host="box", ssh=["bash", str(tmp_path / "ssh")])
    yield tmp_path / ".stallwatch"
    for site in tmp_path.glob(".stallwatch/*/"):
        (site / "stop").touch()


def test_a_path_that_changes_between_folder_and_file_comes_right_and_the_old_copy_stays(project, there):
    change = "rm -r last best; echo 3 >last; mkdir -p best/in; echo 4 >best/in/w"
    project.detach("--", "sh", "-c", f"mkdir last; echo 1 >last/w; echo 2 >best; {WAITS}; {change}")
    eventually(lambda: project("fetch", "job").returncode == 0 and len(project.results()) == 2)
    (there / "go").touch()
    project.wait_for(is_settled=True, has_results=True)
    assert project.results() == {
        "last": b"3\n",
        "best/in/w": b"4\n",
        "last.previous/w": b"1\n",
        "best.previous": b"2\n",
    }


def test_a_result_that_would_land_outside_its_folder_ends_fetch_and_stop_and_stays_there(project, there, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    project.detach("--", "sh", "-c", f"{WAITS}; mkdir out; echo 1 >out/a; echo 2 >z; sleep 999")
    (project.folder / "stallwatch-results/job").mkdir(parents=True)
    (project.folder / "stallwatch-results/job/out").symlink_to(tmp_path / "elsewhere")
    project.wait_for(has_job_started=True)
    (there / "go").touch()
    eventually(lambda: [path for path in there.glob("*/work/z") if path.read_text()])
    for command in ("fetch", "stop", "fetch"):
        result = project(command, "job")
        assert (result.returncode, "out/a: its path leads outside" in result.stderr) == (1, True), result.stderr
    assert (project("stop", "job").returncode, project.report()["run"]["state"]) == (1, "stopped")
    assert (list((tmp_path / "elsewhere").iterdir()), project.results()) == ([], {"z": b"2\n"})
    (project.folder / "stallwatch-results/job/out").unlink()
    assert project("fetch", "job").returncode == 0
    assert (sorted(project.results()), project.machine()["has_results"]) == (["out/a", "z"], True)


def test_a_name_that_is_too_long_here_ends_even_a_quiet_run_with_its_cause(project, there):
    project.aim(results_folder="/".join(["r" * 200] * 12))
    deep = "/".join(["d" * 200] * 10)
    result = project.run_there("--quiet", "--", "sh", "-c", f"mkdir -p {deep}; echo 1 >{deep}/a; echo 2 >b")
    assert (result.returncode, "File name too long" in result.stderr) == (1, True), result.stderr
    assert (project.folder / project.settings["results_folder"] / "job/b").read_text() == "2\n"


@needs_small_disk
@pytest.mark.parametrize("holds_runs", [False, True], ids=["results", "runs too"])
def test_a_full_disk_ends_run_and_fetch_and_the_results_come_once_there_is_room(project, there, tmp_path, holds_runs):
    disk = tmp_path / "disk"
    project.aim(results_folder=str(disk / "results"))
    if holds_runs:
        project.home = disk / "runs"
        project.env["STALLWATCH_HOME"] = str(project.home)
    with small_disk(disk, "2m") as enter:
        script = f"""
            cd "{project.folder}"
            {project.command} run --on there --name job -- sh -c 'cat /dev/zero >{disk}/filler; truncate --size=1M big'
            echo "status $?"
            {project.command} fetch job; echo "status $?"
            rm {disk}/filler
            {project.command} fetch job; echo "status $?" $(stat -c %s {disk}/results/job/big)
        """
        result = project.bare(*enter, "sh", "-c", script)
    statuses = [line for line in result.stdout.splitlines() if line.startswith("status")]
    assert statuses == ["status 1", "status 1", "status 0 1048576"], result.stderr
    assert "No space left on device" in result.stderr


def test_more_files_than_one_answer_holds_all_come(project, there):
    assert project.run_there("--", "sh", "-c", "seq 4200 | xargs touch").returncode == 0
    assert len(project.results()) == 4200


def test_rm_remote_refuses_while_files_are_unfetched_and_then_removes_that_folder_alone(project, there, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/set").write_text("theirs")
    project.aim(results="a")
    job = f"mkdir .cache; echo 1 | tee a b ../c >.cache/d; ln -s {tmp_path}/data link"
    assert project.run_there("--", "sh", "-c", job).returncode == 0
    (site,) = there.iterdir()
    (there / "another").mkdir()
    refusal = project("rm", "--remote", "job")
    assert (refusal.returncode, "job: b, _parent/c. " in refusal.stderr) == (1, True), refusal.stderr
    assert project("fetch", "--all", "job").returncode == 0
    assert project("rm", "--remote", "--dry-run", "job").stdout == "job\n"
    assert site.exists()
    assert project("rm", "--remote", "job").returncode == 0
    assert ([path.name for path in there.iterdir()], list(project.home.iterdir())) == (["another"], [])
    assert (sorted(project.results()), (tmp_path / "data/set").exists()) == (["_parent/c", "a", "b"], True)


def test_rm_remote_keeps_the_run_if_the_machine_does_not_answer_and_discard_overrides_the_check(
    project, there, tmp_path
):
    assert project.run_there("--", "sh", "-c", "echo 1 >a").returncode == 0
    (project.folder / "stallwatch-results/job/a").write_text("changed since")
    assert project("rm", "--remote", "job").returncode == 1
    (tmp_path / "ssh").rename(tmp_path / "down")
    assert (project("rm", "--remote", "--discard", "job").returncode, (project.home / "job").exists()) == (1, True)
    (tmp_path / "down").rename(tmp_path / "ssh")
    assert project("rm", "--remote", "--discard", "job").returncode == 0
    assert list(there.iterdir()) == []


def test_rm_remote_takes_a_folder_that_is_gone_already(project, there):
    assert project.run_there("--", "true").returncode == 0
    shutil.rmtree(there)
    assert (project("rm", "--remote", "job").returncode, list(project.home.iterdir())) == (0, [])
