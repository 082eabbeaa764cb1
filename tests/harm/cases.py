"""Runs the functions of a program whose names start with `case_`, and prints what each returns."""

import hashlib
import sys


def run_all():
    for name, case in list(vars(sys.modules["__main__"]).items()):
        if name.startswith("case_"):
            print(name, case(), flush=True)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]
