"""Snapshots, regions, and the memory of a whole job."""

import re

import cgroups
import pytest
from support import BUILT, PYTHON, recorded

from stallwatch import memory

LINES = """\
  alloc: RAM +100 MB  |  VRAM +500 MB [per-process]
  free: RAM -30 MB
  model_load: RAM 100 MB → 200 MB (+100 MB)
  model_load: VRAM 500 MB → 1000 MB (+500 MB / 16384 MB) [per-process] [NVIDIA Test GPU]
"""

STEPS = """
import sys, time, stallwatch
MIB, kept = 1 << 20, []
for step in range({steps}):
    {body}
    time.sleep(0.02)
    stallwatch.step()
"""


@pytest.fixture
def limited(sw):
    """Runs a script with 300 MiB, and returns its exit status and report."""

    def record(source, *options):
        return sw.run_inside(cgroups.little_memory, PYTHON, sw.script(source), options=options), sw.report()

    return record


def test_the_lines_in_python(capsys):
    gpu = memory.Device(name="NVIDIA Test GPU", total_mib=16384)
    before = memory.Snapshot(100, 500, "per-process", device=gpu)
    after = memory.Snapshot(200, 1000, "per-process", device=gpu)
    (after - before).print("alloc")
    (memory.Snapshot(70) - before).print("free")
    memory.print("model_load", before, after)
    assert capsys.readouterr().out == LINES
    nameless = [memory.Snapshot(1, vram, "device-wide") for vram in (30, 9.9)]
    assert memory.format("x", *nameless).splitlines() == [
        "  x: RAM 1 MB → 1 MB (+0 MB)",
        "  x: VRAM 30 MB → 10 MB (-20 MB) [device-wide]",
    ]
    # The snapshots have different scopes, so they cannot be compared per process.
    assert (nameless[0] - before) == memory.Delta(-99)


def test_the_lines_and_a_region_in_cpp(sw):
    printed = sw.bare(BUILT / "memory_api").stdout
    assert printed.startswith(LINES)
    assert list(map(float, printed.removeprefix(LINES).split())) == pytest.approx([0, 100], abs=3)


def test_regions_see_a_peak_below_an_earlier_one_and_appear_in_the_report(sw):
    report = sw.record("""
        import resource, time, stallwatch
        block = b"x" * (300 << 20)
        del block
        with stallwatch.memory.region("load") as outer:
            kept = b"x" * (50 << 20)
            with stallwatch.memory.region("spike") as inner:
                block = b"x" * (100 << 20)
                time.sleep(0.5)
                del block
        assert abs(inner.ram_peak_mib - inner.before.ram_mib - 100) < 3 and abs(inner.delta.ram_mib) < 3
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 300 << 10, "the job's own peak was reset"
    """)
    load, spike = report["memory"]["regions"]
    assert (load["name"], spike["name"], load["ram_peak_mib"]) == (
        "load",
        "spike",
        pytest.approx(spike["ram_peak_mib"], abs=1),
    )
    assert load["ram_delta_mib"] == pytest.approx(50, abs=3)
    assert re.search(r"Regions +load RAM \+5\d MiB", sw("report").stdout)


def test_a_fork_inside_a_region_neither_warns_nor_blocks_nor_hides_a_peak(sw):
    script = sw.script("""
        import os, stallwatch
        import logging, time
        block = b"x" * (200 << 20)
        del block
        with stallwatch.memory.region("forks") as region:
            for _ in range(50):
                if os.fork() == 0:
                    with stallwatch.memory.region("child"):
                        pass
                    os._exit(0)
                assert os.wait()[1] == 0
            block = b"x" * (100 << 20)
            time.sleep(0.5)
            del block
        assert region.ram_peak_mib > region.before.ram_mib + 95
    """)
    done = sw.same_as_bare(PYTHON, "-W", "error", script)
    assert (done.returncode, done.stderr) == (0, "")


@recorded
def test_a_leak_is_named_with_its_process_its_rate_and_the_time_left(sw, limited):
    _, report = limited(STEPS.format(steps=1000, body="kept.append(b'x' * MIB)"), "--for", "3s")
    assert report.verdict == ("memory_growth", "main")
    figures = report["memory"]
    assert figures["limit_mib"] == 300
    assert figures["growth_mib_per_step"] == pytest.approx(1, rel=0.1)
    assert f"main (pid {figures['processes'][0]['pid']})" in report["verdict"]["summary"]

    status, death = limited(STEPS.format(steps=1000, body="kept.append(b'x' * MIB)"))
    assert (status, death.verdict) == (-9, ("out_of_memory", "memory"))
    assert figures["full_in_s"] == pytest.approx(death["run"]["wall_s"] - 3, rel=0.15)
    assert death["memory"]["last_moments"][-1]["room_mib"] < 50
    assert "memory_growth" in death.causes
    shown = sw("report").stdout
    assert "the kernel killed it" in shown
    assert "job.py" in shown


