"""Closes open runs when the interpreter exits, while their threads can still use it."""

import atexit
import sys
import threading
import weakref
from typing import Protocol


class Closable(Protocol):
    def _end(self, error: BaseException | None) -> None: ...
    def _trainer(self) -> threading.Thread | None: ...


_open_runs: weakref.WeakSet[Closable] = weakref.WeakSet()


def close_at_exit(run: Closable) -> None:
    _open_runs.add(run)
    atexit.unregister(_close_all)
    atexit.register(_close_all)
    # These hooks run last in, first out, and before any of atexit's: so before W&B and thread
    # pools shut down. They also run in a multiprocessing child, where atexit's do not.
    if not _exiting():
        threading._register_atexit(_close_finished)  # type: ignore[attr-defined]


def uncaught() -> BaseException | None:
    """The exception that ends the script. A prompt or a notebook outlives its exceptions."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def _exiting() -> bool:
    return bool(getattr(threading, "_SHUTTING_DOWN", False))


def _close_finished() -> None:
    """Closes the runs that no other thread can still be training with."""
    main = threading.main_thread()
    others = [t for t in threading.enumerate() if t is not main and not t.daemon]
    # Being the last one registered, it runs first once those threads have ended.
    atexit.unregister(_close_all)
    atexit.register(_close_all)
    for run in list(_open_runs):
        trainer = run._trainer()
        if trainer is main or not others or (trainer is not None and not trainer.is_alive()):
            run._end(uncaught())


def _close_all() -> None:
    for run in list(_open_runs):
        run._end(uncaught())
