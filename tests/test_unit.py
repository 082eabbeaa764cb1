"""Each C++ test case, as a test of its own."""

import json
import subprocess

import pytest
from support import BUILT

PROGRAM = BUILT / "unit_tests"
LISTING = json.loads(subprocess.check_output([PROGRAM, "--list-tests", "--reporter", "json"]))


@pytest.mark.parametrize("name", sorted(test["name"] for test in LISTING["listings"]["tests"]))
def test_cpp(name):
    result = subprocess.run([PROGRAM, name.replace(",", r"\,")], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
