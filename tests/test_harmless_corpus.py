"""The programs in tests/harm print the same and exit alike, bare and watched."""

import importlib.util

import pytest
from support import PYTHON, ROOT, other_pythons

CORPUS = ROOT / "tests" / "harm"


@pytest.fixture(autouse=True)
def same_order_of_sets(sw):
    sw.env["PYTHONHASHSEED"] = "0"


def compare(sw, python, program, *options):
    bare = sw.bare(python, CORPUS / program)
    assert bare.returncode == 0, bare.stderr
    watched = sw("run", "--quiet", *options, "--", python, CORPUS / program)
    assert watched.stdout.splitlines() == bare.stdout.splitlines(), watched.stderr
    assert (watched.returncode, watched.stderr) == (0, bare.stderr)
    report = sw.report()
    assert "queue" in report["quality"]["hooks"]
    assert "hook" not in report.unseen
    return report


@pytest.mark.parametrize("program", ["pickles.py", "observers.py"])
@pytest.mark.parametrize("options", [[], ["--stop-if=hang=1h"]], ids=["plain", "guarded"])
def test_python_programs(sw, program, options):
    compare(sw, PYTHON, program, *options)


def test_torch_programs(sw):
    assert compare(sw, PYTHON, "tensors.py")["training"]["steps"] == 14


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.13", "3.14"])
def test_observers_on_other_pythons(sw, version):
    if version not in other_pythons():
        pytest.skip(f"needs CPython {version}")
    compare(sw, other_pythons()[version], "observers.py")


@pytest.mark.parametrize("version", ["3.11", "3.13", "3.14"])
def test_dill_saves_the_jobs_own_kind_of_queue_where_hooked_functions_change_their_type(sw, version):
    if version not in other_pythons():
        pytest.skip(f"needs CPython {version}")
    (sw.folder / "dill").symlink_to(importlib.util.find_spec("dill").submodule_search_locations[0])
    source = """\
        import dill, queue
        def make():
            class Counting(queue.Queue):
                def put(self, item):
                    super().put(item + 1)
            return Counting
        items = make()()
        items.put(1)
        print(dill.loads(dill.dumps(items)).get())
    """
    assert sw.same_as_bare(other_pythons()[version], sw.script(source)).stdout == "2\n"


def test_an_exception_that_another_thread_raises_inside_a_hook_reaches_its_own_thread(sw):
    source = """\
        import ctypes, stallwatch, sys, threading
        sys.setswitchinterval(1e-5)
        class Timeout(Exception):
            pass
        def work(began, caught):
            try:
                began.set()
                while True:
                    stallwatch.step()
            except Timeout:
                caught.append(1)
        caught = []
        for _ in range(100):
            thread = threading.Thread(target=work, args=(began := threading.Event(), caught))
            thread.start()
            began.wait()
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(Timeout))
            thread.join()
        print(len(caught))
    """
    result = sw("run", "--quiet", "--stop-if=hang=1h", "--", PYTHON, sw.script(source))
    assert (result.returncode, result.stdout, result.stderr) == (0, "100\n", "")


def test_a_map_of_datasets_finds_the_cache_of_a_bare_run(sw):
    sw.env.update(HF_HOME=str(sw.folder / "home"), HF_HUB_OFFLINE="1")
    bare = sw.bare(PYTHON, CORPUS / "cached_map.py", "make")
    assert bare.stdout.startswith("ran\nran\n"), bare.stderr
    watched = sw("run", "--quiet", "--", PYTHON, CORPUS / "cached_map.py", "reuse")
    assert (watched.returncode, watched.stdout) == (0, bare.stdout.replace("ran\n", ""))


@pytest.mark.parametrize(("core", "settings"), [("ctrace", "branch = true"), ("pytrace", ""), ("sysmon", "")])
def test_coverage_counts_only_the_jobs_files(sw, core, settings):
    sw.script(f"[run]\ncore = {core}\n{settings}", ".coveragerc")
    sw.script("""
        import asyncio, concurrent.futures, multiprocessing, os, queue, threading, tqdm
        items = queue.Queue()
        thread = threading.Thread(target=items.put, args=(1,))
        thread.start(), thread.join(), asyncio.Queue().put_nowait(1), list(tqdm.tqdm([1], disable=True))
        concurrent.futures.ThreadPoolExecutor().submit(int).result()
        if not items.get():
            print("not covered")
    """)
    job = f"{PYTHON} -m coverage run job.py && {PYTHON} -m coverage report --fail-under=70"
    result = sw.same_as_bare("sh", "-c", job)
    assert (result.returncode, "job.py" in result.stdout) == (0, True)


def test_coverage_that_starts_before_the_hooks_has_the_same_total(sw):
    sw.script("[run]\npatch = subprocess", ".coveragerc")
    sw.script("import queue\nqueue.Queue().put(1)", "child.py")
    sw.script("import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])")
    coverage = f"{PYTHON} -m coverage"
    job = f"{coverage} run job.py && {coverage} combine -q && {coverage} report --skip-empty | grep -v skipped | xargs"
    assert "TOTAL 4 0 100%" in sw("run", "--quiet", "--", "sh", "-c", job).stdout
