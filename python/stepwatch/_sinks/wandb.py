"""The Weights & Biases sink."""

import atexit
import contextlib
import copy
import os
import sys
from collections import deque
from pathlib import Path
from typing import Any

from .. import _core
from .._files import first_journal_id
from .._versions import is_before, too_old
from .._warnings import Warn, print_warning
from .sink import RunInfo, Sink

_STEP = "stepwatch/step"
_BOOKKEEPING = ("step", "steps", "attempt", "time", "ranks")
_MAX_WAITING_VALUES = 1_000_000  # About 100 MB.
_Row = dict[str, Any]


class _Backlog(deque[_Row]):
    def __init__(self, waits_for: str) -> None:
        self._waits_for = waits_for
        self._values = 0

    def add(self, row: _Row) -> None:
        if self._values + len(row) > _MAX_WAITING_VALUES:
            raise RuntimeError(f"{len(self)} records are waiting for {self._waits_for}")
        self._values += len(row)
        self.append(row)

    def take(self) -> _Row:
        self._values -= len(self[0])
        return self.popleft()


class WandbSink(Sink):
    """Sends rank 0's records to Weights & Biases. `"wandb"` in `sinks` is `WandbSink()`.

    With `init_options`, which go to `wandb.init`, or if no W&B run is open at the first step, it
    has a run of its own. Otherwise it joins the open one, where it adds rows of its own at once
    only with `commit`: they would cost the script any row that it logs with `step=`.
    """

    def __init__(self, *, commit: bool = False, **init_options: Any) -> None:
        # Its exit hook must be older than the run's, so as to come later: W&B needs its pools.
        import concurrent.futures.thread  # noqa: F401

        try:
            import wandb
        except ImportError as error:
            raise ImportError("the W&B sink needs wandb: pip install wandb") from error
        self._wandb: Any = wandb
        self._commit = commit
        self._warn: Warn = print_warning  # The run replaces it with its own.
        self._options = init_options

    def open(self, info: RunInfo) -> None:
        self._info = info
        self._waiting = _Backlog("W&B")
        self._rows: _Rows | None = None
        self._own: Any = None
        self._users = None if self._options else self._wandb.run
        # An older client cannot keep a run apart from the script's, and would end that one.
        old = too_old("wandb")
        self._sends = info.rank == 0 and not (old and self._users is None)
        if old and info.rank == 0:
            effect = "records may not reach W&B" if self._sends else "no record is sent to W&B"
            self._warn(f"{old}; {effect} until you upgrade it")

    def write(self, record: dict[str, Any]) -> None:
        if not self._sends:
            return
        row = {key: value for key, value in record.items() if key != "phase"}
        book = {f"stepwatch/{key}": row.pop(key) for key in _BOOKKEEPING if key in row}
        is_interval = "steps" in record and "phase" not in record and "step_s/fine" not in record
        self._waiting.add(row | (book if is_interval else {_STEP: record["step"]}))

    def flush(self) -> None:
        """Talks to W&B here, not in `write`, since a failed flush is tried again."""
        if not self._sends:
            return
        self._rows = self._rows or self._connect()
        while self._waiting:
            self._rows.add(self._waiting[0])
            self._waiting.take()

    def close(self) -> None:
        try:
            if self._waiting:
                self.flush()
        finally:
            if self._own is not None:
                self._own.finish()

    def _connect(self) -> "_Rows":
        users = None if self._options else self._wandb.run or self._users
        if users is not None:
            # In shared mode W&B ignores `step=`, so a row of ours costs the script none.
            is_free = self._commit or users.disabled or users.settings.mode == "shared"
            return _Rows(users) if is_free else _GuestRows(users, self._warn)
        options = _without_secrets(self._settle(self._defaults() | self._options))
        self._own = self._own or self._wandb.init(**options)
        return _Rows(self._own)

    def _settle(self, options: dict[str, Any]) -> dict[str, Any]:
        """Before 0.31 an offline run is never resumed, and to sync one replaces any with its id. So
        each attempt then has a run of its own, and a group holds them together."""
        if not is_before("wandb", "0.31") or "resume" not in options:
            return options
        settings = options.get("settings") or {}
        chosen = settings.get("mode") if isinstance(settings, dict) else settings.mode
        mode = options.get("mode") or chosen or self._wandb.setup().settings.mode
        if mode not in ("offline", "dryrun"):
            return options
        first = options.get("id") or os.environ.get("WANDB_RUN_ID")
        own = f"{first}-{self._info.attempt}" if self._info.attempt else first
        group = options.get("group") or os.environ.get("WANDB_RUN_GROUP") or first
        return options | {"id": own, "group": group, "resume": None}

    def _defaults(self) -> dict[str, Any]:
        directory = Path(self._info.dir)
        # "create_new" leaves wandb.run free for the script.
        defaults: dict[str, Any] = {"config": dict(self._info.config), "reinit": "create_new"}
        if "WANDB_NAME" not in os.environ:
            defaults["name"] = directory.name
        if not {"fork_from", "resume_from"} & self._options.keys():
            defaults["resume"] = "allow"
            if "WANDB_RUN_ID" not in os.environ:
                defaults["id"] = first_journal_id(directory)
        return defaults


