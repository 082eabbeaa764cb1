"""Records part of this process's execution, through the helper in src/cli/record_parent.cpp."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import _command, _native, hooks, reports
from ._command import Error

_TIMEOUT_S = 15


@dataclass(frozen=True)
class Run:
    """A recorded run. Its report is available while it is still running, too."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    def report(self) -> reports.Report:
        return reports.report(self.path)

    def text(self) -> str:
        """Returns the report as `stallwatch report` prints it."""
        return reports.run_report(self.path)


class _RecorderClient:
    """The connection to the helper. A process can map only one recorder's memory, so it has one for its whole life."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self.pid = os.getpid()
        self.has_hooks = False
        self._process = subprocess.Popen([_command.find(), "record-parent"], stdin=pipe, stdout=pipe, bufsize=0)
        self._process.wait()

    def ask(self, request: str) -> str:
        assert self._process.stdin
        assert self._process.stdout
        try:
            self._process.stdin.write(os.fsencode(request) + b"\n")
        except OSError as error:
            raise Error("the recorder has exited. Restart Python to record again") from error
        is_answered = select.select([self._process.stdout], [], [], _TIMEOUT_S)[0]
        outcome, _, rest = (
            os.fsdecode(self._process.stdout.readline() if is_answered else b"").strip("\n").partition(" ")
        )
        if outcome != "ok":
            raise Error(rest or "the recorder does not respond. Restart Python to record again")
        return rest


_client: _RecorderClient | None = None


@contextlib.contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def record(name: str | None = None, *, price: float | None = None, quiet: bool = False) -> Iterator[Run]:
    """Records this process and its children for the length of a `with` block, and then prints the report.

    Under `stallwatch run`, or inside another such block, it returns the run that is already being recorded.
    """
    global _client
    if _native.recording() and "STALLWATCH_RUN" in os.environ:
        yield Run(Path(os.environ["STALLWATCH_RUN"]))
        return
    if name is not None and (not name or not name.isprintable()):
        raise Error(f"invalid run name {name!r}. Use printable characters")
    if _client is None:
        _client = _RecorderClient()
    if _client.pid != os.getpid():
        raise Error("a forked child cannot record; call record() in its parent")
    address, _, folder = _client.ask(f"begin {'-' if price is None else float(price)} {name or ''}").partition(" ")
    run = Run(Path(folder))
    search_path = filter(None, [str(Path(__file__).parent / "_boot"), os.environ.get("PYTHONPATH")])
    status = 1
    try:
        with _variables({"STALLWATCH_ARENA": address, "STALLWATCH_RUN": folder, "PYTHONPATH": ":".join(search_path)}):
            _attach(_client)
            try:
                yield run
                status = 0
            except BaseException as error:
                hooks.messages.note_uncaught(error, "")
                raise
            finally:
                hooks.conclude()
                _native.flush()
                _native.pause(True)
    finally:
        # A failure to finish the recording must not hide the block's own result or exception.
        try:
            _client.ask(f"end {status}")
            if not quiet:
                print(run.text(), end="", file=sys.stderr)
        except Error as error:
            print(f"stallwatch: {error}", file=sys.stderr)


def _attach(client: _RecorderClient) -> None:
    if os.environ.get("STALLWATCH_DISABLE", "") not in ("", "0") or not _native.attach():
        return
    if client.has_hooks:
        hooks.start_again()
    else:
        client.has_hooks = True
        hooks.start()
