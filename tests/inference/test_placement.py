"""Tests provider placement and other causes of slow models, in recorded jobs and imported profiles."""

import json
from pathlib import Path

import cgroups
import numpy as np
import pytest
from jobs import graphs
from support import PYTHON, SAMPLES, needs_samples, recorded

CPU, CUDA, OPENVINO = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "OpenVINO"))

UNMODIFIED = """
    import sys, time, warnings
    import numpy as np, onnxruntime
    warnings.simplefilter("ignore")
    session = onnxruntime.InferenceSession("model.onnx", providers=sys.argv[1:])
    end = time.monotonic() + 1
    while time.monotonic() < end:
        session.run(None, {"h0": np.ones((64, 512), np.float32)})
"""


def described(sw, *words):
    done = sw("model", "--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@recorded(live=True)
def test_a_script_that_asks_for_cuda_and_gets_the_cpu_is_told_so(sw):
    graphs.dense("model.onnx")
    report = sw.record(UNMODIFIED, CUDA, CPU)
    assert "cpu_fallback" in report.causes
    (model,) = report["models"]
    assert (model["requested_providers"], [each["name"] for each in model["providers"]]) == ([CUDA, CPU], [CPU])
    assert "though CUDA was asked for" in sw("report").stdout
    if sw.is_recorded:
        assert report.verdict == ("cpu_fallback", "model.onnx")


def test_a_provider_that_is_offered_but_fails_to_load_is_a_fallback_too(sw, with_openvino):
    graphs.dense("model.onnx")
    job = UNMODIFIED.replace("sys.argv[1:]", f"[('{OPENVINO}', {{'device_type': 'NPU'}}), '{CPU}']")
    assert sw("run", "--quiet", "--", PYTHON, sw.script(job)).returncode == 0
    assert ("cpu_fallback", "model.onnx") in [(each["cause"], each["target"]) for each in sw.report()["findings"]]


@recorded
def test_a_model_that_is_put_on_the_cpu_on_purpose_draws_no_finding(sw):
    graphs.dense("model.onnx")
    report = sw.record(UNMODIFIED, CPU)
    assert report.verdict[0] == "stage_cpu"
    assert "cpu_fallback" not in report.causes


@recorded(live=True)
def test_a_split_between_two_providers_is_measured_and_reaches_the_spans(sw, with_openvino):
    graphs.split("model.onnx")
    job = """
        import time, numpy as np, stallwatch
        model = stallwatch.Model("model.onnx", "openvino")
        x = np.random.default_rng(0).random((64, 48, 48), np.float32)
        end = time.monotonic() + 1
        while time.monotonic() < end:
            model.run(x)
    """
    report = sw.record(job)
    (model,) = report["models"]
    shares = {each["name"]: each["time_share"] for each in model["providers"]}
    assert (set(shares), sum(shares.values())) == ({CPU, OPENVINO}, pytest.approx(1))
    assert [(node["name"], node["op"]) for node in model["fallback_nodes"]] == [("slow", "Det")]
    assert model["fallback_share"] == pytest.approx(shares[CPU])
    assert sw("export", "--to", "perfetto", "--output", "trace").returncode == 0
    assert b"OpenVINO" in Path("trace").read_bytes()
    if sw.is_recorded:
        assert "slow (Det)" in report["findings"][report.causes.index("cpu_fallback")]["evidence"]


def test_auto_measures_each_provider_once_for_each_model(sw, with_openvino):
    first = described(sw, graphs.dense("model.onnx", 64))
    assert {each["provider"] for each in first["candidates"] if each["run_ms"]} == {CPU, OPENVINO}
    times = {each["provider"]: each["run_ms"] for each in first["candidates"] if not each["refusal"]}
    assert times[first["requested_providers"][0]] <= min(times.values()) / 0.95
    second = described(sw, "model.onnx")
    assert (first["is_choice_remembered"], second["is_choice_remembered"]) == (False, True)
    assert second["candidates"] == first["candidates"]
    assert not described(sw, graphs.dense("model.onnx", 32))["is_choice_remembered"]


def test_auto_refuses_a_provider_whose_outputs_are_not_the_cpus(sw, with_openvino):
    # OpenVINO computes 64-bit integers in 32 bits.
    text = "(int64[8] x) => (int64[8] y) { a = Mul(x, large) y = Mul(a, a) }"
    graphs.save("model.onnx", text, large=np.int64(1 << 20))
    model = described(sw, "model.onnx")
    refusals = {each["provider"]: each["refusal"] for each in model["candidates"]}
    assert "output 'y' does not match the CPU's" in refusals[OPENVINO]
    assert model["requested_providers"] == [CPU]


def test_model_shows_the_inputs_even_if_the_warm_up_fails(sw):
    done = sw("model", graphs.never("model.onnx"))
    assert (done.returncode, "x: float32 [n]" in done.stdout, "warm-up" in done.stderr) == (1, True, True)


SPINNING = """
    import sys, time
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np, onnxruntime, work
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", sys.argv[1])
    session = onnxruntime.InferenceSession("model.onnx", options)
    pool, end = ThreadPoolExecutor(2), time.monotonic() + 2.5
    while time.monotonic() < end:
        list(pool.map(work.native_work, [0.004] * 2))
        session.run(None, {"h0": np.ones((16, 512), np.float32)})
"""


@recorded
@pytest.mark.parametrize("spins", [True, False])
def test_a_pool_that_spins_between_runs_is_blamed_and_not_its_victim(sw, spins):
    graphs.dense("model.onnx")
    report = sw.record(SPINNING, str(int(spins)))
    assert (report.verdict == ("oversubscription", "model.onnx")) == spins, report["verdict"]
    assert ("allow_spinning" in sw("report").stdout) == spins


@recorded
def test_threads_beyond_a_quota_are_throttled(sw):
    graphs.dense("model.onnx")
    assert sw.run_inside(cgroups.half_a_core, PYTHON, sw.script(UNMODIFIED.replace("+ 1", "+ 2")), CPU) == 0
    assert sw.report().verdict[0] == "cpu_quota"


def test_a_model_starts_no_threads_beyond_a_quota(sw):
    graphs.dense("model.onnx")
    job = """
        import os, stallwatch, numpy
        stallwatch.models.providers()
        before = len(os.listdir("/proc/self/task"))
        model = stallwatch.Model("model.onnx")
        print(len(os.listdir("/proc/self/task")) - before)
    """
    with cgroups.half_a_core() as members:
        sw.env["CGROUP"] = str(members)
        assert sw.bare(*cgroups.JOIN, PYTHON, sw.script(job)).stdout == "0\n"


@needs_samples
@pytest.mark.parametrize(
    ("name", "nodes", "total_ms", "costliest", "middle_ms"),
    [
        ("squeezenet-ort-1.15.1", 40, 65.089, ("Conv", 61.216), 23.080),
        ("squeezenet-ort-1.24.2", 40, 81.314, ("Conv", 67.851), 27.146),
        ("if-ort-1.20.1", 1, 0.072, ("If", 0.072), 0.078),
    ],
)
def test_each_sample_profile_gives_its_facts(sw, name, nodes, total_ms, costliest, middle_ms):
    assert sw("import", SAMPLES / "ort-profile" / f"{name}.json").returncode == 0
    (model,) = sw.report()["models"]
    assert (model["runs"], model["providers"]) == (3, [{"name": CPU, "nodes": nodes, "time_share": 1}])
    assert sum(each["total_ms"] for each in model["operators"]) == pytest.approx(total_ms)
    assert (model["operators"][0]["op"], round(model["operators"][0]["total_ms"], 3)) == costliest
    assert model["p50_ms"] == pytest.approx(middle_ms, rel=0.03)


def test_a_real_profile_of_a_split_is_imported_whole_or_cut(sw, with_openvino):
    graphs.split("model.onnx")
    job = f"""
        import numpy as np, onnxruntime
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        session = onnxruntime.InferenceSession("model.onnx", options, ["{OPENVINO}"])
        for _ in range(20):
            session.run(None, {{"x": np.random.rand(64, 48, 48).astype(np.float32)}})
        print(session.end_profiling())
    """
    profile = Path(sw.bare(PYTHON, sw.script(job)).stdout.strip())
    assert sw("import", profile).returncode == 0
    (model,) = sw.report()["models"]
    assert ([node["op"] for node in model["fallback_nodes"]], model["runs"]) == (["Det"], 20)
    profile.write_bytes(profile.read_bytes()[: profile.stat().st_size // 2])
    assert "is truncated" in sw("import", profile).stderr
    assert 5 < sw.report()["models"][0]["runs"] < 15


def test_the_copies_that_a_fallback_causes_are_counted(sw):
    def node(name, op, provider, begin, length):
        arguments = {"op_name": op, "provider": provider, "output_size": str(1 << 20)}
        return {"cat": "Node", "name": f"{name}_kernel_time", "ts": begin, "dur": length, "ph": "X", "args": arguments}

    events = [
        node("conv", "Conv", CUDA, 0, 400),
        node("out", "MemcpyToHost", CUDA, 400, 100),
        node("nms", "NonMaxSuppression", CPU, 500, 400),
        node("back", "MemcpyFromHost", CUDA, 900, 100),
        {"cat": "Session", "name": "model_run", "ts": 0, "dur": 1000, "ph": "X", "args": {}},
    ]
    Path("profile.json").write_text(json.dumps(events))
    assert sw("import", "profile.json").returncode == 0
    (model,) = sw.report()["models"]
    assert (sw.report().verdict[0], model["fallback_share"]) == ("cpu_fallback", pytest.approx(0.6))
    assert sorted((each["op"], each["bytes"]) for each in model["copies"]) == [
        ("MemcpyFromHost", 1 << 20),
        ("MemcpyToHost", 1 << 20),
    ]
