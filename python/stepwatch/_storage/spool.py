"""The local directory of a run whose `dir` is a URL, and the thread that uploads from it."""

# Its exit hook must be older than a run's, so as to come later: clients look up hosts in its pools.
import concurrent.futures.thread  # noqa: F401
import hashlib
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from .._files import file_id, record_ends
from .._warnings import Warn
from .download import append, journal_pieces, local_name
from .store import Store, segment_key, segments_by_file

_MAX_SEGMENT_BYTES = 8 << 20
# Uploads grow rarer as an attempt ages, so that a month does not make a million objects.
_MIN_PERIOD_S = 5.0
_MAX_PERIOD_S = 60.0
_LAST_TRIES = 3


class Spool:
    """One rank's part of it. Ranks on one machine share the directory."""

    def __init__(
        self,
        url: str,
        parent: str | os.PathLike[str] | None,
        rank: int,
        timeout_s: float,
        warn: Warn,
    ) -> None:
        if not isinstance(timeout_s, int | float) or not timeout_s > 0:
            raise ValueError(f"timeout_s must be a number above 0, not {timeout_s!r}")
        self._timeout_s = min(timeout_s, threading.TIMEOUT_MAX / 2)
        self._store = Store(url)
        self._rank = rank
        self._warn = warn
        if parent is None:
            parent = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepwatch"
        # A user without a password can be a part of the address, as Azure's container is.
        address = [self._store.label.rstrip("/"), *re.findall(r"://([^:/@]*)@", url)]
        digest = hashlib.sha256(" ".join(address).encode()).hexdigest()[:16]
        self.path = Path(parent).absolute() / digest / local_name(self._store)

        self._process = os.getpid()
        self._thread = threading.Thread(target=self._run, name="sw-upload", daemon=True)
        self._changed = threading.Condition()
        self._asked = 0  # Passes asked for, and the last of those that one has answered.
        self._answered = 0
        self._closing = False
        self._abandoned = False
        self._complete = False
        self._failure: str | None = None
        # These belong to the thread. What is stored is not known at first, or after a failure.
        self._stored: dict[str, int] | None = None
        self._ids: dict[Path, str] = {}

    def restore(self, whole: bool) -> None:
        """Fetches the earlier attempts' journals: their beginnings, which number this attempt, or
        the `whole` of them. It writes nothing once it has returned."""
        if self._rank != 0:
            return
        gate = threading.Lock()
        late = False
        failures: list[str] = []

        def fetch() -> None:
            try:
                for path, data in self._earlier_pieces(whole):
                    with gate:
                        if late:
                            return
                        append(path, data)
            except Exception as error:
                failures.append(self._store.explain(error))

        thread = threading.Thread(target=fetch, name="sw-restore", daemon=True)
        thread.start()
        try:
            thread.join(self._timeout_s)
        finally:
            with gate:
                late = True
        if thread.is_alive() or failures:
            self._failure = failures[0] if failures else "it took longer than timeout_s"
            self._warn(
                f"{self._store.label}: cannot fetch earlier attempts: {self._failure}; "
                f"training goes on in {self.path}, which is uploaded when the store answers"
            )

    def _earlier_pieces(self, whole: bool) -> Iterator[tuple[Path, bytes]]:
        store = self._store
        leads = segments_by_file(store.sizes("journal/rank_0"))
        yield from journal_pieces(store, {n: s[:1] for n, s in leads.items()}, self.path)
        # A new event file is named to sort after those beside it, whatever this host's clock says.
        for folder in ("tb", "tb/rank_0") if leads else ():
            if stems := [s[0].stem for s in segments_by_file(store.sizes(folder)).values()]:
                yield self.path / folder / max(stems), b""
        if whole and leads:
            yield from journal_pieces(store, leads, self.path)
            others = segments_by_file(store.sizes("journal", recursive=True))
            yield from journal_pieces(store, others, self.path)

    def start(self) -> None:
        self._thread.start()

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
                self._warn(f"flush stopped waiting for {self._store.label} after timeout_s")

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
        if not self._complete:
            self._warn(
                f"{self._store.label}: the upload is incomplete: "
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
            period_s = min(max((time.monotonic() - began) / 20, _MIN_PERIOD_S), _MAX_PERIOD_S)
            with self._changed:
                self._answered = asked
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._closing or self._asked > self._answered, period_s
                )
        for attempt in range(_LAST_TRIES):
            time.sleep(0.2 * attempt)
            if self._abandoned or self._try_pass():
                self._complete = not self._abandoned
                return

    def _try_pass(self) -> bool:
        try:
            self._upload_all()
        except Exception as error:
            # The request may have taken effect all the same.
            self._stored = None
            self._store.disconnect()
            told, self._failure = self._failure, self._store.explain(error)
            if not told and not self._closing:
                self._warn(
                    f"{self._store.label}: cannot upload: {self._failure}; training goes on, and "
                    "the upload catches up when the store answers"
                )
            return False
        self._failure = None
        return True

    def _sources(self) -> dict[str, str]:
        """This rank's folders in the store, and their files here.

        No pattern may match a lock file: to close one, even after only reading it, drops the lock.
        """
        rank = f"rank_{self._rank}"
        own = {f"journal/{rank}": f"journal/{rank}.*.journal", f"tb/{rank}": f"tb/{rank}/events.*"}
        return own | ({"metrics": "metrics.jsonl", "tb": "tb/events.*"} if self._rank == 0 else {})

    def _upload_all(self) -> None:
        if self._stored is None:
            sizes = {k: n for f in self._sources() for k, n in self._store.sizes(f).items()}
            self._stored = {name: s[-1].end for name, s in segments_by_file(sizes).items()}
        for folder, pattern in self._sources().items():
            for path in sorted(self.path.glob(pattern)):
                if name := self._ids.get(path) or file_id(path):
                    self._ids[path] = name
                    self._upload(path, folder, name, self._stored)

    def _upload(self, path: Path, folder: str, name: str, stored: dict[str, int]) -> None:
        size = path.stat().st_size
        while (start := stored.get(name, 0)) < size and not self._abandoned:
            with path.open("rb") as file:
                file.seek(start)
                data = file.read(min(size - start, _MAX_SEGMENT_BYTES))
            if ends := record_ends(path, data):
                data = data[: ends[-1]]
            elif len(data) < _MAX_SEGMENT_BYTES:
                return  # The record is still being written, or its writer died.
            key = segment_key(folder, _stem(path, data), name, start, start + len(data))
            self._store.write(key, data)
            stored[name] = start + len(data)


def _stem(path: Path, data: bytes) -> str:
    if path.suffix != ".jsonl":
        return path.name.removesuffix(".journal")
    # So that the segments from several machines sort in the order of their records.
    attempt = re.search(rb'"attempt": ?(\d+)', data)
    return f"attempt_{int(attempt[1]) if attempt else 0:04}"
