"""Builds the wheel, and tags it manylinux_2_28 once its binaries are shown to need only that glibc."""

from __future__ import annotations

import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from . import licences
from .environment import PREFIX, PYTHON, ROOT, output, run

NEWEST_GLIBC = (2, 28)
GLIBC_LIBRARIES = re.compile(r"(libc|libm|libdl|librt|libpthread)\.so\.\d|ld-linux-.*")
OWN_LIBRARY = "libstallwatch.so"
DASHBOARD = "stallwatch-top"
BUILD = ROOT / "build" / "wheel"  # This is the build-dir of pyproject.toml.


def foreign_needs(description: str, carried: Collection[str] = ()) -> list[str]:
    """Returns what a binary needs beyond glibc 2.28 and its libraries, given the output of `objdump -p`."""
    libraries = re.findall(r"NEEDED\s+(\S+)", description)
    needs = [name for name in libraries if name not in {OWN_LIBRARY, *carried} and not GLIBC_LIBRARIES.fullmatch(name)]
    for library in carried:
        description = re.sub(rf"required from {re.escape(library)}:(\s+0x.*)*", "", description)
    for version in re.findall(r"^\s+0x\w+ 0x\w+ \d+ (\S+)$", description, re.MULTILINE):
        numbers = re.fullmatch(r"GLIBC_(\d+)\.(\d+)(\.\d+)?", version)
        if not numbers or (int(numbers[1]), int(numbers[2])) > NEWEST_GLIBC:
            needs.append(version)
    return needs


def remove_search_path(binary: Path) -> None:
    # The pinned compiler adds its own library folder to whatever it links. Only setting a path wipes the old text.
    run("patchelf", "--set-rpath", "$ORIGIN", binary)
    if not binary.name.startswith("_native"):
        run("patchelf", "--remove-rpath", binary)


def _tool(name: str) -> Path:
    return PREFIX / "bin" / f"{platform.machine()}-conda-linux-gnu-{name}"


def _make_portable(contents: Path) -> None:
    # The libraries are renamed, so that a system library is never loaded in their place.
    folder = contents / "stallwatch" / "lib"
    carried = {path.name: path.name.replace(".so", "-stallwatch.so") for path in folder.iterdir()}
    for old, new in carried.items():
        run(_tool("strip"), (folder / old).rename(folder / new))
        run("patchelf", "--set-soname", new, folder / new)
    for binary in contents.rglob("*"):
        if not binary.is_file() or not binary.read_bytes().startswith(b"\x7fELF"):
            continue
        is_of_dashboard = binary.name == DASHBOARD or binary.parent == folder
        remove_search_path(binary)
        if is_of_dashboard:
            run("patchelf", *(word for names in carried.items() for word in ("--replace-needed", *names)), binary)
            run("patchelf", "--set-rpath", "$ORIGIN" if binary.parent == folder else "$ORIGIN/lib", binary)
        if needs := foreign_needs(output(_tool("objdump"), "-p", binary), carried.values() if is_of_dashboard else ()):
            sys.exit(f"dev: {binary.name} needs more than glibc 2.28: {', '.join(needs)}")


def _add_licences(contents: Path) -> None:
    (folder,) = contents.glob("*.dist-info/licenses")
    carried = {(PREFIX / "lib" / path.name).resolve() for path in (contents / "stallwatch" / "lib").iterdir()}
    licences.copy_for(licences.build_inputs(BUILD) | carried, folder)
    licences.copy_for_chart_library(folder)


def call_builder(hook: str, folder: Path) -> Path:
    """Returns what scikit-build-core has made there."""
    script = f"import sys, scikit_build_core.build as builder; print(builder.{hook}(sys.argv[1]))"
    try:
        return folder / output(PYTHON, "-c", script, folder).split()[-1]
    except subprocess.CalledProcessError as failure:
        sys.exit(f"{failure.stdout}\ndev: the build failed")


def make(dist: Path = ROOT / "dist") -> Path:
    dist.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        output("wheel", "unpack", "--dest", work / "unpacked", call_builder("build_wheel", work))
        (contents,) = (work / "unpacked").iterdir()
        _add_licences(contents)  # This finds the shared libraries by their names, so it comes before they are renamed.
        _make_portable(contents)
        output("wheel", "pack", "--dest-dir", dist, contents)
    (untagged,) = dist.glob("*-linux_*.whl")
    tag = "manylinux_{}_{}_{}".format(*NEWEST_GLIBC, platform.machine())
    return dist / output("wheel", "tags", "--remove", "--platform-tag", tag, untagged).strip()
