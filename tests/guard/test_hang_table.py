"""The hang rule stops every stuck program of the table, and no healthy one."""

import importlib
import os
import socketserver
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import PYTHON, Stallwatch, other_pythons

FOLDER = Path(__file__).parent / "programs"
sys.path.insert(0, str(FOLDER))
common, healthy, stuck = map(importlib.import_module, ("common", "healthy", "stuck"))
sys.path.remove(str(FOLDER))

# CI runs one heavy program for each hook that no light program reaches.
HEAVY_IN_CI = {
    "evaluates_in_a_thread",
    "accumulates_many_backward_passes",
    "skips_batches_within_its_loop",
    "works_after_stopping_early",
    "skips_batches_on_a_resume",
    "has_a_stuck_loader_worker",
    "has_a_rank_with_a_short_epoch",
    "has_one_endless_item_in_joblib",
    "has_a_stuck_jax_loop",
    "maps_slowly_in_workers",
}


class AnswerLate(socketserver.StreamRequestHandler):
    def handle(self):
        time.sleep(float(self.rfile.readline()))
        self.wfile.write(b".")


@pytest.fixture
def slow_server_port():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), AnswerLate) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def misjudged(tmp_path, slow_server_port):
    """Runs the chosen programs, several at once since they mostly sleep, and returns those that ended wrongly."""

    def run(module, name, python, path):
        (tmp_path / name).mkdir()
        sw = Stallwatch(tmp_path / name)
        sw.env.update(SLOW_SERVER_PORT=str(slow_server_port), PYTHONPATH=path)
        options = ("--stop-if", f"hang={common.TIMEOUT_S}s", "--max-time", "90s")
        result = sw("run", *options, "--", python, module.__file__, name, timeout=200)
        if module is healthy:
            return result.returncode == 0, result.stderr
        return result.returncode == 124 and "stopping the job: no progress" in result.stderr, result.stderr

    def run_all(is_chosen, at_once, python=PYTHON, path=""):
        chosen = [(each, name) for each in (healthy, stuck) for name, job in each.PROGRAMS.items() if is_chosen(job)]
        assert chosen
        with ThreadPoolExecutor(at_once) as pool:
            outcomes = pool.map(lambda each: run(*each, python, path), chosen)
            return {name: said for (_, name), (is_right, said) in zip(chosen, outcomes, strict=True) if not is_right}

    return run_all


def test_the_table_is_as_large_as_the_docs_say():
    docs = (Path(__file__).parents[2] / "docs/guard.md").read_text()
    assert f"{len(healthy.PROGRAMS)} healthy" in docs
    assert f"{len(stuck.PROGRAMS)} stuck" in docs
    assert (len(healthy.PROGRAMS) >= 60, len(stuck.PROGRAMS) >= 25) == (True, True)
    assert {*healthy.PROGRAMS, *stuck.PROGRAMS} >= HEAVY_IN_CI


def test_plain_python_programs_are_judged_rightly(misjudged):
    assert misjudged(lambda job: not job.heavy, at_once=24) == {}


def test_training_programs_are_judged_rightly(misjudged):
    assert misjudged(lambda job: job.__name__ in HEAVY_IN_CI, at_once=4) == {}


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_the_other_heavy_programs_are_judged_rightly(misjudged):
    assert misjudged(lambda job: job.heavy and job.__name__ not in HEAVY_IN_CI, at_once=3) == {}


@pytest.mark.soak
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.13", "3.14"])
def test_plain_programs_are_judged_alike_on_other_pythons(misjudged, tmp_path, version):
    if version not in other_pythons():
        pytest.skip(f"needs Python {version}")
    packages = tmp_path / "packages"
    packages.mkdir()
    for name in ("stallwatch", "tqdm", "urllib3"):
        (packages / name).symlink_to(os.path.dirname(importlib.import_module(name).__file__))
    assert misjudged(lambda job: not job.heavy, 16, other_pythons()[version], str(packages)) == {}
