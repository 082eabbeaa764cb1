"""Makes the pinned build environment under `.dev/` and runs commands in it."""

from __future__ import annotations

import asyncio
import fcntl
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Callable

ROOT = Path(__file__).resolve().parents[2]
STATE = ROOT / ".dev"
PREFIX = STATE / "env"
PYTHON = PREFIX / "bin" / "python"
STAGE = ROOT / "build" / "stage"
RATTLER = "0.30.0"
ONLY_FOR_DEVELOPERS = "# Only for working on stallwatch"
NO_DEPS = " --no-deps"


def variables() -> dict[str, str]:
    """Returns the caller's environment, with the built command and the pinned tools first on the path."""
    path = [STAGE / "bin", PREFIX / "bin", os.environ.get("PATH", os.defpath)]
    # Without cached bytecode, each job of each test would compile what it imports anew.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    # Otherwise ONNX Runtime would send telemetry for every test.
    return {**inherited, "PATH": os.pathsep.join(map(str, path)), "ORT_DISABLE_TELEMETRY": "1"}


def toolchain_variables() -> dict[str, str]:
    compiler = PREFIX / "bin" / f"{platform.machine()}-conda-linux-gnu"
    return {
        **variables(),
        "CC": f"{compiler}-gcc",
        "CXX": f"{compiler}-g++",
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache", path=variables()["PATH"]) or "",
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_NOHASHDIR": "1",
    }


def run(*command: str | Path, **extra: str) -> None:
    subprocess.run(command, cwd=ROOT, env={**toolchain_variables(), **extra}, check=True)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, env=toolchain_variables(), text=True)


def ensure(is_only_to_build: bool = False) -> None:
    _install_when_changed("conda-packages.txt", _install_conda_packages, is_only_to_build)
    if _install_when_changed("python-packages.txt", _install_from_pypi, is_only_to_build) and not is_only_to_build:
        _put_stage_on_path()


def openvino() -> Path:
    """Returns the PYTHONPATH folder that holds OpenVINO's runtime, installing it on first use."""
    folder = STATE / "openvino"
    _install_when_changed(
        "openvino-packages.txt", lambda pins: _install_from_pypi(pins, "--no-deps", "--target", folder)
    )
    return folder


def training_libraries() -> Path:
    """Returns a folder for PYTHONPATH with DeepSpeed and torchdata, which are installed when it is first asked for."""
    folder = STATE / "training"
    options = ("--no-deps", "--no-build-isolation", "--target", folder)
    _install_when_changed("training-packages.txt", lambda pins: _install_from_pypi(pins, *options))
    return folder


def peers() -> Path:
    """Returns the PYTHONPATH folder of the benchmarks' peers, installing them on first use. Programs are in `bin`."""
    folder = STATE / "peers"
    _install_when_changed("peer-packages.txt", lambda pins: _install_from_pypi(pins, "--target", folder))
    return folder


def browser() -> Path:
    """Returns the folder that holds Firefox and its driver, installing them on first use."""
    prefix = STATE / "browser"
    _install_when_changed("browser-packages.txt", lambda pins: _install_conda_packages(pins, prefix))
    return prefix / "bin"


def newest_python() -> None:
    """Installs the newest CPython that stallwatch supports, where the tests that run on each Python find it."""
    _install_when_changed("newest-python-packages.txt", lambda pins: _install_conda_packages(pins, STATE / "python"))


def _install_when_changed(name: str, install: Callable[[list[str]], None], is_only_to_build: bool = False) -> bool:
    text = (ROOT / "tools" / name).read_text()
    if is_only_to_build:
        text = text[: text.index(ONLY_FOR_DEVELOPERS)]
    stamp = PREFIX / name
    # The path is in the stamp because an environment does not survive being moved.
    wanted = f"{PREFIX}\n{text}"
    STATE.mkdir(exist_ok=True)
    with (STATE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Several test workers may ask at once.
        installed = stamp.read_text() if stamp.exists() else ""
        if installed == wanted or (is_only_to_build and installed.startswith(wanted)):
            return False
        print(f"dev: installing {name} into .dev/", file=sys.stderr, flush=True)
        install([line for line in text.splitlines() if line and not line.startswith("#")])
        stamp.write_text(wanted)
    return True


def _install_conda_packages(pins: list[str], prefix: Path = PREFIX) -> None:
    bootstrap = STATE / "bootstrap"
    if not (bootstrap / f"py_rattler-{RATTLER}.dist-info").exists() and not importlib.util.find_spec("rattler"):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", str(bootstrap)]
        subprocess.run(
            [*pip, f"py-rattler=={RATTLER}"], check=True, env={**os.environ, "PIP_ROOT_USER_ACTION": "ignore"}
        )
    # The installer runs in a separate process, so that its threads do not outlive the installation.
    search_path = os.pathsep.join([str(bootstrap), str(ROOT / "tools"), *sys.path])
    subprocess.run(
        [sys.executable, "-m", "devtool.environment", prefix, *pins],
        check=True,
        env={**os.environ, "PYTHONPATH": search_path},
    )


async def _solve_and_install(prefix: str, *pins: str) -> None:
    import rattler

    solve = partial(rattler.solve, ["conda-forge"], virtual_packages=rattler.VirtualPackage.detect())
    records = await solve([pin for pin in pins if not pin.endswith(NO_DEPS)])
    for spec in (rattler.MatchSpec(pin.removesuffix(NO_DEPS)) for pin in pins if pin.endswith(NO_DEPS)):
        records += filter(spec.matches, await solve([spec]))
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    # A package's licence stays in the download cache, which may be gone by the time that a wheel is made.
    for path in Path(prefix, "conda-meta").glob("*.json"):
        record = json.loads(path.read_text())
        if (texts := Path(record["extracted_package_dir"], "info/licenses")).is_dir():
            shutil.copytree(texts, Path(prefix, "share/licenses", record["name"]), dirs_exist_ok=True)


def _install_from_pypi(pins: list[str], *options: str | Path) -> None:
    run("uv", "pip", "install", "--quiet", "--system-certs", "--python", PYTHON, *options, *pins)


def _put_stage_on_path() -> None:
    packages = output(PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
    (Path(packages.strip()) / "stallwatch-dev.pth").write_text(f"{STAGE}\n")


if __name__ == "__main__":
    asyncio.run(_solve_and_install(*sys.argv[1:]))
