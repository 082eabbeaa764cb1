"""CPython's own tests of what we hook give the same results under `run`."""

import itertools
import subprocess
from xml.etree import ElementTree

import pytest
from support import other_pythons

SUITES = [
    *itertools.product(["queue", "thread", "threading", "httpservers"], ["3.10", "3.11", "3.12", "3.13"]),
    # These take minutes each, and the three start methods share their tests, so each runs on one version.
    ("concurrent_futures", "3.13"),
    ("multiprocessing_fork", "3.10"),
    ("multiprocessing_forkserver", "3.13"),
    ("multiprocessing_spawn", "3.13"),
]


def results_in(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): {part.tag for part in case} & {"failure", "error", "skipped"} for case in cases}


def compare(sw, version, suite, *options):
    python = other_pythons().get(version)
    if not python or sw.bare(python, "-c", f"import test.test_{suite}").returncode != 0:
        pytest.skip(f"needs CPython {version} with its tests")

    def start(side, *wrapper):
        command = [*wrapper, python, "-m", "test", "--timeout=900", f"--junit-xml={sw.folder / side}.xml", *options]
        with open(sw.folder / f"{side}.log", "w") as log:
            return subprocess.Popen(
                [*command, f"test_{suite}"], env=sw.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    statuses = [side.wait() for side in (start("bare"), start("watched", sw.command, "run", "--quiet", "--"))]
    bare, watched = (results_in(sw.folder / f"{side}.xml") for side in ("bare", "watched"))
    assert bare
    assert watched == bare, f"see {sw.folder}"
    assert statuses[1] == statuses[0], f"see {sw.folder}"
    assert sw.report()["quality"]["hooks"]


@pytest.mark.parametrize(("suite", "part"), [("queue", "*SimpleQueueTest*"), ("threading", "*LockTests*")])
def test_a_slice(sw, suite, part):
    compare(sw, "3.12", suite, "--match", part, "--ignore", "*timeout*")  # The timeout tests need an idle machine.


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("suite", "version"), SUITES)
def test_a_whole_suite(sw, suite, version):
    # The ignored test can spin forever even without stallwatch.
    compare(sw, version, suite, "--ignore", "test_print_exception_gh_102056")
