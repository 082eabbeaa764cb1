"""The settings that are wanted now, and what became of each."""

from __future__ import annotations

from ..hooks.notes import note_setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

is_trial = False
wanted: dict[str, str] = {}
applied: set[tuple[str, str]] = set()
declined: dict[tuple[str, str], str] = {}
# A setting counts its work that does not recur, such as a check, so that a trial does not time that step.
one_offs = 0

# These are called after a switch and before each outermost model call, so a setting outlasts the job's own choice.
enforcers: list[Callable[[], None]] = []


def switch(settings: dict[str, str]) -> None:
    wanted.clear()
    wanted.update(settings)
    enforce()


def enforce() -> None:
    for enforcer in enforcers:
        enforcer()


def value(name: str) -> str | None:
    """Returns None if the job's own choice stands."""
    chosen = wanted.get(name)
    return None if chosen is None or (name, chosen) in declined else chosen


def may_be_wanted(name: str) -> bool:
    return is_trial or name in wanted


def took_effect(name: str) -> None:
    if (chosen := value(name)) is not None and (name, chosen) not in applied:
        applied.add((name, chosen))
        note_setting("applied." + name, chosen)


def decline(name: str, reason: str) -> None:
    """Gives the job its own choice back for good. `reason` is a clause."""
    if (chosen := value(name)) is not None:
        declined[name, chosen] = reason
        note_setting("declined." + name, reason)


def describe(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # An error from a loader's worker begins with where it was caught, and ends with what it was.
    text = (lines[-1] if lines[0].startswith("Caught ") else lines[0]) if lines else ""
    return text if text.startswith(type(error).__name__) else f"{type(error).__name__}: {text}"
