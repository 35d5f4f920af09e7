"""Reading a run back: its curves, and its report."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

from . import _core
from ._storage import is_url
from ._warnings import check_handler


def load(
    path: str | os.PathLike[str], *, on_warning: Callable[[str], object] | None = None
) -> dict[str, tuple[list[int], list[float]]]:
    """Returns `{key: (steps, values)}` of a run or a foreign log, replayed steps superseded.

    Damage that can be skipped goes to `on_warning`, by default standard error.
    """
    check_handler(on_warning)
    with _local(path) as local:
        return _core.load(local, on_warning)


def report(
    path: str | os.PathLike[str], *, on_warning: Callable[[str], object] | None = None
) -> dict[str, Any]:
    """Returns what `stepwatch report --json` prints. `on_warning` is as in `load`."""
    check_handler(on_warning)
    with _local(path) as local:
        found: dict[str, Any] = json.loads(_core.report_json(local, on_warning, is_url(path)))
    return found


@contextlib.contextmanager
def _local(path: str | os.PathLike[str]) -> Iterator[str | os.PathLike[str]]:
    if not is_url(path):
        yield path
        return
    from ._storage.download import temporary_copy

    with temporary_copy(str(path)) as copy:
        yield copy.path
