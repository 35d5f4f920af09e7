"""Sinks written in Python."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ._warnings import Warn


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """What a sink is told of its run."""

    dir: str
    rank: int
    world_size: int
    attempt: int
    all_ranks: bool
    total_steps: int | None
    config: Mapping[str, Any]


class Sink:
    """A destination for records. Any object with `write`, and any of the rest, will do.

    Each sink is called on a thread of its own, and may block or raise: neither training nor
    another sink waits for it.
    """

    def open(self, info: RunInfo) -> None:
        """Called first. If it raises it is tried again later, and records queue up meanwhile."""

    def first_step(self, step: int, seconds: float) -> None:
        """The attempt's first step is done. It supersedes earlier attempts from this step on."""

    def write(self, record: dict[str, Any]) -> None:
        """Takes one record. If it raises, the record is counted as dropped."""
        raise NotImplementedError

    def flush(self) -> None:
        """Called after each batch of records. If it raises it is tried again later."""

    def close(self) -> None:
        """Called last."""


SinkSpec = str | Sink | Callable[[dict[str, Any]], object]


class _Bridge:
    """Gives the core every method of a sink, whichever of them the user's has."""

    def __init__(self, spec: object, info: RunInfo) -> None:
        has_write = hasattr(spec, "write")
        if isinstance(spec, type) or not (has_write or callable(spec)):
            raise TypeError(f"sinks: {spec!r} is not a name, a sink object or a function")
        sink = spec if has_write else None
        self.name = getattr(spec, "__name__", type(spec).__name__)
        self.write = getattr(sink, "write", spec)
        self._info = info
        self._open = getattr(sink, "open", _ignore)
        self.first_step = getattr(sink, "first_step", _ignore)
        self.flush = getattr(sink, "flush", _ignore)
        self.close = getattr(sink, "close", _ignore)

    def open(self, attempt: int) -> None:
        self._open(replace(self._info, attempt=attempt))


def _ignore(*_: object) -> None:
    pass


def bridge_sinks(specs: Iterable[SinkSpec] | SinkSpec, info: RunInfo, warn: Warn) -> list[object]:
    """The sinks as the core takes them: the names that it knows, and bridges to the rest."""
    from ._wandb import WandbSink  # It derives from Sink.

    listed = [specs] if isinstance(specs, str) or not isinstance(specs, Iterable) else specs
    listed = list(listed)
    if "wandb" in listed:
        listed = [spec for spec in listed if spec != "wandb"]
        listed += [WandbSink()] if info.rank == 0 else []
    for spec in listed:
        if isinstance(spec, WandbSink):
            spec._warn = warn
    return [spec if isinstance(spec, str) else _Bridge(spec, info) for spec in listed]
