"""Traces of PyTorch's profiler."""

import gzip
import json
import random

import pytest
from support import SAMPLES, needs_samples

TRACES = SAMPLES / "torch-trace"

# Kernels, then in microseconds: their sum, the span, idle, compute, communication and overlap.
FIGURES = {
    "two-ranks/rank-0.json.gz": (1154, 606519, 1222847, 675191, 210320, 396199, 59216),
    "two-ranks/rank-1.json.gz": (1104, 651026, 1231186, 651136, 271973, 379053, 75530),
    "a100-ddp-2024.json.gz": (2700, 162532.340, 660551.005, 503050.991, 115655.847, 46876.493, 7317.025),
    "mi250-rocm.json.gz": (14, 110.881, 8911.887, 8762.845, 110.881, 0, 0),
    "v100-resnet50-2021.pt.trace.json.gz": (9564, 640354, 927973, 274446, 640354, 0, 0),
    "v100-small-2021.json": (30, 48, 11946, 11896, 48, 0, 0),
}


def figures_of(gpu):
    shares = (gpu[f"{name}_share"] for name in ("idle", "compute", "communication", "overlap"))
    return (
        gpu["kernels"],
        1000 * gpu["kernel_ms"],
        1000 * gpu["span_ms"],
        *(1000 * gpu["span_ms"] * each for each in shares),
    )


def imported(sw, *paths):
    done = sw("import", *paths)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert len(done.stderr.splitlines()) <= 24
    return sw.report()


def event(category, name, start, length, thread=1, **arguments):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 1,
        "tid": thread,
        "ts": 1000 + start,
        "dur": length,
        "args": arguments,
    }


