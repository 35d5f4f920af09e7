"""Local copies of what a URL holds, for the readers and for a resume."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .._files import file_id
from .store import Segment, Store, segments_by_file

_LOGS = re.compile(r".*(tfevents[^/]*|\.(journal|csv|tsv|jsonl|ndjson|json|log|txt|out))")


def journal_pieces(
    store: Store, files: dict[str, list[Segment]], directory: Path
) -> Iterator[tuple[Path, bytes]]:
    """What to append to which journal in `directory`, so that it has all of these segments."""
    local = {file_id(path): path for path in (directory / "journal").glob("*.journal")}
    for name, segments in files.items():
        # The id keeps it apart from any journal that is begun here.
        stem = segments[0].stem.removesuffix(f".{name}")
        path = local.get(name, directory / "journal" / f"{stem}.{name}.journal")
        size = path.stat().st_size if path.exists() else 0
        missing = [segment for segment in segments if segment.end > size]
        for segment, data in zip(missing, store.read(s.key for s in missing), strict=True):
            yield path, data[size - segment.start :]
            size = segment.end


def append(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def local_name(store: Store) -> str:
    name = re.sub(r"[^\w.=+-]", "_", store.label.partition("?")[0].rstrip("/").rpartition("/")[2])
    return name[-100:].lstrip(".") or "run"


class Copy:
    """A run's journals, or another tool's logs, under `path`."""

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
        store = self._store
        if store.is_file():
            store.download("", str(self.path))
        elif files := segments_by_file(store.sizes("journal", recursive=True)):
            for path, data in journal_pieces(store, files, self.path):
                append(path, data)
        else:
            self._fetch_logs()

    def _fetch_logs(self) -> None:
        for key, size in self._store.sizes("", recursive=True).items():
            relative = PurePosixPath(key)
            inside = ".." not in relative.parts and not relative.is_absolute()
            if inside and _LOGS.fullmatch(key) and self._sizes.get(key) != size:
                (self.path / relative).parent.mkdir(parents=True, exist_ok=True)
                self._store.download(key, str(self.path / relative))
                self._sizes[key] = size


@contextlib.contextmanager
def temporary_copy(url: str) -> Iterator[Copy]:
    with tempfile.TemporaryDirectory(prefix="stepwatch-", ignore_cleanup_errors=True) as parent:
        copy = Copy(url, Path(parent))
        copy.refresh()
        yield copy
