"""Builds the wheel, and tags it manylinux_2_28 once its binaries are shown to need only that glibc."""

from __future__ import annotations

import platform
import re
import sys
import tempfile
from pathlib import Path

from .environment import PREFIX, PYTHON, ROOT, output, run

NEWEST_GLIBC = (2, 28)
GLIBC_LIBRARIES = re.compile(r"(libc|libm|libdl|librt|libpthread)\.so\.\d|ld-linux-.*")
OWN_LIBRARY = "libstallwatch.so"


def foreign_needs(description: str) -> list[str]:
    """What a binary needs beyond glibc 2.28, from the output of `objdump -p`."""
    libraries = re.findall(r"NEEDED\s+(\S+)", description)
    needs = [name for name in libraries if name != OWN_LIBRARY and not GLIBC_LIBRARIES.fullmatch(name)]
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


def _make_portable(binary: Path) -> None:
    remove_search_path(binary)
    objdump = PREFIX / "bin" / f"{platform.machine()}-conda-linux-gnu-objdump"
    if needs := foreign_needs(output(objdump, "-p", binary)):
        sys.exit(f"dev: {binary.name} needs more than glibc 2.28: {', '.join(needs)}")


def make() -> Path:
    dist = ROOT / "dist"
    dist.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        build = ["uv", "build", "--quiet", "--wheel", "--no-build-isolation", "--python", str(PYTHON)]
        # With the flags of the developer's build, the compiler's cache serves both.
        run(*build, "--out-dir", work, "-Ccmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON")
        output("wheel", "unpack", "--dest", work / "unpacked", next(work.glob("*.whl")))
        (contents,) = (work / "unpacked").iterdir()
        for path in contents.rglob("*"):
            if path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
                _make_portable(path)
        output("wheel", "pack", "--dest-dir", dist, contents)
    (untagged,) = dist.glob("*-linux_*.whl")
    tag = "manylinux_{}_{}_{}".format(*NEWEST_GLIBC, platform.machine())
    return dist / output("wheel", "tags", "--remove", "--platform-tag", tag, untagged).strip()
