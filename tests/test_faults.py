"""The job finishes whatever happens to the recording, and the run opens whatever happens to the job."""

import os
import resource
import signal
import time
from pathlib import Path

import pytest
from support import BUILT, PYTHON, eventually, recorded, state_of

FLOODS_WHEN_TOLD = """
    import os, stallwatch, sys
    from work import *
    print(os.getpid())
    input()
    for _ in range(200_000):
        with stallwatch.span("flood"): pass
    chain(items=30)
    time.sleep(0.3)
    print("done")
    sys.exit(3)
"""

ENDLESS = """
    import os, stallwatch
    from work import *
    print(os.getpid())
    chain(decoding=stallwatch.span("fetch")(nap), items=10**9)
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_job_finishes_when_the_recorder_is_killed_or_stopped(sw, number):
    launcher = sw.start(FLOODS_WHEN_TOLD)
    os.kill(launcher.recorder, number)
    assert launcher.communicate("\n")[0] == "done\n"
    assert launcher.returncode == 3
    report = sw.report()
    assert (report["run"]["state"], report["run"]["exit_code"]) == ("failed", 3)
    assert ("recording ended at" if number == signal.SIGKILL else "dropped") in report.unseen
    assert state_of(launcher.recorder) == "X"


def test_every_event_is_either_recorded_or_counted_as_dropped(sw):
    quality = sw.record_command(BUILT / "native_pipeline", "flood")["quality"]
    assert 0 <= quality["events"] + quality["dropped_events"] - 2_000_000 < 1000


@pytest.mark.soak
def test_no_event_of_a_thread_is_lost_when_it_ends_between_two_looks(sw):
    for _ in range(10):
        report = sw.record("""
            import stallwatch, threading, time
            nap = stallwatch.span("brief")(time.sleep)
            for _ in range(300):
                threads = [threading.Thread(target=nap, args=[0.002]) for _ in range(20)]
                [thread.start() for thread in threads], [thread.join() for thread in threads]
        """)
        assert report["ranges"][0]["count"] == 6000


def test_the_job_and_its_record_go_on_when_the_launcher_is_killed(sw):
    launcher = sw.start(FLOODS_WHEN_TOLD)
    launcher.kill()
    assert launcher.communicate("\n")[0] == "done\n"
    eventually(lambda: sw.report()["run"]["state"] != "running")
    assert sw.report().stages["write"]["items"] == 30


def in_namespace(sw, set_up, *command):
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    if sw.bare(*unshare, "mount -t tmpfs none /dev/shm").returncode != 0:
        pytest.skip("cannot mount in a namespace")
    return sw.bare(*unshare, f'{set_up} && "$@"', "sh", *command)


@pytest.mark.parametrize("when", ["before", "during"])
def test_the_job_finishes_when_the_disk_is_full(sw, when):
    sw.home.mkdir()
    fill = f"cat /dev/zero > {sw.home}/filler 2> /dev/null"
    job = f"{fill if when == 'during' else ':'}; echo | {PYTHON} {sw.script(FLOODS_WHEN_TOLD)}"
    set_up = f"mount -t tmpfs -o size=64k none {sw.home} && {{ {fill if when == 'before' else ':'}; true; }}"
    result = in_namespace(sw, set_up, sw.command, "run", "--", "sh", "-c", job)
    assert (result.returncode, result.stdout.split()[-1]) == (3, "done")
    assert "No space left on device" in " ".join(result.stderr.split())


def test_the_job_finishes_when_the_disk_is_read_only(sw):
    sw.home.mkdir()
    result = in_namespace(sw, f"mount -t tmpfs -o ro none {sw.home}", sw.command, "run", "--", "sh", "-c", "exit 3")
    assert (result.returncode, result.stderr.endswith("Read-only file system; the job runs unrecorded\n")) == (3, True)


@pytest.mark.parametrize("option", ["ro", "size=4k"])
def test_recording_needs_no_dev_shm(sw, option):
    command = [sw.command, "run", "--", PYTHON, sw.script("from work import *; chain(items=9)")]
    assert in_namespace(sw, f"mount -t tmpfs -o {option} none /dev/shm", *command).returncode == 0
    assert sw.report()["throughput"]["count"] == 9


def test_the_job_finishes_under_a_limit_on_file_size(sw):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert sw.same_as_bare("sh", "-c", "sleep 1; exit 3", preexec_fn=limit).returncode == 3
    assert "only sampled" in sw.report().unseen


def test_the_job_runs_when_there_is_no_runs_folder_to_be_had(sw):
    sw.home.write_text("a file")
    result = sw("run", "--", "sh", "-c", "echo out; exit 3")
    assert (result.returncode, result.stdout) == (3, "out\n")
    assert result.stderr.endswith("Not a directory; the job runs unrecorded\n")


def test_a_job_that_scribbles_over_the_shared_memory_finishes_and_so_does_its_record(sw):
    result = sw(
        "run",
        "--",
        PYTHON,
        sw.script("""
        import ctypes, random
        from work import *
        for _ in range(3):
            for line in open("/proc/self/maps"):
                if "memfd:stallwatch" in line:
                    begin = int(line.split("-")[0], 16)
                    ctypes.memmove(begin, random.Random(begin).randbytes(1 << 20), 1 << 20)
            chain(decoding=nap, items=15)
        print("done")
    """),
    )
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert "recording ended" not in sw.report().unseen


STEPS_TILL_TOLD = """
    import os, select, stallwatch, sys
    print(os.getpid())
    while not select.select([0], [], [], 0.01)[0]:
        stallwatch.step()
    sys.exit(3)
