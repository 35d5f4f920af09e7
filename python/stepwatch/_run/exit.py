"""How a run ends: by which exception, and at exit, while its threads can still use Python."""

import atexit
import functools
import itertools
import sys
import threading
import weakref
from types import FrameType
from typing import Protocol

from .._core import begin_exit, record_exit_status


class Closable(Protocol):
    _closing: bool

    def _end_at_exit(self) -> None: ...
    def _note_escape(self, error: BaseException) -> None: ...
    def _trainer(self) -> threading.Thread | None: ...


_MARK = "_stepwatch_mark"
_CHILDS_MAIN = ("multiprocessing.process", "_bootstrap")
_open_runs: weakref.WeakSet[Closable] = weakref.WeakSet()


def close_at_exit(run: Closable) -> None:
    _open_runs.add(run)
    _watch_threads()
    atexit.unregister(_close_all)
    atexit.register(_close_all)
    # These hooks run last in, first out, and before any of atexit's: so before W&B and thread
    # pools shut down. They also run in a multiprocessing child, where atexit's do not.
    if not _exiting():
        threading._register_atexit(_close_finished)  # type: ignore[attr-defined]


def has_open_run() -> bool:
    return any(not run._closing for run in _open_runs)


def is_failure(error: BaseException) -> bool:
    if type(error) is SystemExit:
        return error.code not in (None, 0)
    return not isinstance(error, GeneratorExit | StopIteration)


class OlderErrors:
    """Tells an exception that ends a run from one that was there when it opened.

    Those are marked. To keep one would keep its frames' tensors, and its `id` would be reused.
    """

    _marks = itertools.count()

    def __init__(self) -> None:
        self._handled, self._uncaught = self._mark(sys.exc_info()[1]), self._mark(_uncaught())

    def in_flight(self) -> BaseException | None:
        """Set in an `except`, and in a `finally` that an exception passes through."""
        return self._unless(self._handled, sys.exc_info()[1])

    def uncaught(self) -> BaseException | None:
        return self._unless(self._uncaught, _uncaught())

    def _mark(self, error: BaseException | None) -> object:
        return None if error is None else vars(error).setdefault(_MARK, next(self._marks))

    @staticmethod
    def _unless(mark: object, error: BaseException | None) -> BaseException | None:
        return None if mark is not None and getattr(error, _MARK, None) == mark else error


def _uncaught() -> BaseException | None:
    """The exception that ends the script. A prompt or a notebook outlives its exceptions."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


@functools.cache
def _watch_threads() -> None:
    """An exception that ends a thread leaves no trace in the process's status."""
    earlier = threading.excepthook

    def excepthook(details: threading.ExceptHookArgs) -> object:
        if details.exc_value is not None and is_failure(details.exc_value):
            for run in list(_open_runs):
                run._note_escape(details.exc_value)
        return earlier(details)

    threading.excepthook = excepthook


def _status_of_child() -> int:
    """That of a `multiprocessing` child that is ending, or else 0. A forked one leaves by
    `os._exit`, which tells the core nothing."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != _CHILDS_MAIN:
        frame = frame.f_back
    return int(frame.f_locals.get("exitcode", 0)) & 0xFF if frame else 0


def _exiting() -> bool:
    return bool(getattr(threading, "_SHUTTING_DOWN", False))


def _close_finished() -> None:
    """Closes the runs that no other thread can still be training with."""
    begin_exit()
    main = threading.main_thread()
    others = [t for t in threading.enumerate() if t is not main and not t.daemon]
    # Being the last one registered, it runs first once those threads have ended.
    atexit.unregister(_close_all)
    atexit.register(_close_all)
    for run in list(_open_runs):
        trainer = run._trainer()
        if trainer is main or not others or (trainer is not None and not trainer.is_alive()):
            run._end_at_exit()
    record_exit_status(_status_of_child())


def _close_all() -> None:
    for run in list(_open_runs):
        run._end_at_exit()
