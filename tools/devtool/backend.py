"""The build backend for pip. It fetches the pinned toolchain, so the wheel matches that of `./dev wheel`."""

from __future__ import annotations

import os
from pathlib import Path

from . import environment, wheel


def _set_up() -> None:
    os.environ.pop("PYTHONPATH", None)  # pip sets this, which would hide the toolchain's own packages from its Python.
    environment.ensure(is_only_to_build=True)


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    _set_up()
    return wheel.make(Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    _set_up()
    return wheel.call_builder("build_sdist", Path(sdist_directory)).name
