"""What the adapters of known trainers share: hooks that give up together."""

import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .._signals import pass_on_if_the_scripts
from .._warnings import first_line
from .recording import recording, replace

_Result = TypeVar("_Result")


class Adapter:
    """If a method is missing or a hook raises, all its hooks stop, with one warning.

    The generic hooks then count the steps, and what the trainer was to be asked for is left out:
    they would get the loss or the counts of such a trainer wrong.
    """

    def __init__(self, library: str) -> None:
        self.library = library
        self.follows = True
        self._asked: dict[str, bool] = {}

    def ask(self, **what: bool) -> None:
        """As `Loop.ask`. Call it once the trainer is known to be in use."""
        self._asked = what
        lost = {} if self.follows else {"steps": False, "pauses": False, "data": False}
        recording.loop.ask(**what | lost)

    def around(
        self,
        owner: Any,
        name: str,
        before: Callable[..., Any],
        after: Callable[[Any, Any], object] | None = None,
        needs: Iterable[str] = (),
    ) -> None:
        """As `recording.replace`. `needs` are parameters that the function must have."""
        try:
            if missing := set(needs) - inspect.signature(getattr(owner, name)).parameters.keys():
                raise TypeError(f"{name} has no parameter {min(missing)!r}")
            replace(owner, name, self.guarded(before), after and self.guarded(after))
        except Exception as error:
            self.give_up(error)

    def phase(self, owner: Any, name: str, phase: str) -> None:
        """Times each call as that phase."""

        def begin(*_: Any, **__: Any) -> bool | None:
            if not self.follows:
                return None
            recording.loop.begin(phase)
            return True

        try:
            # A phase that has begun ends, though the adapter has given up meanwhile.
            replace(owner, name, self.guarded(begin), lambda *_: recording.loop.end(phase))
        except Exception as error:
            self.give_up(error)

    def guarded(self, work: Callable[..., _Result]) -> Callable[..., _Result | None]:
        def _guarded(*arguments: Any, **options: Any) -> _Result | None:
            if self.follows and not recording.stopped:
                try:
                    return work(*arguments, **options)
                except Exception as error:
                    self.give_up(error)
            return None

        return _guarded

    def give_up(self, error: Exception) -> None:
        pass_on_if_the_scripts(error)
        self.follows = False
        if self._asked:
            self.ask(**self._asked)
        recording.loop.switch_to("")
        recording.tell(
            self.library,
            f"{self._name_and_version()} cannot be followed, after {type(error).__name__}: "
            f"{first_line(error)}; what only that trainer can tell is left out",
        )

    def _name_and_version(self) -> str:
        version = getattr(sys.modules.get(self.library), "__version__", None)
        return f"{self.library} {version}" if version else f"this version of {self.library}"
