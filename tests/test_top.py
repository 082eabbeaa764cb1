"""The dashboard, in tmux. Its frames are held against golden ones in unit/dashboard_test.cpp."""

import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import PYTHON, eventually, recorded, state_of

TRAINING = """
    import time, torch
    torch.set_num_threads(1)
    class Slow(torch.utils.data.Dataset):
        def __len__(self): return 10**6
        def __getitem__(self, at):
            time.sleep(0.01)
            return torch.randn(8)
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for batch in torch.utils.data.DataLoader(Slow(), 2):
        optimizer.zero_grad()
        (model(batch) - 1).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
"""


class Tmux:
    def __init__(self, sw):
        self.sw = sw
        self("new-session", "-d", "-x", "80", "-y", "24", "sh")

    def __call__(self, *words):
        done = self.sw.bare(
            "tmux", "-u", "-f", "/dev/null", "-S", "socket", *words, env={**self.sw.env, "LC_ALL": "C.UTF-8"}
        )
        return done.stdout

    def shows(self, pattern, *keys):
        if keys:
            self("send-keys", *keys)
        deadline = time.monotonic() + 120
        while not (found := re.search(pattern, screen := self("capture-pane", "-p"))):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{screen}"
            time.sleep(0.05)
        return found

    def top(self, pattern):
        self.shows(pattern, f"{shlex.quote(str(self.sw.command))} top", "Enter")
        shell = self("display", "-p", "#{pane_pid}").strip()
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text().split()[0])

    def click(self, pattern, text, button=0):
        rows = self("capture-pane", "-p").splitlines()
        row = next(at for at, line in enumerate(rows) if text in line)
        self.shows(pattern, "-l", f"\x1b[<{button};{rows[row].index(text) + 1};{row + 1}M")

    def is_restored(self):
        modes = subprocess.check_output(["stty", "-a", "-F", self("display", "-p", "#{pane_tty}").strip()], text=True)
        flags = self("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}#{wrap_flag}").strip()
        return flags == "0011" and " icanon" in modes and " echo " in modes


@pytest.fixture
def tmux(sw):
    terminal = Tmux(sw)
    yield terminal
    terminal("kill-server")
    for run in sw.home.glob("*"):
        sw("stop", run)


def import_losses(sw, name, losses):
    (sw.folder / "log.csv").write_text("step,loss\n" + "".join(f"{step},{loss}\n" for step, loss in enumerate(losses)))
    assert sw("import", "log.csv", "--name", name).returncode == 0


def test_the_keys_start_watch_and_stop_a_real_training_run(sw, tmux):
    tmux.top("No runs yet")
    tmux.shows("no stallwatch.toml was found", "r")
    sw.script(
        f'[job]\ncommand = ["{PYTHON}", "{sw.script(TRAINING)}"]\nname = "fit"\nprice = 3.6\ntotal_steps = 50_000',
        "stallwatch.toml",
    )
    tmux.shows(r"\[y/n\]", "r")
    tmux.shows(r"fit +running +local", "y")
    step = tmux.shows(r"step (\d+) of 50000 .* ETA \d")[1]
    tmux.shows(rf"step (?!{step} )\d+ of 50000")
    tmux.shows(r"(?s)─ loss \d.*lr 0.01 .*grad_norm \d.*\$3.60/h  up 0:00:\d\d  spent \$")
    tmux.shows(r"(?s)\[2 Pipeline\].* loader.* trainer", "2")
    tmux.shows(r"(?s)\[3 System\].*RAM .* of .*rank +steps.*trainer", "Tab")
    assert not re.search(r"\n +loader +- +\d+", tmux("capture-pane", "-p")), "one process has one name"
    tmux.click(r"\[4 Metrics\]", "Metrics")
    tmux.shows(r"▶lr", "]")
    tmux.shows(r"(?s)1 metric: GRAD.*▶grad_norm", "/", "GRAD", "Enter")
    tmux.shows(r"log  smooth 0.6  zoomed", "l", "m", "+")
    tmux.shows(r"smooth 0.6\n", "0")
    tmux.shows("zoomed", "-l", "\x1b[<64;60;12M")
    tmux.shows("jobs keep running", "?")
    tmux("resize-window", "-x", "200", "-y", "50")
    tmux.shows(r"share of the run", "1")

    tmux("send-keys", "q")
    eventually(tmux.is_restored)
    assert sw.report()["run"]["state"] == "running"
    tmux.top("running")
    tmux.shows(r"Stop fit\?", "s")
    tmux.shows(r"\? help", "n")
    assert not list((sw.home / "fit").glob("*.stop"))
    tmux.shows(r"fit +stopped", "s", "y")
    tmux.shows(r"▶   fit-2 +running", "a", "y")
    assert sw.report()["cost"]["usd_per_hour"] == 3.6
    tmux.shows(r"(?s) ●  fit-2.*▶ \+ fit .*─ fit-2 ─", "f", "Down", "Space")


