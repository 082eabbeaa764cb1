import os
import shutil
import signal
import time

import pytest


def record(sw, *names):
    for name in names:
        assert sw("run", "--quiet", "--name", name, "--", "true").returncode == 0


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_rm_takes_whole_names_and_paths_and_removes_nothing_if_one_is_wrong(sw):
    record(sw, "exp1", "exp10")
    shutil.copytree(sw.home / "exp1", sw.folder / "exp1")
    assert [sw("rm", *runs).returncode for runs in (["exp"], ["exp1", "exp2"], [".."], ["."], [""])] == [2] * 5
    assert [sw("rm", "exp1").returncode for _ in range(2)] == [0, 2]
    assert (names_in(sw.home), (sw.folder / "exp1").exists()) == (["exp10"], True)
    assert (sw("rm", "./exp1").returncode, (sw.folder / "exp1").exists()) == (0, False)


@pytest.mark.parametrize("words", [["a"], ["--older-than", "0s"]], ids=["name", "age"])
def test_rm_removes_only_what_stallwatch_wrote(sw, words):
    record(sw, "a")
    (summary,) = sw.home.glob("a/*.summary")
    mine = ["notes.txt", "notes.summary", "notes.output", "notes.00000001.detail", "notes.draft", "paper.v2.draft"]
    mine += ["0.summary", "remote.txt", "remote", f"{summary.stem}.mine.detail"]
    for name in mine:
        (sw.home / "a" / name).write_text("mine")
    (sw.home / "a/empty.summary").touch(0o644)
    shutil.copy(summary, sw.folder / "kept.summary")
    (sw.home / "a/linked.summary").symlink_to(sw.folder / "kept.summary")
    assert "other files remain" in sw("rm", *words).stderr
    assert sw("rm", "a").returncode == 2
    assert names_in(sw.home / "a") == sorted([*mine, "empty.summary", "linked.summary"])
    assert (sw("rm", sw.script("mine", "report.summary")).returncode, (sw.folder / "report.summary").exists()) == (
        2,
        True,
    )


def test_rm_follows_no_link(sw):
    record(sw, "old")
    (sw.home / "old").rename(sw.folder / "archive")
    (sw.home / "old").symlink_to(sw.folder / "archive")
    before = names_in(sw.folder / "archive")
    for run in ("old", "runs/old", "runs/old/", "runs/old/.", f"runs/old/{before[-1]}"):
        assert "rm does not follow symlinks" in sw("rm", run).stderr
    assert "skipped: " in sw("rm", "--older-than", "0s").stderr
    assert (names_in(sw.folder / "archive"), names_in(sw.home)) == (before, ["old"])


def test_a_damaged_run_goes_by_name_only(sw):
    record(sw, "torn")
    (summary,) = sw.home.glob("torn/*.summary")
    summary.write_bytes(bytes(70) + summary.read_bytes()[70:])
    assert "Remove it by name" in sw("rm", "--older-than", "0s").stderr
    assert (sw("rm", "torn").returncode, names_in(sw.home)) == (0, [])


def test_rm_older_than_goes_by_a_runs_last_write_and_leaves_what_is_live(sw):
    for name in ("old", "older", "recent"):
        sw("run", "--name", name, "--", "true")
    live = sw.start("import os; print(os.getpid()); input()", "--name", "live")
    os.kill(live.recorder, signal.SIGSTOP)
    for name, days in [("old", 8), ("older", 30), ("recent", 6), ("live", 30)]:
        (summary,) = sw.home.glob(f"{name}/*.summary")
        os.utime(summary, (time.time() - days * 86400,) * 2)
    (sw.home / "old" / "host.77.draft").write_text("left by a kill")
    (sw.home / "thesis").mkdir()
    os.utime(sw.script("not ours", "runs/thesis/chapter.summary"), (0, 0))

    assert sw("rm", "--older-than", "1w", "--dry-run").stdout == "old\nolder\n"
    assert sw("rm", "--older-than", "10 days", "old", "recent").stderr.endswith("older than 10 days\n")
    assert "minutes or months" in sw("rm", "--older-than", "6M").stderr
    assert sw("rm", "--older-than", "6min", "--dry-run").stdout == "old\nolder\nrecent\n"
    assert len(list(sw.home.iterdir())) == 5
    result = sw("rm", "--older-than", "7d")
    os.kill(live.recorder, signal.SIGCONT)
    assert (result.returncode, "skipped: live is still being recorded" in result.stderr) == (0, True)
    assert sorted(path.name for path in sw.home.iterdir()) == ["live", "recent", "thesis"]
