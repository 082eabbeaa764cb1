"""Each C++ test case, as a test of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from jobs import graphs
from support import BUILT, OTHER_RUNTIME


def cases_of(program):
    listing = json.loads(subprocess.check_output([program, "--list-tests", "--reporter", "json"]))
    return sorted(test["name"] for test in listing["listings"]["tests"])


def check(program, name, **options):
    command = [program, name.replace(",", r"\,")]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", cases_of(BUILT / "unit_tests"))
def test_cpp(name):
    check(BUILT / "unit_tests", name)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for kind in graphs.TYPES:
        graphs.identity(folder / f"{kind}.onnx", kind)
    graphs.times(folder / "twice.onnx")
    graphs.quieter(folder / "quieter.onnx")
    graphs.never(folder / "never.onnx")
    return folder


@pytest.mark.parametrize("name", cases_of(BUILT / "header_tests"))
def test_public_headers(name, models):
    program = Path(os.environ.get("STALLWATCH_HEADER_TESTS", BUILT / "header_tests"))
    check(program, name, cwd=models, env={**os.environ, "STALLWATCH_ONNXRUNTIME": str(OTHER_RUNTIME)})
