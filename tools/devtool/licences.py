"""Gives the wheel the licence of every package whose headers or libraries went into it.

The packages are not listed anywhere: they are the owners of the files that the build read. So a new library from
conda-forge needs no entry here, unless its package lacks its licence.
"""

from __future__ import annotations

import json
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from .environment import PREFIX, ROOT, output

# These describe glibc and Linux, which the user's system provides.
SYSTEM_PACKAGES = re.compile(r"(sysroot|kernel-headers)_.*")
# These hold GCC's runtime, whose licence is the GPL with an exception. None of them has the GPL's text.
GCC_PACKAGES = re.compile(r"(libgcc|libstdcxx)(-devel_.*)?|(gcc|gxx)_impl_.*")
GCC_TEXTS = ("gcc-libs/RUNTIME.LIBRARY.EXCEPTION", "binutils_impl_*/COPYING3")
# Protobuf's packages hold utf8_range, which has the MIT licence and other owners, but they ship only their own licence.
UTF8_RANGE_NOTICE = "MIT License\n\nCopyright (c) 2019 Yibo Cai\nCopyright 2022 Google LLC\n\n"


def build_inputs(build: Path) -> set[Path]:
    """Returns the sources, headers and libraries that the Ninja build in this folder has read."""
    headers = re.findall(r"^ +(.+)$", output("ninja", "-C", build, "-t", "deps"), re.MULTILINE)
    linked = output("ninja", "-C", build, "-t", "inputs", "--no-shell-escape", "all").splitlines()
    return {path.resolve() for name in {*headers, *linked} if (path := build / name).is_file()}


def packages_of(files: Iterable[Path], prefix: Path = PREFIX) -> set[str]:
    """Returns the conda packages that own these files. Any other file must be the project's own."""
    prefix = prefix.resolve()
    records = (json.loads(path.read_text()) for path in (prefix / "conda-meta").glob("*.json"))
    owners = {f"{prefix}/{name}": record["name"] for record in records for name in record["files"]}
    foreign = {str(path) for path in files if path.is_relative_to(prefix) or not path.is_relative_to(ROOT)}
    if unowned := sorted(foreign - owners.keys()):
        sys.exit(f"dev: {unowned[0]} went into the wheel, but no pinned package owns it, so its licence is unknown")
    return {owners[name] for name in foreign}


def copy_for(files: set[Path], folder: Path, prefix: Path = PREFIX) -> None:
    """Puts the licences that cover these files in the folder, and exits if one is missing."""
    texts = prefix / "share/licenses"
    packages = packages_of(files, prefix)
    for name in sorted(packages):
        if GCC_PACKAGES.fullmatch(name):
            (folder / "gcc").mkdir(exist_ok=True)
            for pattern in GCC_TEXTS:
                (text,) = texts.glob(pattern)
                shutil.copy(text, folder / "gcc")
        elif not SYSTEM_PACKAGES.fullmatch(name):
            if not any(path.is_file() for path in (texts / name).rglob("*")):
                sys.exit(f"dev: the wheel holds code from {name}, whose package has no licence file")
            shutil.copytree(texts / name, folder / name)
    if any(name.startswith("libprotobuf") for name in packages):
        (folder / "utf8_range").mkdir()
        (folder / "utf8_range/LICENSE").write_text(UTF8_RANGE_NOTICE + _mit_terms(texts))


def _mit_terms(texts: Path) -> str:
    text = (texts / "nlohmann_json/LICENSE.MIT").read_text()
    return text[text.index("Permission is hereby granted") :]


def copy_for_chart_library(folder: Path) -> None:
    """Copies plotly's licence, and the notices in plotly.js, which are unreadable in the wheel's packed copy."""
    (texts,) = PREFIX.glob("lib/python3.??/site-packages/plotly-*.dist-info/licenses")
    shutil.copytree(texts, folder / "plotly")
    script = (texts.parents[1] / "plotly/package_data/plotly.min.js").read_text(encoding="utf-8")
    notices = re.findall(r"^/\*[*!].*?\*/$", script, re.MULTILINE | re.DOTALL)
    (folder / "plotly/plotly.js-notices.txt").write_text("\n".join(notices) + "\n", encoding="utf-8")
