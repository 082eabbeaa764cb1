"""Each way to install, in a clean environment from which the checkout and its toolchain are hidden."""

import os
import shutil
import subprocess

import pytest
from support import ROOT, other_pythons

pytestmark = pytest.mark.timeout(2400)
HIDING = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT]


def install(sw, version, requirement):
    """Returns the Python of another environment, for the job."""
    python = other_pythons().get(version)
    if not python or sw.bare(*HIDING, "true").returncode != 0:
        pytest.skip(f"needs CPython {version}, and a namespace to mount in")
    sw.env["PATH"] = os.pathsep.join(
        each for each in sw.env["PATH"].split(os.pathsep) if not each.startswith(str(ROOT))
    )
    subprocess.run([python, "-m", "venv", "--without-pip", sw.folder / "jobs"], check=True)
    subprocess.run([python, "-m", "venv", sw.folder / "own"], check=True)
    done = sw.bare(sw.folder / "own/bin/pip", "install", "--no-compile", requirement, timeout=None)
    assert done.returncode == 0, done.stdout + done.stderr
    sw.env["PYTHONPATH"] = ""
    shutil.copy(ROOT / "tests/jobs/work.py", sw.folder)
    return sw.folder / "jobs/bin/python"


def check(sw, jobs_python, runs_the_demo):
    def stallwatch(*words):
        done = sw.bare(*HIDING, sw.folder / "own/bin/stallwatch", *words, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    sw.command = sw.folder / "own/bin/stallwatch"
    job = sw.script("from work import *; chain(decoding=nap, items=60)")
    stallwatch("run", "--name", "chain", "--", jobs_python, job)
    assert [sw.report().stages[name]["items"] for name in ("read", "decode", "write")] == [60] * 3
    assert "chain" in stallwatch("top", "--once")
    if runs_the_demo:  # Only the soak runs the demo, because it needs idle cores.
        assert "decode waits" in stallwatch("top", "--once")
        assert "embed is the bottleneck" in stallwatch("demo", "--paragraphs", "100")


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_the_wheel_watches_a_job_in_another_environment(sw, built_wheel, version):
    check(sw, install(sw, version, built_wheel), runs_the_demo=False)


@pytest.mark.soak
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13"])
def test_the_wheel_runs_the_demo(sw, built_wheel, version):
    check(sw, install(sw, version, f"{built_wheel}[demo]"), runs_the_demo=True)


@pytest.mark.soak
def test_pip_installs_the_last_commit_from_a_git_url(sw):
    check(sw, install(sw, "3.11", f"stallwatch[demo] @ git+file://localhost{ROOT}"), runs_the_demo=True)
