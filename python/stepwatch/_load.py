"""Reading curves back."""

import os

from . import _core
from ._storage import is_url


def load(path: str | os.PathLike[str]) -> dict[str, tuple[list[int], list[float]]]:
    """Returns `{key: (steps, values)}` of a run or a foreign log, replayed steps superseded."""
    if is_url(path):
        from ._storage.download import temporary_copy

        with temporary_copy(str(path)) as copy:
            return _core.load(copy.path)
    return _core.load(path)
