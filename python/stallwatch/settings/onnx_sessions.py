"""`threads` and `spinning` for ONNX Runtime, through each session's own options."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import state

_SPINNING = "session.intra_op.allow_spinning"

Choice = tuple[int, str]  # This is the number of threads, and "1" or "0" for spinning.


@dataclass
class SessionRecord:
    own: Choice
    build: Callable[[Choice], Any]
    # A trial keeps one native session for each choice, since a session's options cannot change.
    built: dict[Choice, Any] = field(default_factory=dict)


sessions: weakref.WeakKeyDictionary[Any, SessionRecord] = weakref.WeakKeyDictionary()
# Sessions may share their options, which then hold our choice and no longer the job's.
_own_choices: dict[int, tuple[Any, Choice]] = {}


def install(module: Any) -> None:
    kind, make = module.InferenceSession, module.InferenceSession.__init__

    @functools.wraps(make)
    def make_tuned(session: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **keywords: Any) -> None:
        options = sess_options or module.C.SessionOptions()
        own = _own_choices.setdefault(id(options), (options, _read(options)))[1] if state.is_trial else _read(options)

        def build(choice: Choice, into: Any = None) -> Any:
            into = kind.__new__(kind) if into is None else into
            _write(options, choice)
            make(into, path_or_bytes, options, *args, **keywords)
            return into._sess

        choice = _choose(own)
        native = build(choice, session)
        if state.is_trial:
            sessions[session] = SessionRecord(own, build, {choice: native})

    if state.may_be_wanted("threads") or state.may_be_wanted("spinning"):
        kind.__init__ = make_tuned
        state.enforcers.append(_switch_sessions)


def _read(options: Any) -> Choice:
    try:
        return options.intra_op_num_threads, options.get_session_config_entry(_SPINNING)
    except RuntimeError:  # The entry is not set.
        return options.intra_op_num_threads, "1"


def _write(options: Any, choice: Choice) -> None:
    options.intra_op_num_threads = choice[0]
    if _read(options) != choice:
        options.add_session_config_entry(_SPINNING, choice[1])


def _choose(own: Choice) -> Choice:
    threads, spinning = state.value("threads"), state.value("spinning")
    state.took_effect("threads")
    state.took_effect("spinning")
    return int(threads) if threads else own[0], {"on": "1", "off": "0", None: own[1]}[spinning]


def _switch_sessions() -> None:
    for session, known in sessions.items():
        choice = _choose(known.own)
        if choice not in known.built:
            known.built[choice] = known.build(choice)
        session._sess = known.built[choice]
