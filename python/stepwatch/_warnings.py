"""Warnings from Python's side, which can come before a run has opened or after it has closed."""

import os
import sys
import weakref
from collections.abc import Callable

from ._signals import ignoring, pass_on_if_the_scripts

Warn = Callable[[str], object]


def print_warning(message: str) -> None:
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in message)
    with ignoring(OSError, ValueError, AttributeError):
        # Once it is closed, its number may go to a file, which no child would inherit.
        if sys.stderr is not sys.__stderr__ or os.get_inheritable(2):
            sys.stderr.write(f"stepwatch: {text}\n")


def first_line(error: BaseException) -> str:
    """Frameworks follow an error's message with pages of context."""
    return str(error).partition("\n")[0]


def check_handler(on_warning: object) -> None:
    if on_warning is not None and not callable(on_warning):
        raise TypeError(f"on_warning must be a function that takes a message, not {on_warning!r}")


def never_raising(on_warning: Warn | None) -> Warn:
    """A warning that the user's handler fails on goes to standard error."""

    def warn(message: str) -> None:
        try:
            (on_warning or print_warning)(message)
        except Exception as error:
            pass_on_if_the_scripts(error)
            print_warning(message)

    return warn


def weakly(warn: Warn) -> Warn:
    """For the core, whose references the collector cannot see: a method would keep its trainer."""
    reference = weakref.ref(warn)
    return lambda message: (reference() or print_warning)(message)
