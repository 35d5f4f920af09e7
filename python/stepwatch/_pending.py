"""Values that are not ready, in the form that the core's completion thread polls."""

import numbers
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Protocol


class Pending(Protocol):
    def ready(self) -> bool: ...
    def value(self, index: int, /) -> float: ...
    def ready_at(self) -> int | None:
        """On the run's clock, in nanoseconds, if that is known better than by polling.

        It is asked once the work is ready. Like `ready`, it raises if the work has failed.
        """


# What a value becomes: a number, or one of a pending object's numbers.
Adapted = float | tuple[Pending, int] | None


def check_size(name: str, size: int) -> None:
    if size != 1:
        raise ValueError(f"{name} has {size} elements, but must have one; reduce it, as by .mean()")


def as_number(name: str, value: Any) -> float:
    """A number from anything that is ready, or may be waited for."""
    if hasattr(value, "item") and hasattr(value, "shape"):
        check_size(name, value.numel() if hasattr(value, "numel") else value.size)
        value = value.item()
    if isinstance(value, int | float):
        return value
    if isinstance(value, numbers.Real) or type(value).__name__ == "Decimal":
        return float(value)
    kind = type(value).__name__
    raise TypeError(f"{name} must be a real number, a one-element array or a Future, not {kind}")


class PendingFuture:
    """A future knows exactly when it is done, through its callback."""

    def __init__(self, name: str, future: Future[Any], now_ns: Callable[[], int]) -> None:
        self._name = name
        self._future = future
        # The callback holds the list and not this object, so that no cycle keeps the result.
        done_at = self._done_at = list[int]()
        future.add_done_callback(lambda _: done_at.append(now_ns()))

    def ready(self) -> bool:
        if not self._done_at:
            return False
        # Raising the user's own exception here would add to its traceback.
        if (error := self._future.exception()) is not None:
            raise RuntimeError(f"{self._name or 'wait'} raised {error!r}")
        return True

    def value(self, index: int) -> float:
        return as_number(self._name, self._future.result())

    def ready_at(self) -> int | None:
        return self._done_at[0]


class Failed:
    """A value that had already failed on its device when it was given."""

    def __init__(self, error: Exception) -> None:
        self._cause = str(error)

    def ready(self) -> bool:
        raise RuntimeError(self._cause)

    def value(self, index: int) -> float:
        raise RuntimeError(self._cause)

    def ready_at(self) -> None:
        return None


class All:
    """Waits for several, and has no number."""

    def __init__(self, parts: Sequence[Pending]) -> None:
        self._parts = parts

    def ready(self) -> bool:
        return all(part.ready() for part in self._parts)

    def value(self, index: int) -> float:
        raise IndexError(index)

    def ready_at(self) -> int | None:
        times = [time for part in self._parts if (time := part.ready_at()) is not None]
        return max(times) if len(times) == len(self._parts) else None
