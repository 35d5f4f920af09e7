"""Fails a run whose task in a pool raises, since the pool's worker catches that and lives on."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import _core

_Fail = Callable[[BaseException], None]
_THREAD_WORKER = ("concurrent.futures.thread", "run")
# By a process pool's module: its worker's function, and the class in which that wraps an exception
# to send it home.
_PROCESS_POOLS = {
    "multiprocessing.pool": ("worker", "ExceptionWithTraceback"),
    "concurrent.futures.process": ("_process_worker", "_ExceptionWithTraceback"),
    "joblib.externals.loky.process_executor": ("_process_worker", "_ExceptionWithTraceback"),
}
# The task that opened this process's last run, and what fails that run.
_last: tuple[object, _Fail] | None = None


def fail_with_task(run: _core.Run) -> None:
    """For a run that has just opened. It does nothing outside a pool."""
    global _last
    frame = _worker_frame()
    if frame is None:
        return
    fail = functools.partial(_fail, weakref.ref(run), run._failure_recorder())
    module = frame.f_globals["__name__"]
    with contextlib.suppress(KeyError, AttributeError):  # These are the pools' private names.
        if module in _PROCESS_POOLS:
            _watch(frame.f_globals[_PROCESS_POOLS[module][1]])
            _last = _task_of(frame), fail
        else:
            future = frame.f_locals["self"].future
            future.add_done_callback(lambda _: (error := future.exception()) and fail(error))


def _fail(
    reference: Callable[[], _core.Run | None], record: Callable[[str], None], error: BaseException
) -> None:
    """At once, since a pool may kill its workers as soon as it has the exception."""
    if run := reference():
        with contextlib.suppress(RuntimeError):  # It has closed.
            run.flush()
    record(type(error).__name__)


def _worker_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame:
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if (module, function) == _THREAD_WORKER or function in _PROCESS_POOLS.get(module, ())[:1]:
            return frame
        # A forked child has its parent's frames too.
        frame = None if module == "multiprocessing.process" else frame.f_back
    return None


def _task_of(worker: FrameType) -> object:
    names = worker.f_locals
    return names["call_item"].work_id if "call_item" in names else (names["job"], names["i"])


@functools.cache
def _watch(wrapper: Any) -> None:
    earlier = wrapper.__init__

    def init(self: object, error: BaseException, *rest: Any, **options: Any) -> None:
        with contextlib.suppress(Exception):  # The task's exception must get home.
            if _last and (worker := _worker_frame()) and _task_of(worker) == _last[0]:
                _last[1](error)
        earlier(self, error, *rest, **options)

    wrapper.__init__ = init