def make_trace(rank=None, compute_us=50_000, steps=4):
    """Each step computes, and then exchanges until 100 ms are over."""
    events = []
    for step in range(steps):
        at = 100_000 * step
        events.append(event("user_annotation", f"ProfilerStep#{step}", at, 100_000))
        for number, (name, start, length) in enumerate(
            [("gemm", 0, compute_us), ("ncclKernel_Sum", compute_us, 100_000 - compute_us)], 2 * step + 1
        ):
            events.append(event("cuda_runtime", "cudaLaunchKernel", at, 1, correlation=number))
            events.append(event("kernel", name, at + start + 5, length, 7, device=0, stream=7, correlation=number))
    ranks = {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": 2}}
    return {**ranks, "traceEvents": events}


def save(sw, content, name="trace.json"):
    path = sw.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


@needs_samples
@pytest.mark.parametrize("name", FIGURES)
def test_a_real_traces_figures_are_exact(sw, name):
    (gpu,) = imported(sw, TRACES / name)["gpus"]
    assert figures_of(gpu) == pytest.approx(FIGURES[name], abs=0.001)
    assert sum(gpu["idle_for"].values()) == pytest.approx(gpu["idle_share"])


@needs_samples
def test_a_real_stall_for_input_is_found(sw):
    report = imported(sw, TRACES / "v100-resnet50-2021.pt.trace.json.gz")
    assert report.verdict == ("input", "loader")
    assert report["training"]["steps"] == 6
    assert report["training"]["by_rank"][0]["step_ms"]["input"] == pytest.approx(279.738 / 6, rel=0.001)
    assert report["kernels"][0]["inside"] == "aten::cudnn_convolution_backward_input"
    assert (report["quality"]["overhead_pct"], report["memory"]["peak_rss_mib"]) == (None, None)


@needs_samples
def test_a_real_folder_of_ranks(sw):
    report = imported(sw, TRACES / "two-ranks")
    assert [(gpu["rank"], gpu["index"], round(gpu["overlap_pct"], 2)) for gpu in report["gpus"]] == [
        (0, 0, 14.95),
        (1, 1, 19.93),
    ]
    assert "communication" in report.causes
    assert "126 of the 128 ranks" in report.unseen
    assert "unknown categories" not in report.unseen


def test_an_imported_run_is_the_latest_and_exports_like_any_other(sw):
    sw.record("pass")
    report = imported(sw, save(sw, make_trace()))
    assert (report["run"]["name"], report["run"]["state"]) == ("trace", "finished")
    assert report.verdict == ("communication", "gpu")
    sides = [json.loads(line) for line in sw("export", "--to", "markers").stdout.splitlines()]
    assert next((each["timestamp"], each["duration"]) for each in sides if each["deviceId"] == 0) == (
        1_005_000,
        100_000_000,
    )
    assert len(sides) == 8
    assert b"GPU 0 stream 7" in sw("export", "--to", "perfetto", "-o", "-", text=False, input=b"").stdout


def test_the_rank_that_the_others_wait_for_is_named(sw):
    save(sw, make_trace(0, 40_000), "ranks/a.json")
    save(sw, gzip.compress(json.dumps(make_trace(1, 95_000)).encode()), "ranks/B.JSON.GZ")
    save(sw, {"lr": 0.1}, "ranks/config.json")
    report = imported(sw, "ranks/")
    assert report.verdict == ("slow_rank", "rank 1")
    assert report.causes == ["slow_rank"]


def test_a_profilers_cycles_follow_each_other(sw):
    for cycle in (1, 2):
        save(sw, make_trace(), f"log/host.{cycle}.pt.trace.json")
    report = imported(sw, "log")
    assert (report["training"]["steps"], report["gpus"][0]["kernels"]) == (8, 16)
    assert report["run"]["wall_s"] == pytest.approx(0.8, abs=0.001)
    assert report["findings"][0]["lost_s"] == pytest.approx(0.4, abs=0.001)


def test_a_trace_that_is_cut_before_its_kernels_has_no_verdict(sw):
    trace = make_trace(steps=20)
    trace["traceEvents"].sort(key=lambda each: each["cat"] == "kernel")
    text = json.dumps(trace).encode()
    assert imported(sw, save(sw, text[: text.index(b'"kernel"')])).verdict[0] == "unknown"


def test_the_events_of_an_unknown_accelerator_are_reported_as_skipped(sw):
    trace = make_trace()
    trace["traceEvents"].append(event("python_function", "train.py(3): step", 0, 10))
    assert "unknown categories" not in imported(sw, save(sw, trace)).unseen
    text = json.dumps(trace).replace('"kernel"', '"npu_kernel"').replace("cuda_runtime", "npu_runtime")
    done = sw("import", save(sw, text.encode()))
    assert "unknown categories: npu_kernel (8)." in done.stderr
    assert "unknown categories: npu_kernel (8)." in sw.report().unseen


def test_a_trace_reads_the_same_however_it_was_saved(sw):
    trace = make_trace()
    text = json.dumps(trace)
    shuffled = [dict(reversed(each.items())) for each in trace["traceEvents"]]
    random.Random(1).shuffle(shuffled)
    spelt = [
        {**each, "ts": str(each["ts"]), "tid": f"thread {each['tid']}", "cat": each["cat"].upper()} for each in shuffled
    ]
    variants = [
        b"\xef\xbb\xbf" + json.dumps(trace, indent=2).replace("\n", "\r\n").encode(),
        gzip.compress(text.encode()),
        text.replace("}]}", "},]}").replace('"stream": 7', '"bandwidth": NaN').replace("50000", "5.0e4").encode(),
        shuffled,
        {"traceEvents": spelt},
    ]
    expected = imported(sw, save(sw, trace))["gpus"]
    for variant in variants:
        assert imported(sw, save(sw, variant))["gpus"] == expected


def test_a_cut_or_malformed_trace_names_the_byte_and_keeps_what_came_before(sw):
    text = json.dumps(make_trace(steps=2000)).encode()
    at = text.index(b'{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1000"')
    for damaged in (text[:at], text[:at] + b"<html>" + text[at:]):
        report = imported(sw, save(sw, damaged))
        assert f"at byte {at}:" in report.unseen
        assert report["gpus"][0]["kernels"] == 2000
    packed = gzip.compress(text)
    report = imported(sw, save(sw, packed[: len(packed) // 2]))
    assert "of the unpacked text: the gzip stream is truncated" in report.unseen
    assert 1000 < report["gpus"][0]["kernels"] < 3000


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "only a Git LFS pointer"),
        (b'{"traceEvents": []}', "no operators or kernels"),
        (b'{"traceEvents": [{"ph": "X", "cat": "kernel", "ts": 1e300, "dur": 1}]}', "usable time"),
        (b'{"traceEvents": [{"ph": "X", "cat": "npu_op", "ts": 1, "dur": 1}]}', "npu_op (1)"),
        (b"[" * 100_000, "deeper than 64"),
        (gzip.compress(b'["' + b"a" * (40 << 20)), "longer than 16 MiB"),
    ],
    ids=range(7),
)
def test_what_is_no_trace_is_refused_and_leaves_no_run(sw, content, words):
    done = sw("import", save(sw, content))
    assert done.returncode == 2
    assert words in done.stderr
    assert json.loads(sw("ls", "--json").stdout) == []


def test_damage_anywhere_never_crashes_the_import(sw):
    text = json.dumps(make_trace(0)).encode()
    draw = random.Random(4)
    for _ in range(60):
        damaged = bytearray(text)
        for _ in range(4):
            at = draw.choice([at for at, byte in enumerate(damaged) if chr(byte).isdigit()])
            damaged[at : at + 1] = draw.choice([b"9" * 15, b"0", b"-1", b"1e17", b"7.5", b'"', b"\xff"])
        assert sw("import", save(sw, bytes(damaged))).returncode in (0, 2)
