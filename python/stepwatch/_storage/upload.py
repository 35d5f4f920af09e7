"""Brings a store up to date with one rank's files in a spool."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .. import _core
from .._files import file_id, read_part, record_ends
from .store import Segment, Store, replaced_keys, segment_key, segments_by_file

# TensorBoard follows a bucket from one object to the next, and cannot go on from one that is gone.
_UNMERGED_FOR_READERS = 4
_PASSES_BETWEEN_LISTS = 60
PIECE_BYTES = 8 << 20


@dataclass
class _StoredFile:
    end: int = 0
    # This process's objects, the oldest first, each with how often its bytes have been uploaded.
    stack: list[tuple[Segment, int]] = field(default_factory=list)
    uploads: int = 0


class Uploader:
    """An object is deleted only after one that has all its bytes is stored. So whenever a call is
    cut short, the store reads as before it or better, and the next call tidies up."""

    def __init__(self, store: Store, spool: Path, rank: int, piece_bytes: int) -> None:
        self._store = store
        self._spool = spool
        self._piece_bytes = piece_bytes
        name = f"rank_{rank}"
        # By folder in the store, the files here.
        self._sources = {
            f"journal/{name}": f"journal/{name}.*.journal",
            f"tb/{name}": f"tb/{name}/events.*",
        } | ({"metrics": "metrics.jsonl", "tb": "tb/events.*"} if rank == 0 else {})
        self._ids: dict[tuple[Path, int], str] = {}
        self._files: dict[str, _StoredFile] = {}  # By id.
        self._replaced: list[str] = []
        self._exits: set[str] = set()  # The keys of those that are stored.
        self._ledger_bytes: dict[str, int] = {}  # By key, as stored.
        self._in_doubt: tuple[str, int] | None = None  # The last write's key and count.
        self._listed = False
        self._passes = 0
        self.undeletable: str | None = None  # Why, while replaced objects cannot be deleted.

    def upload(self, stopped: Callable[[], bool], hurried: Callable[[], bool]) -> None:
        """Raises what the store's client raises. While `hurried`, it makes no long merge."""
        if not any(self._spool.glob(next(iter(self._sources.values())))):
            raise FileNotFoundError(f"the journal is no longer in {self._spool}; was it moved?")
        self._passes += 1
        # Now and then, and at the end, it looks whether someone has deleted what was stored.
        if not self._listed or self._passes % _PASSES_BETWEEN_LISTS == 0 or hurried():
            self._list()
        self._listed = False  # A request that fails may have taken effect all the same.
        self._delete_replaced()
        for folder, pattern in self._sources.items():
            for path in sorted(self._spool.glob(pattern)):
                status = path.stat()
                if name := self._ids.get((path, status.st_ino)) or file_id(path):
                    self._ids[path, status.st_ino] = name
                    stored = self._files.setdefault(name, _StoredFile())
                    while stored.end < status.st_size and not stopped():
                        if not self._upload_piece(path, folder, name, hurried):
                            break
                    self._upload_exit(path.with_suffix(".exit"), f"{folder}/{name}.exit")
        self._upload_ledgers()
        self._listed = True

    def _upload_ledgers(self) -> None:
        """The steps of the checkpoints that `stepwatch run` has seen."""
        folder = next(iter(self._sources))
        for path in self._spool.glob(f"{folder}.*.saves"):
            key = f"{folder}/{path.name}"
            if path.stat().st_size > self._ledger_bytes.get(key, 0):
                data = path.read_bytes()
                self._store.write(key, data)
                self._ledger_bytes[key] = len(data)

    def _upload_exit(self, path: Path, key: str) -> None:
        """How a journal's process failed, if it did."""
        if key not in self._exits and path.exists():
            self._store.write(key, path.read_bytes())
            self._exits.add(key)

    def _list(self) -> None:
        sizes = {key: n for folder in self._sources for key, n in self._store.sizes(folder).items()}
        earlier, self._files = self._files, {}
        for name, segments in segments_by_file(sizes).items():
            known = earlier.get(name, _StoredFile())
            writes = {segment.key: count for segment, count in known.stack}
            writes.update([self._in_doubt] if self._in_doubt else [])
            stack: list[tuple[Segment, int]] = []
            for segment in segments:
                stack = [*stack, (segment, writes[segment.key])] if segment.key in writes else []
            self._files[name] = _StoredFile(segments[-1].end, stack, known.uploads)
        self._replaced = replaced_keys(sizes)
        self._ledger_bytes = {key: n for key, n in sizes.items() if key.endswith(".saves")}
        self._exits = {key for key, size in sizes.items() if key.endswith(".exit") and size}

    def _upload_piece(
        self, path: Path, folder: str, name: str, hurried: Callable[[], bool]
    ) -> bool:
        stored = self._files[name]
        data = read_part(path, stored.end, stored.end + self._piece_bytes)
        if ends := record_ends(path, data):
            data = data[: ends[-1]]
        elif len(data) < self._piece_bytes:
            return False  # The record is still being written, or its writer died.

        def segment(stem: str, start: int, end: int) -> Segment:
            return Segment(start, end, segment_key(folder, stem, name, start, end), stem)

        piece = segment(_stem(path, data), stored.end, stored.end + len(data))
        stack = [*stored.stack, (piece, 1)]
        stored.uploads += 1
        # The objects from `first` up to `end` become one.
        end = max(len(stack) - (0 if path.suffix == ".journal" else _UNMERGED_FOR_READERS), 1)
        writes = [count for _, count in stack[: end - 1]]
        first = end - 1 - (0 if self._replaced else _core.objects_to_merge(writes, stored.uploads))
        merged = segment(stack[first][0].stem, stack[first][0].start, stack[end - 1][0].end)
        is_long = merged.end - merged.start > self._piece_bytes
        # A short merge carries the new piece, which saves uploading it twice.
        if merged == piece or merged.end < piece.end or is_long:
            self._write(path, piece, 1)
            stored.stack, stored.end = stack, piece.end
        if end - first > 1 and not (is_long and hurried()):
            count = stack[first][1] + 1
            self._write(path, merged, count)
            self._replaced = [old.key for old, _ in stored.stack[first:end]]
            stored.stack, stored.end = [*stack[:first], (merged, count), *stack[end:]], piece.end
            self._delete_replaced()
        return True

    def _write(self, path: Path, segment: Segment, count: int) -> None:
        self._in_doubt = segment.key, count
        if segment.end - segment.start <= self._piece_bytes:
            self._store.write(segment.key, read_part(path, segment.start, segment.end))
            return
        with tempfile.NamedTemporaryFile(dir=self._spool, suffix=".upload") as part:
            for start in range(segment.start, segment.end, self._piece_bytes):
                part.write(read_part(path, start, min(start + self._piece_bytes, segment.end)))
            part.flush()
            self._store.upload(segment.key, part.name)

    def _delete_replaced(self) -> None:
        """A store that forbids it still takes uploads, and nothing is merged meanwhile."""
        try:
            while self._replaced:
                self._store.delete(self._replaced[-1])
                self._replaced.pop()
            self.undeletable = None
        except Exception as error:
            self.undeletable = self._store.explain(error)


def _stem(path: Path, data: bytes) -> str:
    if path.suffix != ".jsonl":
        return path.name.removesuffix(".journal")
    # So that the segments from several machines sort in the order of their records.
    attempt = re.search(rb'"attempt": ?(\d+)', data)
    return f"attempt_{int(attempt[1]) if attempt else 0:04}"
