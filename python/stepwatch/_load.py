"""Reading curves back."""

import os
from collections.abc import Callable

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
    if is_url(path):
        from ._storage.download import temporary_copy

        with temporary_copy(str(path)) as copy:
            return _core.load(copy.path, on_warning)
    return _core.load(path, on_warning)
