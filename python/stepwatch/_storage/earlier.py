"""What a new attempt needs of the earlier ones in a store."""

import functools
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from .. import _core
from .._files import file_id, read_part
from .store import READ_TRIES, Segment, Store, segments_by_file

_Files = dict[str, list[Segment]]
_HEAD_BYTES = 16 << 10
# A rank may open this long before rank 0, by the clocks of their two machines.
_RANKS_APART_S = 24 * 3600


class EarlierAttempts:
    def __init__(self, store: Store, spool: Path) -> None:
        self._store = store
        self._spool = spool
        self._local: dict[str | None, Path] = {}
        self._leads: _Files = {}  # Rank 0's journals, the latest attempt first.
        self._in_order = True  # No attempt was begun without knowing of those before it.
        self._has_events = False
        # The resume goes on from somewhere else than the latest attempt with steps.
        self._goes_back = False

    def beginnings(self) -> Iterator[tuple[Path, bytes]]:
        """The files to make in the spool, so that this attempt is numbered and named
        after the others. Call it first."""
        self._local = {file_id(path): path for path in self._spool.glob("journal/*.journal")}
        leads = segments_by_file(self._store.sizes("journal/rank_0"), with_holes=True)
        numbers = {name: _attempt_of(segments[0].stem) for name, segments in leads.items()}
        self._leads = {name: leads[name] for name in sorted(leads, key=lambda n: -numbers[n])}
        unsent = [p for n, p in self._local.items() if n not in leads and p.match("rank_0.*")]
        self._in_order = len(set(numbers.values())) == len(numbers) and not unsent
        names = list(self._leads)
        # The first gives W&B's id, and the last this attempt's number.
        for name in {*names[:1], *names[-1:]} if self._in_order else names:
            if name not in self._local:
                yield self._spool / "journal" / _journal_name(name, leads[name]), self._head(name)
        # A new event file is named to sort after those beside it, whatever this host's clock says.
        for folder in ("tb", "tb/rank_0") if leads else ():
            if stems := [s[0].stem for s in segments_by_file(self._store.sizes(folder)).values()]:
                self._has_events = True
                yield self._spool / folder / max(stems), b""
                break

    def _head(self, name: str) -> bytes:
        segments = self._leads[name]
        if segments[0].start > 0:  # Its beginning is gone, and its name still counts.
            return b""
        data = self._store.read_range(segments, 0, min(_HEAD_BYTES, segments[0].end))
        if not _core.frame_ends(data):  # The header holds a long config.
            data = self._store.read_range(segments, 0, min(256 * _HEAD_BYTES, segments[0].end))
        return data[: max(_core.frame_ends(data), default=len(data))]

    def gather(self, step: int, origin: int | None, directory: Path) -> None:
        """Makes a run directory with enough of the journals to give the totals at `step`."""
        folder = directory / "journal"
        folder.mkdir()
        for name, path in self._local.items():
            if name not in self._leads and path.match("rank_0.*"):
                (folder / path.name).symlink_to(path)

        @functools.cache
        def lead(name: str) -> _core.Excerpt:
            return self._excerpt(name, self._leads[name], step, folder)

        with ThreadPoolExecutor(16, "sw-restore") as pool:
            needed = self._latest_with(step, map(lead, self._leads)) if origin is None else None
            if needed and _core.has_totals(directory, step, origin):
                return
            # That attempt went on from this very step, but was not given its totals.
            if not needed or needed.from_step == step:
                self._goes_back = True
                others = list(pool.map(lead, self._leads))
                if _core.has_totals(directory, step, origin):
                    return
            else:
                others = [needed]
            # Within an interval, each rank's own sums are needed.
            starts = [e.start_unix_s for e in others if e.from_step < step <= e.last_step]
            if starts or not self._in_order:
                since_s = min(starts, default=0) - _RANKS_APART_S
                list(
                    pool.map(
                        lambda f: self._excerpt(f[0], f[1], step, folder), self._ranks(since_s)
                    )
                )
                self._link_unsent_ranks(folder)

    def outline(self, rank: int, directory: Path) -> None:
        """Makes a run directory with the ledgers and exit files of rank 0 and `rank`, and with the
        beginning and the end of each of their journals."""
        folder = directory / "journal"
        folder.mkdir()
        for own in {"rank_0", f"rank_{rank}"}:
            sizes = self._store.sizes(f"journal/{own}")
            stored = segments_by_file(sizes, with_holes=True)
            self._local = {file_id(p): p for p in self._spool.glob(f"journal/{own}.*.journal")}
            copies = {name: folder / _journal_name(name, stored[name]) for name in stored}
            with ThreadPoolExecutor(16, "sw-restore") as pool:
                list(pool.map(lambda f: self._excerpt(f[0], f[1], 0, folder), stored.items()))
            for key in sizes:
                path = PurePosixPath(key)
                if path.suffix == ".saves":
                    self._store.download(key, str(folder / path.name))
                elif path.suffix == ".exit" and path.stem in copies:
                    self._store.download(key, str(copies[path.stem].with_suffix(".exit")))
            for name, journal in self._local.items():
                if name not in stored:
                    (folder / journal.name).symlink_to(journal)
            for ledger in self._spool.glob(f"journal/{own}.*.saves"):
                shutil.copy(ledger, folder)

    def _latest_with(self, step: int, excerpts: Iterator[_core.Excerpt]) -> _core.Excerpt | None:
        """The latest attempt with steps, if the history's `step` is sure to be one of its own."""
        furthest = step
        for excerpt in excerpts if self._in_order else ():
            if excerpt.last_step:
                return (
                    excerpt if excerpt.from_step <= step and furthest <= excerpt.last_step else None
                )
            furthest = max(furthest, excerpt.from_step)
        return None

    def _ranks(self, since_s: int) -> Iterator[tuple[str, list[Segment]]]:
        files = segments_by_file(self._store.sizes("journal", recursive=True), with_holes=True)
        for name, segments in files.items():
            started = re.match(r"rank_\d+\.(\d+)_", segments[0].stem)
            if started and int(started[1]) >= since_s:
                yield name, segments

    def _link_unsent_ranks(self, folder: Path) -> None:
        there = {file_id(path) for path in folder.iterdir()}
        for name, path in self._local.items():
            if name not in there:
                (folder / path.name).symlink_to(path)

    def _excerpt(
        self, name: str, segments: list[Segment], step: int, folder: Path
    ) -> _core.Excerpt:
        ends = [segment.end for segment in segments]
        read = functools.partial(self._store.read_range, segments)
        local = self._local.get(name)
        if local and local.stat().st_size >= ends[-1]:
            (folder / _journal_name(name, segments)).symlink_to(local)
            return _core.excerpt([local.stat().st_size], functools.partial(read_part, local), step)
        excerpt = _core.excerpt(ends, read, step)
        (folder / _journal_name(name, segments)).write_bytes(excerpt.bytes)
        return excerpt

    def hidden_steps(self) -> Iterator[tuple[Path, bytes]]:
        """What to append to the spool, after `gather`: the journals from which TensorBoard gets
        back the steps that a later attempt has hidden."""
        if self._goes_back and self._has_events:
            local = {file_id(path): path for path in self._spool.glob("journal/*.journal")}
            for name, segments in self._leads.items():
                path = local.get(name, self._spool / "journal" / _journal_name(name, segments))
                for data in self._rest_of(name, path.stat().st_size if path.exists() else 0):
                    yield path, data

    def _rest_of(self, name: str, size: int) -> Iterator[bytes]:
        """Only up to a missing object, since the spool is uploaded. A live run may merge the
        objects after they were listed."""
        sizes = {segment.key: segment.end - segment.start for segment in self._leads[name]}
        for tries_left in reversed(range(READ_TRIES)):
            try:
                if segments := segments_by_file(sizes).get(name):
                    for data in self._store.read_from(segments, size):
                        size += len(data)
                        yield data
                return
            except FileNotFoundError:
                if not tries_left:
                    raise
                sizes = self._store.sizes("journal/rank_0")


def _journal_name(name: str, segments: list[Segment]) -> str:
    """The id keeps it apart from any journal that is begun here."""
    return f"{segments[0].stem.removesuffix(f'.{name}')}.{name}.journal"


def _attempt_of(stem: str) -> int:
    number = re.match(r"rank_0\.attempt_(\d+)", stem)
    return int(number[1]) if number else -1
