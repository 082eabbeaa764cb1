"""The %%stallwatch cell magic."""

from __future__ import annotations

import argparse
import shlex
from typing import Any, NoReturn


def register(shell: Any) -> None:
    def stallwatch(line: str, cell: str) -> None:
        """Records the cell and prints its verdict: %%stallwatch [--name NAME] [--price USD_PER_HOUR] [--quiet]"""
        from IPython.core.error import UsageError

        from ._recording import record

        class Parser(argparse.ArgumentParser):
            def error(self, message: str) -> NoReturn:
                raise UsageError(f"%%stallwatch: {message}")

        parser = Parser(add_help=False)
        parser.add_argument("--name")
        parser.add_argument("--price", type=float)
        parser.add_argument("--quiet", action="store_true")
        options = parser.parse_args(shlex.split(line))
        failure = None
        try:
            with record(options.name, price=options.price, quiet=True) as run:
                outcome = shell.run_cell(cell)
                if failure := outcome.error_before_exec or outcome.error_in_exec:
                    raise failure
        except BaseException as error:
            if error is not failure:
                raise
        if not options.quiet:
            print(run.text(), end="")
        if failure:
            raise _CellFailed(f"the cell raised {type(failure).__name__}") from None

    shell.register_magic_function(stallwatch, "cell")


class _CellFailed(Exception):
    """Stops "Run All" as the cell's own exception would, without printing that exception a second time."""

    def _render_traceback_(self) -> list[str]:
        return []