def test_a_job_that_the_kernel_kills(limited):
    status, report = limited("import time; time.sleep(0.5); b'x' * (600 << 20)")
    assert (status, report.verdict, report["memory"]["limit_mib"]) == (-9, ("out_of_memory", "memory"), 300)


def test_a_worker_that_the_kernel_kills(limited):
    _, report = limited("""
        from concurrent.futures import ProcessPoolExecutor
        def swell():
            return len(b"x" * (600 << 20))
        with ProcessPoolExecutor(1) as pool:
            pool.submit(swell).result()
    """)
    assert report.verdict == ("out_of_memory", "memory")
    assert "one of its processes" in report["verdict"]["summary"]


def test_a_kill_for_another_reason_is_no_lack_of_memory(sw):
    sw("run", "--", "sh", "-c", "sleep 0.3; kill -9 $$")
    assert sw.report().verdict[0] != "out_of_memory"


@recorded
def test_files_that_do_not_fit_are_pressure(limited):
    _, report = limited("""
        import mmap, os, random, time
        ballast = b"x" * (240 << 20)
        with open("data", "wb+") as data:
            for _ in range(150):
                data.write(os.urandom(1 << 20))
                os.fsync(data.fileno())
            pages, until = mmap.mmap(data.fileno(), 0), time.monotonic() + 6
            while time.monotonic() < until:
                pages[random.randrange(len(pages))]
    """)
    assert report.verdict == ("memory_pressure", "memory")


@recorded
@pytest.mark.parametrize(
    "body",
    ["step < 70 and kept.append(b'x' * 2 * MIB)", "kept = [*kept, b'x' * 4 * MIB] if step % 40 else []"],
    ids=["warm-up", "sawtooth"],
)
def test_what_only_looks_like_a_leak(sw, body):
    report = sw.record(STEPS.format(steps=150, body=body))
    assert "memory_growth" not in report.causes
    assert (report["memory"]["growth_mib_per_hour"], report["memory"]["full_in_s"]) == (0, None)


@recorded
def test_a_leak_under_a_quick_sawtooth(sw):
    body = "kept.append(b'x' * (MIB // 2)); tooth = [*tooth, b'x' * 6 * MIB] if step % 23 else []"
    assert sw.record(STEPS.format(steps=300, body=body))["memory"]["growth_mib_per_step"] == pytest.approx(0.5, rel=0.3)


@pytest.mark.parametrize(
    ("error", "target"),
    [("RuntimeError('CUBLAS_STATUS_ALLOC_FAILED')", "gpu"), ("type('OutOfMemoryError', (Exception,), {})()", "memory")],
)
def test_an_error_that_says_what_ran_out(sw, error, target):
    sw("run", "--", PYTHON, "-c", f"raise {error}")
    assert sw.report().verdict == ("out_of_memory", target)


@recorded
@pytest.mark.parametrize("is_a_list", [True, False], ids=["list", "bytes"])
def test_forked_workers_that_copy_shared_pages(sw, is_a_list):
    report = sw.record(f"""
        import multiprocessing, time
        data = [str(n) * 20 for n in range(1_000_000)] if {is_a_list} else b"x" * (170 << 20)
        def read():
            time.sleep(1.5)
            for start in range(0, 1_000_000, 50_000):
                sum(map(bool, data[start : start + 50_000]))
                time.sleep(0.08)
            time.sleep(10)  # surveys are seconds apart, and one must come after the last copy
        workers = [multiprocessing.get_context("fork").Process(target=read) for _ in range(2)]
        [each.start() for each in workers], [each.join() for each in workers]
    """)
    figures = report["memory"]
    if is_a_list:
        assert report.verdict == ("memory_growth", "read")
        assert "one array" in report["verdict"]["remedy"]
    else:
        assert "memory_growth" not in report.causes
        assert figures["peak_pss_mib"] == pytest.approx(figures["peak_rss_mib"] / 3, rel=0.15)
