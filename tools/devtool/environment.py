"""Makes the pinned build environment under `.dev/` and runs commands in it."""

from __future__ import annotations

import asyncio
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Callable

ROOT = Path(__file__).resolve().parents[2]
STATE = ROOT / ".dev"
PREFIX = STATE / "env"
PYTHON = PREFIX / "bin" / "python"
STAGE = ROOT / "build" / "stage"
RATTLER = "0.30.0"


def variables() -> dict[str, str]:
    """The caller's environment, with the built command and the pinned tools first on the path."""
    path = [STAGE / "bin", PREFIX / "bin", os.environ.get("PATH", os.defpath)]
    # ONNX Runtime would report on every test to its makers.
    return {**os.environ, "PATH": os.pathsep.join(map(str, path)), "ORT_DISABLE_TELEMETRY": "1"}


def toolchain_variables() -> dict[str, str]:
    compiler = PREFIX / "bin" / f"{platform.machine()}-conda-linux-gnu"
    return {
        **variables(),
        "CC": f"{compiler}-gcc",
        "CXX": f"{compiler}-g++",
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_NOHASHDIR": "1",
    }


def run(*command: str | Path, **extra: str) -> None:
    subprocess.run(command, cwd=ROOT, env={**toolchain_variables(), **extra}, check=True)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, env=toolchain_variables(), text=True)


def ensure() -> None:
    _install_when_changed(ROOT / "tools" / "conda-packages.txt", _install_conda_packages)
    _install_when_changed(ROOT / "tools" / "python-packages.txt", _install_python_packages)


def openvino() -> Path:
    """A folder for PYTHONPATH, installed when it is first asked for."""
    folder = STATE / "openvino"
    pip = ("uv", "pip", "install", "--quiet", "--system-certs", "--python", str(PYTHON), "--no-deps", "--target")
    _install_when_changed(ROOT / "tools" / "openvino-packages.txt", lambda pins: run(*pip, folder, "-r", pins))
    return folder


def browser() -> Path:
    """The folder of Firefox and its driver, installed when it is first asked for."""
    prefix = STATE / "browser"
    _install_when_changed(ROOT / "tools" / "browser-packages.txt", lambda pins: _install_conda_packages(pins, prefix))
    return prefix / "bin"


def _install_when_changed(pins: Path, install: Callable[[Path], None]) -> None:
    stamp = PREFIX / pins.name
    # The path is in the stamp because an environment does not survive being moved.
    wanted = f"{PREFIX}\n{pins.read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"dev: installing {pins.name} into .dev/", file=sys.stderr, flush=True)
        install(pins)
        stamp.write_text(wanted)


def _install_conda_packages(pins: Path, prefix: Path = PREFIX) -> None:
    bootstrap = STATE / "bootstrap"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target"]
    if not (bootstrap / f"py_rattler-{RATTLER}.dist-info").exists():
        subprocess.run(
            [*pip, bootstrap, f"py-rattler=={RATTLER}"],
            check=True,
            env={**os.environ, "PIP_ROOT_USER_ACTION": "ignore"},
        )
    # In a process of its own: the installer's threads must not outlive their job.
    search_path = os.pathsep.join([str(bootstrap), str(ROOT / "tools")])
    subprocess.run(
        [sys.executable, "-m", "devtool.environment", pins, prefix],
        check=True,
        env={**os.environ, "PYTHONPATH": search_path},
    )


async def _solve_and_install(pins: Path, prefix: Path) -> None:
    import rattler

    specs = [line for line in pins.read_text().splitlines() if line and not line.startswith("#")]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def _install_python_packages(pins: Path) -> None:
    run("uv", "pip", "install", "--quiet", "--system-certs", "--python", PYTHON, "--requirements", pins)
    packages = output(PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
    (Path(packages.strip()) / "stallwatch-dev.pth").write_text(f"{STAGE}\n")
    # Where Python may not write bytecode, each import of torch would take ten seconds more.
    heaviest = "torch._dynamo, torch._inductor.compile_fx, torchvision, lightning, sentence_transformers, wandb, pytest"
    run(PYTHON, "-c", f"import {heaviest}", PYTHONDONTWRITEBYTECODE="")


if __name__ == "__main__":
    asyncio.run(_solve_and_install(*map(Path, sys.argv[1:])))
