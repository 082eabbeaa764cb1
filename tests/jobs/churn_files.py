"""Changes the files under a folder in every way that it can, at random: churn_files.py FOLDER SEED CHANGES."""

import contextlib
import mmap
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path


def fill(folder):
    """Lays out the user's own files."""
    for number in range(12):
        path = folder / f"d{number % 3}" / ("sub" if number % 2 else "") / f"f{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(random.Random(number).randbytes(1 + 3000 * number))
        path.chmod(0o640 + number % 2)
    (folder / "empty").mkdir()
    (folder / "odd \n\udcff name").write_text("odd")
    (folder / "link").symlink_to("d0/f0")
    (folder / "dangling").symlink_to("d1/not-yet")
    (folder / "twin").hardlink_to(folder / "d1/f4")
    with contextlib.closing(sqlite3.connect(folder / "data.db")) as database, database:
        database.execute("create table rows as select 1 as value")


def describe(folder):
    """Returns all that a user could notice of each file."""
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        contents = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
        found[str(path.relative_to(folder))] = (status.st_mode, contents, contents and status.st_mtime_ns)
    return found


def write_mapped(path, _):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
        pages[:1] = b"!"


def append_and_cut(path, _):
    with open(path, "ab") as file:
        file.write(b"more")
        file.truncate(1)


def replace(path, other):
    draft = other.with_name("draft")
    draft.write_text("new")
    draft.replace(path)


def move_in(path, _):
    """/dev/shm is another file system, so the rename fails and a copy follows."""
    draft = Path(f"/dev/shm/churn-{os.getpid()}")
    draft.write_text("new")
    shutil.move(draft, path)


def insert_row(path, _):
    with contextlib.closing(sqlite3.connect(Path(sys.argv[1], "data.db"))) as database, database:
        database.execute("pragma journal_mode=wal")
        database.execute("insert into rows values (2)")


def shell(script):
    return lambda *paths: subprocess.run(["sh", "-c", script, "sh", *paths], capture_output=True)


CHANGES = [
    lambda path, _: path.write_text("overwritten"),
    lambda path, _: path.open("a").write("appended"),
    lambda path, _: path.open("r+").write("patched"),
    lambda path, _: os.truncate(path, 2),
    lambda path, _: path.unlink(),
    lambda path, _: shutil.rmtree(path),
    lambda path, _: (path / "a/b").mkdir(parents=True),
    lambda path, _: path.chmod(0o700),
    lambda path, _: os.utime(path, (1, 1)),
    lambda path, other: path.rename(other),
    lambda path, other: os.link(path, other, follow_symlinks=False),
    lambda path, other: other.symlink_to(path),
    shutil.copy2,
    write_mapped,
    append_and_cut,
    replace,
    move_in,
    insert_row,
    shell('echo child > "$1"; echo more >> "$2"'),
    shell('cd "$1" && mv -f -- * "$2"'),
]

if __name__ == "__main__":
    folder, chance = Path(sys.argv[1]).absolute(), random.Random(sys.argv[2])
    for _ in range(int(sys.argv[3])):
        paths = sorted(folder.rglob("*"))
        paths += [chance.choice([folder, *paths]) / f"new{chance.randrange(3)}" for _ in range(1 + len(paths) // 2)]
        with contextlib.suppress(OSError, ValueError, sqlite3.Error):
            chance.choice(CHANGES)(chance.choice(paths), chance.choice(paths))
