"""Each way to install, in a clean environment from which the checkout and its toolchain are hidden."""

import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from importlib.metadata import version as version_of

import pytest
from support import ROOT, other_pythons

from devtool import licences, wheel

pytestmark = pytest.mark.timeout(2400)
IN_A_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
HIDING = [*IN_A_NAMESPACE, 'mount -t tmpfs none "$0" && exec "$@"', ROOT]
SLOW_TASKS = """
    import joblib, time
    def load(number): time.sleep(0.1); return number
    joblib.Parallel()(joblib.delayed(load)(each) for each in range(16))
"""


def succeed(sw, *command):
    done = sw.bare(*command, timeout=None)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def make_environments(sw, version):
    """Makes `own` for stallwatch or its installer, and `jobs` for the job."""
    python = other_pythons().get(version)
    if not python or sw.bare(*HIDING, "true").returncode != 0:
        pytest.skip(f"needs CPython {version}, and a namespace to mount in")
    sw.env["PATH"] = os.pathsep.join(
        each for each in sw.env["PATH"].split(os.pathsep) if not each.startswith(str(ROOT))
    )
    sw.env["PYTHONPATH"] = ""
    if python.is_relative_to(ROOT):  # It would be hidden with the checkout.
        python = shutil.copytree(python.parents[1], sw.folder / "python", symlinks=True) / "bin/python"
    subprocess.run([python, "-m", "venv", "--without-pip", sw.folder / "jobs"], check=True)
    subprocess.run([python, "-m", "venv", sw.folder / "own"], check=True)
    shutil.copy(ROOT / "tests/jobs/work.py", sw.folder)


def with_pip(sw, requirement):
    """Installs, and returns the words that run the command, as `with_pipx` and `with_uvx` do."""
    succeed(sw, "own/bin/pip", "install", "--no-compile", requirement)
    return [sw.folder / "own/bin/stallwatch"]


def with_pipx(sw, requirement):
    with_pip(sw, "pipx==1.22.0")
    sw.env.update({f"PIPX_{name}": str(sw.folder / name.lower()) for name in ("HOME", "BIN_DIR", "MAN_DIR")})
    succeed(sw, "own/bin/pipx", "install", requirement)
    return [sw.folder / "bin_dir/stallwatch"]


def with_uvx(sw, requirement):
    with_pip(sw, "uv==0.14.0")
    sw.env.update(UV_CACHE_DIR=str(sw.folder / "uv"), UV_TOOL_DIR=str(sw.folder / "tools"))
    copy = shutil.copy(requirement, sw.folder)  # uvx reads the wheel at each run, when the checkout is hidden.
    return ["own/bin/uvx", "--quiet", "--python", "own/bin/python", "--from", copy, "stallwatch"]


def check_watching(sw, command):
    sw.command = command[0]
    job = sw.script("from work import *; chain(decoding=nap, items=60)")
    succeed(sw, *HIDING, *command, "run", "--name", "chain", "--", "jobs/bin/python", job)
    assert [sw.report().stages[name]["items"] for name in ("read", "decode", "write")] == [60] * 3
    assert "chain" in succeed(sw, *HIDING, *command, "top", "--once").stdout


def check_tuning(sw, command):
    """The job's environment is active, as a user's would be. It alone has joblib, and it has no stallwatch."""
    succeed(sw, "own/bin/pip", "--python", "jobs/bin/python", "install", f"joblib=={version_of('joblib')}")
    sw.env["PATH"] = f"{sw.folder}/jobs/bin{os.pathsep}{sw.env['PATH']}"
    assert "No module named 'stallwatch'" in sw.bare("python", "-c", "import stallwatch").stderr

    def stallwatch(*words):
        return succeed(sw, *HIDING, *command, *words).stdout

    job = ["--", "python", sw.script(SLOW_TASKS)]
    result = json.loads(stallwatch("tune", "--only", "n_jobs", "--json", *job))
    assert (list(result["settings"]), result["low"] > 1.1) == (["n_jobs"], True)
    stallwatch("run", "--apply", result["file"], *job)
    applied = json.loads(stallwatch("report", "--json"))["run"]["applied"]
    assert [(each["setting"], each["took_effect"]) for each in applied] == [("n_jobs", True)]


@pytest.mark.parametrize(
    "version", ["3.10", "3.13", *(pytest.param(each, marks=pytest.mark.soak) for each in ("3.11", "3.12", "3.14"))]
)
def test_the_wheel_watches_a_job_in_another_environment(sw, built_wheel, version):
    make_environments(sw, version)
    check_watching(sw, with_pip(sw, built_wheel))


