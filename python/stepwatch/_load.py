"""Reading curves back."""

import os

from . import _core


def load(path: str | os.PathLike[str]) -> dict[str, tuple[list[int], list[float]]]:
    """Returns `{key: (steps, values)}` of a run or a foreign log, replayed steps superseded."""
    return _core.load(path)
