"""A disk that can really fill up."""

import contextlib
import os
import subprocess

import pytest
from pod import needs_containers

needs_small_disk = pytest.mark.skipif(os.getuid() != 0 or needs_containers.args[0], reason="needs root, to mount")


@contextlib.contextmanager
def small_disk(folder, size):
    """Yields a command prefix that mounts a small disk at `folder`, visible only to that command."""
    folder.mkdir(exist_ok=True)
    script = f'mount -t tmpfs -o size={size} small "$0" && echo && read _'
    pipe = subprocess.PIPE
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, folder], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline()
        yield ["nsenter", "--mount", "--target", str(holder.pid)]