@pytest.mark.soak
@pytest.mark.parametrize(
    ("install", "version"), [(with_pip, "3.10"), (with_pip, "3.14"), (with_pipx, "3.12"), (with_uvx, "3.13")]
)
def test_the_wheel_tunes_a_job_in_another_environment(sw, built_wheel, install, version):
    make_environments(sw, version)
    check_tuning(sw, install(sw, built_wheel))


@pytest.mark.soak
@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_the_wheel_runs_the_demo(sw, built_wheel, version):
    make_environments(sw, version)
    command = with_pip(sw, f"{built_wheel}[demo]")
    succeed(sw, *HIDING, *command, "demo", "--name", "demo", "--paragraphs", "100")
    sw.command = command[0]
    assert sw.report("demo")["verdict"]["stage"] == "embed"


@pytest.mark.soak
def test_pip_installs_the_last_commit_from_a_git_url(sw):
    make_environments(sw, "3.11")
    command = with_pip(sw, f"git+file://localhost{ROOT}")
    check_watching(sw, command)
    check_tuning(sw, command)


@pytest.fixture
def sdist(tmp_path):
    """Returns the folder that the sdist unpacks to."""
    with tarfile.open(wheel.call_builder("build_sdist", tmp_path)) as archive:
        archive.extractall(tmp_path / "sdist", filter="data")
    (folder,) = (tmp_path / "sdist").iterdir()
    return folder


@pytest.mark.usefixtures("built_wheel")
def test_the_sdist_holds_the_sources_that_a_build_reads_and_no_test_run(sdist):
    read = {path.relative_to(ROOT) for path in licences.build_inputs(wheel.BUILD) if path.is_relative_to(ROOT)}
    sources = {path for path in read if path.parts[0] not in (".dev", "build")}
    held = {path.relative_to(sdist) for path in sdist.rglob("*")}
    assert {path.parts[0] for path in sources} >= {"include", "python", "src"}
    assert sources - held == set()
    assert [path for path in held if path.suffix in (".summary", ".detail", ".pyc")] == []


@pytest.mark.soak
def test_the_sdist_builds_a_wheel_with_the_same_files(sw, sdist, built_wheel):
    make_environments(sw, "3.12")
    # The compiler's cache serves only a build at the checkout's path, so the sdist is mounted over the checkout.
    (sdist / ".dev").mkdir()
    mounting = 'mount --bind "$0/.dev" "$1/.dev" && mount --rbind "$1" "$0" && shift && exec "$@"'
    succeed(sw, *IN_A_NAMESPACE, mounting, ROOT, sdist, "own/bin/pip", "wheel", ROOT)
    with zipfile.ZipFile(built_wheel) as expected, zipfile.ZipFile(sw.folder / built_wheel.name) as rebuilt:
        assert sorted(rebuilt.namelist()) == sorted(expected.namelist())


def test_the_wheel_has_the_licences_of_each_kind_of_library(built_wheel):
    expected = {
        "zstd-static/LICENSE": "Meta Platforms",
        "ftxui/LICENSE": "Arthur Sonzogni",
        "toml11/LICENSE": "Toru Niina",
        "gcc/COPYING3": "GNU GENERAL PUBLIC LICENSE",
        "gcc/RUNTIME.LIBRARY.EXCEPTION": "GCC RUNTIME LIBRARY EXCEPTION",
        "utf8_range/LICENSE": "Permission is hereby granted",
        "plotly/LICENSE.txt": "Plotly",
        "plotly/plotly.js-notices.txt": "MapLibre",
    }
    with zipfile.ZipFile(built_wheel) as archive:
        texts = {name.partition("/licenses/")[2]: archive.read(name) for name in archive.namelist()}
    assert [name for name, words in expected.items() if words.encode() not in texts.get(name, b"")] == []


def test_a_library_without_a_licence_or_a_package_fails_the_build(tmp_path):
    prefix, folder = tmp_path / "prefix", tmp_path / "licenses"
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / "conda-meta/csv.json").write_text(json.dumps({"name": "csv", "files": ["include/csv.h"]}))
    inputs = {prefix / "include/csv.h", ROOT / "src/own.cpp"}
    with pytest.raises(SystemExit, match="code from csv"):
        licences.copy_for(inputs, folder, prefix)
    (prefix / "share/licenses/csv").mkdir(parents=True)
    (prefix / "share/licenses/csv/COPYING").write_text("terms")
    with pytest.raises(SystemExit, match=r"stray\.h"):
        licences.copy_for(inputs | {tmp_path / "stray.h"}, folder, prefix)
    licences.copy_for(inputs, folder, prefix)
    assert (folder / "csv/COPYING").read_text() == "terms"
