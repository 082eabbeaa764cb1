"""Jobs with a known limit."""

import os
import shutil

import cgroups
import pytest
from support import BUILT, PYTHON, recorded


@recorded(live=["waits-decoding-decode"])
@pytest.mark.parametrize(("slow", "stage"), [("reading", "read"), ("decoding", "decode"), ("writing", "write")])
@pytest.mark.parametrize(
    ("work", "cause"), [("nap", "stage_wait"), ("lambda: native_work(0.01)", "stage_cpu")], ids=["waits", "computes"]
)
def test_the_slow_stage_is_named(sw, slow, stage, work, cause):
    report = sw.record(f"from work import *; chain({slow}={work})")
    assert report["throughput"]["count"] == 150
    if sw.is_recorded:
        assert report.verdict == (cause, stage)
        assert [finding["target"] for finding in report["findings"]] == [stage]


@recorded
def test_a_source_that_fills_an_unbounded_queue_at_once_is_not_blamed(sw):
    report = sw.record("from work import *; chain(decoding=nap, make=queue.Queue)")
    assert report.verdict == ("stage_wait", "decode")
    assert report.channels["read->decode"]["mean_fill_pct"] is None


@recorded(live=["replicas"])
@pytest.mark.parametrize(
    "stages",
    ["decoding=lambda: python_work(0.01), replicas=3", "lambda: python_work(0.008), lambda: python_work(0.008)"],
    ids=["replicas", "stages"],
)
def test_python_threads_that_take_turns_blame_the_gil(sw, stages):
    report = sw.record(f"from work import *; chain({stages})")
    assert report.stages["decode"]["gil_share"] > 0
    if sw.is_recorded:
        assert report.verdict == ("gil", "gil")
        assert sum(stage["gil_share"] or 0 for stage in report["stages"]) > 0.5


@recorded
def test_one_python_thread_has_the_gil_to_itself(sw):
    report = sw.record("from work import *; chain(decoding=lambda: python_work(0.01))")
    assert report.verdict == ("stage_cpu", "decode")
    assert "processes" in report["verdict"]["remedy"]


@recorded
def test_more_busy_threads_than_cores_blame_the_cores(sw):
    report = sw.record("""
        from work import *
        chain(*[lambda: native_work(0.004)] * 3, items=300)
    """)
    assert report.verdict == ("cores", "cores")


@recorded
def test_a_shared_lock_is_named(sw):
    report = sw.record("""
        from work import *
        lock = threading.Lock()
        def guarded():
            with lock:
                nap()
            time.sleep(0.001)
        chain(decoding=guarded, replicas=3)
    """)
    assert report.verdict == ("lock", "lock")


@recorded(live=True)
def test_a_real_cpu_quota_is_named(sw):
    job = sw.script("from work import *; chain(decoding=lambda: native_work(0.008))")
    assert sw.run_inside(cgroups.half_a_core, PYTHON, job) == 0
    report = sw.report()
    assert report["resources"]["quota_cores"] == 0.5
    if sw.is_recorded:
        assert report.verdict == ("cpu_quota", "cpu_quota")


@recorded
def test_balanced_stages_are_told_that_they_are_fine(sw):
    report = sw.record("from work import *; chain(nap, nap, nap)")
    assert report["findings"] == []
    assert report["quality"]["not_checked"]


@recorded(live=True)
@pytest.mark.parametrize("poll", ["source.get(timeout=0.002)", "source.get_nowait()"], ids=["timeout", "nowait"])
def test_a_failed_poll_is_a_wait_and_not_an_item(sw, poll):
    report = sw.record(f"""
        from work import *
        source = queue.Queue(4)
        threading.Thread(target=read, args=(nap, 120, source)).start()
        taken = 0
        while taken < 120:
            try:
                {poll}
                taken += 1
            except queue.Empty:
                time.sleep({0.001 if "nowait" in poll else 0})
    """)
    assert report.stages["main"]["items"] == 120
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", "read")
        assert report.stages["main"]["time"]["starved"] > 0.7


@recorded(live=True)
def test_endless_loops_in_one_pool_are_stages_of_their_own(sw):
    report = sw.record("""
        from concurrent.futures import ThreadPoolExecutor
        from work import *
        first, second = queue.Queue(4), queue.Queue(4)
        with ThreadPoolExecutor(3) as pool:
            loops = [pool.submit(read, nothing, 120, first), pool.submit(decode, nap, 120, first, second),
                     pool.submit(write, nothing, 120, second)]
        [loop.result() for loop in loops]
    """)
    assert list(report.channels) == ["read->decode", "decode->write"]
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", "decode")


@recorded
def test_a_wait_on_a_socket_is_told_from_a_sleep(sw):
    report = sw.record("""
        import socket
        from work import *
        near, far = socket.socketpair()
        near.settimeout(0.01)
        def ask():
            try:
                near.recv(1)
            except TimeoutError:
                pass
        chain(decoding=ask)
    """)
    assert report.verdict == ("stage_wait", "decode")
    assert "socket" in report["verdict"]["summary"]


@recorded(live=True)
def test_the_cpu_of_brief_child_programs_counts_to_the_stage_that_starts_them(sw):
    report = sw.record("""
        import subprocess
        from work import *
        count = ["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"]
        chain(decoding=lambda: subprocess.run(count), items=60)
    """)
    assert max(report["stages"], key=lambda stage: stage["cores_used"] or 0)["name"] == "decode"
    if sw.is_recorded:
        assert report.verdict == ("stage_cpu", "decode")
        assert report.stages["decode"]["cores_used"] > 0.6


@recorded(live=True)
def test_a_program_with_no_hooks_is_judged_from_its_threads(sw):
    report = sw.record_command(BUILT / "no_hooks")
    assert report.stages["encode"]["items"] is None
    assert report.stages["encode"]["starved_share"] is None
    if sw.is_recorded:
        assert report.verdict == ("stage_cpu", "encode")
        assert report["verdict"]["confidence"] == "low"


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_ffmpeg_gets_a_verdict(sw):
    video = ["-f", "lavfi", "-i", "testsrc=size=1280x720", "-c:v", "mpeg4", "-f", "null", "-"]
    report = sw.record_command("ffmpeg", "-nostdin", "-v", "quiet", *video, options=["--for", "2s"])
    assert report.verdict[0] in ("stage_cpu", "cores")


@recorded
def test_the_slow_program_of_a_shell_pipeline_is_named(sw):
    report = sw.record_command("sh", "-c", "head -c 400M /dev/zero | gzip -9 > /dev/null")
    assert report["verdict"]["stage"] == "gzip"


@recorded(live=True)
@pytest.mark.parametrize("variables", [{}, {"ONLY_PUT_AND_GET": "1"}], ids=["with waits", "only put and get"])
def test_a_native_pipeline_reports_through_the_header(sw, variables):
    sw.env |= variables
    report = sw.record_command(os.environ.get("STALLWATCH_NATIVE_JOB", BUILT / "native_pipeline"))
    assert list(report.channels) == ["decode->upload"]
    assert {span["name"]: span["count"] for span in report["ranges"]} == {"send": 150, "brief": 200}
    assert report["metrics"]["sent"]["last"] == report["metrics"]["sent"]["last_step"] == 149
    assert report["throughput"]["samples_per_s"] == pytest.approx(2 * report["throughput"]["per_s"])
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", "upload")
        assert report.channels["decode->upload"]["mean_fill_pct"] > 80
        assert (report.causes, report.stages["decode"]["time"]["blocked"] > 0.75) == (["stage_wait"], True)
