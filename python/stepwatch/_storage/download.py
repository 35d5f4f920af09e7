"""Local copies of what a URL holds."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .store import READ_TRIES, Store, folders_with_holes, segments_by_file

_JOURNALS = re.compile(r"((?:.*/)?)journal/(?:rank_\d+/)?[^/]*\.(?:journal|part|exit)")
_LOGS = re.compile(r".*(tfevents[^/]*|\.(csv|tsv|jsonl|ndjson|json|log|txt|out))")


def local_name(store: Store) -> str:
    name = re.sub(r"[^\w.=+-]", "_", store.label.partition("?")[0].rstrip("/").rpartition("/")[2])
    return name[-100:].lstrip(".") or "run"


class Copy:
    """A run's journals or another tool's logs under `path`, laid out as in the store."""

    def __init__(self, url: str, parent: Path) -> None:
        self._store = Store(url)
        self._sizes: dict[str, int] = {}
        self.path = parent / local_name(self._store)

    def refresh(self) -> None:
        """Fetches what is new. Raises OSError."""
        failure = None
        try:
            self._fetch()
        except Exception as error:
            failure = self._store.explain(error)
            self._store.disconnect()
        # Raised out here, since the client's own exception may quote the credentials.
        if failure:
            raise OSError(f"{self._store.label}: cannot read: {failure}")
        if not self.path.exists():
            raise FileNotFoundError(f"{self._store.label}: there is no run or log at this URL")

    def _fetch(self) -> None:
        if self._store.is_file():
            return self._store.download("", str(self.path))
        for tries_left in reversed(range(READ_TRIES)):
            try:
                return self._mirror(self._list())
            except FileNotFoundError:  # A live run has merged objects since they were listed.
                if not tries_left:
                    raise

    def _list(self) -> dict[str, int]:
        """Of a run, only the journals. The URL may also be a folder of runs or of logs."""
        store = self._store
        sizes = store.sizes("journal", recursive=True)
        if not any(map(_JOURNALS.fullmatch, sizes)):
            sizes = store.sizes("", recursive=True)
        # A listing takes several requests, and a merge between two of them leaves a hole in it.
        for folder in folders_with_holes(
            {k: n for k, n in sizes.items() if _JOURNALS.fullmatch(k)}
        ):
            sizes |= store.sizes(folder)
        runs = tuple({match[1] for match in map(_JOURNALS.fullmatch, sizes) if match})
        return {
            key: size
            for key, size in sizes.items()
            if (_JOURNALS.fullmatch(key) or (_LOGS.fullmatch(key) and not key.startswith(runs)))
            and ".." not in PurePosixPath(key).parts
            and not PurePosixPath(key).is_absolute()
        }

    def _mirror(self, sizes: dict[str, int]) -> None:
        """A reader may be at work meanwhile. So objects appear whole and in order, and go only
        once others have their bytes."""
        new = sorted(key for key, size in sizes.items() if self._sizes.get(key) != size)
        if not new:
            return
        with tempfile.TemporaryDirectory(dir=self.path.parent) as staging:
            fetched = {key: f"{staging}/{number}" for number, key in enumerate(new)}
            self._store.download_all(fetched)
            for key, file in fetched.items():
                (self.path / key).parent.mkdir(parents=True, exist_ok=True)
                os.replace(file, self.path / key)
                self._sizes[key] = sizes[key]
        needed = {s.key for file in segments_by_file(self._sizes, True).values() for s in file}
        for key in self._sizes.keys() - sizes.keys() - needed:
            (self.path / key).unlink()
            del self._sizes[key]


@contextlib.contextmanager
def temporary_copy(url: str) -> Iterator[Copy]:
    with tempfile.TemporaryDirectory(prefix="stepwatch-", ignore_cleanup_errors=True) as parent:
        copy = Copy(url, Path(parent))
        copy.refresh()
        yield copy
