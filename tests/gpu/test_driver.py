"""Tests what NVML and CUPTI report, and what happens when they fail or lack a value."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import PYTHON, eventually, recorded


def listed(sw, pid):
    return next((each for each in json.loads(sw("ps", "--json").stdout) if each["pid"] == pid), {})


@contextlib.contextmanager
def busy_job(gpu, sw):
    """Starts a job without stallwatch, and waits until it uses the GPU."""
    with subprocess.Popen([gpu.workload, "busy", "600"], env=gpu.env, stdout=subprocess.DEVNULL) as job:
        try:
            eventually(lambda: listed(sw, job.pid).get("vram_mib"))
            yield job
        finally:
            job.kill()


def unseen(report):
    return [line for line in report["quality"]["unseen"] if "GPU" in line or "kernels" in line]


@recorded(live=True)
def test_only_the_jobs_gpu_is_reported_and_an_unused_one_is_pointed_out(gpu, sw):
    gpu.quirks("two")
    _, report = gpu.work("busy", 1.5)
    (used,) = report["gpus"]
    assert (used["index"], used["name"], used["vram_scope"]) == (1, "NVIDIA Test GPU", "per-process")
    assert (used["peak_vram_mib"], used["total_vram_mib"], used["power_w"], used["clock_mhz"]) == (64, 16384, 250, 1750)
    assert (used["kernels"], used["compute_share"], used["source"]) == (None, None, "nvml")
    assert report["run"]["versions"]["nvidia_driver"] == "580.1"
    assert [stage["name"] for stage in report["stages"]][-1] == "gpu"
    if sw.is_recorded:
        assert report["verdict"]["worth_trying"] == ["another GPU is unused"]


@recorded
def test_a_gpu_that_the_job_may_not_use_is_not_called_unused(gpu):
    gpu.quirks("two")
    gpu.env["CUDA_VISIBLE_DEVICES"] = "GPU-abab"
    assert gpu.work("busy", 1)[1]["verdict"]["worth_trying"] == []


@recorded(live=True)
@pytest.mark.parametrize(("quirk", "held"), [("host_pids", 1064), ("old", 1264)])
def test_where_no_pid_matches_vram_is_the_whole_devices(gpu, sw, quirk, held):
    gpu.quirks(quirk)
    _, report = gpu.work("busy", 1)
    assert (report["gpus"][0]["vram_scope"], report["gpus"][0]["peak_vram_mib"]) == ("device-wide", held)
    if sw.is_recorded:
        assert report["verdict"]["cause"] == "device"


@recorded
def test_a_host_that_spins_on_a_half_used_gpu_is_not_blamed_for_computing(gpu):
    verdict = gpu.work("sync", 1.5)[1]["verdict"]
    assert (verdict["cause"], verdict["confidence"]) == ("device", "low")


@recorded(live=True)
def test_someone_elses_work_on_a_gpu_is_not_the_jobs(gpu, sw):
    job = sw.script("import time; time.sleep(0.6)")

    def run_beside_another():
        with busy_job(gpu, sw):
            for name, quirks in (("told", []), ("untold", ["host_pids"])):
                gpu.quirks(*quirks)
                sw.record_command(PYTHON, job, options=["--name", name])
            gpu.quirks()

    sw.capture(run_beside_another)
    assert sw.report("told")["gpus"] is None
    assert not sw.report("untold")["gpus"][0]["is_surely_ours"]
    if sw.is_recorded:
        assert sw.report("untold").verdict[0] == "stage_wait"


def test_a_gpu_that_others_use_too_is_not_judged_by_its_utilization(gpu):
    gpu.quirks("crowded")
    _, report = gpu.work("busy", 1)
    assert (report["gpus"][0]["peak_vram_mib"], report["gpus"][0]["vram_scope"]) == (64, "per-process")
    assert report["verdict"]["cause"] != "device"
    assert unseen(report) == ["the job's own utilization of GPU 0, which other processes use too"]


@recorded
def test_a_gpu_is_judged_from_its_first_work(gpu, sw):
    source = """
        import time, pretend_gpu
        time.sleep(1)
        for _ in range(200):
            pretend_gpu.work(10)
            pretend_gpu.cuda.cuStreamSynchronize(None)
    """
    report = sw.record(source)
    assert report.verdict == ("device", "gpu")
    assert report.stages["gpu"]["time"]["computing"] > 0.9


@recorded(live=True)
def test_throttling_is_named(gpu, sw):
    gpu.quirks("hot")
    _, report = gpu.work("busy", 1.5)
    assert report["gpus"][0]["throttled"] == {"power_cap": 0, "thermal": 1, "hardware": 0}
    if sw.is_recorded:
        assert report["verdict"]["cause"] == "gpu_throttle"
        assert "900 MHz of 1800, at up to 91 °C" in report["verdict"]["evidence"]


def test_an_unsupported_query_is_null_with_one_message(gpu, sw):
    gpu.quirks("mig")
    _, report = gpu.work("busy", 1)
    (used,) = report["gpus"]
    assert (used["utilization_pct"], used["busy_share"], used["vram_scope"]) == (None, None, "device-wide")
    assert unseen(report) == ["the driver does not report a GPU's utilization (see stallwatch doctor)"]
    assert "MIG" in sw("doctor").stdout


@recorded(live=True)
@pytest.mark.parametrize(("quirk", "words"), [("no_driver", "not loaded"), ("slow", "slow to answer")])
def test_a_driver_that_fails_or_hangs_costs_only_its_figures(gpu, sw, quirk, words):
    gpu.quirks(quirk)
    did, report = gpu.work("busy", 1.3)
    assert report["gpus"] is None
    assert [words in line for line in unseen(report)] == [True]
    assert report["ranges"][0]["count"] == did["steps"]
    if sw.is_recorded:
        assert report["run"]["wall_s"] < 2
        assert did["steps"] > 50


def test_with_no_driver_there_is_one_message_and_a_remedy(sw):
    if "no NVIDIA driver was found" not in " ".join(sw("doctor").stdout.split()):
        pytest.skip("this machine has a driver")
    report = sw.record("pass", options=["--kernels"])
    assert (report["gpus"], report["kernels"]) == (None, None)
    assert ["NVIDIA driver" in message["text"] for message in report["messages"]] == [True]


@pytest.mark.parametrize(("quirk", "words"), [("new_cupti", "version 140000 is not supported"), ("drops", "dropped")])
def test_a_trace_that_cannot_be_trusted_is_unknown(gpu, quirk, words):
    gpu.quirks(quirk)
    _, report = gpu.work("busy", 0.5, kernels=True)
    assert (report["kernels"], report["gpus"][0]["kernel_ms"]) == (None, None)
    assert [words in line for line in unseen(report)] == [True]


def test_the_real_cupti_is_not_let_loose_on_a_driver_that_would_make_it_crash(gpu):
    gpu.env["LD_PRELOAD"] = str(Path(sys.prefix, "lib", "libcupti.so.13"))
    _, report = gpu.work("busy", 0.1, kernels=True)
    assert ["needs a driver for CUDA 13.2" in line for line in unseen(report)] == [True]


def test_kernels_are_traced_only_when_asked_and_never_in_another_tools_place(gpu, sw):
    show = ["--", "sh", "-c", "echo $CUDA_INJECTION64_PATH"]
    assert sw("run", "--quiet", *show).stdout == "\n"
    gpu.env["CUDA_INJECTION64_PATH"] = "nsight.so"
    assert sw("run", "--quiet", "--kernels", *show).stdout == "nsight.so\n"
    assert "another profiler" in sw.report().unseen


def test_torchs_profiler_is_given_way_to(gpu):
    _, report = gpu.train("profiler", 0.2, kernels=True)
    assert "the job started torch.profiler" in unseen(report)[0]


@recorded
def test_the_stage_that_starves_a_gpu_is_named(gpu, sw):
    source = """
        import queue, threading, time
        import pretend_gpu
        items = queue.Queue(4)
        def read():
            for item in range(40):
                time.sleep(0.06)
                items.put(item)
        threading.Thread(target=read).start()
        for _ in range(40):
            items.get()
            pretend_gpu.work(15)
            pretend_gpu.cuda.cuStreamSynchronize(None)
    """
    report = sw.record(source, options=["--kernels"])
    assert report.verdict == ("stage_wait", "read")
    assert report["gpus"][0]["idle_for"]["input"] == pytest.approx(0.75, abs=0.06)


@recorded
def test_windows_come_again(gpu):
    did, report = gpu.work("busy", 11, kernels=True)
    assert 0.4 < report["gpus"][0]["kernels"] / did["kernels"] < 0.5  # 3 s, and twice 1 s
    assert report["verdict"]["cause"] == "device"


def test_a_difference_across_the_first_use_of_a_gpu_is_device_wide(gpu, sw):
    source = """
        from stallwatch import memory
        before = memory.snapshot()
        import pretend_gpu
        pretend_gpu.allocate(300 << 20)
        after = memory.snapshot()
        print(after.vram_mib, after.vram_scope, after.vram_source, after.device)
        print(memory.format("load", before, after).splitlines()[1])
    """
    assert sw.bare(PYTHON, sw.script(source)).stdout.splitlines() == [
        "300.0 per-process nvml "
        "Device(index=0, name='NVIDIA Test GPU', total_mib=16384.0, free_mib=14884.0, used_mib=1300.0)",
        "  load: VRAM 1000 MB → 1300 MB (+300 MB / 16384 MB) [device-wide] [NVIDIA Test GPU]",
    ]


def test_ps_lists_a_job_on_a_gpu_first(gpu, sw):
    with busy_job(gpu, sw) as job:
        first = json.loads(sw("ps", "--json").stdout)[0]
    assert (first["pid"], first["vram_mib"], first["gpus"]) == (job.pid, 64, [0])


@recorded(live=True)
def test_watch_sees_a_running_jobs_gpu(gpu, sw):
    def watch():
        with busy_job(gpu, sw) as job:
            return sw("watch", str(job.pid), "--for", "1.2s").returncode

    assert (sw.capture(watch), sw.report()["gpus"][0]["peak_vram_mib"]) == (0, 64)
    if sw.is_recorded:
        assert "GPU-bound" in sw("report").stdout


@pytest.mark.parametrize(("quirk", "words"), [("first_cupti_13", "can hang the job"), ("no_memory", "dropped records")])
def test_a_cupti_that_is_unsafe_or_out_of_memory_gives_no_kernels_and_says_why(gpu, quirk, words):
    gpu.quirks(quirk)
    _, report = gpu.work("busy", 0.3, kernels=True)
    assert (report["kernels"], [words in line for line in unseen(report)]) == (None, [True])


def test_kernels_on_the_monotonic_clock_are_put_in_their_ranges(gpu):
    gpu.quirks("monotonic")
    assert gpu.work("busy", 0.3, kernels=True)[1]["kernels"][0]["inside"] == "step"


@recorded
@pytest.mark.parametrize(
    ("quirks", "cause", "sm_active"),
    [("counters", "device", 90), ("counters,tiny", "tiny_kernels", 5)],
    ids=["full", "tiny"],
)
def test_the_counters_tell_a_full_gpu_from_one_with_tiny_kernels(gpu, quirks, cause, sm_active):
    gpu.quirks(quirks)
    _, report = gpu.work("busy", 3)
    (used,) = report["gpus"]
    assert (report["verdict"]["cause"], used["tensor_active_pct"]) == (cause, None)
    assert used["sm_active_pct"] == pytest.approx(sm_active, rel=0.1)
    assert used["energy_wh"] == pytest.approx(250 * 3 / 3600, rel=0.15)


@recorded
@pytest.mark.parametrize(
    ("quirk", "uuid"), [("unlisted", "GPU-abab"), ("slices", "MIG-cdcd")], ids=["unlisted", "slices"]
)
def test_a_gpu_that_lists_no_process_and_a_mig_slice_are_found(gpu, quirk, uuid):
    gpu.quirks(quirk)
    (used,) = gpu.work("busy", 2, kernels=quirk == "slices")[1]["gpus"]
    assert (used["uuid"][:8], used["is_surely_ours"], used["sm_active_pct"]) == (uuid, True, None)
    assert used["peak_vram_mib"] >= 64
