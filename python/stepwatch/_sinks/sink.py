"""What a sink is, and what it is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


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