@recorded
def test_the_verdict_the_limit_and_the_fix_are_shown(sw, tmux):
    sw.record(TRAINING.replace("10**6", "300"))
    tmux.top(r"(?s)waits for its input.*Phases +input \d+%.*Fix +DataLoader\(.*num_workers=")
    tmux.shows(r"(?s)\[2 Pipeline\].*▶ loader.*×  num_workers=.*__getitem__, job.py:7", "2")


def test_a_dead_recorder_shows_as_lost_and_a_list_that_cannot_be_read_as_stale(sw, tmux):
    launcher = sw.start("import os, time\nprint(os.getpid())\ntime.sleep(100)", "--name", "idle")
    tmux.top("idle +running")
    os.kill(launcher.recorder, signal.SIGKILL)
    tmux.shows("idle +lost")
    sw.home.rename(sw.folder / "away")
    tmux.shows(r"STALE: .*No such file.*\n▶   idle")
    (sw.folder / "away").rename(sw.home)
    tmux.shows("RUN +STATE")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGABRT, signal.SIGTSTP])
def test_the_terminal_is_given_back_on_every_exit(tmux, ending):
    tmux.shows("ready", "ulimit -c 0; echo re''ady", "Enter")
    pid = tmux.top("No runs yet")
    assert not tmux.is_restored()
    os.kill(pid, ending)
    eventually(lambda: tmux.is_restored() and state_of(pid) in "XT")
    if ending == signal.SIGTSTP:
        tmux.shows("No runs yet", "fg", "Enter")
        assert not tmux.is_restored()


def test_a_spike_in_a_million_points_shows_and_zooming_finds_its_step(sw, tmux):
    draw = (
        500 if step == 999_995 else "nan" if step == 300_000 else 1 + step * 7919 % 10007 / 10007
        for step in range(10**6)
    )
    import_losses(sw, "long", draw)
    first = sw("top", "--once", "--size", "80x24").stdout
    assert re.search(r"500┤ +× +\S\n", first), first
    (index,) = (sw.home / "long").glob("*.index")
    assert sw("top", "--once", "--size", "80x24").stdout == first
    index.write_bytes(index.read_bytes()[:-50])
    assert sw("top", "--once", "--size", "80x24").stdout == first
    tmux.top("500┤")
    tmux.shows(r"(?s)500┤ {25,40}\S{1,4}\n.*999991", *["+"] * 17)


def test_one_frame_goes_to_a_pipe_as_plain_text_of_the_size_asked_for(sw):
    assert "needs a terminal" in sw("top").stderr
    assert sw("top", "--once", "--size", "huge").returncode == 2
    assert sw("top", "--once", "nobody").returncode == 2
    import_losses(sw, "甲", [3, 2, 1])
    import_losses(sw, "second", [1, 2, 3])
    frame = sw("top", "甲", "second", "--once", "--size", "100x30").stdout
    assert (len(frame.splitlines()), len(frame.splitlines()[3]), "\x1b" in frame) == (30, 99, False), "甲 is wide"
    assert "1 loss 1  2 second 3" in frame
