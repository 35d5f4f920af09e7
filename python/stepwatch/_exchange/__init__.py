"""Finds this process's place in its job, and a way to reach the other ranks."""

import importlib
import sys
from collections import Counter
from typing import NamedTuple, Protocol, runtime_checkable

from .. import _core
from .._signals import pass_on_if_the_scripts


@runtime_checkable
class Exchange(Protocol):
    """A notice board on which each rank has one message, for `Run(exchange=...)`.

    Rank 0 reads everyone's, and everyone reads rank 0's. Any but the latest may be skipped, and
    one may be delivered twice. One background thread makes the calls. None may wait for another
    rank, and one that raises is tried again later.
    """

    def post(self, message: bytes, /) -> None:
        """Replaces this rank's message."""

    def fetch(self) -> list[bytes]:
        """The latest messages that this rank reads, in any order."""

    def close(self, everyone_done: bool, /) -> None:
        """Called last. With `everyone_done`, no rank will read again and all messages can go."""


class Place(NamedTuple):
    rank: int
    world_size: int
    exchange: Exchange | None = None  # None for the run's directory.
    warning: str | None = None
    may_be_alone: bool = False  # It is only a task's number under srun.


# Each transport's module has `placement()` and `connect(prefix, rank, world_size)`. It is tried
# only if the user has imported its engine.
_ENGINES = {"torch": "torch.distributed", "jax": "jax", "mpi": "mpi4py.MPI"}
_opened = Counter[str]()


def connect(choice: object, rank: int | None, world_size: int | None) -> Place:
    names = ("auto", *_ENGINES, "dir")
    if not isinstance(choice, Exchange) and choice not in names:
        raise ValueError(f"exchange must be one of {names} or an exchange object, not {choice!r}")
    for option, value in (("rank", rank), ("world_size", world_size)):
        if value is not None and not hasattr(value, "__index__"):
            raise TypeError(f"{option} must be an integer or None, not {value!r}")

    name, found = running_engine(choice)
    if choice in _ENGINES and name != choice:
        raise ValueError(f"exchange='{choice}' needs {_ENGINES[str(choice)]} to be initialised")
    if found and world_size in (None, found[1]):
        rank, world_size = found[0] if rank is None else rank, found[1]
    from_launcher = rank is None and world_size is None
    rank, world_size = _core.placement(rank, world_size)
    if isinstance(choice, Exchange):
        return Place(rank, world_size, choice)
    if name is None or choice == "dir" or world_size == 1:
        return Place(rank, world_size, may_be_alone=from_launcher and _core.placed_by_srun())

    # Every rank opens the same runs in the same order, whatever each calls its directory.
    _opened[name] += 1
    transport = importlib.import_module(f".{name}", __name__)
    try:
        exchange = transport.connect(f"stepwatch/{_opened[name]}/", rank, world_size)
    except Exception as error:
        pass_on_if_the_scripts(error)
        warning = f"ranks meet in the run's directory, since {name} cannot be used: {error}"
        return Place(rank, world_size, None, warning if rank == 0 else None)
    return Place(rank, world_size, exchange)


def running_engine(choice: object) -> tuple[str | None, tuple[int, int] | None]:
    for name, engine in _ENGINES.items():
        if engine not in sys.modules or (choice in _ENGINES and choice != name):
            continue
        found = importlib.import_module(f".{name}", __name__).placement()
        # Importing mpi4py makes a job of one rank, even under another launcher.
        if found and (found[1] > 1 or choice == name):
            return name, found
    return None, None
