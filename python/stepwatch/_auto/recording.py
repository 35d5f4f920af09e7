"""The one run of a process under `stepwatch run`, and what keeps a hook from harming training."""

import contextlib
import fcntl
import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from .. import _exchange
from .._core import Phase, placement
from .._run.run import Run
from .._warnings import first_line, print_warning

if TYPE_CHECKING:
    from .._storage.spool import Spool

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
# If the hooks for this fail, there is no use in the others.
STEPS = "steps"
_PHASES = ("data", "forward", "backward", "optimizer", "eval", "checkpoint")


def setting(name: str) -> str:
    """An option of `stepwatch run`, or ""."""
    return os.environ.get(f"STEPWATCH_RUN_{name.upper()}", "")


def run_options() -> dict[str, Any]:
    """The console is the script's. An MPI exchange would wait for ranks that never train."""
    exchange = "dir" if _exchange.running_engine("auto")[0] == "mpi" else "auto"
    return {"sinks": ("jsonl", "tensorboard"), "exchange": exchange}


class _HookedRun(Run):
    def _end(self, error: BaseException | None) -> None:
        if recording.run is self:
            recording.finish()
        super()._end(error)


class Recording:
    def __init__(self) -> None:
        self.run: Run | None = None
        self.thread: int | None = None  # The training thread's id, while the run is open.
        self.stopped = False
        self.off: set[str] = set()
        self.evaluation: Phase | None = None
        self.phases: dict[str, Phase] = {}  # Each is begun again and again.
        self.has_compiled_update = False  # No hook can run in one, so the next event ends it.
        self.end_compiled_update: Callable[[], object] = lambda: None
        self.on_open: list[Callable[[], object]] = []
        self.on_stop: list[Callable[[], object]] = []
        self._told: set[str] = set()

    def open(self, **options: Any) -> None:
        """Training has begun on this thread, unless it is a loader's worker."""
        data = sys.modules.get("torch.utils.data")
        if self.run or self.stopped or (data and data.get_worker_info()):
            return
        if not _is_first_to_train():
            print_warning(f"process {os.getpid()} is not recorded, since another already trains")
            return self.stop()
        self.run = _HookedRun(setting("dir"), **run_options(), **options)
        self.phases = {name: self.run.phase(name) for name in _PHASES}
        self.thread = threading.get_ident()
        os.register_at_fork(after_in_child=self._forget)
        os._exit = wrap(os._exit, guarded(STEPS)(self._before_exit))
        for callback in self.on_open:
            callback()

    def is_here(self) -> bool:
        return self.thread == threading.get_ident()

    def catch_up(self) -> None:
        if self.has_compiled_update:
            self.has_compiled_update = False
            self.end_compiled_update()

    def pause(self) -> None:
        if self.evaluation is None:
            self.evaluation = self.phases["eval"].begin()

    def resume(self) -> None:
        if self.evaluation is not None:
            self.evaluation.end()
            self.evaluation = None

    def tell(self, topic: str, message: str) -> None:
        """Once for each topic. All ranks run one script, so rank 0 speaks for them."""
        if self.run and topic not in self._told:
            self._told.add(topic)
            if not self.run._settled_rank()():
                self.run._warn(message)

    def introduce(self, step: str, loss: str, values: Mapping[str, Any]) -> None:
        """`values` are the first step's. A count on a device is not waited for."""
        sizes = [
            f"{values[name]} {name}" if isinstance(values[name], int) else f"counted in {name}"
            for name in ("samples", "tokens")
            if values.get(name) is not None
        ]
        batch = " and ".join(sizes) or "not counted"
        self.tell(
            "introduction",
            f"a step is {step}; the loss is {loss}; the batch is {batch}. "
            "To change that, give `stepwatch run` --step, --loss or --batch",
        )

    def turn_off(self, what: str, error: Exception) -> None:
        self.off.add(what)
        fault = f"{type(error).__name__}: {first_line(error)}"
        if what != STEPS:
            print_warning(f"recording goes on without {what}, after {fault}")
        elif not self.stopped:
            print_warning(f"recording ends, after {fault}; training goes on")
            self.stop()

    def finish(self) -> None:
        """The run is about to close."""
        callbacks, self.on_stop = self.on_stop, []
        for callback in (*callbacks, self.resume):
            with contextlib.suppress(Exception):
                callback()
        self._forget()

    def stop(self) -> None:
        run = self.run
        self.finish()
        if run:
            run._end(None)

    def _forget(self) -> None:
        self.run = self.thread = self.evaluation = None
        self.stopped = True

    def _before_exit(self, *_: object, **__: object) -> None:
        if self.is_here():
            self.stop()


recording = Recording()


def guarded(
    what: str,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result | None]]:
    """After an exception, the hooks for `what` do nothing and return None."""

    def decorate(hook: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result | None]:
        def _guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result | None:
            if not recording.stopped and what not in recording.off:
                try:
                    return hook(*arguments, **options)
                except Exception as error:
                    recording.turn_off(what, error)
            return None

        return _guarded

    return decorate


def wrap(
    original: Callable[..., Any],
    before: Callable[..., Any],
    after: Callable[[Any, Any], object] | None = None,
) -> Callable[..., Any]:
    """Unless `before` returns None, `after` gets that and the result (None if it raised)."""

    @functools.wraps(original)
    def _hooked(*arguments: Any, **options: Any) -> Any:
        token = before(*arguments, **options)
        if token is None or after is None:
            return original(*arguments, **options)
        result = None
        try:
            result = original(*arguments, **options)
            return result
        finally:
            after(token, result)

    return _hooked


def end_phase(phase: Phase) -> None:
    try:
        phase.end()
    except Exception as error:
        recording.turn_off(STEPS, error)


def hook_runs(_stepwatch: object) -> None:
    Run._before_open = staticmethod(_before_open)
    Run._on_placed = staticmethod(_enrol)


def _before_open(run: Run) -> None:
    """A run of the script's own, or a trainer's callback, takes the place of the hooks."""
    if not isinstance(run, _HookedRun):
        recording.stop()


def _enrol(dir: str, spool: "Spool | None") -> None:
    """See src/launch/roll.hpp."""
    _append_fields("roll", str(os.getpid()), dir)
    if spool:
        _append_fields("uploads", dir, spool.label, *spool.last_upload)


def _append_fields(name: str, *fields: str) -> None:
    # The files are on the launcher's host alone. One write keeps the ranks' fields apart.
    with contextlib.suppress(OSError), open(setting(name), "ab", 0, opener=_open_existing) as file:
        file.write(b"".join(os.fsencode(field) + b"\0" for field in fields))


def _is_first_to_train() -> bool:
    """Of processes that are not ranks of one job. The lock lasts as long as the process."""
    if (_exchange.running_engine("auto")[1] or placement(None, None))[1] > 1:
        return True
    try:
        fcntl.flock(os.open(setting("roll"), os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _open_existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)