"""


@recorded(live=True)
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer hangs at its start with a clock preloaded")
def test_a_jump_of_the_wall_clock_changes_no_time_and_trips_no_guard(sw):
    def jump_back_and_forth():
        variables = {"LD_PRELOAD": str(BUILT / "libclock_behind.so"), "ONCE_THERE_IS": str(sw.folder / "jump")}
        sw.env.update(variables)
        began = time.monotonic()
        launcher = sw.start(STEPS_TILL_TOLD, "--max-time", "10m", "--stop-if", "hang=30s")
        for jump in (Path.touch, Path.unlink):
            time.sleep(0.6)
            jump(sw.folder / "jump")
        time.sleep(0.6)
        launcher.communicate("\n")
        return launcher.returncode, time.monotonic() - began

    status, lived = sw.capture(jump_back_and_forth, STEPS_TILL_TOLD)
    report = sw.report()
    assert status == 3
    assert 1.8 < report["run"]["wall_s"] < lived
    if sw.is_recorded:
        assert report["run"]["wall_s"] == pytest.approx(lived, abs=0.5)
        assert report["training"]["step_p50_ms"] == pytest.approx(10, abs=3)


@recorded(live=True)
def test_a_job_goes_on_after_the_machine_was_frozen_and_is_not_taken_for_hung(sw):
    def freeze():
        launcher = sw.start(STEPS_TILL_TOLD, "--stop-if", "hang=2s")
        time.sleep(1)
        for pid in (launcher.pid, launcher.recorder, launcher.job):
            os.kill(pid, signal.SIGSTOP)
        time.sleep(3.5)
        for pid in (launcher.recorder, launcher.job, launcher.pid):
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.1)
        time.sleep(1)
        launcher.communicate("\n")
        return launcher.returncode

    status = sw.capture(freeze, STEPS_TILL_TOLD)
    report = sw.report()
    assert (status, report["run"]["state"], report.causes.count("hang")) == (3, "failed", 0)
    if sw.is_recorded:
        assert report["training"]["step_p50_ms"] == pytest.approx(10, abs=3)


@pytest.mark.parametrize(
    ("count", "brief_life"),
    [
        (10_000, "thread = threading.Thread(target=work); thread.start(); thread.join()"),
        (1000, "os.waitpid(os.fork() or os._exit(work()), 0)"),
    ],
    ids=["threads", "forks"],
)
def test_every_event_of_thousands_of_brief_lives_is_kept(sw, count, brief_life):
    job = f"""
        import os, stallwatch, threading
        work = stallwatch.span("brief")(lambda: 0)
        for _ in range({count}):
            {brief_life}
        print("done")
    """
    assert sw.same_as_bare(PYTHON, sw.script(job)).stdout == "done\n"
    assert sw.report()["ranges"][0]["count"] == count


def test_a_daemonized_child_outlives_the_run_unharmed(sw):
    job = """
        import os, stallwatch, time
        if os.fork() == 0:
            os.setsid()
            os.fork() and os._exit(0)
            os.closerange(0, 1000)
            for _ in range(2000):
                if os.path.exists("over"): break
                time.sleep(0.01)
            from work import *
            chain(items=9)
            for _ in range(200_000):
                with stallwatch.span("unheard"): pass
            open("lived", "w")
    """
    assert sw.record(job)["run"]["state"] == "finished"
    (sw.folder / "over").touch()
    eventually((sw.folder / "lived").exists)


def test_a_killed_job_shows_its_last_events_and_how_it_died(sw):
    result = sw(
        "run",
        "--",
        PYTHON,
        sw.script("""
        import os, stallwatch
        from work import *
        chain(decoding=nap, items=40)
        with stallwatch.span("saving"):
            os.kill(os.getpid(), 9)
    """),
    )
    assert result.returncode == -9
    assert "killed by SIGKILL" in result.stderr
    assert "main entered saving" in result.stderr
    assert sw.report().stages["write"]["items"] == 40


def test_a_live_run_can_be_read_and_not_removed(sw):
    sw.start(ENDLESS, "--name", "live")
    eventually(lambda: sw.report().stages.get("write", {}).get("items"))
    assert sw.report()["run"]["state"] == "running"
    assert sw("rm", "live").returncode == 1


@recorded
@pytest.mark.parametrize("kind", ["summary", "detail"])
def test_a_damaged_file_gives_the_rest_and_says_what_is_missing(sw, kind):
    sw.record("from work import *; chain(decoding=nap)")
    (path,) = sw.home.glob(f"*/*.{kind}")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    report = sw.report()
    assert report.verdict == ("stage_wait", "decode")
    assert report["quality"]["damaged_blocks"] == 1
    assert path.name in report.unseen
