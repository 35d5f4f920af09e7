"""The local directory of a run whose `dir` is a URL, and the thread that uploads from it."""

# Its exit hook must be older than a run's, so as to come later: clients look up hosts in its pools.
import concurrent.futures.thread  # noqa: F401
import contextlib
import hashlib
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from .. import _core
from .._warnings import Warn
from .download import local_name
from .earlier import EarlierAttempts
from .last_upload import last_upload_program
from .store import Store
from .upload import PIECE_BYTES, Uploader

# Uploads grow rarer as an attempt ages, since each costs requests.
_MIN_PERIOD_S = 5.0
_MAX_PERIOD_S = 60.0
_LAST_TRIES = 3


def upload_period_s(age_s: float) -> float:
    return min(max(age_s / 20, _MIN_PERIOD_S), _MAX_PERIOD_S)


def _append(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def _create(path: Path, data: bytes) -> None:
    """Several ranks may make the same file at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), path.open("xb") as file:
        file.write(data)


def _address_of(url: str) -> str:
    """What tells one run's URL from another's, and stays the same when its credentials change."""
    place, mark, _ = _core.without_users(url).partition("?")
    query = _core.masked(url).partition("?")[2]
    # A user without a password can be a part of the address, as Azure's container is.
    return " ".join([f"{place}{mark}{query}".rstrip("/"), *re.findall(r"://([^:/@]*)@", url)])


class Spool:
    """One rank's part of it. Ranks on one machine share the directory."""

    def __init__(
        self,
        url: str,
        parent: str | os.PathLike[str] | None,
        may_lead: bool,
        timeout_s: float,
        warn: Warn,
    ) -> None:
        if not isinstance(timeout_s, int | float) or not timeout_s > 0:
            raise ValueError(f"timeout_s must be a number above 0, not {timeout_s!r}")
        self._timeout_s = min(timeout_s, threading.TIMEOUT_MAX / 2)
        self._store = Store(url)
        self._may_lead = may_lead
        self._warn = warn
        if parent is None:
            parent = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepwatch"
        digest = hashlib.sha256(_address_of(url).encode()).hexdigest()[:16]
        self.path = Path(parent).absolute() / digest / local_name(self._store)
        self.label = self._store.label
        self.last_upload = sys.executable, last_upload_program(url, self.path, self._timeout_s)

        self._process = os.getpid()
        self._thread = threading.Thread(target=self._run, name="sw-upload", daemon=True)
        self._changed = threading.Condition()
        self._asked = 0  # Passes asked for, and the last of those that one has answered.
        self._answered = 0
        self._closing = False
        self._abandoned = False
        self._complete = False
        self._failure: str | None = None
        self._earlier = EarlierAttempts(self._store, self.path)
        self._knows_earlier = False
        self._excerpts: tempfile.TemporaryDirectory[str] | None = None
        self._settled_rank: Callable[[], int | None] = lambda: None
        # These belong to the thread.
        self._uploader: Uploader | None = None
        self._told_undeletable = False

    def open(self) -> None:
        """Fetches what numbers this attempt, and starts the thread, which waits for `begin`."""
        if self._may_lead:
            self._failure = self._fetch(self._earlier.beginnings(), self._timeout_s, _create)
            self._knows_earlier = self._failure is None
            if self._failure:
                self._warn_unfetched(self._failure)
        self._thread.start()

    def begin(self, settled_rank: Callable[[], int | None]) -> None:
        """Nothing is uploaded while the rank is None: the files may yet be written anew."""
        self._settled_rank = settled_rank
        self.upload_soon()

    def cancel(self) -> None:
        """For a run that could not open."""
        self._abandoned = self._complete = True
        self.close(time.monotonic())

    def journals_for(self, step: int, origin: int | None) -> Path:
        """A run directory with what gives the totals at `step`. It lasts until `close`."""
        if not self._knows_earlier:
            return self.path
        deadline = time.monotonic() + self._timeout_s
        self._excerpts = tempfile.TemporaryDirectory("", "stepwatch-", ignore_cleanup_errors=True)
        directory = Path(self._excerpts.name)

        def gather() -> Iterable[tuple[Path, bytes]]:
            self._earlier.gather(step, origin, directory)
            yield from ()

        if failure := self._fetch(gather(), self._timeout_s):
            self._warn_unfetched(failure)
            return self.path
        if failure := self._fetch(self._earlier.hidden_steps(), deadline - time.monotonic()):
            self._warn(
                f"{self.label}: TensorBoard may lack steps that a later attempt had hidden, "
                f"since their journal could not be fetched: {failure}"
            )
        return directory

    def outline_in(self, directory: Path, rank: int) -> Path:
        """A run directory that tells how the earlier attempts ended. It needs no `open`."""

        def outline() -> Iterable[tuple[Path, bytes]]:
            self._earlier.outline(rank, directory)
            yield from ()

        # If the store is out of reach, `open` warns of that.
        return self.path if self._fetch(outline(), self._timeout_s) else directory

    def _warn_unfetched(self, failure: str) -> None:
        self._warn(
            f"{self.label}: cannot fetch earlier attempts: {failure}; "
            f"training goes on in {self.path}, which is uploaded when the store answers"
        )

    def _fetch(
        self,
        pieces: Iterable[tuple[Path, bytes]],
        timeout_s: float,
        write: Callable[[Path, bytes], None] = _append,
    ) -> str | None:
        """Writes the pieces to their files, but none once it has returned. Returns any failure."""
        gate = threading.Lock()
        late = False
        failures: list[str] = []

        def fetch() -> None:
            try:
                for path, data in pieces:
                    with gate:
                        if late:
                            return
                        write(path, data)
            except Exception as error:
                failures.append(self._store.explain(error))

        thread = threading.Thread(target=fetch, name="sw-restore", daemon=True)
        thread.start()
        try:
            thread.join(max(timeout_s, self._timeout_s / 10))
        finally:
            with gate:
                late = True
        if failures:
            return failures[0]
        return "it took longer than timeout_s" if thread.is_alive() else None

    def upload_soon(self) -> None:
        if os.getpid() == self._process:
            with self._changed:
                self._asked += 1
                self._changed.notify_all()

    def flush(self, began: float) -> None:
        """Like `close`, waits until timeout_s after `began`, a `time.monotonic()`, at most."""
        if os.getpid() != self._process:
            return
        with self._changed:
            self.upload_soon()
            asked = self._asked
            left_s = began + self._timeout_s - time.monotonic()
            if not self._changed.wait_for(lambda: self._answered >= asked or self._closing, left_s):
                self._warn(f"flush stopped waiting for {self.label} after timeout_s")

    def close(self, began: float) -> None:
        if os.getpid() != self._process or self._closing:
            return
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        if threading.current_thread() is self._thread:  # A collection can close a run anywhere.
            return
        try:
            # A late rank or sink may have used up the time, and must not cost the run its end.
            left_s = began + self._timeout_s - time.monotonic()
            self._thread.join(max(left_s, self._timeout_s / 10))
        finally:
            self._abandoned = True
            if self._excerpts:
                self._excerpts.cleanup()
        if not self._complete:
            self._warn(
                f"{self.label}: the upload is incomplete: "
                f"{self._failure or 'it took longer than timeout_s'}; the rest is in {self.path}, "
                "and is uploaded when this machine next opens the run"
            )

    def _run(self) -> None:
        began = time.monotonic()
        while True:
            with self._changed:
                if self._closing:
                    break
                asked = self._asked
            self._try_pass()
            period_s = upload_period_s(time.monotonic() - began)
            with self._changed:
                self._answered = asked
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._closing or self._asked > self._answered, period_s
                )
        for attempt in range(_LAST_TRIES):
            time.sleep(0.2 * attempt)
            if self._abandoned or self._try_pass():
                self._complete |= not self._abandoned
                return

    def _try_pass(self) -> bool:
        if (rank := self._settled_rank()) is None:
            return False
        self._uploader = self._uploader or Uploader(self._store, self.path, rank, PIECE_BYTES)
        try:
            self._uploader.upload(lambda: self._abandoned, lambda: self._closing)
        except Exception as error:
            self._store.disconnect()
            told, self._failure = self._failure, self._store.explain(error)
            if not told and not self._closing:
                self._warn(
                    f"{self.label}: cannot upload: {self._failure}; training goes on, and "
                    "the upload catches up when the store answers"
                )
            return False
        self._failure = None
        if self._uploader.undeletable and not self._told_undeletable:
            self._told_undeletable = True
            self._warn(
                f"{self.label}: cannot delete an object: {self._uploader.undeletable}; "
                "nothing is lost, but until it is allowed, small objects pile up and slow reading"
            )
        return True