def _without_secrets(options: dict[str, Any]) -> dict[str, Any]:
    """W&B's metadata holds the command line, so it is not collected if that has a secret."""
    words = [word.encode(errors="replace").decode() for word in sys.argv]
    if _core.masked_command(words) == words:
        return options
    settings = options.get("settings") or {}
    if isinstance(settings, dict):
        return options | {"settings": settings | {"x_disable_meta": True}}
    settings = copy.copy(settings)
    settings.x_disable_meta = True
    return options | {"settings": settings}


class _Rows:
    """Logs against a step of its own: W&B's cannot go back, so it would drop replayed steps."""

    def __init__(self, run: Any) -> None:
        self._run = run
        self._defined = {_STEP}
        run.define_metric(_STEP)

    def add(self, row: _Row) -> None:
        self._log(row, commit=True)

    def _log(self, row: _Row, commit: bool) -> None:
        for key in row.keys() - self._defined:
            if "*" not in key:  # W&B would take it for a pattern.
                self._run.define_metric(key, step_metric=_STEP)
            self._defined.add(key)
        self._run.log(row, commit=commit)


class _GuestRows(_Rows):
    """Never advances the counter of the script's run while the script can still log.

    A row joins the script's next one. Rows that find that place taken are held until the end.
    """

    def __init__(self, run: Any, warn: Warn) -> None:
        super().__init__(run)
        self._warn = warn
        self._process = os.getpid()
        self._taken: tuple[int, int] | None = None  # W&B's step, and ours in that row.
        self._latest: _Row | None = None
        self._held = _Backlog("the script's W&B run to finish")
        # These are private. Without them, held rows are lost if the script finishes its run.
        with contextlib.suppress(ImportError, AttributeError):
            from wandb.sdk.wandb_run import TeardownHook, TeardownStage

            run._teardown_hooks.append(TeardownHook(self._release, TeardownStage.EARLY))
        atexit.register(self._release)

    def add(self, row: _Row) -> None:
        if getattr(self._run, "_is_finished", False):
            raise RuntimeError("the script has finished its W&B run; close the stepwatch run first")
        if self._taken is None or self._taken[1] == row[_STEP] or self._taken[0] != self._run.step:
            self._log(row, commit=False)
            # Read afterwards: if the script logs in between, a row is held, not overwritten.
            self._taken = self._run.step, row[_STEP]
            self._latest = row
            return
        self._held.add(row)
        if len(self._held) == 20:
            self._warn(
                "the script logs to its W&B run less often than stepwatch, so some records reach "
                "it only when it finishes; if the script never logs with step=, use "
                "WandbSink(commit=True)"
            )

    def _release(self) -> None:
        if os.getpid() != self._process or not self._held:
            return
        if getattr(self._run, "_is_finished", False):
            self._warn(f"{len(self._held)} records did not reach W&B before its run was finished")
            return
        self._run.log({}, commit=True)
        newest = self._held[-1][_STEP]
        while self._held:
            self._log(self._held.take(), commit=True)
        if self._latest and self._latest[_STEP] > newest:
            self._run.summary.update(self._latest)
