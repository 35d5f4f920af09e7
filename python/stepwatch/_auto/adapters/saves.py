"""A library's saves as the phase "checkpoint", and the places that it saves to and loads from."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from .. import history
from ..adapter import Adapter
from ..recording import recording


def _path_getter(owner: Any, name: str, parameter: str) -> Callable[..., str]:
    """The getter gives "" for what is no path, such as an open file."""

    def path_of(*arguments: Any, **options: Any) -> str:
        position = list(inspect.signature(getattr(owner, name)).parameters).index(parameter)
        place = arguments[position] if position < len(arguments) else options.get(parameter)
        return os.fsdecode(place) if isinstance(place, str | os.PathLike) else ""

    return path_of


def follow_saves(adapter: Adapter, owner: Any, name: str, parameter: str) -> None:
    """`parameter` is the one that has the path."""

    def note(path: str, _result: object) -> None:
        if path and recording.run:
            history.note_save(path, recording.run.steps)

    adapter.around(owner, name, _path_getter(owner, name, parameter), note, needs=[parameter])
    adapter.phase(owner, name, "checkpoint")


def follow_loads(adapter: Adapter, owner: Any, name: str, parameter: str) -> None:
    path_of = _path_getter(owner, name, parameter)

    def note(*arguments: Any, **options: Any) -> None:
        history.note_load(path_of(*arguments, **options) or None)

    adapter.around(owner, name, note, needs=[parameter])
