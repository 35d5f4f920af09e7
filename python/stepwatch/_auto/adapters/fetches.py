"""Times a trainer's loader that is a plain generator."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from ..adapter import Adapter
from ..recording import recording


class Fetches:
    """Stands for an iterator. Each fetch is the phase "data", and `on_batch` gets what it gave."""

    def __init__(
        self, adapter: Adapter, batches: Iterator[Any], on_batch: Callable[[Any], object] | None
    ) -> None:
        self._batches = batches
        self._begin = adapter.guarded(recording.loop.begin)
        self._on_batch = on_batch and adapter.guarded(on_batch)

    def __iter__(self) -> "Fetches":
        return self

    def __next__(self) -> Any:
        self._begin("data")
        try:
            batch = next(self._batches)
        finally:
            recording.loop.end("data")
        if self._on_batch:
            self._on_batch(batch)
        return batch

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)


def wrap_result(adapter: Adapter, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    """Callers of that function or method get `wrap` of its result."""
    try:
        original = getattr(owner, name)
    except AttributeError as error:
        return adapter.give_up(error)

    @functools.wraps(original)
    def _wrapped(*arguments: Any, **options: Any) -> Any:
        return wrap(original(*arguments, **options))

    setattr(owner, name, _wrapped)
