"""The wheel, the demo on the real model, and the project's own checks."""

import re
import subprocess
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from jobs import graphs
from PIL import Image
from support import PYTHON, RECORDED, ROOT, recorded

from devtool import environment, layers, wheel

pytestmark = pytest.mark.timeout(1200)
EMBED = ROOT / "examples" / "embed.py"


def demo(sw, *words):
    """Returns what the demo's job printed."""

    def run():
        done = sw("demo", *words, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return sw.capture(run, *words)


@recorded
@pytest.mark.parametrize(
    ("slow", "cause", "stage"),
    [("reader", "stage_wait", "read"), ("tokenizer", "stage_cpu", "tokenize"), ("writer", "stage_wait", "write")],
)
def test_slowing_a_stage_of_the_demo_moves_the_verdict_there(sw, slow, cause, stage):
    assert demo(sw, "--slow", slow, "--paragraphs", "100") == "embedded 100 paragraphs\n"
    assert sw.report().verdict == (cause, stage)
    assert sw.report()["findings"]


@recorded
def test_the_demos_script_is_bound_by_its_model(sw):
    report = sw.record_command(PYTHON, EMBED, "--paragraphs", "200")
    assert report.verdict == ("stage_cpu", "embed")
    assert report.stages["embed"]["cores_used"] > 1.3, "its pool's CPU counts to it"


def test_the_demos_script_gives_the_same_vectors_watched(sw):
    script = [PYTHON, EMBED, "--paragraphs", "40", "--output"]
    assert "import stallwatch" not in EMBED.read_text()
    assert sw.bare(*script, "bare", timeout=600).returncode == 0
    report = sw.record_command(*script, "watched")
    assert (sw.folder / "watched").read_bytes() == (sw.folder / "bare").read_bytes()
    vectors = np.fromfile(sw.folder / "watched", np.float32).reshape(40, 384)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert [(model["name"], model["runs"]) for model in report["models"]] == [("model.onnx", 10)]


def gains(sw):
    report = sw.report("demo")
    return report["fixes"] + report["what_if"]


def test_the_demo_runs_again_just_when_it_predicts_a_gain(sw):
    done = sw("demo", "--name", "demo", "--paragraphs", "200", timeout=600)
    assert done.returncode == 0, done.stderr
    assert "trying settings for up to" in done.stderr
    if any(re.fullmatch(r"\w+\.replicas=\d+", fix["change"]) for fix in gains(sw)):
        assert done.stdout == "embedded 200 paragraphs\n" * 2
        assert re.search(r"(?s)predicted for \w+\.replicas=\d+.*demo-fixed is", done.stderr)
    else:
        assert (done.stdout, "skips its second run" in done.stderr) == ("embedded 200 paragraphs\n", True)


@recorded
def test_the_demo_predicts_a_change_makes_it_and_compares(sw):
    assert demo(sw, "--name", "demo", "--paragraphs", "300") == "embedded 300 paragraphs\n" * 2
    change = next(fix["change"] for fix in gains(sw) if ".replicas=" in fix["change"])
    assert change == f"embed.replicas={sw.report('demo-fixed').stages['embed']['replicas']}"
    assert re.search(r"(?s)Predicted .*Measured ", sw("compare", "demo", "demo-fixed", "--change", change).stdout)


def test_the_wheel_needs_only_glibc_and_holds_no_path_of_this_machine(built_wheel):
    assert "cp310-abi3-manylinux_2_28" in built_wheel.name
    assert built_wheel.stat().st_size < 40e6
    audit = " ".join(subprocess.check_output(["auditwheel", "show", built_wheel], text=True).split())
    needs = dict(re.findall(r"(\S+) with versions \{(.*?)\}", audit))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", audit))) <= 28
    with zipfile.ZipFile(built_wheel) as archive:
        # The wheel's tag cannot be trusted here, because it counts the bundled C++ runtime as a system library.
        outside = [name for name in needs if f"stallwatch/lib/{name}" not in archive.namelist()]
        assert "libc.so.6" in outside
        assert {"stallwatch/py.typed", "stallwatch/_native.pyi"} <= set(archive.namelist())
        assert {"ftxui", "plotly", "zstd-static"} <= {
            name.split("/")[2] for name in archive.namelist() if "/licenses/" in name
        }
        assert all(wheel.GLIBC_LIBRARIES.fullmatch(name) for name in outside), outside
        assert [name for name in archive.namelist() if bytes(ROOT) in archive.read(name)] == []


def install(sw, built_wheel, *others):
    venv = sw.folder / "venv"
    subprocess.run(["uv", "venv", "--quiet", "--python", PYTHON, venv], check=True)
    pip = ["uv", "pip", "install", "--quiet", "--system-certs", "--no-deps", "--python", venv]
    subprocess.run([*pip, built_wheel, *others], check=True)
    sw.command = venv / "bin" / "stallwatch"


def build(sw, source):
    folder = sw("--cmake-dir").stdout.strip()
    assert Path(folder).is_relative_to(sw.folder / "venv")
    options = {"cwd": sw.folder, "env": environment.toolchain_variables(), "check": True}
    subprocess.run(["cmake", "-GNinja", "-Bout", f"-Dstallwatch_DIR={folder}", source], **options)
    subprocess.run(["ninja", "-Cout"], **options)


def test_the_installed_wheel_records_python_and_serves_cmake(sw, built_wheel):
    install(sw, built_wheel)
    assert sw.record("from work import *; chain(decoding=nap, items=60)").stages["decode"]["items"] == 60
    assert "stallwatch[demo]" in sw("demo").stderr
    stored = next(RECORDED.glob("accuracy/starved_source-*[0-9]"))
    assert sw.report(stored).verdict == ("stage_wait", "read")
    assert "read waits" in sw("top", "--once", stored).stdout
    assert sw("report", "--html", "page.html").returncode == 0

    sw.script(
        f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C CXX)
        find_package(stallwatch REQUIRED)
        set(CMAKE_CXX_STANDARD 17)
        add_executable(user {ROOT}/tests/jobs/native_pipeline.cpp plain.c)
        target_link_libraries(user stallwatch::stallwatch)
        """,
        "CMakeLists.txt",
    )
    sw.script("#include <stallwatch/stallwatch.h>\nvoid from_c(void) { stallwatch_step(1); }\n", "plain.c")
    build(sw, ".")
    sw.same_as_bare("out/user")
    assert sw.report().stages["upload"]["items"] == 150


@pytest.mark.soak
def test_the_native_example_builds_against_the_wheel_and_explains_itself(sw, built_wheel):
    install(sw, built_wheel, f"onnxruntime=={version('onnxruntime')}")
    build(sw, ROOT / "examples" / "classify")
    text = "(float[1, 3, 224, 224] x) => (float[1, 3, 1, 1] y) { y = GlobalAveragePool(x) }"
    graphs.save(sw.folder / "strongest-colour.onnx", text)
    (sw.folder / "photos").mkdir()
    for index, colour in enumerate(["red", "lime", "blue"]):
        pixels = np.array(Image.new("RGB", (1200, 900), colour)) // 2
        pixels += np.random.default_rng(0).integers(0, 120, pixels.shape, np.uint8)
        Image.fromarray(pixels).save(sw.folder / f"{index}.jpg", quality=95)
    for index in range(300):
        (sw.folder / "photos" / f"{index:03}.JPG").symlink_to(sw.folder / f"{index % 3}.jpg")

    command = ["out/classify", "strongest-colour.onnx", "photos"]
    done = sw("run", "--quiet", "--", *command)
    assert done.stdout.splitlines() == [f'{index % 3} "photos/{index:03}.JPG"' for index in range(300)]
    assert done.stderr.startswith("decode is the bottleneck")
    report = sw.report()
    assert report.verdict == ("stage_cpu", "decode")
    assert set(report.channels) == {"list->decode", "decode->resize", "resize->model", "model->write"}
    assert [(model["runs"], len(model["providers"])) for model in report["models"]] == [(300, 1)]

    (sw.folder / "photos" / "005a.jpg").write_text("no photo")
    failed = sw.bare(*command)
    assert (failed.returncode, failed.stderr[:26]) == (1, "classify: photos/005a.jpg:")


NVIDIAS_ENTRY_POINTS = {"InitializeInjection", "InitializeInjectionNvtx2"}


def test_the_probe_exports_only_its_own_symbols():
    (nm,) = Path(PYTHON).parent.glob("*-conda-linux-gnu-nm")
    for name, prefix in [("libstallwatch.so", "stallwatch_"), ("_native.abi3.so", "PyInit_")]:
        symbols = subprocess.check_output(
            [nm, "-Dj", "--defined-only", ROOT / "build/stage/stallwatch" / name], text=True
        )
        assert {symbol[: len(prefix)] for symbol in set(symbols.split()) - NVIDIAS_ENTRY_POINTS} == {prefix}


def test_the_symbol_check_refuses_a_newer_glibc_and_other_libraries():
    dump = (
        "  NEEDED  libc.so.6\n  NEEDED  libstdc++.so.6\n    0x0696 0x00 03 GLIBC_2.2.5\n    0x0696 0x00 02 GLIBC_2.34\n"
    )
    assert wheel.foreign_needs(dump) == ["libstdc++.so.6", "GLIBC_2.34"]


def test_the_include_check_finds_an_include_against_the_layers(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("layer(low)\nlayer(mid USES low LINKS x)\nlayer(top USES mid)\n")
    for layer, included in [("low", "top"), ("top", "low"), ("stray", "low")]:
        (tmp_path / layer).mkdir()
        (tmp_path / layer / "a.cpp").write_text(f'#include "{included}/a.hpp"\n')
    found = [line.split(": ")[1] for line in layers.violations(tmp_path)]
    assert found == ["low may not include from top", "stray is not declared as a layer"]
