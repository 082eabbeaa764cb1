"""The tests that run again on builds with a sanitizer."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

from .building import compile_targets
from .environment import PYTHON, ROOT, STAGE, run

FUZZER = ROOT / "build/address/tests/fuzz"


def _test(*arguments: str, **variables: str) -> None:
    run(PYTHON, "-m", "pytest", *arguments, **variables)


def _files(*names: str) -> list[str]:
    return [str(path) for name in names for path in sorted(ROOT.glob(f"tests/**/test_{name}.py"))]


def _test_headers(preset: str) -> None:
    _test(
        "tests/test_unit.py",
        "-kpublic_headers",
        STALLWATCH_HEADER_TESTS=str(ROOT / "build" / preset / "tests/header_tests"),
        LSAN_OPTIONS=f"suppressions={ROOT / 'tests/known-leaks.txt'}",
    )


def _test_commands(preset: str, *arguments: str) -> None:
    """Sends the sanitizer's reports to files, since the recorder or the dashboard can fail without a test noticing."""
    built = ROOT / "build" / preset
    copy = shutil.copytree(STAGE, built / "stage", dirs_exist_ok=True)
    shutil.copy(built / "src/stallwatch-top", copy / "stallwatch")
    command = shutil.copy(built / "src/stallwatch", copy / "bin")
    with tempfile.TemporaryDirectory() as folder:
        options = f"log_path={folder}/report"
        try:
            _test(
                *arguments,
                f"--numprocesses={len(os.sched_getaffinity(0))}",
                STALLWATCH_UNDER_TEST=str(command),
                ASAN_OPTIONS=f"{options} detect_leaks=0",
                UBSAN_OPTIONS=options,
                TSAN_OPTIONS=f"{options} die_after_fork=0 halt_on_error=1",
            )
        finally:
            if reports := "".join(path.read_text() for path in Path(folder).iterdir()):
                sys.exit(reports)


def check_addresses() -> None:
    compile_targets("address", "unit_tests", "header_tests", "stallwatch", "fuzz")
    run(ROOT / "build/address/tests/unit_tests", STALLWATCH_FUZZ_ROUNDS="20")
    _test_headers("address")
    _test("tests/test_fuzz.py", STALLWATCH_FUZZER=str(FUZZER))
    _test_commands("address", *_files("faults", "commands", "hooks", "logs", "top", "import", "released"))
    _test_commands("address", *_files("real_gpu", "real_profiles", "real_traces", "undo", "trials", "maps"))
    # The stored runs reach every rule and message without starting a job.
    _test_commands("address", "-krecorded and not live")


def check_threads() -> None:
    compile_targets("thread", "native_pipeline", "header_tests", "stallwatch")
    _test_headers("thread")
    racing = str(ROOT / "build/thread/tests/native_pipeline")
    _test("tests/test_verdicts.py", "-knative_pipeline", STALLWATCH_NATIVE_JOB=racing)
    _test_commands("thread", *_files("commands", "harmless_python", "import", "detached", "top", "undo"))
